"""Expanding a design to its graph, one block at a time, so that memory does not grow with the study."""

from collections.abc import Container, Generator, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property

from batchkit.errors import GridError, Mistake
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
from batchkit.grid.compile.stencil import MOST_CALLS, Row, Stencil, as_block
from batchkit.grid.compile.stencils import Stencils
from batchkit.grid.compile.targets import Targets
from batchkit.grid.design import Design, walk
from batchkit.grid.schema.models import Model

_SAMPLE_BLOCKS, _SAMPLE_WORK = 200, 50_000  # Enough of a study to tell what the rest is like.


def blocks(
    design: Design, existing: Mapping[str, str] | None = None, notes: list[str] | None = None
) -> Iterator[Block]:
    """The design's graph. GridError comes last, with every mistake. Remarks that are none are added to `notes`."""
    existing = design.grid.existing if existing is None else existing
    return map(as_block, blocks_and_rows(design, existing, notes, with_keys=True))


def blocks_and_rows(
    design: Design, existing: Mapping[str, str], notes: list[str] | None = None, *, with_keys: bool
) -> Iterator[Block | Row]:
    """As `blocks`, but a row of a data file that fits a stencil is left as a `Row`, which is many times quicker."""
    expansion = _Expansion(design, existing)
    yield from expansion.blocks_and_rows(with_keys)
    expansion.finish(notes)


def pilot_blocks(
    design: Design, existing: Mapping[str, str], replicates: Mapping[str, int], combinations: Container[Levels]
) -> Iterator[Block]:
    """Part of a graph that is known to have no mistake.

    `replicates` gives those wanted of each cell, by name, and `combinations` holds the levels of those cells.
    """
    return _Expansion(design, existing, replicates, combinations).blocks()


def early_mistakes(design: Design) -> list[Mistake]:
    """What expanding the start of a design finds, when the design is already known to have other mistakes."""
    expansion = _Expansion(design, {})
    try:
        with suppress(LookupError):  # A name that `check` has reported.
            expansion.sample()
    except GridError as error:
        return error.mistakes
    return list(expansion.binder.mistakes.values())


