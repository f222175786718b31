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

    A user often knows the cost better than a guess at the replies does, so a budget below the guess is taken to be
    enough unless it is far below.
    """
    costs = _within_means(room, costs)
    expected, lowest = sum(cost.expected for cost in costs), sum(cost.lowest for cost in costs)
    spent = max(min(expected, _USUAL_SHARE * room), lowest)
    fewest = rounds + 1 if spent <= room else _SHORT_PASSES * rounds  # The first wait measures the replies.
    batched = [cost for cost in costs if cost.batched]
    reserved = sum(cost.reserved for cost in batched)
    if not (hard and reserved and spent):
        return fewest
    one_call = sum(cost.reserved**2 / cost.calls for cost in batched) / reserved
    idle = min(one_call, room) / 2  # On average, what is left over when no further call fits.
    at_the_end = max(room - spent, 2 * idle)
    in_parts = reserved / spent * math.log((room - idle) / (at_the_end - idle))
    singly = sum(cost.calls for cost in batched)
    # The last conversations need their rounds one after another, however much money is free by then.
    return max(math.ceil(min(in_parts + (rounds - 1) / 2, singly)), min(fewest, math.ceil(singly)), rounds)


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
