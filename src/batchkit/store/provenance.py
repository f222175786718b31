"""Which models answered a study's calls."""

from collections.abc import Sequence

from sqlalchemy import func, select

from batchkit.store import ids
from batchkit.store.tables import attempts, batches, lanes
from batchkit.store.transaction import Row, Tx


def served(tx: Tx, study_id: int) -> Sequence[Row]:
    """(provider, model, served model, revision, replies, first time, last time)."""
    group = (lanes.c.provider, lanes.c.model, attempts.c.served_model, batches.c.revision)
    query = select(*group, func.count(), func.min(attempts.c.recorded_at), func.max(attempts.c.recorded_at))
    query = query.select_from(attempts.join(batches, batches.c.id == attempts.c.batch_id).join(lanes))
    query = query.where(attempts.c.call_id.between(*ids.calls(study_id)), attempts.c.outcome == "ok")
    return tx.all(query.group_by(*group).order_by(*group))
