"""Steps, which are the units of work, and the processes that run them."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, NamedTuple

from batchkit.domain.lanes import Lane
from batchkit.domain.requests import endpoint_variables
from batchkit.domain.studies import StudyRecord

Role = Literal["scheduler", "worker", "runner"]  # A runner is a `submit` or a `resume` that does the work itself.
# What a process needs for a step, where that is not a key.
ANYONE = "any"
SIMULATOR = "simulator"
TRUST = "trust"  # Leave to run the Python files of any study.


class StepKind(StrEnum):
    SEND = "send"  # Of a lane.
    POLL = "check"  # Of a batch.
    EVALUATE = "evaluate"  # These two are of a study.
    REVIEW = "review"


class Step(NamedTuple):
    """A step that is running, or will be due."""

    id: int
    study_id: int
    kind: StepKind
    target: int  # The id of its lane, batch or study.
    needs: str
    due_at: float | None
    stuck: bool  # It waits for a person, though it keeps trying.
    queued_at: float | None
    owner: str | None
    lease_until: float | None
    due: bool  # Whether it can be claimed now.

    @property
    def free_at(self) -> float:
        """When it can be claimed, or when that became so."""
        return (self.lease_until if self.owner else self.due_at) or 0.0


class Lease(NamedTuple):
    """The right to run a step. A later claim has a higher token, and ends this one."""

    id: int
    study_id: int
    kind: StepKind
    target: int
    token: int


def needs(study: StudyRecord, lane: Lane) -> str:
    """What a process must have to run a lane's steps: a provider's key, an endpoint's, or a simulator."""
    if study.simulated:
        return SIMULATOR
    if lane.endpoint is None:
        return lane.provider
    variables = endpoint_variables(lane.endpoint)
    return f"endpoint.{variables[0]}" if variables else ANYONE


@dataclass(frozen=True, slots=True)
class ClusterProcess:
    """A scheduler, a worker or a runner, as it last reported itself."""

    name: str
    role: Role
    serves: list[str]  # The needs whose steps it takes, or the ids of a runner's studies.
    started_at: float
    alive_until: float
    progress_at: float | None
    steps_done: int
    failures: int
    last_error: str | None
    trouble: str | None
