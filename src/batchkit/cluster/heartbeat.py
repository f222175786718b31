"""A process's row in the `workers` table."""

import logging
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Self

from batchkit.cluster.logs import fields
from batchkit.errors import StoreError
from batchkit.settings import Settings
from batchkit.store import workers
from batchkit.store.database import Store

log = logging.getLogger(__name__)
_LONGEST_BEAT = 5.0
_REMEMBERED = 86400.0  # How long a process that died stays in the list.


class Heartbeat:
    """As a context manager, it keeps the row fresh. Counts are kept in memory, so a step costs no further write."""

    def __init__(
        self,
        store: Store,
        settings: Settings,
        name: str,
        role: str,
        serves: Collection[str] = (),
        trouble: Callable[[], str | None] = lambda: None,
    ) -> None:
        self.store, self.name, self._seconds, self._trouble = store, name, settings.lease_seconds, trouble
        self._fixed = {"role": role, "serves": sorted(serves), "started_at": store.now()}
        self._progress_at: float | None = None
        self._last_error: str | None = None
        self._steps = self._failures = 0
        self._counting, self._closed = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._beat, name="heartbeat", daemon=True)

    def __enter__(self) -> Self:
        with self.store.write() as tx:
            workers.forget(tx, tx.now - _REMEMBERED)
        self._write()
        self._thread.start()
        log.info("started", extra=fields(name=self.name, serves=self._fixed["serves"], store=str(self.store)))
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._thread.join(_LONGEST_BEAT)
        with suppress(StoreError), self.store.write() as tx:
            workers.leave(tx, self.name)
        log.info("stopped", extra=fields(name=self.name, steps=self._steps, failures=self._failures))

    def progressed(self, steps: int) -> None:
        with self._counting:
            self._progress_at = self.store.now()
            self._steps += steps

    def failed(self, error: str) -> None:
        with self._counting:
            self._last_error = error
            self._failures += 1

    def _write(self) -> None:
        with self.store.write() as tx:
            workers.report(
                tx,
                self.name,
                **self._fixed,
                alive_until=tx.now + self._seconds,
                progress_at=self._progress_at,
                steps_done=self._steps,
                failures=self._failures,
                last_error=self._last_error,
                trouble=self._trouble(),
            )

    def _beat(self) -> None:
        while not self._closed.wait(min(self._seconds / 4, _LONGEST_BEAT)):
            with suppress(StoreError):  # The work itself reports an outage.
                self._write()
