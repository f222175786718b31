"""The small reads that the dashboard's pages need, each as quick on a large study as on a small one."""

from collections.abc import Collection, Sequence

from sqlalchemy import func, select

from batchkit.store.conversations import StoredCell
from batchkit.store.tables import cells, ratings
from batchkit.store.transaction import Row, Tx

_CELL = select(*(cells.c[field] for field in StoredCell._fields)).order_by(cells.c.id)


def cells_by_id(tx: Tx, study_id: int, revision: int, cell_ids: Collection[int]) -> list[StoredCell]:
    found = tx.all(_CELL.add_columns(cells.c.study_id, cells.c.revision).where(tx.among(cells.c.id, cell_ids)))
    return [StoredCell._make(row[:-2]) for row in found if (row.study_id, row.revision) == (study_id, revision)]


def sample_items(tx: Tx, study_id: int, measure: str) -> Sequence[Row]:
    """(item, value) in the sample's random order, without the texts."""
    own = (ratings.c.study_id == study_id, ratings.c.measure == measure)
    return tx.all(select(ratings.c.item, ratings.c.value).where(*own).order_by(ratings.c.item))


def sample_text(tx: Tx, study_id: int, measure: str, item: str) -> str:
    own = (ratings.c.study_id == study_id, ratings.c.measure == measure, ratings.c.item == item)
    return str(tx.scalar(select(ratings.c.text).where(*own)))


def ratings_stamp(tx: Tx, study_id: int) -> tuple[object, ...]:
    """Changes whenever a sample is drawn or a rating is given."""
    totals = select(func.count(), func.sum(ratings.c.value), func.max(ratings.c.rated_at))
    return tuple(tx.one(totals.where(ratings.c.study_id == study_id)))
