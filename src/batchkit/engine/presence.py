"""A runner's word that it is working on some studies. Between its steps, nothing else shows that it is alive."""

from collections.abc import Collection
from contextlib import suppress

from batchkit.domain.steps import ClusterProcess
from batchkit.engine.runtime import Runtime
from batchkit.errors import StoreError
from batchkit.store import workers


class Presence:
    def __init__(self, runtime: Runtime, study_ids: Collection[int]) -> None:
        self._runtime = runtime
        self._serves = [str(study_id) for study_id in study_ids]
        self._started_at = runtime.store.now()
        self._renewed_at: float | None = None

    def renew(self) -> None:
        """Say that the runner is alive, unless it has said so lately."""
        now, seconds = self._runtime.store.now(), self._runtime.settings.lease_seconds
        if self._renewed_at is not None and 0 <= now - self._renewed_at < seconds / 4:
            return
        self._renewed_at = now
        self._write(alive_until=now + seconds)

    def end(self, *, finished: bool) -> None:
        """A runner that leaves work undone stays on record, so that a status can say at once that it has gone."""
        if self._renewed_at is None:
            return
        if not finished:
            self._write(alive_until=self._runtime.store.now())
            return
        with suppress(StoreError), self._runtime.store.write() as tx:
            workers.leave(tx, self._runtime.owner)

    def _write(self, alive_until: float) -> None:
        runner = ClusterProcess(
            name=self._runtime.owner,
            role="runner",
            serves=self._serves,
            started_at=self._started_at,
            alive_until=alive_until,
            progress_at=None,
            steps_done=0,
            failures=0,
            last_error=None,
            trouble=None,
        )
        with suppress(StoreError), self._runtime.store.write() as tx:  # The steps themselves report an outage.
            workers.forget(tx, tx.now - workers.KEEP_DEAD_SECONDS)
            workers.report(tx, runner)
