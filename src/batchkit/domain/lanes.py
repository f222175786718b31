"""A lane: one study's calls to one model by one API, which may share batches. It also keeps what they have shown."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from batchkit.domain.requests import Dialect, Endpoint, GivenPrice, Route, Shape

# What calls have in common: a prefix such as a rubric, which many send, or as samples do one conversation's own text.
# A cache may serve the one and not the other.
Sharing = Literal["prefix", "sample"]


class Pace(NamedTuple):
    """How long a lane's batches take."""

    typical_seconds: float | None
    stall_doublings: int  # How often the time after which a batch counts as stalled has been doubled.


class Queue(NamedTuple):
    """How many tokens the provider will queue for a lane. With None, no limit has been met."""

    limit: float | None
    ceiling: float | None  # From the provider's own words; the limit never grows past it.


class ConditionsMet(NamedTuple):
    """How many calls of one shape have taken place, and how many were skipped since their `when` did not hold."""

    met: int = 0
    unmet: int = 0

    def chance(self, doubt: float) -> float:
        """That the next takes place. `doubt` more calls are counted as having done so, which matters while few have."""
        return (self.met + doubt) / (self.met + self.unmet + doubt)

    @property
    def low_chance(self) -> float:
        """The same, with two more counted as skipped."""
        return self.met / (self.met + self.unmet + 2)


class CacheHits(NamedTuple):
    """How well the provider's prompt cache has served a lane."""

    offered: float  # Calls that could have read their prompt from it.
    hit: float  # The sum of the shares of those prompts that were read.


@dataclass(slots=True)
class LaneTotals:
    """What a lane has bought. Amounts are in USD."""

    cost_usd: float = 0.0
    unpriced: int = 0  # Replies whose cost is unknown.
    saved_batching_usd: float = 0.0
    saved_caching_usd: float = 0.0
    saved_sharing_usd: float = 0.0
    history_dropped: int = 0  # Turns that the server seems not to have seen whole.


@dataclass(frozen=True, slots=True)
class Lane:
    id: int
    study_id: int
    provider: str
    model: str
    api: str
    endpoint: Endpoint | None
    price: GivenPrice | None
    live: bool  # Its host has batches, but its calls go live.
    account: str | None  # A fingerprint of the key of the person who last submitted or resumed the study.
    served_model: str | None
    dialect: Dialect
    # Whether it may send:
    paused: str | None  # Why a person must act.
    waiting: str | None  # What it is waiting for.
    strikes: int  # Setbacks since its last reply.
    refusals: int  # Those of them that count towards a pause.
    not_before: float
    held_since: float | None  # Since when its ready calls have waited for others to join their batch.
    # What it has learnt:
    queue: Queue
    batch_calls: int | None  # The most calls in a batch, once one has been refused as too large.
    live_width: int | None  # Live calls at a time.
    live_seconds: float | None
    excess_usd: float  # The most by which a live call has cost more than its worst case. It is held for each call too.
    pace: Pace
    cache_hits: CacheHits  # Of conversations, from one turn to the next.
    shared_hits: Mapping[Sharing, CacheHits]  # Of the text that calls share.
    trials: Mapping[Sharing, str | None]  # The label of the last batch that was sent to measure those.
    batches: int
    totals: LaneTotals

    @property
    def route(self) -> Route:
        return Route(self.provider, self.model, self.api)

    @property
    def model_id(self) -> str:
        return f"{self.provider}/{self.model}"


@dataclass(slots=True)
class ReplySizes:
    """The sums over some replies whose tokens were counted."""

    measured: int = 0
    output_tokens: int = 0
    thinking_tokens: int = 0
    # Of their requests: the tokens that were counted, and the `fixed` and `replies` of their nodes.
    input_tokens: int = 0
    fixed_bytes: int = 0
    replies_sent: int = 0


class SharedInput(NamedTuple):
    """How much of their input some calls need not pay for in full, as the plan found."""

    prefixes: float  # The share of their fixed text that is in prefixes to cache.
    samples: float  # The share of all the rest that samples cache, or that a request for several answers sends once.
    readers: float  # The share of the cached text that an earlier call has written.
    sure_calls: int  # Those that cache text, and are made whatever the replies say.

    @property
    def sharing(self) -> Sharing:
        return "sample" if self.samples else "prefix"


@dataclass(frozen=True, slots=True)
class StoredShape:
    """A shape of request that a lane sends."""

    id: int
    lane_id: int
    api: str
    shape: Shape
    verified: bool  # It needs no preflight, or has passed one.
    sizes: ReplySizes
    shared: Mapping[str, SharedInput]  # By kind of call.
