"""A worker's life, from its first step to its last: one store, one engine and one heartbeat for all its threads."""

import logging
import threading
import time
from collections.abc import Collection
from contextlib import ExitStack, closing, suppress

from batchkit.cluster import health, logs
from batchkit.cluster.heartbeat import Heartbeat
from batchkit.engine.core import Engine
from batchkit.errors import StoreError
from batchkit.providers.base import Client
from batchkit.settings import Settings
from batchkit.store import queueing, steps
from batchkit.store.database import Store
from batchkit.store.transaction import Row
from batchkit_worker.troubles import Troubles

log = logging.getLogger(__name__)


class _Misrouted(Exception):
    def __init__(self, needs: str) -> None:
        self.needs = needs


class _GuardedEngine(Engine):
    """The queue that a message came by proves nothing: a revision may have changed its lane's endpoint since."""

    serves: Collection[str] = ()

    def client(self, study: Row, lane: Row) -> Client:
        if (needs := steps.needs(study, lane)) not in self.serves:
            raise _Misrouted(needs)
        return super().client(study, lane)


class Shift:
    def __init__(self, settings: Settings, serves: Collection[str], scrub: logs.Scrubber) -> None:
        self._scrub, self._troubles = scrub, Troubles(health.patience(settings))
        self._closing = threading.Lock()
        with ExitStack() as stack:
            self.store = stack.enter_context(closing(Store(settings.database_url)))
            self.engine = stack.enter_context(_GuardedEngine(self.store, settings))
            self.engine.serves = serves
            self.heartbeat = stack.enter_context(
                Heartbeat(self.store, settings, self.engine.owner, "worker", serves, self._trouble)
            )
            self._stack = stack.pop_all()

    def close(self) -> None:
        """Leases are renewed until the requests under way have been recorded."""
        self.engine.stopping.set()
        self._troubles.wait_until_idle()
        with self._closing:
            self._stack.close()

    def run(self, step_id: int) -> str | None:
        """Run a step if it is due. Returns the error, if it failed; the engine has then made it due again later."""
        began, lease, failure = time.monotonic(), None, None
        self._troubles.began(step_id, self.store.now())
        try:
            lease = None if self.engine.stopping.is_set() else self.engine.run(step_id)
        except _Misrouted as wrong:
            log.info("step passed on", extra=logs.fields(step=step_id, needs=wrong.needs))
            with suppress(StoreError), self.store.write() as tx:
                queueing.reroute(tx, step_id, wrong.needs)
        except Exception as error:
            failure = logs.described(error, self._scrub)
            self.heartbeat.failed(failure)
            unexpected = not isinstance(error, StoreError)
            log.error("step failed", exc_info=unexpected, extra=logs.fields(step=step_id, error=failure))
        finally:
            self._troubles.ended(self.store.now(), failed=failure is not None, finished=lease is not None)
        if lease:
            self.heartbeat.progressed(1)
            what = {"step": step_id, "kind": lease.kind, "target": lease.target, "study_id": lease.study_id}
            log.info("step done", extra=logs.fields(**what, seconds=round(time.monotonic() - began, 3)))
        return failure

    def _trouble(self) -> str | None:
        return self._troubles.worst(self.store.now())
