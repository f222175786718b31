"""A pilot: a few conversations, spread over the cells, that are bought before the rest."""

import random
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from batchkit.grid.compile.expand import blocks_and_rows, pilot_blocks
from batchkit.grid.compile.graph import Block, cell_name
from batchkit.grid.compile.sampling import Levels
from batchkit.grid.compile.stencil import Row, as_block
from batchkit.grid.design import Design

_CANDIDATES = 64

_CellLevels = tuple[tuple[str, str], ...]  # A cell's model, and its level of each factor and branch.


@dataclass(frozen=True)
class Pilot:
    """New calls are bought only for the chosen conversations. Those that are stored stay in the study."""

    chosen: Mapping[str, int]  # Replicates, by cell name.
    listed: Mapping[str, int]  # The same, with the conversations that are stored.
    combinations: frozenset[Levels]  # Of the listed cells.
    bought: Mapping[bytes, int]  # The last replicate that is bought, by node key.
    all_bought: bool  # The whole grid is stored already, so the pilot holds nothing back.

    def blocks(self, design: Design, existing: Mapping[str, str]) -> Iterator[Block]:
        for block in pilot_blocks(design, existing, self.listed, self.combinations):
            if self.bought:
                self._hold_back(block)
            yield block

    def _hold_back(self, block: Block) -> None:
        """Want only the calls that are bought or chosen, and what those need."""
        wanted = {node: node.among_first(self.bought.get(node.key, 0)) for node in block.nodes}
        for cell in block.cells:
            chosen = cell.among_first(self.chosen.get(cell.name, 0))
            for place in cell.places if chosen else ():
                count = min(chosen, cell.among_first(self.chosen.get(place.other.name, 0))) if place.other else chosen
                if count:
                    wanted[place.node] = max(wanted[place.node], count)
        for node in reversed(block.nodes):
            for need in node.needs:
                wanted[need] = max(wanted[need], wanted[node])
            node.held_back = node.replicates - wanted[node]
            node.replicates = wanted[node]


def choose(
    design: Design, existing: Mapping[str, str], size: int, bought: Mapping[bytes, int], notes: list[str]
) -> Pilot:
    """A pilot of `size` conversations. Remarks on the whole grid are added to `notes`."""
    replicates = design.grid.replicates
    cells: dict[str, _CellLevels] = {}
    stored: Counter[str] = Counter()
    all_bought = bool(bought)
    for part in blocks_and_rows(design, existing, notes, with_keys=bool(bought)):
        cells.update(_cells_of(part))
        if bought:
            block = as_block(part)
            for name, count in _stored_conversations(block, bought).items():
                stored[name] = max(stored[name], count)
            all_bought = all_bought and all(
                node.among_first(bought.get(node.key, 0)) == node.replicates for node in block.nodes
            )
    chosen = _spread(list(cells.items()), min(size, len(cells) * replicates))
    listed = chosen | {name: max(min(count, replicates), chosen.get(name, 0)) for name, count in stored.items()}
    return Pilot(chosen, listed, _combinations(design, (cells[name] for name in listed)), bought, all_bought)


def of_cells(design: Design, existing: Mapping[str, str], chosen: Mapping[str, int]) -> Pilot:
    """A pilot of just these replicates, by cell name."""
    parts = blocks_and_rows(design, existing, with_keys=False)
    cells = [levels for part in parts for name, levels in _cells_of(part) if name in chosen]
    return Pilot(chosen, chosen, _combinations(design, cells), {}, False)


def _cells_of(part: Block | Row) -> Iterator[tuple[str, _CellLevels]]:
    """Each cell's name and levels."""
    for cell in part.stencil.cells if isinstance(part, Row) else part.cells:
        factors = part.factors_of(cell) if isinstance(part, Row) else cell.factors
        yield cell_name(cell.model, factors), (("model", cell.model), *factors.items())


def _combinations(design: Design, cells: Iterable[_CellLevels]) -> frozenset[Levels]:
    return frozenset(tuple(level for factor, level in levels if factor in design.levels) for levels in cells)


def _spread(cells: list[tuple[str, _CellLevels]], size: int) -> dict[str, int]:
    """Replicates by cell name, `size` in all, covering the levels of every factor as evenly as it can."""
    each, rest = divmod(size, len(cells))
    chosen = {name: each for name, _ in cells} if each else {}
    random.Random(0).shuffle(cells)
    covered: Counter[tuple[str, str]] = Counter()
    for _ in range(rest):
        candidates = range(max(len(cells) - _CANDIDATES, 0), len(cells))
        name, levels = cells.pop(min(candidates, key=lambda i: sum(covered[level] for level in cells[i][1])))
        covered.update(levels)
        chosen[name] = each + 1
    return chosen


def _stored_conversations(block: Block, bought: Mapping[bytes, int]) -> dict[str, int]:
    """By cell name, how many replicates must be listed for every reply that was bought to be in a conversation."""
    paid = {node: node.among_first(bought.get(node.key, 0)) for node in block.nodes if node.target}
    counts = {}
    covered: Counter[bytes] = Counter()
    # A trunk that was bought for one arm is no reason to list another, unless it is all that the other has.
    for cell in block.cells:
        last_turn = [place.node for place in cell.places if place.kind == "turn"][-1]
        own = [place.node for place in cell.places if place.node.uses == 1]
        counts[cell] = max(paid.get(node, 0) for node in (last_turn, *own))
        for place in cell.places:
            covered[place.node.key] = max(covered[place.node.key], counts[cell])
    for cell in block.cells:
        for place in cell.places:
            if paid.get(place.node, 0) > covered[place.node.key]:
                counts[cell] = max(counts[cell], paid[place.node])
    return {cell.name: cell.replicates_before + count for cell, count in counts.items() if count}
