"""How many batches a plan must wait for, one after another."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import reduce
from operator import add
from typing import NamedTuple

from batchkit.domain.calls.actor import Actor
from batchkit.domain.calls.turn import Turn
from batchkit.grid.compile.graph import Node


class Waits(NamedTuple):
    most: int = 0
    fewest: int = 0  # If every loop ends after its first pass, and no `when` holds.
    with_live_actors: int = 0  # The most, if no actor went by batch.
    with_tools: int = 0  # The most, if every turn used all its rounds of tool calls.

    def longer(self, other: "Waits") -> "Waits":
        return Waits(*map(max, self, other))

    def then(self, other: "Waits") -> "Waits":
        return Waits(*map(add, self, other))


def for_trials(waiting: Iterable[Node], chain: Waits) -> Waits:
    """What it adds to a chain that these nodes wait for a trial of the cache. Trials in one round run side by side."""
    by_round: dict[int, Waits] = defaultdict(Waits)
    for node in waiting:
        if node.round + node.height > chain.most:  # Any other has time to wait while later turns are made.
            is_sure = node.certainty == "sure" and node.gate is None
            by_round[node.round] = by_round[node.round].longer(Waits(1, is_sure, node.kind != Actor.kind, 1))
    return reduce(Waits.then, by_round.values(), Waits())


def longest_chain(nodes: Sequence[Node], bought: Collection[Node]) -> Waits:
    """The waits of some nodes, each listed after those that it needs. Those that are `bought` cost none."""
    most: dict[Node, int] = {}
    fewest: dict[Node, int] = {}
    with_live_actors: dict[Node, int] = {}
    with_tools: dict[Node, int] = {}
    for node in nodes:  # This runs for every node of a study, so it compares where `max` would read better.
        before = before_sure = before_live = before_tools = 0
        for need in node.needs:
            if most[need] > before:
                before = most[need]
            if fewest[need] > before_sure:
                before_sure = fewest[need]
            if with_live_actors[need] > before_live:
                before_live = with_live_actors[need]
            if with_tools[need] > before_tools:
                before_tools = with_tools[need]
        waits = bool(node.target and node.target.batched and node.certainty != "fallback" and node not in bought)
        most[node] = before + waits
        fewest[node] = before_sure + (waits and node.certainty == "sure" and node.gate is None)
        with_live_actors[node] = before_live + (waits and node.kind != Actor.kind)
        with_tools[node] = before_tools + waits * (node.steps if node.kind == Turn.kind else 1)
    return Waits(*(max(counts.values(), default=0) for counts in (most, fewest, with_live_actors, with_tools)))
