"""What the calls of a plan would cost, model by model."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from batchkit.domain.calls.actor import Actor
from batchkit.domain.lanes import SharedInput, Sharing
from batchkit.domain.requests import Route
from batchkit.engine.planning.counting import CallGroup
from batchkit.engine.planning.shared_text import SharedTokens
from batchkit.engine.policies import estimates
from batchkit.engine.policies.estimates import MeanSizes
from batchkit.engine.policies.preflight import Preflights
from batchkit.grid.compile.graph import BYTES_PER_TOKEN, Node, Target
from batchkit.grid.schema.grid import ExecutionSection
from batchkit.providers.prices import Price
from batchkit.store import lanes, shapes
from batchkit.store.transaction import Tx


@dataclass
class ModelPlan:
    """One model's part of a plan. Its costs are of the new calls, and None if its price is unknown."""

    model: str
    calls: int = 0
    new_calls: int = 0
    preflight_calls: int = 0
    caps: list[int] = field(default_factory=list)
    live: bool = False
    expected_usd: float | None = 0.0
    worst_usd: float | None = 0.0


class CostEstimator:
    """Prices groups of calls, using the lengths of the replies that the study already has."""

    def __init__(
        self, tx: Tx, study_id: int | None, shape_ids: Mapping[Target, int], execution: ExecutionSection
    ) -> None:
        self._shape_ids, self._execution = shape_ids, execution
        stored_shapes = shapes.of_study(tx, study_id) if study_id else []
        its_lanes = lanes.of_study(tx, study_id) if study_id else []
        self._sizes = MeanSizes.of(stored_shapes, 1)
        self._lane_of = {shape.id: shape.lane_id for shape in stored_shapes}
        self._hits = {lane.route: lane.shared_hits for lane in its_lanes}
        batch_routes = {lane.id: lane.route for lane in its_lanes if not lane.live}
        self._preflights: dict[Route, Preflights] = defaultdict(Preflights)
        for shape in stored_shapes:
            if shape.verified and shape.lane_id in batch_routes:
                self._preflights[batch_routes[shape.lane_id]].add(shape.shape)
        self.assumed_prices: set[str] = set()  # Models whose batch price is taken to be half of standard.
        self.sure_usd = 0.0  # Expected, of the calls that are made whatever the replies say.
        self.saved_usd = 0.0  # Expected, on the text that calls share.
        self.most_saved_usd = 0.0  # If the cache nearly always hits.
        self.live_actors_usd = 0.0  # What it is expected to add, if no actor goes by batch.
        self.waiting_for_trial: dict[tuple[Route, Sharing], Node] = {}  # The first to wait for each trial of a cache.

    def by_model(self, groups: Sequence[CallGroup]) -> list[ModelPlan]:
        plans: dict[str, ModelPlan] = {}
        preflighted = self._with_preflight(groups)
        for group in groups:
            target = group.target
            name = f"{target.route.provider}/{target.route.model}"
            plan = plans.setdefault(name, ModelPlan(name, live=target.tier != "batch"))
            if target.shape.cap and target.shape.cap not in plan.caps:
                plan.caps = sorted([*plan.caps, target.shape.cap])
            if group.certainty != "fallback":
                plan.calls += group.calls
                plan.new_calls += round(group.new.calls)
            has_preflight = id(group) in preflighted
            if has_preflight:
                plan.preflight_calls += 1
            self._add_cost(plan, group, has_preflight=has_preflight)
        return list(plans.values())

    def shared_input(self, groups: Sequence[CallGroup]) -> dict[Target, dict[str, SharedInput]]:
        """By target and kind, what the new calls that go by batch have in common."""
        alike: dict[tuple[Target, str], list[CallGroup]] = defaultdict(list)
        for group in groups:
            if group.shared and group.target.batched and group.certainty != "fallback":
                alike[group.target, group.kind].append(group)
        found: dict[Target, dict[str, SharedInput]] = defaultdict(dict)
        for (target, kind), own in alike.items():
            reply = self._reply(own[0])
            parts = [(group, self._shared_tokens(group)) for group in own]
            in_prefixes, in_samples = sum(part.prefixes for _, part in parts), sum(part.samples for _, part in parts)
            if not in_prefixes + in_samples:
                continue
            fixed = sum(group.new.fixed for group in own) / BYTES_PER_TOKEN
            whole = sum(estimates.input_tokens(group.new, reply) for group in own)
            found[target][kind] = SharedInput(
                prefixes=min(in_prefixes / fixed, 1),
                samples=in_samples / max(whole - in_prefixes, in_samples, 1),
                readers=sum(part.readable for _, part in parts) / (in_prefixes + in_samples),
                sure_calls=sum(part.calls for group, part in parts if group.certainty == "sure"),
            )
        return dict(found)

    def _with_preflight(self, groups: Sequence[CallGroup]) -> set[int]:
        """The ids of the groups whose first call goes live. Where any of several might, the largest is taken."""
        chosen = set()
        for group in sorted(groups, key=lambda group: (group.target.shape.cap, group.new.largest), reverse=True):
            target = group.target
            is_tried_live = target.tier == "batch" and target.model.takes_live_calls(live=target.live)
            if group.new.calls and is_tried_live and self._preflights[target.route].add(target.shape):
                chosen.add(id(group))
        return chosen

    def _add_cost(self, plan: ModelPlan, group: CallGroup, *, has_preflight: bool) -> None:
        target, load = group.target, group.new
        model, shape = target.model, target.shape
        usual = model.price(target.tier)
        standard = model.price("standard")
        if usual is None or standard is None or plan.expected_usd is None or plan.worst_usd is None:
            plan.expected_usd = plan.worst_usd = None
            return
        if not load.calls:
            return
        if usual.assumed:
            self.assumed_prices.add(plan.model)

        writes = self._execution.cache and model.traits.caching is not None
        highest = model.highest_price(target.tier) or usual
        # To meet a deadline, any call may go live.
        dearest = (model.highest_price("standard") or standard) if self._execution.deadline else highest
        plan.worst_usd += estimates.worst(dearest, load, model.most_output(shape), writes=writes)
        if has_preflight:  # A live call costs twice what was counted for it.
            plan.worst_usd += estimates.largest(highest, load, model.most_output(shape), writes=writes)

        if group.certainty != "fallback":
            shape_id = self._shape_ids.get(target, 0)
            output = self._sizes.by_shape.get(shape_id, estimates.guessed_output(model, shape, group.kind))
            reply = self._reply(group)
            expected = estimates.expected(usual, load, output, reply)
            shared = self._shared_tokens(group)
            saved = shared.saved * usual.rates(0).input
            self.most_saved_usd += shared.most_saved * usual.rates(0).input
            self._note_trial(group, usual, shared, self._sizes.by_shape.get(shape_id, 0))
            plan.expected_usd += expected - saved
            self.saved_usd += saved
            if group.certainty == "sure" and group.after_loop:
                least = estimates.expected(usual, replace(load, replies=load.calls), output, reply)
                self.sure_usd += max(least - saved, 0)
            elif group.certainty == "sure":
                self.sure_usd += expected - saved
            if group.kind == Actor.kind:
                self.live_actors_usd += estimates.expected(standard, load, output, reply) - expected

    def _reply(self, group: CallGroup) -> float:
        """The size of each earlier reply that its calls send."""
        lane_id = self._lane_of.get(self._shape_ids.get(group.target, 0))
        return self._sizes.reply(lane_id, group.kind, estimates.GUESSED_REPLY)

    def _shared_tokens(self, group: CallGroup) -> SharedTokens:
        if group.shared is None or (group.shared.rules and not self._execution.cache):
            return SharedTokens()
        return group.shared.tokens(self._hits.get(group.target.route, {}), self._reply(group))

    def _note_trial(self, group: CallGroup, price: Price, shared: SharedTokens, output: float) -> None:
        """`output` is 0 until it has been measured: long replies avoid the wait, and a guess is not to promise that."""
        route, rates = group.target.route, price.rates(0)
        may_wait = group.target.batched and self._execution.cache and not self._execution.deadline
        if group.shared is None or not may_wait or not rates.input:
            return
        node = group.shared.waiting_for_trial(shared, output * rates.output / rates.input)
        if node and node.round < self.waiting_for_trial.setdefault((route, shared.sharing), node).round:
            self.waiting_for_trial[route, shared.sharing] = node
