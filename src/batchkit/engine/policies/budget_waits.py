"""How a budget slows a study, and what would restore its speed.

Under a hard cap only as many calls are in flight as the money left can reserve. Each wait spends a fixed share of that
money, namely a call's cost over its reservation, so the money falls geometrically and the waits grow as its logarithm.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from batchkit.engine.policies.budget import MARGIN, SOFT_MARGIN

_USUAL_SHARE = 0.75  # Of a budget, that a study costs. The waits are then within twofold for shares up to 0.85.
_CHANCE_OF_SHORT = 0.4  # That a budget near or below the expected cost is really too short.
_SHORT_COST = 3  # Times a budget that is too short, that a study is taken to cost.
_LOW_GUESS = 0.5  # Of the expected cost, that calls which depend on replies are taken to have.
_LEAST_PAID = 0.1  # Of its cost, when all of a call's text is read from a cache.
_SHORT_PASSES = 3  # Through the rounds, as a budget that runs out goes to ever fewer conversations.


@dataclass(frozen=True, slots=True)
class RoundCost:
    """Some new calls of one lane in one round. Amounts are in USD."""

    lane: Hashable
    round: int
    calls: float
    batched: bool
    sure: bool  # They are made whatever the replies say.
    lowest: float  # If the size of their replies is a guess, and far too high.
    expected: float
    generous: float  # As the budget will count them before it admits them.
    reserved: float  # What they hold against a hard cap, all together.
    generously_reserved: float  # The same, after earlier replies of a generous size.


def full_speed(costs: Sequence[RoundCost], *, hard: bool) -> float:
    """The money with which every conversation is admitted at once, and every round can be reserved whole."""
    generous = sum(cost.generous for cost in costs)
    if not hard:
        return SOFT_MARGIN * generous
    unspent: dict[Hashable, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for cost in costs:
        if cost.batched:
            unspent[cost.lane][cost.round] += cost.generously_reserved - cost.generous
    # Lanes do not keep in step, so the dearest rounds of all may be in flight together.
    peak = sum(max(rounds.values()) for rounds in unspent.values())
    one_call = max((cost.generously_reserved / cost.calls for cost in costs), default=0)
    return max(generous + peak, MARGIN * generous) + 2 * one_call


def less(costs: Sequence[RoundCost], saved: float, most_saved: float) -> Sequence[RoundCost]:
    """The costs after the expected and the highest saving, in USD. What the calls reserve stays as it is."""
    if saved <= 0:
        return costs
    share = max(1 - saved / sum(cost.expected for cost in costs), _LEAST_PAID)
    least = max(1 - most_saved / sum(cost.lowest for cost in costs), _LEAST_PAID)
    return [replace(cost, lowest=least * cost.lowest, expected=share * cost.expected) for cost in costs]


def waits(rounds: int, room: float, costs: Sequence[RoundCost], *, hard: bool) -> int:
    """The waits with `room` USD, too little for full speed, where there would be `rounds` with no budget.

    If the study is expected to cost about the budget or more, either the guess at its replies is too high or the budget
    is too short. A user may know which, and a plan does not, so it gives a geometric mean of the two cases' waits.
    """
    costs = _within_means(room, costs)
    expected, lowest = sum(cost.expected for cost in costs), sum(cost.lowest for cost in costs if cost.sure)
    low = max(min(expected, _USUAL_SHARE * room), lowest)
    batched = [cost for cost in costs if cost.batched]
    if not (hard and low and any(cost.reserved for cost in batched)):
        return _fewest(rounds, room, low)
    high = max(expected, _SHORT_COST * room) if expected > low else low
    if_enough, if_short = _capped(rounds, room, batched, low), _capped(rounds, room, batched, high)
    return math.ceil(if_enough * math.pow(if_short / if_enough, _CHANCE_OF_SHORT))


def _capped(rounds: int, room: float, batched: Sequence[RoundCost], whole_cost: float) -> float:
    """The waits under a hard cap, if the whole study would cost so much."""
    reserved = sum(cost.reserved for cost in batched)
    one_call = min(sum(cost.reserved**2 / cost.calls for cost in batched) / reserved, room)
    idle = one_call / 2  # On average, what is left over when no further call fits.
    at_the_end = max(room - whole_cost, one_call)
    in_parts = reserved / whole_cost * math.log((room - idle) / (at_the_end - idle))
    singly = sum(cost.calls for cost in batched) * (room - at_the_end) / whole_cost
    # The last conversations need their rounds one after another, however much money is free by then.
    return max(min(max(in_parts + (rounds - 1) / 2, _fewest(rounds, room, whole_cost)), singly), rounds)


def _fewest(rounds: int, room: float, whole_cost: float) -> int:
    """The waits if reservations held nothing back. The first measures the replies."""
    return rounds + 1 if whole_cost <= room else _SHORT_PASSES * rounds


def _within_means(room: float, costs: Sequence[RoundCost]) -> Sequence[RoundCost]:
    """The calls that will take place. A loop must end early if the budget is far too small for all its passes."""
    unsure = _LOW_GUESS * sum(cost.expected for cost in costs if not cost.sure)
    left = _USUAL_SHARE * room - sum(cost.lowest for cost in costs if cost.sure)
    if left >= unsure:
        return costs
    if left <= 0:
        return [cost for cost in costs if cost.sure]
    share = left / unsure
    return [
        cost
        if cost.sure
        else replace(
            cost,
            calls=share * cost.calls,
            lowest=share * cost.lowest,
            expected=share * cost.expected,
            reserved=share * cost.reserved,
        )
        for cost in costs
    ]
