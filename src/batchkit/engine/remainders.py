"""Pricing what is left of a study, from the replies that it has had."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from heapq import merge
from itertools import groupby
from operator import attrgetter

from batchkit.domain.calls.kinds import KINDS
from batchkit.domain.lanes import ConditionsMet, Lane, SharedInput, StoredShape
from batchkit.domain.loops import GateCount
from batchkit.domain.studies import StudyRecord
from batchkit.engine.policies import budget, caching, estimates, passes, prefixes, reply_sizes
from batchkit.engine.policies.budget import Remainder
from batchkit.engine.policies.estimates import Load, MeanSizes
from batchkit.engine.policies.passes import Forecast
from batchkit.engine.policies.preflight import Preflights
from batchkit.grid.compile.graph import TOOL_OVERHEAD
from batchkit.providers import registry
from batchkit.providers.prices import Price
from batchkit.store.calls import UnfinishedCalls


@dataclass(frozen=True)
class _Tokens:
    """The size of a reply, for each of the figures of a `Remainder`."""

    generous: float
    expected: float
    hopeful: float


@dataclass(frozen=True)
class _Terms:
    """What prices the calls of one shape and kind."""

    lane: Lane
    price: Price
    highest: Price
    most_output: int
    cached_from: float  # The tokens from which a prompt may be written to the cache.
    output: _Tokens
    earlier_reply: _Tokens
    input_scale: float
    unseen_bytes: int  # Counted in each call's size for a provider's hidden prompt, which no bill has shown yet.
    shared: SharedInput | None
    shared_gain: float  # The share of its price that is saved on that.

    def cost(self, load: Load, output: float, reply: float, paid: float) -> float:
        """`paid` is the share of their plain price that the lane's calls are taken to cost."""
        plain = estimates.expected(self.price, load, output, reply, self.input_scale)
        shared_tokens = estimates.shared_tokens(load, reply, self.shared) if self.shared else 0
        saved = self.shared_gain * self.input_scale * shared_tokens * self.price.rates(0).input
        return reply_sizes.after_caching(plain, saved, paid)


