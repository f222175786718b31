"""Which models answered a study's calls, and what each attempt cost."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlalchemy import BigInteger, ColumnElement, func, literal, select, text

from batchkit.store import ids
from batchkit.store.tables import OPEN, attempts, batches, lanes, nodes
from batchkit.store.transaction import Tx

_ROWS_AT_A_TIME = 5_000


class Served(NamedTuple):
    """The replies that one model gave in one revision, in place of the model that was asked for or as that model."""

    provider: str
    model: str
    served_model: str | None
    served_by: str | None
    revision: int
    replies: int
    first_at: float
    last_at: float


class LedgerLine(NamedTuple):
    """An attempt, with where it was sent."""

    kind: str
    provider: str
    model: str
    remote_id: str | None
    tier: str
    revision: int
    call_id: int
    step: int
    served_model: str | None
    recorded_at: float
    outcome: str
    error: str | None
    input_tokens: int | None
    output_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    thinking_tokens: int | None
    cost_usd: float | None
    served_by: str | None


def first_unsettled_batch(tx: Tx, study_id: int) -> int:
    """The id of a study's first batch that is not closed, or else the one after its last."""
    own = batches.c.study_id == study_id
    first_open = tx.scalar(select(func.min(batches.c.id)).where(own, text(OPEN)))
    return int(first_open or (tx.scalar(select(func.max(batches.c.id)).where(own)) or 0) + 1)


def answered_in(tx: Tx, study_id: int, batch_ids: range) -> int:
    """How many replies a study's batches with these ids have brought. It rises with each, and never falls."""
    own = (batches.c.study_id == study_id, _within(batches.c.id, batch_ids))
    return int(tx.scalar(select(func.sum(batches.c.answered)).where(*own)) or 0)


def _within(column: ColumnElement[int], wanted: range) -> ColumnElement[bool]:
    return column.between(literal(wanted.start, BigInteger), literal(wanted.stop - 1, BigInteger))


def served(tx: Tx, study_id: int, batch_ids: range) -> list[Served]:
    """The replies of a study's batches with these ids, in no order."""
    if not answered_in(tx, study_id, batch_ids):
        return []
    group = (lanes.c.provider, lanes.c.model, attempts.c.served_model, attempts.c.served_by, batches.c.revision)
    query = select(*group, func.count(), func.min(attempts.c.recorded_at), func.max(attempts.c.recorded_at))
    query = query.select_from(attempts.join(batches, batches.c.id == attempts.c.batch_id).join(lanes))
    query = query.where(attempts.c.call_id.between(*ids.calls(study_id)), attempts.c.outcome == "ok")
    return list(tx.tuples(Served, query.where(_within(attempts.c.batch_id, batch_ids)).group_by(*group)))


def ledger(tx: Tx, study_id: int) -> Iterator[LedgerLine]:
    """Every attempt of a study, in the order of its calls."""
    kind = select(nodes.c.kind).where(nodes.c.id == attempts.c.call_id // ids.REPLICATES).scalar_subquery()
    sent = (kind, lanes.c.provider, lanes.c.model, batches.c.remote_id, batches.c.tier, batches.c.revision)
    query = select(*sent, *attempts.c[LedgerLine._fields[len(sent) :]])
    query = query.select_from(attempts.join(batches, batches.c.id == attempts.c.batch_id).join(lanes))
    query = query.where(attempts.c.call_id.between(*ids.calls(study_id)))
    query = query.order_by(attempts.c.call_id, attempts.c.batch_id).execution_options(yield_per=_ROWS_AT_A_TIME)
    return map(LedgerLine._make, tx.run(query))
