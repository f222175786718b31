"""A stencil: the graph of one row of a data file, from which like rows get theirs without being expanded.

Only the prompts that read the row are made again. Sizes follow from theirs, and keys from hashing the same parts anew.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from functools import cached_property
from itertools import groupby
from operator import attrgetter, itemgetter, mul
from typing import Any, NamedTuple

from batchkit.expr.values import Level
from batchkit.grid import limits
from batchkit.grid.compile.graph import Block, Cell, Node, Place, Prompt, digest, in_chunks
from batchkit.grid.compile.paths import ScriptPath
from batchkit.grid.compile.row_factor import RowFactor
from batchkit.grid.compile.script import Script
from batchkit.grid.compile.sizes import times_sent

MOST_CALLS = 10_000  # In a stencil.
_MOST_BLANKS = 100
_CALLS_AT_ONCE, _ROWS_AT_ONCE = 20_000, 1_000
_SHORTEST_RUN = 10  # Of rows between two blocks. A shorter one is quicker to store as blocks.
_NODE_FIELDS = [field.name for field in fields(Node)]
_after_fixed = attrgetter(*_NODE_FIELDS[_NODE_FIELDS.index("fixed") + 1 : _NODE_FIELDS.index("id")])


class Row(NamedTuple):
    """A row at one combination of the other factors. Its stencil's own blocks have come before it."""

    stencil: "Stencil"
    name: str
    prompts: list[Prompt[Any]]  # One for each blank.
    keys: list[bytes]  # One for each node, if keys were asked for.
    drawn: dict[str, str]  # The level of each draw, unless they are its stencil's.

    def factors_of(self, cell: Cell) -> dict[str, str]:
        """The levels that one of the stencil's cells has in this row."""
        return cell.factors | {self.stencil.factor: self.name}


class NodeInRows(NamedTuple):
    """One of a stencil's nodes, and how each row's differs. A prompt that is the same in all is not listed."""

    node: Node
    added_bytes: Sequence[int] = (0,)  # To `fixed`.
    prompts: Sequence[Prompt[Any]] = ()
    preambles: Sequence[Prompt[Any]] = ()

    def prompt_in(self, row: int) -> Prompt[Any]:
        return self.prompts[row] if self.prompts else self.node.prompt


