"""What calls that have not been made will cost."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from batchkit.domain.calls.comparison import Comparison
from batchkit.domain.calls.judge import Judge
from batchkit.domain.calls.kinds import KINDS
from batchkit.domain.calls.verdicts import EXPLANATION
from batchkit.domain.lanes import SharedInput, StoredShape
from batchkit.domain.requests import Shape
from batchkit.grid.compile.graph import BYTES_PER_TOKEN
from batchkit.grid.compile.targets import VERDICT_CAP
from batchkit.providers.models import HostedModel
from batchkit.providers.prices import Price

GUESSED_REPLY = 300  # Tokens, until replies have been measured.
GUESSED_SHORT_ANSWER = 30
GUESSED_THINKING = 700
NEVER = math.inf  # A number of tokens that nothing reaches.


@dataclass(slots=True)
class Load:
    """Some calls of one shape and kind. The sums are of the fields of `Node`. A forecast may hold part of a call."""

    kind: str
    steps: int
    calls: float = 0
    fixed: float = 0
    replies: float = 0
    carried: float = 0
    largest: int = 0  # The most tokens in one request.


@dataclass(frozen=True)
class MeanSizes:
    """The mean output tokens of the replies so far."""

    by_shape: dict[int, float]
    by_lane: dict[int, float]  # The longest of the lane's shapes, which is that of its turns.

    @classmethod
    def of(cls, shapes: Iterable[StoredShape], at_least: int) -> "MeanSizes":
        """The means of the shapes that have `at_least` so many replies."""
        means = cls({}, {})
        for shape in shapes:
            if shape.sizes.measured >= at_least:
                mean = shape.sizes.output_tokens / shape.sizes.measured
                means.by_shape[shape.id] = mean
                means.by_lane[shape.lane_id] = max(mean, means.by_lane.get(shape.lane_id, 0))
        return means

    def reply(self, lane_id: int | None, kind: str, otherwise: float) -> float:
        """The size of the earlier replies that a call sends: its own model's, or for a judge any model's."""
        if KINDS[kind].sends_history:
            return self.by_lane.get(lane_id or 0, otherwise)
        return max(self.by_lane.values(), default=otherwise)


def guessed_output(model: HostedModel, shape: Shape, kind: str) -> float:
    return min(shape.cap, guessed_text(shape, kind) + GUESSED_THINKING * model.thinks(shape.params))


def guessed_text(shape: Shape, kind: str) -> float:
    return GUESSED_REPLY if KINDS[kind].writes_prose or _writes_reasons(shape, kind) else GUESSED_SHORT_ANSWER


def cached_from(model: HostedModel, *, may_cache: bool) -> float:
    """The fewest tokens of a prompt that may be written to a cache which charges for that."""
    return model.traits.caching.minimum if may_cache and model.traits.caching else NEVER


def _writes_reasons(shape: Shape, kind: str) -> bool:
    """Whether a judge is asked for an explanation, or is left free to give one."""
    if kind == Comparison.kind:
        return shape.cap > VERDICT_CAP
    if kind != Judge.kind or shape.logprobs:
        return False
    return shape.schema is None or EXPLANATION in shape.schema["properties"]


def expected(price: Price, load: Load, output: float, reply: float, input_scale: float = 1) -> float:
    """`output` is the tokens that each call writes, and `reply` those of each earlier reply that it sends."""
    return load.calls * price.plain(input_scale * input_tokens(load, reply) / load.calls, output)


def input_tokens(load: Load, reply: float) -> float:
    return load.fixed / BYTES_PER_TOKEN + _carried(load, reply)


def shared_tokens(load: Load, reply: float, shared: SharedInput) -> float:
    """The part of the input that the calls have in common."""
    in_prefixes = shared.prefixes * load.fixed / BYTES_PER_TOKEN
    return in_prefixes + shared.samples * (input_tokens(load, reply) - in_prefixes)


def longest_request(load: Load, reply: float) -> float:
    """About the most input tokens that one call will reserve. The last turn holds twice the replies of the mean one."""
    return min((load.fixed + _carried(load, 2 * reply)) / load.calls, load.largest)


def reserved(price: Price, load: Load, cap: int, reply: float, cached_from: float) -> float:
    """What the calls hold against a hard cap, once the earlier replies that they send have `reply` tokens each."""
    tokens = (load.fixed + _carried(load, reply)) / load.calls
    return load.calls * price.worst(tokens, cap, writes=tokens >= cached_from)


def _carried(load: Load, reply: float) -> float:
    return min(load.replies * reply, load.carried) if load.replies else 0


def worst(price: Price, load: Load, cap: int, *, writes: bool) -> float:
    """Every reply at its cap, every tool round and second ask used, and every prompt written to the cache."""
    growth = cap * (load.steps - 1) / 2 if KINDS[load.kind].is_turn else 0
    rates = price.worst_rates(load.largest + 2 * growth, writes=writes)
    return load.steps * ((load.fixed + load.carried + load.calls * growth) * rates[0] + load.calls * cap * rates[1])


def largest(price: Price, load: Load, cap: int, *, writes: bool) -> float:
    """The worst case of the dearest single request."""
    return price.worst(load.largest, cap, writes=writes)
