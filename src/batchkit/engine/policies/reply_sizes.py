"""How long to take replies and requests to be, when money depends on it. Sizes are in tokens."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

from batchkit.domain.lanes import Lane, LaneTotals, ReplySizes, StoredShape
from batchkit.grid.compile.graph import BYTES_PER_TOKEN

_DOUBT = 3  # One reply is taken to be a quarter of the mean, and thirty to be nine tenths of it.
_PRIOR_TOKENS = 100  # That count as rightly estimated, so that one short prompt does not scale long ones.


def generous(sizes: ReplySizes, guess: float) -> float:
    """A size that the mean reply is unlikely to pass. It falls towards the measured mean as replies come in."""
    count = sizes.measured
    if not count:
        return guess * (1 + _DOUBT)
    # The first reply may be a refusal of a few words, so the guess is not given up at once.
    return max(sizes.output_tokens / count * (1 + _DOUBT / count), guess / count)


def input_scale(sizes: ReplySizes, reply: float) -> float:
    """The input that was billed, as a multiple of its estimate. `reply` is the size of each earlier reply in it."""
    estimated = sizes.fixed_bytes / BYTES_PER_TOKEN + sizes.replies_sent * reply
    return (sizes.input_tokens + _PRIOR_TOKENS) / (estimated + _PRIOR_TOKENS)


def pooled(shapes: Iterable[StoredShape]) -> dict[int, ReplySizes]:
    """By shape, the replies of all that differ from it only in such settings as the temperature."""
    pools: dict[Hashable, ReplySizes] = defaultdict(ReplySizes)
    by_shape = {}
    for stored in shapes:
        shape = stored.shape
        alike = (stored.lane_id, shape.cap, shape.params.get("reasoning"), shape.schema is None, shape.logprobs)
        pool = by_shape[stored.id] = pools[alike]
        pool.measured += stored.sizes.measured
        pool.output_tokens += stored.sizes.output_tokens
        pool.input_tokens += stored.sizes.input_tokens
        pool.fixed_bytes += stored.sizes.fixed_bytes
        pool.replies_sent += stored.sizes.replies_sent
    return by_shape


def share_paid(totals: LaneTotals) -> float:
    """What a lane's calls have cost, as a share of what they would have with no prompt cache."""
    uncached = totals.cost_usd + totals.saved_caching_usd
    return totals.cost_usd / uncached if totals.cost_usd and uncached > 0 else 1


def share_to_pay(lane: Lane) -> float:
    """As `share_paid`, for the next call. What batches saved on shared text alone says nothing of other calls."""
    cached_shared_text = lane.batches and any(hits.offered for hits in lane.shared_hits.values())
    return 1 if cached_shared_text and not lane.cache_hits.offered else share_paid(lane.totals)


def after_caching(plain_usd: float, saved_usd: float, paid: float) -> float:
    """The cost of calls that should save so much on shared text, in a lane that has `paid` this share so far."""
    # The lane's share may hold that saving already, so the two are never added.
    return min(plain_usd - saved_usd, paid * plain_usd) if saved_usd else paid * plain_usd
