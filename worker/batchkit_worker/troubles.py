"""Noticing the steps that the steps table cannot show as overdue: those that keep failing, and those that hang."""

import threading

from batchkit.units import duration

_HUNG_SECONDS = 3600.0  # Every request has a timeout well below this.


class Troubles:
    def __init__(self, patience: float) -> None:
        self.patience = patience
        self._running: dict[int, tuple[int, float]] = {}  # A thread's step, and when it began.
        self._failing: dict[int, tuple[float, float]] = {}  # A step's first and latest failure in a row.
        self._changed = threading.Condition()

    def began(self, step_id: int, now: float) -> None:
        with self._changed:
            self._running[threading.get_ident()] = (step_id, now)

    def ended(self, now: float, *, failed: bool = False, finished: bool = False) -> None:
        """With neither, the step was not this thread's to run."""
        with self._changed:
            step_id, _ = self._running.pop(threading.get_ident())
            if failed:
                self._failing[step_id] = (self._failing.get(step_id, (now, now))[0], now)
            elif finished:
                self._failing.pop(step_id, None)
            self._changed.notify_all()

    def wait_until_idle(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._running)

    def worst(self, now: float) -> str | None:
        with self._changed:
            # A step that has not failed here lately was finished by another worker.
            self._failing = {step: times for step, times in self._failing.items() if now - times[1] < self.patience}
            for step_id, (first, latest) in self._failing.items():
                if latest - first > self.patience:
                    return f"Step {step_id} has been failing for {duration(now - first)}."
            for step_id, began in self._running.values():
                if now - began > _HUNG_SECONDS:
                    return f"Step {step_id} has been running for {duration(now - began)}."
        return None
