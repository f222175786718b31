"""Storing the rows of a data file that fit stencils: a stencil's records are read back, and inserted again for each.

Its calls have by then been moved on as far as they can be, and so each row's start in those states.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Any
from weakref import WeakKeyDictionary

from sqlalchemy import Column, Table, select

from batchkit.grid.compile.graph import Prompt, cell_name
from batchkit.grid.compile.stencil import Row, Stencil
from batchkit.jsonio import dumps
from batchkit.store import ids
from batchkit.store.graph_rows import NewRows
from batchkit.store.ranks import Shuffler, cells_needing
from batchkit.store.tables import calls, cells, nodes, places, quotes
from batchkit.store.transaction import Tx

PromptId = Callable[[Prompt[Any]], int]  # Adds a prompt to the new rows if need be, and gives its id.
_Columns = dict[str, list[Any]]  # Records, by column.


class _Stored:
    """What the store holds of a stencil's own row."""

    def __init__(self, tx: Tx, stencil: Stencil) -> None:
        low, high = stencil.nodes[0].id, stencil.nodes[-1].id
        of_cells = (stencil.cells[0].id, stencil.cells[-1].id)
        self.records = {
            nodes: _records(tx, nodes.c.id, low, high),
            quotes: _records(tx, quotes.c.quoted_id, low, high),
            calls: _records(tx, calls.c.id, ids.call(low, 0), ids.call(high + 1, 0) - 1),
            cells: _records(tx, cells.c.id, *of_cells),
            places: _records(tx, places.c.cell_id, *of_cells),
        }
        own_calls, needed_by = self.records[calls], cells_needing(stencil)
        self.cells_needing_calls = [needed_by[node_id - low] for node_id in own_calls["node_id"]]
        self.first_ranks = [ids.rank(replicate, 0) for replicate in own_calls["replicate"]]
        self.tally = Counter(zip(own_calls["shape_id"], own_calls["turn"], own_calls["state"], strict=True))
        # The position of each node that has a blank in this column, and that of the blank.
        blanks = {prompt: position for position, prompt in enumerate(stencil.prompts)}
        self.blanks = {
            "prompt_id": [(at, blanks[node.prompt]) for at, node in enumerate(stencil.nodes) if node.prompt in blanks],
            "preamble_id": [
                (at, blanks[node.preamble]) for at, node in enumerate(stencil.nodes) if node.preamble in blanks
            ],
        }
        self.quoted_ids = [[quote.id for quote in node.quotes] for node in stencil.nodes]


def _records(tx: Tx, column: Column[Any], low: int, high: int) -> _Columns:
    table = column.table
    found = tx.raw(select(table).where(column.between(low, high)).order_by(*table.primary_key))
    return {name: [record[position] for record in found] for position, name in enumerate(table.columns.keys())}


class _Copies:
    """The records of some rows in one table. They are their stencils', but for the columns that are changed."""

    def __init__(self, table: Table, stored: Sequence[_Stored]) -> None:
        self._table, self._of_rows = table, [each.records[table] for each in stored]
        self._has_one_stencil = len(set(stored)) == 1
        self.changed: _Columns = {}

    def column(self, name: str) -> list[Any]:
        if self._has_one_stencil:
            return self._of_rows[0][name] * len(self._of_rows)
        return list(chain.from_iterable([records[name] for records in self._of_rows]))

    def shift(self, shifts: Sequence[int], *names: str) -> None:
        """Add each row's shift to these columns of ids."""
        for name in names:
            pairs = zip(self._of_rows, shifts, strict=True)
            self.changed[name] = [value and value + shift for records, shift in pairs for value in records[name]]

    def insert(self, tx: Tx) -> None:
        names = self._table.columns.keys()
        tx.insert_columns(self._table, {name: self.changed.get(name) or self.column(name) for name in names})


