"""The turns drawn for a person to rate, and their ratings."""

from collections.abc import Mapping, Sequence

from sqlalchemy import bindparam, select, update

from batchkit.store.tables import ratings
from batchkit.store.transaction import Row, Tx


def drawn(tx: Tx, study_id: int, measure: str) -> Sequence[Row]:
    """In the order of their items, which is random."""
    own = (ratings.c.study_id == study_id, ratings.c.measure == measure)
    return sorted(tx.all(select(ratings).where(*own)), key=lambda row: row.item)


def draw(tx: Tx, study_id: int, measure: str, items: Sequence[tuple[str, int, str]]) -> None:
    """Add (item, call, text as shown) to a sample."""
    rows = [{"study_id": study_id, "measure": measure, "item": i, "call_id": c, "text": t} for i, c, t in items]
    if rows:
        tx.run(tx.upsert(ratings).on_conflict_do_nothing(), rows)


def rate(tx: Tx, study_id: int, measure: str, values: Mapping[str, float]) -> None:
    own = (ratings.c.study_id == study_id, ratings.c.measure == measure, ratings.c.item == bindparam("rated"))
    if values:
        rows = [{"rated": item, "value": value, "rated_at": tx.now} for item, value in values.items()]
        tx.run(update(ratings).where(*own), rows)
