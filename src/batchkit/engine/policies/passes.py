"""How many more passes a study's loops will make, and what those will send.

A pass has no calls until its gate is done, so the work behind each open gate is forecast: it is the mean of what is
behind all gates at that depth, weighted by the chance of getting there. Chances come from the gates that have settled.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from batchkit.domain.calls.gate import Gate
from batchkit.domain.loops import GateCount, LaterNodes
from batchkit.domain.states import UNFINISHED, CallState
from batchkit.engine.policies.estimates import Load

GUESSED_CHANCE = 0.8  # Of another pass, until any has been checked.
HOPED_CHANCE = 0.5  # The same, where a budget would rather begin too many conversations than add waits or pause.
Chance = Callable[[int], float]  # That a gate at this depth lets its conversation go on.


class Alike(NamedTuple):
    shape_id: int
    kind: str
    certainty: str
    steps: int


class Forecast:
    def __init__(self, nodes: Sequence[LaterNodes], gates: Sequence[GateCount]) -> None:
        self._gate_nodes: Counter[int] = Counter()  # By depth, as are the next three.
        self._bought_nodes: dict[int, list[LaterNodes]] = defaultdict(list)
        self._passed: Counter[int] = Counter()
        self._checked: Counter[int] = Counter()
        self.open_gates = [count for count in gates if count.state in UNFINISHED]
        for group in nodes:
            if group.kind == Gate.kind:
                self._gate_nodes[group.depth] += group.nodes
            elif group.shape_id is not None:
                self._bought_nodes[group.depth].append(group)
        for count in gates:
            if count.state in (CallState.DONE, CallState.SKIPPED, CallState.STOPPED):
                self._checked[count.depth] += count.calls
            if count.state == CallState.DONE:
                self._passed[count.depth] += count.calls

    def chance(self, guess: float) -> Chance:
        """The share that went on at each depth. Where few have been checked it leans on all depths, then on `guess`."""
        overall = (self._passed.total() + guess) / (self._checked.total() + 1)
        return lambda depth: (self._passed[depth] + overall) / (self._checked[depth] + 1)

    def share_of_passes(self, chance: Chance) -> float:
        """The share of all the passes that may take place which are expected to."""
        reaching = expected = 1.0
        for depth in sorted(self._gate_nodes):
            reaching *= chance(depth)
            expected += reaching
        return expected / (len(self._gate_nodes) + 1)

    def calls(self, chance: Chance) -> dict[Alike, Load]:
        """What all the open gates are expected to lead to."""
        behind = self.behind_one_gate(chance)
        loads: dict[Alike, Load] = {}
        for count in self.open_gates:
            for alike, load in behind.get(count.depth, {}).items():
                _add(loads, alike, load, count.calls)
        return loads

    def behind_one_gate(self, chance: Chance) -> dict[int, dict[Alike, Load]]:
        """By a gate's depth, what it is expected to lead to."""
        behind: dict[int, dict[Alike, Load]] = {}
        for depth in sorted(self._gate_nodes, reverse=True):
            weight = chance(depth) / self._gate_nodes[depth]
            loads = behind[depth] = {}
            for group in self._bought_nodes[depth + 1]:
                own = Load(group.kind, group.steps, group.nodes, group.fixed, group.replies, group.carried)
                own.largest = group.largest
                _add(loads, Alike(group.shape_id or 0, group.kind, group.certainty, group.steps), own, weight)
            for alike, load in behind.get(depth + 1, {}).items():
                _add(loads, alike, load, weight * self._gate_nodes[depth + 1])
        return behind


def _add(loads: dict[Alike, Load], alike: Alike, load: Load, times: float) -> None:
    if not load.calls * times:  # The chance of getting so far is too small for a float.
        return
    total = loads.setdefault(alike, Load(alike.kind, alike.steps))
    total.calls += times * load.calls
    total.fixed += times * load.fixed
    total.replies += times * load.replies
    total.carried += times * load.carried
    total.largest = max(total.largest, load.largest)


def shortened(load: Load, share: float) -> Load:
    """Calls that follow a loop, if it makes only this share of its passes. Their sizes count every pass."""
    replies = max(load.replies * share, min(load.replies, load.calls))
    largest = round(load.largest * share)
    return Load(load.kind, load.steps, load.calls, load.fixed, replies, load.carried * share, largest)
