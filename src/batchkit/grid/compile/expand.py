"""Expanding a design to its graph, one block at a time, so that memory does not grow with the study."""

import math
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice, product

from batchkit.errors import GridError, Mistake
from batchkit.expr.values import Level
from batchkit.grid import limits
from batchkit.grid.compile.arm_verdicts import link_verdicts
from batchkit.grid.compile.binding import Binder
from batchkit.grid.compile.cells import CellMaker
from batchkit.grid.compile.comparisons import ComparisonMaker
from batchkit.grid.compile.forgotten import list_forgotten
from batchkit.grid.compile.graph import Block, Cell
from batchkit.grid.compile.odd_rows import SuspectRows
from batchkit.grid.compile.paths import ScriptPath
from batchkit.grid.compile.row_factor import RowFactor, row_factor
from batchkit.grid.compile.sampling import Combinations, Levels
from batchkit.grid.compile.script import Script
from batchkit.grid.compile.sizes import finished
from batchkit.grid.compile.stencil import MOST_CALLS, Row, Stencil, StencilledRows
from batchkit.grid.compile.targets import Targets
from batchkit.grid.design import Design
from batchkit.grid.schema.models import Model

_SAMPLE_BLOCKS, _SAMPLE_WORK = 200, 50_000  # Enough of a study to tell what the rest is like.
_STENCIL_TRIES = 5  # Rows that may fail to make a stencil, before the rest are all expanded in full.


def blocks(
    design: Design,
    existing: Mapping[str, str] | None = None,
    pilot: Mapping[str, int] | None = None,
    notes: list[str] | None = None,
) -> Iterator[Block]:
    """The design's graph. GridError comes last, with every mistake.

    `pilot` gives the replicates wanted of each cell, by name. Remarks that are not mistakes are added to `notes`.
    """
    expansion = _Expansion(design, design.grid.existing if existing is None else existing, pilot)
    yield from expansion.blocks()
    expansion.finish(notes)


def blocks_and_rows(
    design: Design, existing: Mapping[str, str], notes: list[str] | None = None, *, with_keys: bool
) -> Iterator[Block | StencilledRows]:
    """The same graph as `blocks` gives, but many times quicker where the rows of a data file can share a stencil."""
    expansion = _Expansion(design, existing, None)
    factor = row_factor(design)
    yield from expansion.by_stencil(factor, with_keys) if factor else expansion.blocks()
    expansion.finish(notes)


def early_mistakes(design: Design) -> list[Mistake]:
    """What expanding the start of a design finds, when the design is already known to have other mistakes."""
    expansion = _Expansion(design, {}, None)
    try:
        with suppress(LookupError):  # A name that `check` has reported.
            for _ in islice(expansion.blocks(), _SAMPLE_BLOCKS):
                if expansion.work > _SAMPLE_WORK:
                    break
    except GridError as error:
        return error.mistakes
    return list(expansion.binder.mistakes.values())


