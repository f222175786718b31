"""A stencil: the graph of one row of a data file, from which the next rows get theirs without being expanded.

Only the prompts that read the row are made again. Sizes follow from theirs, and keys from hashing the same parts anew.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter, mul
from typing import Any, NamedTuple

from batchkit.expr.values import Level
from batchkit.grid import limits
from batchkit.grid.compile.graph import Block, Node, Prompt, digest, in_chunks
from batchkit.grid.compile.script import Script
from batchkit.grid.compile.sizes import times_sent

MOST_CALLS = 10_000  # In a stencil.
_MOST_BLANKS = 100
_CALLS_AT_ONCE, _ROWS_AT_ONCE = 20_000, 1_000


class Row(NamedTuple):
    name: str
    prompts: list[Prompt[Any]]  # One for each blank.
    keys: list[bytes]  # One for each node, if keys were asked for.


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

    def __init__(self, script: Script, factor: str, block: Block, work: int) -> None:
        blanks = script.binder.blanks
        self.factor, self.cells, self.nodes = factor, block.cells, block.nodes
        self.calls = sum(node.replicates for node in block.nodes)
        self.rows_at_once = min(_CALLS_AT_ONCE // self.calls, _ROWS_AT_ONCE)
        self._script, self._identities, self._exclusions = script, blanks.identities, blanks.exclusions
        self._blanks = list(blanks.prompts.values())
        self._prompts = [blank.prompt for blank in self._blanks]
        self._times_sent = times_sent(self.nodes, self._prompts)
        self._longest = (limits.BLOCK_TURNS - work) // len(self.nodes) * limits.TURN_BYTES

        # Each key is a hash of values in one list: the fixed parts, the identities, the prompts, and the keys so far.
        varying = [identity.key for identity in self._identities]
        varying += [prompt.key for prompt in self._prompts] + [node.key for node in self.nodes]
        varying_ids = set(map(id, varying))
        fixed = {id(part): part for node in self.nodes for part in node.parts if id(part) not in varying_ids}
        self._fixed_parts = list(fixed.values())
        index = {id(part): position for position, part in enumerate([*self._fixed_parts, *varying])}
        self._parts_of = [itemgetter(*[index[id(part)] for part in node.parts]) for node in self.nodes]

    @staticmethod
    def can_be_made(script: Script, block: Block) -> bool:
        binder = script.binder
        if binder.mistakes or binder.variables.deferred or binder.blanks.is_atypical:
            return False
        if not block.nodes or len(binder.blanks.prompts) > _MOST_BLANKS:
            return False
        return all(digest(*node.parts) == node.key for node in block.nodes)  # Two that ask the same have other keys.

    def row(self, name: str, level: Level, *, with_keys: bool) -> Row | None:
        """Another row's prompts and keys. None if that row is unlike the others, and must be expanded in full."""
        own = {self.factor: name}
        for model, factors, is_excluded in self._exclusions:
            if self._script.excludes(model, factors | own) != is_excluded:
                return None
        prompts = []
        for _, context, fill in self._blanks:
            context[self.factor] = level
            prompt = fill(context)
            if prompt is None or prompt.size > self._longest:
                return None
            prompts.append(prompt)
        if not with_keys:
            return Row(name, prompts, [])
        values = self._fixed_parts.copy()
        values += [self._script.identity(model, factors | own) for _, model, factors in self._identities]
        values += [prompt.key for prompt in prompts]
        for parts_of in self._parts_of:
            values.append(digest(*parts_of(values)))
        keys = values[-len(self.nodes) :]
        return Row(name, prompts, keys) if len(set(keys)) == len(keys) else None

    def nodes_in(self, rows: Sequence[Row]) -> list[NodeInRows]:
        columns = list(zip(*[row.prompts for row in rows], strict=True))
        added: dict[tuple[int, ...], list[int]] = {}
        for times in set(self._times_sent):
            own = sum(map(mul, times, [prompt.size for prompt in self._prompts]))
            sums = [-own] * len(rows)
            for count, prompts in zip(times, columns, strict=True):
                if count:
                    sums = [total + count * prompt.size for total, prompt in zip(sums, prompts, strict=True)]
            added[times] = sums
        by_prompt: dict[Prompt[Any] | None, Sequence[Prompt[Any]]] = dict(zip(self._prompts, columns, strict=True))
        return [
            NodeInRows(node, added[times], by_prompt.get(node.prompt, ()), by_prompt.get(node.preamble, ()))
            for node, times in zip(self.nodes, self._times_sent, strict=True)
        ]


class StencilledRows(NamedTuple):
    """Rows whose graphs are a stencil's. Its own blocks have come before them."""

    stencil: Stencil
    rows: list[Row]


def with_blocks_in_chunks(parts: Iterable[Block | StencilledRows]) -> Iterator[Block | StencilledRows]:
    """As `in_chunks`, keeping the order."""
    for is_block, run in groupby(parts, lambda part: isinstance(part, Block)):
        alike: Iterable[Any] = run
        yield from in_chunks(alike) if is_block else alike
