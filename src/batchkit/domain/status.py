"""A study's status, as `batchkit status --json` prints it. Amounts are in USD, and times in seconds since 1970."""

from typing import Literal, TypedDict

StudyState = Literal["running", "paused", "cancelled", "done"]
# The state, where `running` is told apart from `late`, and from `unattended`: no process is working on it.
Activity = Literal["running", "late", "unattended", "paused", "cancelled", "done"]


class CallTally(TypedDict):
    """Calls by state. `total` leaves out those that will never be made: the skipped and the stopped."""

    total: int
    done: int
    failed: int
    blocked: int
    in_flight: int
    ready: int
    waiting: int
    skipped: int
    stopped: int


class TurnTally(CallTally):
    turn: int


class ModelStatus(TypedDict):
    model: str
    labels: list[str]  # What the grid's `models` call it. With several aliases, the figures are of them all.
    calls: CallTally
    turns: CallTally
    by_turn: list[TurnTally]
    batches: int
    batches_in_flight: int
    cost_usd: float | None
    paused: str | None


class BatchStatus(TypedDict):
    id: int
    provider_id: str | None
    model: str
    state: str
    calls: int
    finished: int | None
    age_seconds: float
    problem: str | None
    overdue: bool
    polled_at: float | None


class FailureStatus(TypedDict):
    model: str | None
    error: str
    calls: int
    call: str  # The first of them.


class Stop(TypedDict):
    """Conversations whose next message could not be written, as when an actor refuses."""

    cause: str
    conversations: int


class Status(TypedDict):
    study: str
    simulated: bool
    state: StudyState
    activity: Activity
    cancelled: bool
    revision: int
    pilot: int | None
    conversations: int
    created_at: float
    calls: CallTally
    cost_usd: float | None  # None if any reply has no known cost.
    known_cost_usd: float
    unpriced_replies: int
    reserved_usd: float
    uncertain_usd: float
    budget_usd: float | None
    budget_hard: bool  # False for a soft budget.
    projected_usd: float | None
    saved_usd: dict[str, float]
    finish_at: float | None  # None once that time has passed, or while the study is not moving.
    deadline_at: float | None
    models: list[ModelStatus]
    batches: list[BatchStatus]
    live_calls: int
    failures: list[FailureStatus]
    stops: list[Stop]
    waiting_for: list[str]
    warnings: list[str]


def activity_words(status: Status) -> str:
    """How a study stands, in a word or two."""
    return {"late": "running late", "unattended": "not running"}.get(status["activity"], status["activity"])


def exit_status(status: Status) -> int:
    """0 done; 1 done, but some calls failed; 3 paused and resumable."""
    if status["state"] in ("paused", "cancelled"):
        return 3
    return 1 if status["failures"] else 0