class RowWriter:
    def __init__(self, tx: Tx, new_rows: NewRows, prompt_id: PromptId, shuffler: Shuffler) -> None:
        self._tx, self._new_rows, self._prompt_id, self._shuffler = tx, new_rows, prompt_id, shuffler
        self._stored: WeakKeyDictionary[Stencil, _Stored] = WeakKeyDictionary()

    def add(self, rows: Sequence[Row]) -> None:
        of_stencil = {stencil: self._read_back(stencil) for stencil in {row.stencil for row in rows}}
        stored = [of_stencil[row.stencil] for row in rows]
        node_shifts = [_shift(self._new_rows.node_ids, each.records[nodes]) for each in stored]
        cell_shifts = [_shift(self._new_rows.cell_ids, each.records[cells]) for each in stored]
        self._add_nodes(rows, stored, node_shifts)
        self._add_calls(rows, stored, node_shifts)
        self._add_cells(rows, stored, cell_shifts, node_shifts)

    def _read_back(self, stencil: Stencil) -> _Stored:
        if stencil not in self._stored:
            self._stored[stencil] = _Stored(self._tx, stencil)
        return self._stored[stencil]

    def _add_nodes(self, rows: Sequence[Row], stored: list[_Stored], shifts: list[int]) -> None:
        copies = _Copies(nodes, stored)
        copies.shift(shifts, "id", "parent_id", "gate_id")
        copies.changed["key"] = [key for row in rows for key in row.keys]
        copies.changed["fixed"] = [size for row in rows for size in row.stencil.sizes(row)]
        copies.changed["quotes"] = [
            dumps([quoted_id + shift for quoted_id in quoted]).decode() if quoted else None
            for each, shift in zip(stored, shifts, strict=True)
            for quoted in each.quoted_ids
        ]
        for name in ("prompt_id", "preamble_id"):
            column = copies.changed[name] = copies.column(name)
            start = 0
            for row, each in zip(rows, stored, strict=True):
                for position, blank in each.blanks[name]:
                    column[start + position] = self._prompt_id(row.prompts[blank])
                start += len(row.keys)
        self._new_rows.insert()
        copies.insert(self._tx)

        copies = _Copies(quotes, stored)
        copies.shift(shifts, "quoted_id", "node_id")
        copies.insert(self._tx)

    def _add_calls(self, rows: Sequence[Row], stored: list[_Stored], shifts: list[int]) -> None:
        copies = _Copies(calls, stored)
        copies.shift([ids.call(shift, 0) for shift in shifts], "id")
        copies.shift(shifts, "node_id")
        ranks = copies.changed["rank"] = []
        for row, each in zip(rows, stored, strict=True):
            ranks += map(int.__add__, each.first_ranks, self._shuffler.of_row(row, each.cells_needing_calls))
        copies.insert(self._tx)
        for each, times in Counter(stored).items():
            for (shape_id, turn, state), count in each.tally.items():
                if shape_id is not None:
                    self._tx.tally[shape_id, turn, state] += count * times

    def _add_cells(self, rows: Sequence[Row], stored: list[_Stored], shifts: list[int], node_shifts: list[int]) -> None:
        own = [(cell.model, row.factors_of(cell)) for row in rows for cell in row.stencil.cells]
        copies = _Copies(cells, stored)
        copies.shift(shifts, "id")
        copies.changed["name"] = [cell_name(model, factors) for model, factors in own]
        copies.changed["factors"] = [dumps(factors).decode() for _, factors in own]
        copies.insert(self._tx)

        copies = _Copies(places, stored)
        copies.shift(shifts, "cell_id", "other_cell_id")
        copies.shift(node_shifts, "node_id")
        copies.insert(self._tx)


def _shift(free_ids: Iterator[int], records: _Columns) -> int:
    """Take an id for each of a stencil's records, and return how far they are from the stencil's own."""
    taken = list(islice(free_ids, len(records["id"])))
    first: int = records["id"][0]
    return taken[0] - first
