"""The in-process runner: does what the scheduler and the workers do in a cluster."""

import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from batchkit.domain.steps import Step
from batchkit.engine import control, processes, signals
from batchkit.engine.core import Engine
from batchkit.engine.presence import Presence
from batchkit.store import steps

_THREADS = 128  # Steps mostly wait on the network. Threads are started only as they are needed.
_CLOCK_JITTER = 1  # Seconds by which a clock may be corrected without anything being done about it.
_GLANCE = 0.25  # Seconds between looks at what other processes have done.


def run(
    engine: Engine,
    study_ids: Collection[int],
    tick: Callable[[], None] = lambda: None,
    stopping: Callable[[], None] = lambda: None,
) -> None:
    """Run these studies' steps until none can move without a person.

    On an error or an interrupt, `stopping` is called, and requests under way are finished and recorded.
    """
    runner = _Runner(engine, study_ids)
    with signals.orderly(engine), engine:
        try:
            while not engine.stopping.is_set() and (seconds := runner.start_due_steps()) is not None:
                tick()
                runner.wait(seconds)
        finally:
            runner.stop(stopping)


class _Runner:
    def __init__(self, engine: Engine, study_ids: Collection[int]) -> None:
        self._engine = engine
        self._study_ids = study_ids
        self._presence = Presence(engine, study_ids)
        self._finished = False
        self._pool = ThreadPoolExecutor(_THREADS, "step")
        self._running: dict[Future[object], int] = {}  # With the id of each one's step.
        self._looked_at = engine.store.now()

    def start_due_steps(self) -> float | None:
        """Start what is due. Returns the seconds until the next look, or None if nothing can move."""
        engine = self._engine
        if engine.store.now() < self._looked_at - _CLOCK_JITTER:
            for study_id in self._study_ids:
                control.clock_went_back(engine.store, study_id)
        with engine.store.read() as tx:
            self._looked_at = now = tx.now
            pending = steps.pending(tx, self._study_ids)
            holders = processes.awaiting_replies(tx, pending)
        suspended = {step_id for step_id, holder in holders.items() if holder.suspended}
        if not self._running and all(step.stuck or step.id in suspended for step in pending):
            self._finished = True
            return None
        self._presence.renew()
        self._take_over_from_the_dead(pending)
        busy = {*self._running.values(), *holders}
        for step in pending:
            if step.due and step.id not in busy and engine.left_to_others.get(step.id, 0) <= now:
                self._running[self._pool.submit(engine.run, step.id)] = step.id
        return min([_GLANCE, *(step.free_at - now for step in pending if not (step.due or step.owner))])

    def wait(self, seconds: float) -> None:
        """Wait until a step ends, or so long after the last look. Raises what a step has raised."""
        timeout = min(max(self._looked_at + seconds - self._engine.store.now(), 0.001), _GLANCE)
        if not self._running:
            time.sleep(timeout)
        for future in wait(self._running, timeout, FIRST_COMPLETED).done:
            del self._running[future]
            future.result()

    def stop(self, if_slow: Callable[[], None]) -> None:
        """Start nothing more, and wait for the steps under way."""
        self._engine.stopping.set()
        self._pool.shutdown(wait=False, cancel_futures=True)
        try:
            if wait([future for future in self._running if not future.cancelled()], 1).not_done:
                if_slow()
        finally:
            self._pool.shutdown()
            self._presence.end(finished=self._finished)

    def _take_over_from_the_dead(self, pending: Sequence[Step]) -> None:
        """End the leases of this machine's processes that are gone. There is no need to wait those out."""
        for step in pending:
            holder = None if step.due else processes.local_holder(step)
            if holder and step.owner and not holder.alive:
                with self._engine.store.write() as tx:
                    steps.expire(tx, step.owner)
