"""Expanding a design to its graph, one block at a time, so that memory does not grow with the study."""

import math
from collections.abc import Iterator, Mapping
from itertools import product

from batchkit.errors import GridError
from batchkit.grid import limits
from batchkit.grid.binding import Binder
from batchkit.grid.design import Design
from batchkit.grid.graph import BYTES_PER_TOKEN, MESSAGE_OVERHEAD, TOOL_OVERHEAD, Block, Cell, Node
from batchkit.grid.questions import Questions
from batchkit.grid.script import Script
from batchkit.grid.targets import Targets
from batchkit.grid.templates import compiled


def blocks(
    design: Design,
    existing: Mapping[str, str] | None = None,
    pilot: Mapping[str, int] | None = None,
    *,
    eager: bool = False,
) -> Iterator[Block]:
    """`pilot` gives the replicates wanted of each cell, by name.

    GridError comes after the last block, with every mistake; or with `eager`, after the first block that has one.
    """
    grid, binder = design.grid, Binder(design)
    script = Script(binder, Targets(binder), grid.existing if existing is None else existing)
    questions = Questions(script)
    compared = {factor for comparison in grid.comparisons.values() for factor in comparison.among}
    inner = [name for name in grid.factors if name in compared]
    outer = [name for name in grid.factors if name not in compared]
    total = math.prod(len(design.levels[name]) for name in outer)
    calls = 0
    for done, fixed in enumerate(product(*(design.levels[name] for name in outer)), 1):
        script.nodes, script.work = {}, 0
        conversations = []
        for varied in product(*(design.levels[name] for name in inner)):
            levels = dict(zip(outer + inner, fixed + varied, strict=True))
            for model in grid.models:
                paths = script.conversations(model, {name: levels[name] for name in grid.factors})
                conversations += [(path, questions.cell(path)) for path in paths if path.turns]
        questions.compare(conversations)
        block = _finished([cell for _, cell in conversations], list(script.nodes.values()), grid.replicates, pilot)
        calls += sum(node.replicates for node in block.nodes)
        # Blocks are much alike, so a study far over the limit need not be expanded to the end.
        if calls > limits.CALLS or (done == 100 and calls * total > 100 * 3 * limits.CALLS):
            message = f"about {calls * total // done:,} calls are over the limit of {limits.CALLS:,}"
            raise GridError([design.source.mistake(("replicates",), message)])
        if eager and binder.mistakes:
            break
        yield block
    else:
        _unreached(script, questions, calls)
    if binder.mistakes:
        raise GridError(binder.mistakes.values())


def _unreached(script: Script, questions: Questions, calls: int) -> None:
    note = script.binder.note
    for (where, name), reached in script.reached.items():
        if not reached:
            note(where, f"`{name}` is not known yet: its turn never comes before this one")
    for name in script.grid.comparisons.keys() - questions.compared:
        note(("comparisons", name), "no two conversations differ in `among` alone, so there is nothing to compare")
    if not (calls or script.binder.mistakes):
        note(("exclude",) if script.grid.exclude else ("turns",), "no conversation is left to run")


def _finished(cells: list[Cell], nodes: list[Node], replicates: int, pilot: Mapping[str, int] | None) -> Block:
    """Work out what each node costs and what waits for it, and drop those that no cell wants."""
    for cell in cells:
        cell.replicates = replicates if pilot is None else pilot.get(cell.name, 0)
    for cell in cells:
        for place in cell.places:
            wanted = min(cell.replicates, place.other.replicates) if place.other else cell.replicates
            node = place.node
            node.replicates = max(node.replicates, wanted)
            node.uses += wanted > 0
    for node in reversed(nodes):
        if not node.replicates:
            continue
        node.height += node.target is not None and node.odds != "fallback"
        for need in node.needs:
            need.replicates = max(need.replicates, node.replicates)
            need.height = max(need.height, node.height)
        if node.parent:
            node.parent.heirs = max(node.parent.heirs, node.heirs + (node.target is not None))
    nodes = [node for node in nodes if node.replicates]
    for node in nodes:
        _measure(node)
    return Block([cell for cell in cells if cell.replicates], nodes)


def _measure(node: Node) -> None:
    node.fixed = node.prompt.size
    if node.parent:
        _include(node, node.parent, whole=True)
    elif node.preamble:
        node.fixed += node.preamble.size + (TOOL_OVERHEAD if node.preamble.detail else 0)
    if node.quotes:
        detail = node.prompt.detail or {}
        judge = compiled(detail["judge"]["source"]).reads if "judge" in detail else {}
        node.fixed += TOOL_OVERHEAD if judge else 0
        quoted = node.quotes[:2] if "compare" in detail else node.quotes
        if detail.keys() & {"judge", "compare", "mask", "user"} or not isinstance(detail.get("assistant", ""), str):
            for quote in quoted:
                _include(node, quote, whole="compare" in detail or "transcript" in judge)
                node.fixed += quote.prompt.size if "user" in judge or "user" in detail else 0
    node.round = max([need.round for need in node.needs], default=0) + (
        node.target is not None and node.odds != "fallback"
    )


def _include(node: Node, other: Node, *, whole: bool) -> None:
    """Add another node's reply to what this one sends; with `whole`, also all that led to it."""
    scale = 1 if other is node.parent and whole else BYTES_PER_TOKEN  # Quoted text is bounded by its bytes.
    if whole or other.target is None:
        node.fixed += other.fixed
        node.replies += other.replies
        node.carried += other.carried * scale
    if other.target:
        node.fixed += MESSAGE_OVERHEAD
        node.replies += 1
        node.carried += other.target.shape.cap * other.steps * scale