class _Expansion:
    def __init__(self, design: Design, existing: Mapping[str, str], pilot: Mapping[str, int] | None) -> None:
        self.design, self.grid, self.pilot = design, design.grid, pilot
        self.binder = Binder(design)
        self.script = Script(self.binder, Targets(self.binder), existing)
        self.cells = CellMaker(self.script)
        self.comparisons = ComparisonMaker(self.script)
        self.odd_rows = SuspectRows(design)
        self.calls = self.work = 0
        grid = self.grid
        compared = {factor for comparison in grid.comparisons.values() for factor in comparison.among}
        self._inner = [name for name in grid.factors if name in compared]
        self._groups: dict[str, list[Model]] = {}
        for model in grid.models:
            self._groups.setdefault("" if "model" in compared or grid.only_imports else model.id, []).append(model)
        is_any_conditional = any(measure.when for measure in grid.measures.values())
        self._arms_may_share_verdicts = is_any_conditional and bool(design.branches)
        self._at_once = 1 if grid.draws else grid.replicates  # Replicates in a block.
        self._done = 0  # Combinations of levels; under `draws`, their replicates.
        self._conversations: list[tuple[ScriptPath, Cell]] = []  # Of the latest block.

    @cached_property
    def _combinations(self) -> Combinations:
        return Combinations(self.binder, self._inner)

    def blocks(self) -> Iterator[Block]:
        """Each block in turn. One holds all that a comparison may pair, and every entry for one model."""
        yield from self._blocks_at(self._combinations.fixed())
        self.script.references.note_never_found()

    def _blocks_at(self, combinations: Iterable[Levels]) -> Iterator[Block]:
        for fixed in combinations:
            for first in range(1, self.grid.replicates + 1, self._at_once):
                for models in self._groups.values():
                    yield self._block(models, self._combinations.within(fixed), range(first, first + self._at_once))
                self._count_done(1)

    def by_stencil(self, factor: RowFactor, with_keys: bool) -> Iterator[Block | StencilledRows]:
        """As `blocks`, with a stencil for each combination of the factors that the grid lists before this one."""
        levels, position = list(self.design.levels.values()), list(self.design.levels).index(factor.name)
        for before in product(*levels[:position]):
            yield from self._rows(factor, before, levels[position + 1 :], with_keys)
        self.script.references.note_never_found()

    def _rows(
        self, factor: RowFactor, before: Levels, after: Sequence[Collection[str]], with_keys: bool
    ) -> Iterator[Block | StencilledRows]:
        stencil, tries = None, _STENCIL_TRIES
        conversations: list[tuple[ScriptPath, Cell]] = []  # Those of the stencil.
        rows: list[Row] = []
        for name, variables in self.design.tables[factor.name].items():
            level = Level(name, variables)
            row = stencil.row(name, level, with_keys=with_keys) if stencil else None
            if row:
                rows.append(row)
                for path, cell in conversations if factor.is_measured else ():
                    self.cells.check_measures(path, cell, path.context | {factor.name: level})
            if stencil and rows and (not row or len(rows) == stencil.rows_at_once):
                yield self._counted(StencilledRows(stencil, rows), after)
                rows = []
            if row:
                continue
            own_blocks = self._blocks_at((*before, name, *rest) for rest in product(*after))
            if stencil is None and tries:
                calls_before, conversations = self.calls, []
                stencil = yield from self._making_stencil(factor.name, own_blocks, conversations)
                if self.calls > calls_before:  # It was not excluded.
                    tries -= 1
            else:
                yield from own_blocks
        if stencil and rows:
            yield self._counted(StencilledRows(stencil, rows), after)

    def _making_stencil(
        self, factor: str, own_blocks: Iterator[Block], conversations: list[tuple[ScriptPath, Cell]]
    ) -> Generator[Block, None, Stencil | None]:
        """Yield one row's blocks, and return their stencil if they make one. Its `conversations` are filled in."""
        blanks, whole, calls_before, work_before = self.binder.blanks, Block([], []), self.calls, self.work
        blanks.start(factor)
        for block in own_blocks:
            blanks.is_atypical |= len(block.nodes) < len(self.script.turns.nodes)  # Those left out also take keys.
            yield block
            if self.calls - calls_before > MOST_CALLS:
                blanks.stop()
                yield from own_blocks
                return None
            whole.cells.extend(block.cells)
            whole.nodes.extend(block.nodes)
            conversations += self._conversations
        blanks.stop()
        if not Stencil.can_be_made(self.script, whole):
            return None
        return Stencil(self.script, factor, whole, self.work - work_before)

    def _counted(self, part: StencilledRows, after: Sequence[Collection[str]]) -> StencilledRows:
        self.odd_rows.see_rows(part.stencil.factor, [row.name for row in part.rows])
        self.calls += len(part.rows) * part.stencil.calls
        self._count_done(len(part.rows) * math.prod(map(len, after)))
        return part

    def _count_done(self, count: int) -> None:
        """Refuse a study with too many calls. Blocks are much alike, so one far over is refused early."""
        self._done += count
        total = self._combinations.groups * self.grid.replicates // self._at_once
        has_sample = self._done >= _SAMPLE_BLOCKS or self.work > _SAMPLE_WORK
        expected = self.calls * total // self._done
        if self.calls > limits.CALLS or (has_sample and expected > 2 * limits.CALLS):
            message = f"about {expected:,} calls are over the limit of {limits.CALLS:,}"
            raise self.binder.mistakes.fatal(("replicates",), message)

    def _block(self, models: list[Model], combinations: Iterable[dict[str, str]], replicates: range) -> Block:
        script = self.script
        script.start_block()
        conversations = self._conversations = []
        for factors in combinations:
            for model, levels in self._cells(models, factors):
                for path in script.conversations(model, levels, replicates.start):
                    if path.turns:
                        conversations.append((path, self.cells.cell(path)))
                        self.odd_rows.see(factors)
        if self.grid.comparisons:
            self.comparisons.add_to(conversations)
        block = finished([cell for _, cell in conversations], script.turns.nodes, replicates, self.pilot)
        list_forgotten(conversations)
        if self._arms_may_share_verdicts:
            link_verdicts(block.cells)
        self.work += script.work.done
        if self.pilot:
            self.calls += sum(node.replicates for node in block.nodes)
        else:
            self.calls += len(block.nodes) * len(replicates)
        return block

    def _cells(self, models: list[Model], factors: dict[str, str]) -> Iterable[tuple[Model, dict[str, str]]]:
        if self.script.imported and self.grid.only_imports:
            return self.script.imported.own_cells(factors)
        return [(model, factors) for model in models]

    def finish(self, notes: list[str] | None) -> None:
        """Raise GridError with every mistake, or else add the remarks on the whole grid to `notes`."""
        self._note_if_idle()
        if self.binder.mistakes:
            raise GridError(self.binder.mistakes.values())
        if notes is not None:
            notes += self.design.imported.notes if self.design.imported else []
            notes += self.cells.unused.notes()
            notes += self.odd_rows.notes()

    def _note_if_idle(self) -> None:
        """Note a grid that runs no conversation, and a comparison that has no pair."""
        note = self.binder.mistakes.note
        if self.binder.mistakes:
            return
        if not self.calls:
            note(("exclude",) if self.grid.exclude else ("turns",), "no conversation is left to run")
        for name in self.grid.comparisons.keys() - self.comparisons.used:
            note(("comparisons", name), "no two conversations differ in `among` alone, so there is nothing to compare")
