"""A batch of calls, and each call's attempt in it."""

from dataclasses import dataclass
from typing import NamedTuple

from batchkit.domain.requests import Tier, Usage
from batchkit.domain.states import BatchState, CancelReason, Outcome


@dataclass(frozen=True, slots=True)
class Batch:
    id: int
    study_id: int
    lane_id: int
    label: str  # Our name for it, which the provider is given.
    tier: Tier
    state: BatchState
    account: str  # A fingerprint of the key and the address that it was sent with.
    file_id: str | None
    remote_id: str | None
    size: int  # In calls.
    joined: int  # Those that are answered by another call's request.
    tokens: int  # An estimate of its input.
    answered: int
    uncosted: int  # Replies whose cost is unknown.
    reserved_usd: float
    created_at: float
    sent_as: int | None  # If it came in a pack, the id that its study had in the store that sent it.
    # Finding it, if its create goes unanswered:
    settle_at: float | None  # By this time it is in the provider's list, if it exists.
    created_after: float | None  # These two are by the provider's clock.
    created_before: float | None
    # Following it:
    polled_at: float | None
    finished: int  # Its calls that the provider counts as finished.
    progress_at: float | None  # When that count last grew.
    cancel: CancelReason | None
    cancel_sent: bool
    strikes: int  # Failed polls in a row.
    short_downloads: int
    trouble_since: float | None  # Since when the provider has denied having it.
    problem: str | None  # Why a person must act.

    @property
    def requests(self) -> int:
        """Its size as the provider counts it."""
        return self.size - self.joined


class Attempt(NamedTuple):
    """One request for one call, and how it ended."""

    call_id: int
    batch_id: int
    step: int
    outcome: Outcome
    error: str | None
    served_model: str | None
    usage: Usage | None
    cost_usd: float | None  # None if it is not known.
    raw: bytes | None
    served_by: str | None = None  # The provider to which the host passed the call on.
