"""The order in which conversations are bought. The calls of one conversation share a rank, which a budget admits."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from sqlalchemy import func, select

from batchkit.grid.compile.graph import Block, Node, digest
from batchkit.grid.compile.stencil import Row, Stencil
from batchkit.store import ids, tables
from batchkit.store.transaction import Tx

Value = TypeVar("Value")


class Shuffler:
    """Gives each cell a fixed, random place within a replicate, and each node that of the first cell that needs it.

    Cells that differ only in their model are neighbours. Models keep the order in which the study first had them,
    so that a revision's new calls take the places of their conversations, and of no others.
    """

    def __init__(self, tx: Tx, study_id: int, existing: Mapping[str, str]) -> None:
        """`existing` has the levels that earlier calls belong to, which move no cell."""
        self._existing = existing
        cells = tables.cells.c
        query = select(cells.model).where(cells.study_id == study_id).group_by(cells.model).order_by(func.min(cells.id))
        self._models: dict[str, int] = {model: offset for offset, (model,) in enumerate(tx.all(query))}

    def of_nodes(self, block: Block) -> dict[Node, int]:
        return _spread(block, [self._of_cell(cell.model, cell.factors) for cell in block.cells], min)

    def of_row(self, row: Row, needed_by: Sequence[frozenset[int]]) -> list[int]:
        """The places of some of a row's nodes, given the cells that need each, as `cells_needing` has them."""
        places = [self._of_cell(cell.model, row.factors_of(cell)) for cell in row.stencil.cells]
        first = {cells: min(map(places.__getitem__, cells)) for cells in set(needed_by)}
        return [first[cells] for cells in needed_by]

    def _of_cell(self, model: str, factors: Mapping[str, str]) -> int:
        offset = self._models.setdefault(model, len(self._models))
        levels = [level for factor, level in factors.items() if level != self._existing.get(factor)]
        return (int.from_bytes(digest("\0".join(levels).encode())[:3]) + offset) & ids.LAST_SHUFFLE


def cells_needing(stencil: Stencil) -> list[frozenset[int]]:
    """For each node, the positions of the cells that list it or need it."""
    positions = [frozenset([position]) for position in range(len(stencil.cells))]
    needed_by = _spread(Block(stencil.cells, stencil.nodes), positions, frozenset.union)
    return [needed_by[node] for node in stencil.nodes]


def _spread(block: Block, of_cells: Sequence[Value], combine: Callable[[Value, Value], Value]) -> dict[Node, Value]:
    """For each node, the combined values of the cells that list it or need it."""
    values: dict[Node, Value] = {}
    for cell, own in zip(block.cells, of_cells, strict=True):
        for place in cell.places:
            values[place.node] = combine(values.get(place.node, own), own)
            for other in place.node.other_arms:  # Its verdict may be bought by any of these.
                values[other] = combine(values.get(other, own), own)
    for node in reversed(block.nodes):
        own = values.setdefault(node, of_cells[0])
        for need in node.needs:
            values[need] = combine(values.get(need, own), own)
    return values
