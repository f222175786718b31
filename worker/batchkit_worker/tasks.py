"""The Celery app and its one task. Importing this opens no connection."""

import logging
import os
import threading
import time
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from celery import Celery, bootsteps, signals
from celery.concurrency.thread import TaskPool

from batchkit.cluster import logs
from batchkit.errors import InputError
from batchkit.settings import Settings
from batchkit_worker import broker, serving

if TYPE_CHECKING:
    from batchkit_worker.shift import Shift

log = logging.getLogger(__name__)
_GLANCE = 0.1
_FAREWELL_SECONDS = 3

app = Celery("batchkit")
app.add_defaults(lambda: broker.configuration(Settings.from_env()))


class StepFailed(Exception):
    """Shows in Celery's events and in Flower. The original error stays out of the broker: it may quote a key."""


class Lifetime(bootsteps.StartStopStep):  # type: ignore[misc]
    """Opens the shift in the process that will use it, however the worker was started."""

    shift: "Shift"

    def __init__(self, worker: Any, endpoint_keys: Collection[str] = (), **options: Any) -> None:
        super().__init__(worker, **options)
        if worker.pool_cls is not TaskPool:
            raise InputError("A batchkit worker runs only with `--pool threads`: connections do not survive a fork.")
        self.settings = Settings.from_env()
        self.serves = serving.served(self.settings, endpoint_keys)
        self.scrub = logs.Scrubber(self.settings, endpoint_keys)
        for needs in self.serves:
            app.amqp.queues.select_add(broker.queue(needs))

    def create(self, worker: Any) -> None:
        from batchkit_worker.shift import Shift  # The scheduler and Celery's tools need not load the engine.

        Lifetime.shift = Shift(self.settings, self.serves, self.scrub)
        signals.worker_shutting_down.connect(self._wind_down, weak=False)

    def start(self, worker: Any) -> None:
        # Neither a thread that comes free nor a signal wakes Celery's event loop, which would sleep for seconds.
        worker.timer.call_repeatedly(_GLANCE, lambda: None)

    def stop(self, worker: Any) -> None:
        self.shift.close()

    def _wind_down(self, exitcode: int, **_: object) -> None:
        self.shift.engine.stopping.set()
        threading.Thread(target=self._leave, args=(exitcode,), name="leaving", daemon=True).start()

    def _leave(self, exitcode: int) -> None:
        """Celery retries its heartbeat event for as long as Redis is away, and only then notices the signal."""
        log.info("stopping")
        self.shift.close()
        time.sleep(_FAREWELL_SECONDS)
        os._exit(exitcode)  # Everything is recorded by now, and nothing is owed to the broker.


def _start_logs(options: dict[str, Any], **_: object) -> None:
    logs.start("worker", logs.Scrubber(Settings.from_env(), options.get("endpoint_keys", ())))


def step(step_id: int) -> None:
    if failure := Lifetime.shift.run(step_id):
        raise StepFailed(failure)


app.task(step, name=broker.TASK, throws=(StepFailed,))
app.steps["worker"].add(Lifetime)
signals.celeryd_init.connect(_start_logs)
signals.setup_logging.connect(lambda **_: None, weak=False)  # Any receiver makes Celery leave logging alone.
