"""How many batches a plan must wait for, one after another."""

from collections.abc import Collection, Sequence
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
