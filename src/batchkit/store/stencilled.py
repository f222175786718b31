"""Storing the rows of a data file that share a stencil: its own records are read back, and inserted again for each.

Its calls have by then been moved on as far as they can be, and so each row's start in those states.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from sqlalchemy import Column, select

from batchkit.grid.compile.graph import Prompt, cell_name
from batchkit.grid.compile.stencil import StencilledRows
from batchkit.jsonio import dumps
from batchkit.store import ids, tables
from batchkit.store.graph_rows import NewRows
from batchkit.store.ranks import Shuffler
from batchkit.store.transaction import Tx

PromptId = Callable[[Prompt[Any]], int]  # Adds a prompt to the new rows if need be, and gives its id.


class _Records:
    """The stencil's records in one table, by column."""

    def __init__(self, tx: Tx, column: Column[Any], low: int, high: int) -> None:
        self._tx, self._table = tx, column.table
        found = tx.raw(select(self._table).where(column.between(low, high)).order_by(*self._table.primary_key))
        names = self._table.columns.keys()
        self.columns = {name: [record[position] for record in found] for position, name in enumerate(names)}

    def shifted(self, name: str, shifts: Sequence[int]) -> list[int | None]:
        """A column of ids, for each row in turn."""
        own = self.columns[name]
        return [value and value + shift for shift in shifts for value in own]

    def insert(self, times: int, **changed: Sequence[Any]) -> None:
        """Insert them so many times over. `changed` gives the whole of each column that differs."""
        whole = {name: changed[name] if name in changed else own * times for name, own in self.columns.items()}
        self._tx.insert_columns(self._table, whole)


def add(tx: Tx, part: StencilledRows, new_rows: NewRows, prompt_id: PromptId, shuffler: Shuffler) -> None:
    stencil, count = part.stencil, len(part.rows)
    node_shifts = _shifts(new_rows.node_ids, stencil.nodes[0].id, len(stencil.nodes), count)
    cell_shifts = _shifts(new_rows.cell_ids, stencil.cells[0].id, len(stencil.cells), count)
    _add_nodes(tx, part, node_shifts, prompt_id)
    new_rows.insert()
    _add_calls(tx, part, node_shifts, shuffler.of_rows(part))
    _add_cells(tx, part, cell_shifts, node_shifts)


def _shifts(free_ids: Iterator[int], first_id: int, size: int, count: int) -> list[int]:
    """Take `size` ids for each of `count` rows, and return how far each row's are from the stencil's."""
    return [own - first_id for own in list(islice(free_ids, size * count))[::size]]


def _add_nodes(tx: Tx, part: StencilledRows, shifts: list[int], prompt_id: PromptId) -> None:
    stencil, rows = part
    count, size = len(rows), len(stencil.nodes)
    low, high = stencil.nodes[0].id, stencil.nodes[-1].id
    nodes = _Records(tx, tables.nodes.c.id, low, high)
    changed: dict[str, Any] = {name: nodes.shifted(name, shifts) for name in ("id", "parent_id", "gate_id")}
    changed |= {name: nodes.columns[name] * count for name in ("quotes", "prompt_id", "preamble_id", "fixed")}
    changed["key"] = [key for row in rows for key in row.keys]
    for position, (node, added_bytes, prompts, preambles) in enumerate(stencil.nodes_in(rows)):
        own = slice(position, None, size)  # This node, in each row.
        changed["fixed"][own] = [node.fixed + added for added in added_bytes]
        if prompts:
            changed["prompt_id"][own] = map(prompt_id, prompts)
        if preambles:
            changed["preamble_id"][own] = map(prompt_id, preambles)
        if node.quotes:
            shifted = zip(*[[quote.id + shift for shift in shifts] for quote in node.quotes], strict=True)
            changed["quotes"][own] = map(bytes.decode, map(dumps, shifted))
    nodes.insert(count, **changed)

    quotes = _Records(tx, tables.quotes.c.quoted_id, low, high)
    quotes.insert(count, quoted_id=quotes.shifted("quoted_id", shifts), node_id=quotes.shifted("node_id", shifts))


def _add_calls(tx: Tx, part: StencilledRows, shifts: list[int], shuffles: list[list[int]]) -> None:
    stencil, rows = part
    low, high = stencil.nodes[0].id, stencil.nodes[-1].id
    calls = _Records(tx, tables.calls.c.id, ids.call(low, 0), ids.call(high + 1, 0) - 1)
    own = [(ids.node_of(call_id) - low, ids.replicate_of(call_id)) for call_id in calls.columns["id"]]
    calls.insert(
        len(rows),
        id=calls.shifted("id", [ids.call(shift, 0) for shift in shifts]),
        node_id=calls.shifted("node_id", shifts),
        rank=[ids.rank(replicate, of_row[position]) for of_row in shuffles for position, replicate in own],
    )
    tallied = Counter(zip(calls.columns["shape_id"], calls.columns["turn"], calls.columns["state"], strict=True))
    for (shape_id, turn, state), count in tallied.items():
        if shape_id is not None:
            tx.tally[shape_id, turn, state] += count * len(rows)


def _add_cells(tx: Tx, part: StencilledRows, shifts: list[int], node_shifts: list[int]) -> None:
    stencil, rows = part
    low, high = stencil.cells[0].id, stencil.cells[-1].id
    own = [(cell.model, cell.factors | {stencil.factor: row.name}) for row in rows for cell in stencil.cells]
    cells = _Records(tx, tables.cells.c.id, low, high)
    cells.insert(
        len(rows),
        id=cells.shifted("id", shifts),
        name=[cell_name(model, factors) for model, factors in own],
        factors=[dumps(factors).decode() for _, factors in own],
    )
    places = _Records(tx, tables.places.c.cell_id, low, high)
    places.insert(len(rows), cell_id=places.shifted("cell_id", shifts), node_id=places.shifted("node_id", node_shifts))