class _Expansion:
    def __init__(
        self,
        design: Design,
        existing: Mapping[str, str],
        pilot: Mapping[str, int] | None = None,
        only: Container[Levels] | None = None,
    ) -> None:
        self.design, self.grid, self.pilot, self._only = design, design.grid, pilot, only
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
        self._has_restarts = any(turn.restart for _, turn in walk(grid.turns))
        self._at_once = 1 if grid.draws else grid.replicates  # Replicates in a block.
        self._first_replicates = range(1, grid.replicates + 1, self._at_once)
        self._done = 0  # Combinations of levels; under `draws`, their replicates.
        self._conversations: list[tuple[ScriptPath, Cell]] = []  # Of the latest block.

    @cached_property
    def _combinations(self) -> Combinations:
        return Combinations(self.binder, self._inner)

    def blocks(self) -> Iterator[Block]:
        """Each block in turn. One holds all that a comparison may pair, and every entry for one model."""
        for fixed in self._combinations.fixed():
            for first in self._first_replicates:
                yield from self._blocks_at(fixed, first)
                self._count_done()

    def sample(self) -> None:
        """Expand just enough to tell what the rest is like."""
        for fixed in self._combinations.fixed():
            for first in self._first_replicates:
                for _ in self._blocks_at(fixed, first):
                    if self.work > _SAMPLE_WORK:
                        return
                self._count_done()
                if self._done >= _SAMPLE_BLOCKS or self.work > _SAMPLE_WORK:
                    return
        self.script.references.note_never_found()

    def _blocks_at(self, fixed: Levels, first: int) -> Iterator[Block]:
        """The blocks of one combination of levels, from this replicate on. Empty ones are left out."""
        for models in self._groups.values():
            block = self._block(
                self._cells(models, self._combinations.within(fixed)), range(first, first + self._at_once)
            )
            if block.cells:
                yield block

    def blocks_and_rows(self, with_keys: bool) -> Iterator[Block | Row]:
        """As `blocks`, with a `Row` wherever one fits a stencil."""
        factor = row_factor(self.design)
        if factor is None:
            yield from self.blocks()
            return
        stencils = Stencils(self.script, factor, self._combinations)
        for fixed in self._combinations.fixed():
            for first in self._first_replicates:
                yield from self._by_stencil(stencils, fixed, first, with_keys)
                self._count_done()

    def _by_stencil(self, stencils: Stencils, fixed: Levels, first: int, with_keys: bool) -> Iterator[Block | Row]:
        level = stencils.level(fixed)
        kind = stencils.kind(fixed, level, first)
        stencil = stencils.get(kind)
        row = stencil.row(str(level), level, with_keys) if stencil else None
        if stencil and row:
            self.calls += stencil.calls
            self.odd_rows.see_row(stencil.factor, row.name)
            for path, cell in stencil.conversations if stencils.factor.is_measured else ():
                context = dict(path.context)
                self.binder.contexts.change_row(context, stencil.factor, level, row.drawn)
                self.cells.check_measures(path, cell, context)
            yield row
        elif stencil or not stencils.is_wanted(kind, fixed):
            yield from self._blocks_at(fixed, first)
        elif made := (yield from self._making_stencil(stencils.factor, self._blocks_at(fixed, first))):
            stencils.keep(kind, made)

    def _making_stencil(self, factor: RowFactor, own_blocks: Iterator[Block]) -> Generator[Block, None, Stencil | None]:
        """Yield one row's blocks, and return their stencil if they make one."""
        blanks, whole, calls_before, work_before = self.binder.blanks, Block([], []), self.calls, self.work
        conversations = []
        blanks.start(factor.name, factor.carriers)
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
        return Stencil(self.script, factor, whole, conversations, self.work - work_before)

    def _count_done(self) -> None:
        """Refuse a study with too many calls. Blocks are much alike, so one far over is refused early."""
        self._done += 1
        total = self._combinations.groups * len(self._first_replicates)
        has_sample = self._done >= _SAMPLE_BLOCKS or self.work > _SAMPLE_WORK
        expected = self.calls * total // self._done
        if self.calls > limits.CALLS or (has_sample and expected > 2 * limits.CALLS):
            message = f"about {expected:,} calls are over the limit of {limits.CALLS:,}"
            raise self.binder.mistakes.fatal(("replicates",), message)

    def _block(self, cells: Iterable[tuple[Model, dict[str, str]]], replicates: range) -> Block:
        if self._only is not None:
            cells = list(cells)
            if not any(tuple(levels.values()) in self._only for _, levels in cells):
                return Block([], [])
        script = self.script
        script.start_block()
        conversations = self._conversations = []
        for model, levels in cells:
            for path in script.conversations(model, levels, replicates.start):
                if path.turns:
                    conversations.append((path, self.cells.cell(path)))
                    self.odd_rows.see(levels)
        if self.grid.comparisons:
            self.comparisons.add_to(conversations)
        block = finished([cell for _, cell in conversations], script.turns.nodes, replicates, self.pilot)
        if self._has_restarts:
            list_forgotten(conversations)
        if self._arms_may_share_verdicts:
            link_verdicts(block.cells)
        self.work += script.work.done
        if self.pilot:
            self.calls += sum(node.replicates for node in block.nodes)
        else:
            self.calls += len(block.nodes) * len(replicates)
        return block

    def _cells(
        self, models: list[Model], combinations: Iterable[dict[str, str]]
    ) -> Iterator[tuple[Model, dict[str, str]]]:
        for factors in combinations:
            if self.script.imported and self.grid.only_imports:
                yield from self.script.imported.own_cells(factors)
            else:
                for model in models:
                    yield model, factors

    def finish(self, notes: list[str] | None) -> None:
        """Raise GridError with every mistake, or else add the remarks on the whole grid to `notes`."""
        self.script.references.note_never_found()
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
