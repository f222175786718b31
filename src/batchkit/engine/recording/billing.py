"""Pricing replies, and adding up what they tell of their lane, shapes and batches."""

from collections import Counter, defaultdict

from batchkit.domain.lanes import Lane, LaneTotals, ReplySizes, Sharing
from batchkit.domain.requests import Tier, Usage
from batchkit.engine.policies import caching, prefixes
from batchkit.providers import registry
from batchkit.providers.prices import Price
from batchkit.providers.types import Reply
from batchkit.store import batches, lanes, shapes
from batchkit.store.calls import StoredNode
from batchkit.store.transaction import Tx


class Bill:
    """The bill for some replies of one lane."""

    def __init__(self, lane: Lane, now: float) -> None:
        self.totals = LaneTotals()
        self._lane = lane
        self._now = now
        self._served_model = lane.served_model
        self._prices: dict[tuple[Tier, str | None], Price | None] = {}
        self._sizes: dict[int, ReplySizes] = defaultdict(ReplySizes)  # By shape.
        self._answered: Counter[int] = Counter()  # These two are by batch.
        self._uncosted: Counter[int] = Counter()
        self._cache_offered = 0
        self._cache_hit = 0.0
        self._shared_offered: Counter[Sharing] = Counter()
        self._shared_hit: dict[Sharing, float] = defaultdict(float)

    def add(self, reply: Reply, node: StoredNode, batch_id: int, tier: Tier, offered: int) -> float | None:
        """Add a reply, and return its cost, or None if that is unknown. It could read `offered` tokens from a cache."""
        usage = reply.usage
        self._served_model = reply.model or self._served_model
        self._answered[batch_id] += 1
        if usage:
            self._measure(usage, reply.joint_input or usage.input, node, offered)
        if sharing := prefixes.SHARING_OF.get(offered):
            self._shared_offered[sharing] += 1
        price = self._price("flex" if reply.flex and tier != "batch" else tier, reply.model)
        standard = self._price("standard", reply.model)
        cost = _cost(reply, price)
        if cost is None:
            self.totals.unpriced += 1
            self._uncosted[batch_id] += 1
            return None
        self.totals.cost_usd += cost
        self.totals.saved_sharing_usd += cost * max(node.uses - 1, 0)
        if reply.billed and usage and price and standard:
            without_cache = price.plain(usage.input, usage.output)
            self.totals.saved_batching_usd += standard.plain(usage.input, usage.output) - without_cache
            if reply.joint_input:
                self.totals.saved_sharing_usd += price.plain(reply.joint_input - usage.input, 0)
            if usage.cache_read or usage.cache_write:
                self.totals.saved_caching_usd += without_cache - price.cost(usage)
        return cost

    def write(self, tx: Tx) -> None:
        cache_hits = caching.with_more(self._lane.cache_hits, self._cache_offered, self._cache_hit)
        lanes.add_replies(tx, self._lane.id, self.totals, self._served_model, cache_hits)
        for sharing, offered in self._shared_offered.items():
            hits = caching.with_more(self._lane.shared_hits[sharing], offered, self._shared_hit[sharing])
            lanes.set_shared_hits(tx, self._lane.id, sharing, hits)
        for shape_id, sizes in self._sizes.items():
            shapes.add_sizes(tx, shape_id, sizes)
        batches.add_replies(tx, self._answered, self._uncosted)

    def _measure(self, usage: Usage, prompt_tokens: int, node: StoredNode, offered: int) -> None:
        """`prompt_tokens` is the whole prompt, of which `usage` has only a share if it had several answers."""
        sizes = self._sizes[node.shape_id or 0]
        sizes.measured += 1
        sizes.output_tokens += usage.output
        sizes.thinking_tokens += usage.thinking
        sizes.input_tokens += prompt_tokens
        sizes.fixed_bytes += node.fixed
        sizes.replies_sent += node.replies
        if sharing := prefixes.SHARING_OF.get(offered):
            self._shared_hit[sharing] += usage.cache_read / max(usage.cache_read + usage.cache_write, 1)
        elif offered:
            self._cache_offered += 1
            self._cache_hit += min(usage.cache_read / offered, 1)

    def _price(self, tier: Tier, served_model: str | None) -> Price | None:
        key = (tier, served_model)
        if key not in self._prices:
            self._prices[key] = registry.model_of(self._lane).price(tier, served_model, self._now)
        return self._prices[key]


def _cost(reply: Reply, price: Price | None) -> float | None:
    """What the host says it charged, or else what the price comes to."""
    if reply.charge is not None:
        return reply.charge
    if not reply.billed or (price and price.free):
        return 0.0
    return price.cost(reply.usage, reply.joint_input) if price and reply.usage else None
