"""Reading a revision back as conversations, in chunks, for transcripts, exports and scoring."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import select

from batchkit.store import ids
from batchkit.store.tables import attempts, batches, cells, lanes, nodes, places
from batchkit.store.transaction import Row, Tx

_CELLS = 500
_CALLS = 5_000


class StoredPlace(NamedTuple):
    kind: str  # turn (scripted ones too), probe, judge, embedding or comparison.
    name: str | None
    turn: int  # Its position in the script, which also counts turns that were skipped.
    node_id: int
    shared: bool
    judge: str | None
    repeat: int
    wording: str | None
    other_cell_id: int | None


class StoredCell(NamedTuple):
    id: int
    name: str
    model: str
    factors: dict[str, str]
    replicates: int


@dataclass(slots=True)
class Conversation:
    cell: StoredCell
    replicate: int
    places: list[StoredPlace]

    @property
    def name(self) -> str:
        return f"{self.cell.name}-{self.replicate}"

    def call(self, place: StoredPlace) -> int:
        return ids.call(place.node_id, self.replicate)


def cells_of(
    tx: Tx, study_id: int, revision: int, name: str | None = None, first: int = 0
) -> Iterator[list[StoredCell]]:
    """A revision's cells in the grid's order, or the one of that name."""
    query = select(*(cells.c[field] for field in StoredCell._fields))
    query = query.where(cells.c.study_id == study_id, cells.c.revision == revision)
    if name is not None:
        yield [StoredCell._make(row) for row in tx.all(query.where(cells.c.name == name))]
        return
    after = first - 1
    while rows := tx.all(query.where(cells.c.id > after).order_by(cells.c.id).limit(_CELLS)):
        yield [StoredCell._make(row) for row in rows]
        after = rows[-1].id


def places_of(tx: Tx, cell_ids: Collection[int], kinds: Collection[str] | None = None) -> dict[int, list[StoredPlace]]:
    query = select(places.c.cell_id, *(places.c[field] for field in StoredPlace._fields))
    query = query.where(tx.among(places.c.cell_id, cell_ids), *([places.c.kind.in_(kinds)] if kinds else []))
    found: dict[int, list[StoredPlace]] = {cell_id: [] for cell_id in cell_ids}
    for row in tx.all(query.order_by(places.c.cell_id, places.c.position)):
        found[row[0]].append(StoredPlace._make(row[1:]))
    return found


def conversations(
    tx: Tx,
    study_id: int,
    revision: int,
    kinds: Collection[str] | None = None,
    *,
    cell_name: str | None = None,
    first_cell: int = 0,
    keep: Callable[[StoredCell, int], bool] | None = None,
) -> Iterator[list[Conversation]]:
    """Chunks of conversations with their places of those kinds, each small enough to read with `Exchanges`."""
    chunk: list[Conversation] = []
    size = 0
    for page in cells_of(tx, study_id, revision, cell_name, first_cell):
        kept = {cell.id: [r for r in range(1, cell.replicates + 1) if not keep or keep(cell, r)] for cell in page}
        laid = places_of(tx, [cell.id for cell in page if kept[cell.id]], kinds)
        for cell in page:
            for replicate in kept[cell.id]:
                chunk.append(Conversation(cell, replicate, laid[cell.id]))
                size += 1 + len(laid[cell.id])
                if size >= _CALLS:
                    yield chunk
                    chunk, size = [], 0
    if chunk:
        yield chunk


def ledger(tx: Tx, study_id: int) -> Iterator[Sequence[Row]]:
    """Every attempt of a study, with its node's kind, its lane's route and its batch, but not its raw reply."""
    own = [column for column in attempts.c if column.name != "raw"]
    about = (lanes.c.provider, lanes.c.model, batches.c.remote_id, batches.c.tier, batches.c.revision)
    node_id = attempts.c.call_id // ids.call(1, 0)
    kind = select(nodes.c.kind).where(nodes.c.id == node_id).scalar_subquery().label("kind")
    query = select(*own, *about, kind).join(batches, batches.c.id == attempts.c.batch_id).join(lanes)
    query = query.where(attempts.c.call_id.between(*ids.calls(study_id)))
    query = query.order_by(attempts.c.call_id, attempts.c.batch_id).execution_options(yield_per=_CALLS)
    return tx.run(query).partitions()
