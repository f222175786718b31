"""Completing a block: which nodes are wanted, what waits for each, and how large their requests are.

These loops run for every node of a study, so they compare where `max` would read better.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from batchkit.domain.calls.actor import Actor
from batchkit.domain.calls.gate import Gate
from batchkit.domain.calls.imported import ImportedContext
from batchkit.domain.calls.spec import CallSpec, Shown
from batchkit.grid.compile.graph import (
    BYTES_PER_TOKEN,
    MESSAGE_OVERHEAD,
    TOOL_OVERHEAD,
    Block,
    Cell,
    Node,
    Prompt,
    size_of,
)


def finished(cells: list[Cell], nodes: dict[bytes, Node], replicates: range, pilot: Mapping[str, int] | None) -> Block:
    """The block of these cells. `pilot` gives the replicates wanted of each, by name; the rest are left out."""
    for cell in cells:
        cell.replicates, cell.replicates_before = len(replicates), replicates.start - 1
        if pilot is not None:
            cell.replicates = cell.among_first(pilot.get(cell.name, 0))
    if pilot is not None:
        cells = [cell for cell in cells if cell.replicates]
    _count_uses(cells)
    wanted = _wanted(nodes)
    if replicates.start > 1:
        for node in wanted:
            node.replicates_before = replicates.start - 1
    _add_sizes_and_rounds(wanted)
    return Block(cells, wanted)


def times_sent(nodes: list[Node], prompts: Sequence[Prompt[Any]]) -> list[tuple[int, ...]]:
    """For each node of a finished block, how many times its `fixed` counts each of these prompts."""
    twins = {node: replace(node) for node in nodes}
    for twin in twins.values():
        twin.parent, twin.quotes = twin.parent and twins[twin.parent], tuple(twins[quote] for quote in twin.quotes)
    columns = []
    for prompt in prompts:
        prompt.size += 1
        for twin in twins.values():
            _add_size(twin)
        prompt.size -= 1
        columns.append([twin.fixed - node.fixed for node, twin in twins.items()])
    return list(zip(*columns, strict=True)) if columns else [()] * len(nodes)


def _count_uses(cells: list[Cell]) -> None:
    for cell in cells:
        for place in cell.places:
            count = min(cell.replicates, place.other.replicates) if place.other else cell.replicates
            if count:
                node = place.node
                node.uses += 1
                if count > node.replicates:
                    node.replicates = count


def _wanted(nodes: dict[bytes, Node]) -> list[Node]:
    """The nodes that cells list, and those that they need. Going backwards, it also counts what follows each."""
    wanted = []
    for node in reversed(nodes.values()):
        if not node.replicates:
            continue
        wanted.append(node)
        is_bought = node.target is not None
        if is_bought and node.certainty != "fallback":
            node.height += 1
        parent = node.parent
        for need in (parent, node.gate, *node.quotes):
            if need is None:
                continue
            if node.replicates > need.replicates:
                need.replicates = node.replicates
            if node.height > need.height:
                need.height = node.height
            if need.kind == Actor.kind and node.uses > need.uses:  # No cell lists an actor, but its turn is listed.
                need.uses = node.uses
        later_turns = node.later_turns + 1 if is_bought else node.later_turns
        if parent and later_turns > parent.later_turns:
            parent.later_turns = later_turns
    wanted.reverse()
    return wanted


def _add_sizes_and_rounds(nodes: list[Node]) -> None:
    has_loop = False
    for node in nodes:
        _add_size(node)
        if node.parent:
            node.round = node.parent.round
        for quote in node.quotes:
            if quote.round > node.round:
                node.round = quote.round
        if has_loop:
            _place_among_loops(node)
        elif node.kind == Gate.kind:
            has_loop = True
        if node.target is not None and node.certainty != "fallback":
            node.round += 1


def _add_size(node: Node) -> None:
    node.fixed = node.prompt.size
    if node.parent:
        _add_reply(node, node.parent, True, 1)
    elif node.preamble:
        node.fixed += node.preamble.size + (TOOL_OVERHEAD if node.preamble.spec.tools else 0)
    if node.quotes:
        _add_quotes(node)


def _place_among_loops(node: Node) -> None:
    gate = node.gate
    if gate:
        node.depth = gate.depth + 1
        node.round = max(node.round, gate.round)
    exits: dict[Node, None] = {}
    for need in (node.parent, *node.quotes):
        if need is None:
            continue
        node.after_loop |= need.after_loop
        # Go up both chains of gates to where they meet. The others' gates below that may yet end their loop.
        own, other = gate, need.gate
        while other and other is not own and other not in exits:
            if own and own.depth > other.depth:
                own = own.gate
            else:
                exits[other] = None
                other = other.gate
    if exits:
        node.exits = tuple(exits)
        node.after_loop = True


@lru_cache(maxsize=64)
def _shown(prompt: Prompt[CallSpec]) -> Shown | None:
    return prompt.spec.shown()


def _add_quotes(node: Node) -> None:
    shown = _shown(node.prompt)
    if shown is None:
        return
    if shown.schema:
        node.fixed += TOOL_OVERHEAD
    for quote in node.quotes[shown.first :][: shown.quotes]:
        _add_reply(node, quote, shown.history, BYTES_PER_TOKEN)  # Quoted text is bounded by its bytes.
        if shown.user:
            node.fixed += quote.prompt.size


def _add_reply(node: Node, other: Node, with_history: bool, scale: int) -> None:
    """Add another node's reply to the size of this one's request, and perhaps all that led to it."""
    if not with_history and isinstance(other.prompt.spec, ImportedContext):
        node.fixed += size_of(other.prompt.spec.reply)
    elif with_history or other.target is None:
        node.fixed += other.fixed
        node.replies += other.replies
        node.carried += other.carried * scale
    if other.target:
        node.fixed += MESSAGE_OVERHEAD
        node.replies += 1
        node.carried += other.target.shape.cap * other.steps * scale
