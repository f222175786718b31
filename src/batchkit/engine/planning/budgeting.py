"""What a plan's budget does to it: the waits that it adds, what would avoid them, and how far it could be passed."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Container
from typing import NamedTuple

from batchkit.domain.calls.kinds import KINDS
from batchkit.domain.lanes import ReplySizes
from batchkit.domain.requests import Route
from batchkit.domain.studies import Budget, Money
from batchkit.engine.planning.counting import CallCounter, CallGroup
from batchkit.engine.planning.proposal import Proposal
from batchkit.engine.planning.waits import Waits
from batchkit.engine.policies import budget_waits, estimates, reply_sizes
from batchkit.engine.policies.budget_waits import RoundCost
from batchkit.engine.policies.estimates import Load
from batchkit.grid.compile.graph import Target
from batchkit.providers.prices import Price
from batchkit.store import shapes, studies
from batchkit.store.transaction import Tx

_LOWEST_SHARE = 0.1  # Of the guessed size, that replies may turn out to have.
_ADVISED_SHARE = 2  # Of the guessed size, that replies may have without making the advice for full speed untrue.


class _InRound(NamedTuple):
    """The new calls of a group that go in one round."""

    target: Target
    kind: str
    certainty: str
    round: int
    new: Load


class Budgeting:
    """It needs calls that were counted round by round, and whose prices are all known."""

    def __init__(self, tx: Tx, proposal: Proposal, budget: Budget, counter: CallCounter, worst_usd: float) -> None:
        study_id = proposal.study_id
        self._budget, self._worst, self._execution = budget, worst_usd, proposal.design.grid.execution
        self._money = studies.money(tx, study_id) if study_id else Money(0, 0, 0, 0)
        self._used = self._money.spent + self._money.uncertain
        self._room = budget.usd - self._used
        self._groups = counter.groups
        self._likely = [
            _InRound(group.target, group.kind, group.certainty, number, load)
            for group in self._groups
            if group.certainty != "fallback"
            for number, load in group.by_round.items()
        ]
        first_round = min((group.round for group in self._likely), default=0)
        self._tried_first = {group.target for group in self._likely if group.round == first_round}
        # Replies are measured by shape, so a probe with its turns' parameters counts as being as long as they are.
        self._longest_guess: dict[Target, float] = defaultdict(float)
        for group in self._likely:
            guess = estimates.guessed_output(group.target.model, group.target.shape, group.kind)
            self._longest_guess[group.target] = max(self._longest_guess[group.target], guess)
        pools = reply_sizes.pooled(shapes.of_study(tx, study_id)) if study_id else {}
        self._sizes = {target: pools[shape_id] for target, shape_id in counter.stored.shape_ids.items()}
        self._is_new = not (counter.stored.answered or counter.stored.in_flight)

    def waits(self, chain: Waits, saved_usd: float, most_saved_usd: float) -> Waits:
        """What the budget makes of the waits that there would be without it. The savings are on shared text."""
        costs = self._round_costs(None, of_guess=1)
        if not chain.most or not 0 < self._room < self._full_speed(costs):
            return chain
        after_savings = budget_waits.less(costs, saved_usd, most_saved_usd)
        most = budget_waits.waits(chain.most, self._room, after_savings, hard=self._budget.hard)
        return Waits(*(math.ceil(waits * most / chain.most) for waits in chain))

    def full_speed_usd(self) -> float:
        """The budget that adds no wait, rounded up to two digits."""
        amount = self._used + self._full_speed(self._round_costs(None, _ADVISED_SHARE))
        digits = 1 - math.floor(math.log10(amount))
        return round(math.ceil(amount * 10.0**digits) / 10.0**digits, digits)

    def full_speed_max_tokens(self) -> int | None:
        """The highest `max_tokens` for turns with which this budget adds no wait, if that leaves room for a reply.

        None too for a study that has replies, since they would be bought again under a new cap.
        """
        turns = [group for group in self._likely if KINDS[group.kind].is_turn]
        if not (self._budget.hard and self._is_new and turns) or any(_thinks_apart(group.target) for group in turns):
            return None
        lowest = math.ceil(max(self._output(group) for group in turns))
        caps = range(lowest, max(group.target.shape.cap for group in turns))

        def is_slow(cap: int) -> bool:
            return budget_waits.full_speed(self._round_costs(cap, _ADVISED_SHARE), hard=True) > self._room

        quick = bisect_left(caps, True, key=is_slow)
        return caps[quick - 1] if quick else None

    def overrun_usd(self) -> float:
        """The most by which the total could pass the sum.

        No call is sent once the sum is spent, so only those in flight together can pass it. A conversation has one
        turn in flight at a time, and any number of its other calls.
        """
        if self._budget.hard:
            return 0.0
        in_flight = 0.0
        by_subject: dict[str, list[CallGroup]] = defaultdict(list)
        for group in self._groups:
            if KINDS[group.kind].sends_history:
                by_subject[group.target.model.id].append(group)
            else:
                in_flight += group.new.calls * self._largest(group)
        for groups in by_subject.values():
            all_at_once = sum(group.new.calls * self._largest(group) for group in groups)
            in_flight += min(sum(group.ends for group in groups) * max(map(self._largest, groups)), all_at_once)
        in_flight += self._preflights()
        return max(self._money.reserved + min(in_flight - min(self._room, 0), self._worst - self._room), 0)

    def _full_speed(self, costs: list[RoundCost]) -> float:
        return min(budget_waits.full_speed(costs, hard=self._budget.hard), self._worst)

    def _preflights(self) -> float:
        """What it adds that one call of each lane may be a preflight, at the standard price."""
        by_lane: dict[Route, float] = defaultdict(float)
        for group in self._groups:
            added = self._largest(group, live=True) - self._largest(group)
            by_lane[group.target.route] = max(by_lane[group.target.route], added)
        return sum(by_lane.values())

    def _largest(self, group: CallGroup, *, live: bool = False) -> float:
        """The worst case of one request. Any may go live to meet a deadline."""
        target, load = group.target, group.new
        most_output = target.model.most_output(target.shape)
        tokens = load.largest + (load.steps - 1) * most_output
        price = _price(target.model.highest_price("standard" if live or self._execution.deadline else target.tier))
        return price.worst(tokens, most_output, writes=self._execution.cache)

    def _output(self, group: _InRound) -> float:
        sizes = self._sizes.get(group.target, ReplySizes())
        if sizes.measured:
            return sizes.output_tokens / sizes.measured
        return estimates.guessed_output(group.target.model, group.target.shape, group.kind)

    def _generous_output(self, group: _InRound, cap: int, of_guess: float) -> float:
        """The size by which the first review will admit conversations."""
        target, sizes = group.target, self._sizes.get(group.target, ReplySizes())
        generous = reply_sizes.generous(sizes, self._longest_guess[target])
        if sizes.measured:
            return min(generous, cap)
        return cap if self._budget.hard and target not in self._tried_first else min(of_guess * generous, cap)

    def _round_costs(self, max_tokens: int | None, of_guess: float) -> list[RoundCost]:
        """The costs as the grid stands, or with this `max_tokens` in its `params`.

        The first replies, by which conversations are admitted, are taken to have `of_guess` times the guessed size.
        """
        subjects = {group.target.route for group in self._likely if KINDS[group.kind].is_turn}
        caps = [_cap(group, max_tokens, subjects) for group in self._likely]
        sized = [
            (group, cap, self._generous_output(group, cap, of_guess))
            for group, cap in zip(self._likely, caps, strict=True)
        ]
        prose = [(group, generous) for group, _, generous in sized if KINDS[group.kind].writes_prose]
        reply = max((self._output(group) for group, _ in prose), default=estimates.GUESSED_REPLY)
        long_reply = max((generous for _, generous in prose), default=estimates.NEVER)
        return [self._cost(group, cap, generous, reply, long_reply) for group, cap, generous in sized]

    def _cost(self, group: _InRound, cap: int, long_output: float, reply: float, long_reply: float) -> RoundCost:
        target, load, output = group.target, group.new, self._output(group)
        model = target.model
        price, highest = _price(model.price(target.tier)), _price(model.highest_price(target.tier))
        most_output = model.most_output(target.shape) if model.thinks_past_cap(target.shape.params) else cap
        cached_from = estimates.cached_from(model, may_cache=self._execution.cache)
        share = 1 if self._sizes.get(target, ReplySizes()).measured else _LOWEST_SHARE
        return RoundCost(
            lane=target.route,
            round=group.round,
            calls=load.calls,
            batched=target.batched,
            sure=group.certainty == "sure",
            lowest=estimates.expected(price, load, share * output, share * reply),
            expected=estimates.expected(price, load, output, reply),
            generous=estimates.expected(price, load, long_output, long_reply),
            reserved=estimates.reserved(highest, load, most_output, reply, cached_from),
            generously_reserved=estimates.reserved(highest, load, most_output, long_reply, cached_from),
        )


def _cap(group: _InRound, max_tokens: int | None, subjects: Container[Route]) -> int:
    cap = group.target.shape.cap
    if max_tokens is None:
        return cap
    if KINDS[group.kind].sends_history:
        return max_tokens
    # A judge or an actor may be `self`, and then takes the subject's cap.
    return max(cap, max_tokens) if group.target.route in subjects else cap


def _thinks_apart(target: Target) -> bool:
    """Whether its thinking has a limit of its own, which a lower cap would not lower."""
    params = target.shape.params
    return isinstance(params.get("reasoning"), int) or target.model.thinks_past_cap(params)


def _price(price: Price | None) -> Price:
    assert price, "A plan with a budget is refused unless every price is known."
    return price
