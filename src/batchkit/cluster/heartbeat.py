"""Tells the store, every few seconds, that a process is alive and how it is doing."""

import logging
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Self

from batchkit.domain.steps import ClusterProcess, Role
from batchkit.errors import StoreError
from batchkit.logs import fields
from batchkit.settings import Settings
from batchkit.store import workers
from batchkit.store.database import Store

log = logging.getLogger(__name__)
_LONGEST_INTERVAL = 5.0


class Heartbeat:
    """Keeps a process listed for as long as its `with` block lasts. It counts in memory, so a step costs no write."""

    def __init__(
        self,
        store: Store,
        settings: Settings,
        name: str,
        role: Role,
        serves: Callable[[], Collection[str]] = tuple,
        problem: Callable[[], str | None] = lambda: None,
    ) -> None:
        self.store = store
        self.name = name
        self._role = role
        self._serves = serves
        self._problem = problem
        self._lease_seconds = settings.lease_seconds
        self._started_at = store.now()
        self._progress_at: float | None = None
        self._last_error: str | None = None
        self._steps = 0
        self._failures = 0
        self._counting = threading.Lock()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._beat, name="heartbeat", daemon=True)

    def __enter__(self) -> Self:
        with self.store.write() as tx:
            workers.forget(tx, tx.now - workers.KEEP_DEAD_SECONDS)
        self._write()
        self._thread.start()
        log.info("started", extra=fields(name=self.name, serves=sorted(self._serves()), store=str(self.store)))
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._thread.join(_LONGEST_INTERVAL)
        with suppress(StoreError), self.store.write() as tx:
            workers.leave(tx, self.name)
        log.info("stopped", extra=fields(name=self.name, steps=self._steps, failures=self._failures))

    def record_progress(self, steps: int) -> None:
        """Count the steps that a worker has finished, or a scheduler has queued."""
        with self._counting:
            self._progress_at = self.store.now()
            self._steps += steps

    def record_failure(self, error: str) -> None:
        """Count a step or a pass that ended in this error."""
        with self._counting:
            self._last_error = error
            self._failures += 1

    def _write(self) -> None:
        with self.store.write() as tx:
            # A worker also writes what it serves when a key is rejected. An older list must not overwrite that.
            workers.lock(tx, self.name)
            process = ClusterProcess(
                name=self.name,
                role=self._role,
                serves=sorted(self._serves()),
                started_at=self._started_at,
                alive_until=tx.now + self._lease_seconds,
                progress_at=self._progress_at,
                steps_done=self._steps,
                failures=self._failures,
                last_error=self._last_error,
                trouble=self._problem(),
            )
            workers.report(tx, process)

    def _beat(self) -> None:
        while not self._closed.wait(min(self._lease_seconds / 4, _LONGEST_INTERVAL)):
            with suppress(StoreError):  # The work itself reports an outage.
                self._write()
