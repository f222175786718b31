"""Which models answered a study's calls, and what each attempt cost."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlalchemy import func, select

from batchkit.store import ids
from batchkit.store.tables import attempts, batches, lanes, nodes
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


def served(tx: Tx, study_id: int) -> list[Served]:
    group = (lanes.c.provider, lanes.c.model, attempts.c.served_model, attempts.c.served_by, batches.c.revision)
    query = select(*group, func.count(), func.min(attempts.c.recorded_at), func.max(attempts.c.recorded_at))
    query = query.select_from(attempts.join(batches, batches.c.id == attempts.c.batch_id).join(lanes))
    query = query.where(attempts.c.call_id.between(*ids.calls(study_id)), attempts.c.outcome == "ok")
    return list(tx.tuples(Served, query.group_by(*group).order_by(*group)))


def ledger(tx: Tx, study_id: int) -> Iterator[LedgerLine]:
    """Every attempt of a study, in the order of its calls."""
    kind = select(nodes.c.kind).where(nodes.c.id == attempts.c.call_id // ids.REPLICATES).scalar_subquery()
    sent = (kind, lanes.c.provider, lanes.c.model, batches.c.remote_id, batches.c.tier, batches.c.revision)
    query = select(*sent, *attempts.c[LedgerLine._fields[len(sent) :]])
    query = query.select_from(attempts.join(batches, batches.c.id == attempts.c.batch_id).join(lanes))
    query = query.where(attempts.c.call_id.between(*ids.calls(study_id)))
    query = query.order_by(attempts.c.call_id, attempts.c.batch_id).execution_options(yield_per=_ROWS_AT_A_TIME)
    return map(LedgerLine._make, tx.run(query))