class Pricing:
    """Turns unfinished calls and open gates into `Remainder`s."""

    def __init__(
        self,
        study: StudyRecord,
        lanes: Mapping[int, Lane],
        shapes: Mapping[int, StoredShape],
        conditions: Mapping[int, ConditionsMet],
        forecast: Forecast | None,
        *,
        on_trust: bool,
    ) -> None:
        """`on_trust` hopes for the best of an untried cache, and of calls whose `when` has seldom held."""
        self._on_trust = on_trust
        self.trust_matters = False  # For the calls that it has been given so far, as is the next.
        self.all_priced = True
        self._study, self._lanes, self._shapes, self._conditions = study, lanes, shapes, conditions
        self._means = MeanSizes.of(shapes.values(), 1)
        self._pools = reply_sizes.pooled(shapes.values())
        self._longest_generous = MeanSizes({}, {})
        for shape_id, pool in self._pools.items():
            if pool.measured:
                by_lane, lane_id = self._longest_generous.by_lane, shapes[shape_id].lane_id
                by_lane[lane_id] = max(by_lane.get(lane_id, 0), reply_sizes.generous(pool, 0))
        self._terms = cache(self._terms_of)
        self._share_of_passes = forecast.share_of_passes(forecast.chance(passes.GUESSED_CHANCE)) if forecast else 1
        self._behind_gates = self._price_passes(forecast) if forecast else {}

    def remainders(self, groups: Iterable[UnfinishedCalls], gates: Sequence[GateCount]) -> Iterator[Remainder]:
        """One for each part into which the calls and the open gates are split. `groups` are in that order."""
        by_rank = attrgetter("rank")
        parts = merge(map(self._of_group, groups), sorted(map(self._of_gates, gates), key=by_rank), key=by_rank)
        return (budget.total(own, rank) for rank, own in groupby(parts, by_rank))

    def preflights(self, groups: Sequence[UnfinishedCalls]) -> float:
        """The most that preflights still to come add to the cost of these calls. Live, a call costs double."""
        by_lane: dict[int, Preflights] = defaultdict(Preflights)
        largest = {group.shape_id: group for group in sorted(groups, key=lambda group: group.largest)}
        added = 0.0
        for stored in sorted(self._shapes.values(), key=lambda stored: not stored.verified):
            if by_lane[stored.lane_id].add(stored.shape) and not stored.verified and stored.id in largest:
                group = largest[stored.id]
                if terms := self._terms(stored.id, group.kind):
                    added += terms.highest.worst(group.largest, terms.most_output, writes=self._study.execution.cache)
        return added

    def _of_group(self, group: UnfinishedCalls) -> Remainder:
        load = Load(group.kind, group.steps, group.calls, group.fixed, group.replies, group.carried, group.largest)
        part = self._priced(group.shape_id, group.certainty, load, group.ready)
        if group.after_loop:
            shorter = passes.shortened(load, self._share_of_passes)
            part = replace(self._priced(group.shape_id, group.certainty, shorter, group.ready), worst=part.worst)
        part.rank, part.can_move = group.part, bool(group.ready)
        return part

    def _of_gates(self, count: GateCount) -> Remainder:
        part = Remainder(count.part)
        part.add(self._behind_gates.get(count.depth, Remainder()), count.calls)
        return part

    def _price_passes(self, forecast: Forecast) -> dict[int, Remainder]:
        """By a gate's depth, what it leads to. Each figure has its own idea of how long loops run."""

        def priced(chance: passes.Chance) -> dict[int, Remainder]:
            by_depth: dict[int, Remainder] = defaultdict(Remainder)
            for depth, loads in forecast.behind_one_gate(chance).items():
                for alike, load in loads.items():
                    by_depth[depth].add(self._priced(alike.shape_id, alike.certainty, load))
            return by_depth

        expected = priced(forecast.chance(passes.GUESSED_CHANCE))
        hoped, to_the_end = priced(forecast.chance(passes.HOPED_CHANCE)), priced(lambda depth: 1)
        generous = hoped if self._study.soft_budget else priced(forecast.chance(1))
        return {
            depth: replace(
                expected[depth], worst=worst.worst, generous=generous[depth].generous, hopeful=hoped[depth].hopeful
            )
            for depth, worst in to_the_end.items()
        }

    def _priced(self, shape_id: int, certainty: str, load: Load, ready: int = 0) -> Remainder:
        terms = self._terms(shape_id, load.kind)
        if terms is None:
            self.all_priced = False
            return Remainder()
        writes = load.largest >= terms.cached_from or (load.steps > 1 and terms.cached_from < estimates.NEVER)
        worst = estimates.worst(terms.highest, load, terms.most_output, writes=writes)
        part = Remainder(worst=worst + load.calls * load.steps * terms.lane.excess_usd)
        if certainty == "fallback":
            return part
        output, earlier = terms.output, terms.earlier_reply
        paid = reply_sizes.share_to_pay(terms.lane)
        seen = replace(load, fixed=max(load.fixed - load.calls * terms.unseen_bytes, 0)) if terms.unseen_bytes else load
        part.generous = terms.cost(seen, output.generous, earlier.generous, paid)
        part.expected = terms.cost(load, output.expected, earlier.expected, 1)
        part.hopeful = terms.cost(seen, output.hopeful, earlier.hopeful, min(paid, 1))
        if not self._study.soft_budget:
            tokens = estimates.longest_request(load, earlier.hopeful)
            uses_cache = bool(terms.shared or terms.lane.totals.saved_caching_usd)
            will_write = uses_cache and tokens >= terms.cached_from
            reservation = terms.highest.worst(tokens, terms.most_output, writes=will_write)
            part.headroom = max(reservation + terms.lane.excess_usd - part.hopeful / load.calls, 0)
        if certainty == "conditional":
            self._weigh_by_chance(part, self._conditions.get(shape_id, ConditionsMet()), load.calls, ready)
        return part

    def _weigh_by_chance(self, part: Remainder, so_far: ConditionsMet, calls: float, ready: int) -> None:
        """Count calls with a `when` by how often such calls have taken place. Those that are `ready` will."""

        def share(chance: float) -> float:
            return (ready + chance * (calls - ready)) / calls

        self.trust_matters = True
        is_hoped = self._on_trust and so_far.unmet > 1  # A preflight alone shows too little.
        part.generous *= share(so_far.low_chance if is_hoped else so_far.chance(doubt=1))
        part.expected *= share(so_far.chance(doubt=0.5))
        part.hopeful *= share(so_far.low_chance)
        chance_of_none = 0 if ready else (1 - so_far.low_chance) ** calls
        if self._on_trust and chance_of_none > 0.5 and not self._study.soft_budget:
            part.generous = part.hopeful = part.headroom = 0

    def _terms_of(self, shape_id: int, kind: str) -> _Terms | None:
        stored, pool = self._shapes[shape_id], self._pools[shape_id]
        lane = self._lanes[stored.lane_id]
        model = registry.model_of(lane)
        tier = model.usual_tier(live=lane.live)
        price = model.price(tier, lane.served_model)
        if price is None:
            return None
        earlier_reply = _Tokens(
            generous=self._longest_generous.reply(lane.id, kind, self._unmeasured_prose(estimates.NEVER)),
            expected=self._means.reply(lane.id, kind, estimates.GUESSED_REPLY),
            hopeful=self._means.reply(lane.id, kind, 0),
        )
        return _Terms(
            lane,
            price,
            model.highest_price(tier, lane.served_model) or price,
            model.most_output(stored.shape),
            estimates.cached_from(model, may_cache=self._study.execution.cache),
            self._output(stored, kind, estimates.guessed_output(model, stored.shape, kind)),
            earlier_reply,
            reply_sizes.input_scale(pool, earlier_reply.expected),
            TOOL_OVERHEAD if stored.shape.schema and not (pool.measured or KINDS[kind].sends_history) else 0,
            stored.shared.get(kind),
            self._gain(lane, stored.shared.get(kind)),
        )

    def _gain(self, lane: Lane, shared: SharedInput | None) -> float:
        if shared is None:
            return 0
        rules = registry.model_of(lane).prefix_caching
        if rules is None:  # Its samples are answers to one request.
            return 0 if lane.dialect.answers_singly else 1
        hits = lane.shared_hits[shared.sharing]
        self.trust_matters |= hits.offered < caching.EVIDENCE
        is_capped = self._study.budget_usd is not None and not self._study.soft_budget
        untried_rate = prefixes.HOPED if self._on_trust else caching.ASSUMED
        return prefixes.likely_gain(rules, hits, 0 if is_capped else untried_rate * shared.readers)

    def _output(self, stored: StoredShape, kind: str, guess: float) -> _Tokens:
        cap, pool = stored.shape.cap, self._pools[stored.id]
        expected = self._means.by_shape.get(stored.id, min(self._means.by_lane.get(stored.lane_id, cap), guess))
        if pool.measured:
            return _Tokens(min(reply_sizes.generous(pool, guess), cap), expected, pool.output_tokens / pool.measured)
        # A judge is measured only when the first conversations end. Had the others waited for that, a soft budget
        # would go through every round twice.
        hopeful = min(estimates.guessed_text(stored.shape, kind), max(self._means.by_lane.values(), default=0), cap)
        is_hoped = self._study.soft_budget and not KINDS[kind].writes_prose
        return _Tokens(hopeful if is_hoped else min(self._unmeasured_prose(cap), cap), expected, hopeful)

    def _unmeasured_prose(self, cap: float) -> float:
        """A generous size for replies of which there are none yet. A soft budget goes by those of other models."""
        return max(self._longest_generous.by_lane.values(), default=cap) if self._study.soft_budget else cap
