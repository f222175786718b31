"""A job: one run of one step, under its lease."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple, TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_delay, stop_never, wait_exponential

from batchkit import logs
from batchkit.domain.lanes import Lane
from batchkit.domain.requests import Tier
from batchkit.domain.steps import Lease
from batchkit.domain.studies import StudyRecord
from batchkit.engine.policies.timing import Timing
from batchkit.engine.runtime import Runtime
from batchkit.errors import StoreError
from batchkit.providers import registry
from batchkit.providers.clients.base import Client
from batchkit.providers.failures import ProviderError
from batchkit.store import lanes, steps, studies
from batchkit.store.transaction import Tx

T = TypeVar("T")
_log = logging.getLogger("batchkit.engine")
_TRIES_BEFORE_WARNING = 4
_HOLDING_REPLIES = (
    "Paid replies are held in memory until it can be used again. If this process is ended first, they are bought again."
)


class Abandoned(Exception):
    """The step ends early, and changes nothing more: its lease has passed on, or its process is stopping."""


class Next(NamedTuple):
    """When a step is next due. With no time, it sleeps until it is woken."""

    at: float | None = None
    stuck: bool = False
    for_another_process: bool = False  # This one lacks the right key, and should let others have the next turns.


class Job:
    def __init__(self, runtime: Runtime, lease: Lease, study: StudyRecord) -> None:
        self.runtime = runtime
        self.store = runtime.store
        self.lease = lease
        self.study = study

    def now(self) -> float:
        return self.store.now()

    def abandon_if_stopping(self) -> None:
        if self.runtime.stopping.is_set():
            raise Abandoned

    @contextmanager
    def write(self) -> Iterator[Tx]:
        """A change of state, which only the holder of the lease may make."""
        with self.store.write(self.study.id) as tx:
            if not steps.holds(tx, self.lease):
                raise Abandoned
            yield tx

    def log(self, event: str, level: int = logging.INFO, **details: object) -> None:
        _log.log(level, event, extra=logs.fields(study=self.study.name, **details))


class LaneJob(Job):
    """A job that deals with a lane's provider."""

    def __init__(self, job: Job, lane: Lane) -> None:
        super().__init__(job.runtime, job.lease, job.study)
        self.lane = lane
        self.model = registry.model_of(lane)
        self.woke_others_at = 0.0
        self.no_room_until = 0.0  # Set when the endpoint's limits hold its next live call back.

    @property
    def usual_tier(self) -> Tier:
        """How the lane's calls are sent when there is no deadline to meet."""
        return self.model.usual_tier(live=self.lane.live)

    @property
    def takes_live_calls(self) -> bool:
        return self.model.takes_live_calls(live=self.lane.live)

    @cached_property
    def client(self) -> Client:
        """Raises ProviderError if this process has no key for the lane."""
        return self.runtime.client(self.study, self.lane)

    @cached_property
    def timing(self) -> Timing:
        try:
            loopback = self.study.simulated or self.client.account.loopback
        except ProviderError:
            loopback = False
        return Timing(self.runtime.poll_seconds(self.study), loopback)

    def refresh(self, tx: Tx) -> None:
        self.study = studies.get(tx, self.study.id)
        before, self.lane = self.lane, lanes.get(tx, self.lane.id)
        if (self.lane.endpoint, self.lane.price) != (before.endpoint, before.price):
            self.model = registry.model_of(self.lane)

    def keep(self, record: Callable[[Tx], T], *, only_copy: bool = False) -> T:
        """Record something that was paid for: with or without the lease, and through a short outage.

        If this process holds the `only_copy` of it, an outage is waited out for as long as it lasts.
        """
        give_up = stop_after_delay(self.timing.store_retry)

        def warn_once(state: RetryCallState) -> None:
            if only_copy and state.attempt_number == _TRIES_BEFORE_WARNING and state.outcome:
                self.log(f"{state.outcome.exception()} {_HOLDING_REPLIES}", logging.WARNING)

        patiently = Retrying(
            retry=retry_if_exception_type(StoreError),
            stop=stop_never if only_copy else give_up,
            wait=wait_exponential(0.1, max=5),
            before_sleep=warn_once,
            reraise=True,
        )

        def attempt() -> T:
            with self.store.write(self.study.id) as tx:
                return record(tx)

        return patiently(attempt)

    def log(self, event: str, level: int = logging.INFO, **details: object) -> None:
        super().log(event, level, lane=self.lane.model_id, **details)
