"""One pass of the scheduler: read the due steps, and top up the queues."""

from collections import defaultdict
from typing import Any

from celery import Celery

from batchkit.settings import Settings
from batchkit.store import queueing, steps
from batchkit.store.database import Store
from batchkit.store.transaction import Row
from batchkit_scheduler import fairness
from batchkit_worker import broker

_LEAST_GRACE = 1.0


class Scheduler:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.store = store
        self.grace = max(2 * settings.poll_seconds, _LEAST_GRACE)  # For a message on its way into or out of Redis.
        self._app = Celery("batchkit", set_as_current=False, changes=broker.configuration(settings))
        self._connection: Any = None
        self._locked_since: dict[int, float] = {}

    def close(self) -> None:
        if self._connection is not None:
            connection, self._connection = self._connection, None
            connection.collect()  # Unlike `close`, it sends nothing to a broker that may be gone.

    def run(self) -> int:
        """Returns how many steps it queued. After an error, the next pass connects afresh."""
        try:
            return self._run()
        except Exception:
            self.close()
            raise

    def _run(self) -> int:
        with self.store.read() as tx:
            pending, lost_before = steps.pending(tx), tx.now - self.grace
        # One queue is always asked, so that an idle pass tries Redis too.
        by_need: dict[str, list[Row]] = defaultdict(list, {steps.ANYONE: []})
        for step in pending:
            by_need[step.needs].append(step)
        chosen = {
            step_id: needs
            for needs, own in by_need.items()
            if needs == steps.ANYONE or any(step.due for step in own)
            for step_id in fairness.choose(own, self.depth(needs), lost_before)
        }
        ours: set[int] = set()
        if chosen:
            with self.store.write() as tx:
                ours = queueing.mark(tx, chosen, lost_before)
        ours |= self._long_locked(chosen.keys() - ours, lost_before)
        for step_id, needs in chosen.items():
            if step_id in ours:
                self.send(step_id, needs)
        return len(ours)

    def _long_locked(self, unmarked: set[int], before: float) -> set[int]:
        """A frozen process may have locked a step's row. It is evicted only once a worker waits for that row."""
        since = {step_id: self._locked_since.get(step_id, self.store.now()) for step_id in unmarked}
        self._locked_since = {step_id: at for step_id, at in since.items() if at >= before}
        return since.keys() - self._locked_since.keys()

    def depth(self, needs: str) -> int:
        return int(self._connected().default_channel.queue_declare(broker.queue(needs)).message_count)

    def send(self, step_id: int, needs: str) -> None:
        options = {"queue": broker.queue(needs), "connection": self._connected(), "ignore_result": True}
        self._app.send_task(broker.TASK, (step_id,), **options)

    def _connected(self) -> Any:
        if self._connection is None:
            self._connection = self._app.connection_for_write(transport_options={"max_retries": 0})
        return self._connection