class Stencil:
    """Made from the blocks of one row, once `script.binder.blanks` has noted them. `work` is what they took."""

    def __init__(
        self, script: Script, factor: RowFactor, block: Block, conversations: list[tuple[ScriptPath, Cell]], work: int
    ) -> None:
        blanks = script.binder.blanks
        self.factor, self._has_own_draws = factor.name, factor.has_own_draws
        self.cells, self.nodes, self.conversations = block.cells, block.nodes, conversations
        self.calls = sum(node.replicates for node in block.nodes)
        self._script, self._identities, self._exclusions = script, blanks.identities, blanks.exclusions
        self._contexts = script.binder.contexts
        self._blanks = list(blanks.prompts.values())
        self.prompts = [blank.prompt for blank in self._blanks]
        self._longest = (limits.BLOCK_TURNS - work) // len(self.nodes) * limits.TURN_BYTES

    @staticmethod
    def can_be_made(script: Script, block: Block) -> bool:
        binder = script.binder
        if binder.mistakes or binder.blanks.is_atypical:
            return False
        if any(where[0] not in ("factors", "models") for where, _ in binder.variables.deferred):
            return False  # Such as an element of an `each`, which may hold the row's text.
        if not block.nodes or len(binder.blanks.prompts) > _MOST_BLANKS:
            return False
        return all(digest(*node.parts) == node.key for node in block.nodes)  # Two that ask the same have other keys.

    def row(self, name: str, level: Level, with_keys: bool) -> Row | None:
        """Another row's prompts and keys. None if that row is unlike the others, and must be expanded in full."""
        for model, factors, is_excluded in self._exclusions:
            if self._script.excludes(model, factors | {self.factor: name}) != is_excluded:
                return None
        drawn = self._drawn(name) if self._has_own_draws else {}
        prompts = []
        for _, context, fill in self._blanks:
            self._contexts.change_row(context, self.factor, level, drawn)
            prompt = fill(context)
            if prompt is None or prompt.size > self._longest:
                return None
            prompts.append(prompt)
        if not with_keys:
            return Row(self, name, prompts, [], drawn)
        keys = self._keys(name, prompts)
        return Row(self, name, prompts, keys, drawn) if len(set(keys)) == len(keys) else None

    def _drawn(self, name: str) -> dict[str, str]:
        """What a row draws, in the stencil's replicate and at its levels of the other factors."""
        cell = self.cells[0]
        levels = {factor: cell.factors[factor] for factor in self._script.grid.factors}
        return self._script.drawn(levels | {self.factor: name}, cell.replicates_before + 1)

    def _keys(self, name: str, prompts: list[Prompt[Any]]) -> list[bytes]:
        fixed_parts, parts_of_nodes = self._parts
        own = {self.factor: name}
        values = fixed_parts + [self._script.identity(model, factors | own) for _, model, factors in self._identities]
        values += [prompt.key for prompt in prompts]
        for parts_of in parts_of_nodes:
            values.append(digest(*parts_of(values)))
        return values[-len(self.nodes) :]

    @cached_property
    def _parts(self) -> tuple[list[bytes], list["itemgetter[Any]"]]:
        """The parts of keys that every row has, and for each node what picks its parts from a list.

        That list holds those parts, the identities, the keys of the blanks, and the keys of the nodes so far.
        """
        varying = [identity.key for identity in self._identities]
        varying += [prompt.key for prompt in self.prompts] + [node.key for node in self.nodes]
        varying_ids = set(map(id, varying))
        fixed = {id(part): part for node in self.nodes for part in node.parts if id(part) not in varying_ids}
        index = {id(part): position for position, part in enumerate([*fixed.values(), *varying])}
        return list(fixed.values()), [itemgetter(*[index[id(part)] for part in node.parts]) for node in self.nodes]

    @cached_property
    def _times_sent(self) -> list[tuple[int, ...]]:
        return times_sent(self.nodes, self.prompts)

    @cached_property
    def _distinct_times(self) -> set[tuple[int, ...]]:
        return set(self._times_sent)

    def sizes(self, row: Row) -> list[int]:
        """Each node's `fixed` in a row."""
        longer_by = [new.size - old.size for new, old in zip(row.prompts, self.prompts, strict=True)]
        added = {times: sum(map(mul, times, longer_by)) for times in self._distinct_times}
        return [node.fixed + added[times] for node, times in zip(self.nodes, self._times_sent, strict=True)]

    def nodes_in(self, rows: Sequence[Row]) -> list[NodeInRows]:
        """Each node, with its sizes and prompts in many rows."""
        columns = list(zip(*[row.prompts for row in rows], strict=True))
        added: dict[tuple[int, ...], list[int]] = {}
        for times in self._distinct_times:
            own = sum(map(mul, times, [prompt.size for prompt in self.prompts]))
            sums = [-own] * len(rows)
            for count, prompts in zip(times, columns, strict=True):
                if count:
                    sums = [total + count * prompt.size for total, prompt in zip(sums, prompts, strict=True)]
            added[times] = sums
        by_prompt: dict[Prompt[Any] | None, Sequence[Prompt[Any]]] = dict(zip(self.prompts, columns, strict=True))
        return [
            NodeInRows(node, added[times], by_prompt.get(node.prompt, ()), by_prompt.get(node.preamble, ()))
            for node, times in zip(self.nodes, self._times_sent, strict=True)
        ]

    def block(self, row: Row) -> Block:
        """A row's graph, as expanding it would give it. With no keys in the row, its nodes have none."""
        nodes = self._nodes_of(row)
        cells = {}
        for cell in self.cells:
            drawn = row.drawn or cell.drawn
            cells[cell] = Cell(cell.model, row.factors_of(cell), [], cell.replicates, cell.replicates_before, drawn)
        for cell, own in cells.items():
            own.places = [
                Place(kind, name, turn, nodes[node], judge, repeat, wording, other and cells.get(other, other))
                for kind, name, turn, node, judge, repeat, wording, other in cell.places
            ]
        return Block(list(cells.values()), list(nodes.values()))

    @cached_property
    def _other_fields(self) -> list[tuple[Any, ...]]:
        return list(map(_after_fixed, self.nodes))

    def _nodes_of(self, row: Row) -> dict[Node, Node]:
        """A row's nodes, by the stencil's. They are made field by field, which is many times quicker than `replace`."""
        prompts: dict[Any, Any] = dict(zip(self.prompts, row.prompts, strict=True))
        keys = row.keys or [b""] * len(self.nodes)
        made: dict[Node, Node] = {}
        for node, key, fixed, other_fields in zip(self.nodes, keys, self.sizes(row), self._other_fields, strict=True):
            made[node] = Node(
                (),
                key,
                node.kind,
                prompts.get(node.prompt, node.prompt),
                node.target,
                prompts.get(node.preamble, node.preamble),
                node.parent and made[node.parent],
                node.quotes and tuple([made[quote] for quote in node.quotes]),
                node.turn,
                node.certainty,
                node.gate and made[node.gate],
                node.steps,
                fixed,
                *other_fields,
            )
        for own in made.values():
            if own.exits or own.other_arms:
                own.exits = tuple(made[gate] for gate in own.exits)
                own.other_arms = tuple(made[other] for other in own.other_arms)
        return made


class StencilledRows(NamedTuple):
    """Rows that follow one another, and are counted and stored together."""

    rows: list[Row]

    def by_stencil(self) -> dict[Stencil, list[Row]]:
        found = defaultdict(list)
        for row in self.rows:
            found[row.stencil].append(row)
        return found


def as_block(part: Block | Row) -> Block:
    return part.stencil.block(part) if isinstance(part, Row) else part


def with_rows_in_runs(parts: Iterable[Block | Row]) -> Iterator[Block | StencilledRows]:
    """The same parts in the same order, with rows gathered."""
    rows: list[Row] = []
    calls = 0
    for part in parts:
        if isinstance(part, Row):
            rows.append(part)
            calls += part.stencil.calls
            if len(rows) < _ROWS_AT_ONCE and calls < _CALLS_AT_ONCE:
                continue
            yield StencilledRows(rows)
        elif len(rows) < _SHORTEST_RUN:
            yield from map(as_block, rows)
            yield part
        else:
            yield from (StencilledRows(rows), part)
        rows, calls = [], 0
    if rows:
        yield StencilledRows(rows)


def with_blocks_in_chunks(parts: Iterable[Block | StencilledRows]) -> Iterator[Block | StencilledRows]:
    """As `in_chunks`, keeping the order."""
    for is_block, run in groupby(parts, lambda part: isinstance(part, Block)):
        alike: Iterable[Any] = run
        yield from in_chunks(alike) if is_block else alike
