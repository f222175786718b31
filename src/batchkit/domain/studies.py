"""A study as the store holds it: its terms, its revisions, and how far it has got."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from batchkit.domain.states import CallState
from batchkit.jsonio import Json

SIMULATED = ".simulated"  # Ends the name of a study that runs against the simulator.
BudgetArgument = float | Mapping[str, float | bool] | None  # As the API takes it, which is as a grid writes it.


@dataclass(frozen=True, slots=True)
class Execution:
    """How a study's calls are sent: the grid's `execution` section. Times are in seconds."""

    stall_after: float | None = None
    deadline: float | None = None
    max_attempts: int = 5
    rescue: bool = True
    cache: bool = True
    tool_result_bytes: int = 16_000


@dataclass(frozen=True, slots=True)
class Budget:
    """A limit on a study's total. A hard one is never passed, and a soft one is not expected to be."""

    usd: float
    hard: bool = True


@dataclass(frozen=True, slots=True)
class Allowance:
    """What the budget lets a study do, as the last review found."""

    last_rank: int | None = None  # Of the last conversation that may be bought. With None, all may be.
    also: tuple[int, ...] = ()  # The ranks of later ones that may be, since they are cheaper or have begun.
    measuring: bool = False  # Only preflights may go ahead, to measure replies before any more is admitted.
    can_hurry: bool = True  # Whether there is money to meet a deadline with live calls.

    @property
    def admits_any(self) -> bool:
        return self.last_rank != 0 or bool(self.also)


NOTHING_UNTIL_REVIEWED = Allowance(last_rank=0, can_hurry=False)


@dataclass(frozen=True, slots=True)
class Outlook:
    """What the last review expects. A figure that cannot be known is None."""

    projected_usd: float | None = None
    next_replicate_usd: float | None = None  # The total budget that would admit the next replicate.
    enough_usd: float | None = None  # The total budget that would finish the study.
    finish_at: float | None = None
    rounds: dict[str, int] = field(default_factory=dict)  # The rounds of batches left, by the id of the lane.
    later_calls: dict[str, int] = field(default_factory=dict)  # Likewise, those expected of passes yet to begin.


@dataclass(frozen=True, slots=True)
class Dormant:
    """Marks a study that came from a pack, until the user takes it over. Nothing of it may be sent or run till then."""

    packed_at: float
    was_running: bool  # In the store that it came from.


@dataclass(frozen=True, slots=True)
class StudyRecord:
    id: int
    name: str
    simulated: bool
    created_at: float
    revision: int  # The latest. It is 0 only while the first is being submitted.
    cancelled: bool
    execution: Execution
    budget_usd: float | None
    soft_budget: bool
    deadline_at: float | None
    allowance: Allowance
    outlook: Outlook
    review_after: float
    submitter: str | None
    dormant: Dormant | None

    @property
    def budget(self) -> Budget | None:
        return None if self.budget_usd is None else Budget(self.budget_usd, not self.soft_budget)


@dataclass(frozen=True, slots=True)
class RevisionRecord:
    """One submission of a study's grid."""

    number: int
    created_at: float
    version: str  # Of batchkit.
    digest: bytes
    answered_before: int  # The replies that had been bought when it was submitted.
    conversations: int
    pilot: int | None
    existing: dict[str, str]  # For each factor that was added later, the level that the earlier calls belong to.
    factors: list[str]
    grid: Json  # As `Grid.model_validate` takes it.


class CallCount(NamedTuple):
    """How many of a study's wanted calls are in one state."""

    lane_id: int
    turn: int  # 0 for calls that are not turns.
    state: CallState
    calls: int


class Money(NamedTuple):
    """A study's money, in USD."""

    spent: float
    reserved: float  # The worst case of the batches that are open.
    uncertain: float  # The worst case of attempts that may have been billed, for an amount that is not known.
    held: float  # What the open batches hold against a soft budget.
