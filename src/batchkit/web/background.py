"""Work that reads a whole study. It runs in a process of its own, or it would hold the interpreter from every page."""

import gc
import math
import multiprocessing
import signal
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from batchkit.api import BatchkitError
from batchkit.collector import collecting_seldom

Work = Callable[[], Any]
_KEPT = 8


@dataclass(frozen=True)
class ReportInProgress:
    value: Any = None  # From the last run that ended well.
    stamp: Hashable = None  # How the study stood when that run was asked for.
    started_at: float | None = None  # Of the run under way.
    error: str | None = None

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started_at if self.started_at else 0


class Apart:
    """A process that does one piece of work at a time. It stays, so that the next finds its libraries loaded."""

    def __init__(self) -> None:
        self._pipe: Connection | None = None
        self._process: BaseProcess | None = None

    def __call__(self, work: Work) -> Any:
        if not (self._pipe and self._process and self._process.is_alive()):
            context = multiprocessing.get_context("spawn")
            self._pipe, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs,), name=__name__, daemon=True)
            self._process.start()
            theirs.close()
        try:
            self._pipe.send(work)
            value, error = self._pipe.recv()
        except (EOFError, OSError):
            self._process.join()
            raise BatchkitError(
                "The process that was working on this ended early. See the dashboard's terminal."
            ) from None
        if error:
            raise BatchkitError(error)
        return value

    def close(self) -> None:
        """End the process, which must have no work in hand."""
        if self._pipe and self._process:
            self._pipe.close()
            self._process.join()


def in_new_process(work: Work) -> Any:
    """Do work that is seldom asked for in a process that then ends, and so frees its memory."""
    with closing(Apart()) as apart:
        return apart(work)


@collecting_seldom()
def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The server ends it.
    with suppress(EOFError):
        while True:
            work = pipe.recv()
            try:
                pipe.send((work(), None))
            except BatchkitError as error:
                pipe.send((None, str(error)))
            gc.collect()


def stop() -> None:
    for process in multiprocessing.active_children():
        if process.name == __name__:
            process.terminate()


class Background:
    """Keeps the last result of each job, and runs one job at a time."""

    def __init__(self, run: Callable[[Work], Any] | None = None) -> None:
        self._run, self._changed, self._running = run or Apart(), threading.Condition(), threading.Lock()
        self._jobs: OrderedDict[Hashable, ReportInProgress] = OrderedDict()

    def peek(self, key: Hashable) -> ReportInProgress:
        return self._jobs.get(key, ReportInProgress())

    def take(
        self, key: Hashable, stamp: Hashable = None, work: Work | None = None, seconds: float = 0
    ) -> ReportInProgress:
        """Start the work if the result is out of date, and wait this long for it.

        An error is given once, so that asking again tries again.
        """
        with self._changed:
            job = self._jobs.pop(key, ReportInProgress())
            if work and not (job.error or job.started_at or job.stamp == stamp):
                job = replace(job, started_at=time.monotonic())
                threading.Thread(target=self._work, args=(key, stamp, work), daemon=True).start()
            self._jobs[key] = job
            self._changed.wait_for(lambda: not self.peek(key).started_at, None if seconds == math.inf else seconds)
            job = self.peek(key)
            self._jobs[key] = replace(job, error=None)
            for old in [each for each, kept in self._jobs.items() if not kept.started_at][:-_KEPT]:
                del self._jobs[old]
            return job

    def _work(self, key: Hashable, stamp: Hashable, work: Work) -> None:
        ended: dict[str, Any] = {"error": "This failed unexpectedly. See the dashboard's terminal."}
        try:
            with self._running:
                ended = {"value": self._run(work), "stamp": stamp}
        except BatchkitError as error:
            ended = {"error": str(error)}
        finally:
            with self._changed:
                self._jobs[key] = replace(self._jobs[key], started_at=None, **ended)
                self._changed.notify_all()
