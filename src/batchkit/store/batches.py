"""Batches, and each change of their state. `BatchState` has the picture."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import fields
from typing import NamedTuple

from sqlalchemy import Executable, bindparam, func, insert, select, text, update

from batchkit.domain.batches import Batch
from batchkit.domain.lanes import Lane
from batchkit.domain.requests import Tier
from batchkit.domain.states import BatchState, CancelReason
from batchkit.store import rows, tables
from batchkit.store.tables import batches
from batchkit.store.transaction import Among, Row, Tx

_COLUMNS = [batches.c[field.name] for field in fields(Batch)]
_BY_ID = select(*_COLUMNS).where(batches.c.id == bindparam("batch"))
_OPEN_IN_STUDY = select(*_COLUMNS).where(batches.c.study_id == bindparam("study"), text(tables.OPEN))
_OPEN_IN_LANE = _OPEN_IN_STUDY.where(batches.c.lane_id == bindparam("lane"))
_ADD = insert(batches).returning(batches.c.label, batches.c.id)
_ADD_REPLIES = (
    update(batches)
    .where(batches.c.id == bindparam("batch"))
    .values(answered=batches.c.answered + bindparam("replies"), uncosted=batches.c.uncosted + bindparam("unknown"))
)


def _record(row: Row) -> Batch:
    cancel = CancelReason(row.cancel) if row.cancel else None
    values = row._asdict()
    values.update(state=BatchState(row.state), cancel=cancel)
    return Batch(**values)


def get(tx: Tx, batch_id: int) -> Batch:
    return _record(tx.run(_BY_ID, {"batch": batch_id}).one())


def open_in(tx: Tx, study_id: int, lane_id: int | None = None) -> list[Batch]:
    """The batches of a study, or of one of its lanes, that are not closed, oldest first."""
    if lane_id is None:
        found = tx.all(_OPEN_IN_STUDY, study=study_id)
    else:
        found = tx.all(_OPEN_IN_LANE, study=study_id, lane=lane_id)
    return sorted(map(_record, found), key=lambda batch: batch.id)


def shares_queue(tx: Tx, batch: Batch) -> bool:
    """Whether any study has another batch that takes up room in this one's account."""
    query = select(batches.c.id).where(text(tables.OPEN), batches.c.problem.is_(None), batches.c.tier == "batch")
    return tx.one(query.where(batches.c.account == batch.account, batches.c.id != batch.id).limit(1)) is not None


def known_remote_ids(tx: Tx, remote_ids: Collection[str]) -> set[str]:
    return set(tx.run(select(batches.c.remote_id).where(batches.c.remote_id.in_(remote_ids))).scalars())


def unanswered_by_study(tx: Tx) -> dict[int, int]:
    """For each study, the attempts that were sent and ended with no reply. `attempts` is too large to count."""
    sent = batches.c.remote_id.is_not(None) | (batches.c.tier != "batch")
    query = select(batches.c.study_id, func.sum(batches.c.size - batches.c.answered))
    found = tx.all(query.where(batches.c.state == BatchState.CLOSED, sent).group_by(batches.c.study_id))
    return {study_id: int(count) for study_id, count in found}


# From state to state.


class NewBatch(NamedTuple):
    label: str
    size: int
    tokens: int
    reserved_usd: float  # Its worst case.
    held_usd: float  # What a soft budget counts instead, until it closes.


def add(tx: Tx, lane: Lane, revision: int, tier: Tier, account: str, new: Sequence[NewBatch]) -> list[int]:
    """Open batches, whose labels differ, and reserve their worst cases. Returns their ids, in order."""
    shared = {
        "study_id": lane.study_id,
        "lane_id": lane.id,
        "revision": revision,
        "tier": tier,
        "state": BatchState.PREPARING if tier == "batch" else BatchState.LIVE,
        "account": account,
        "created_at": tx.now,
    }
    by_label = {row.label: row.id for row in tx.run(_ADD, [shared | batch._asdict() for batch in new])}
    return [by_label[batch.label] for batch in new]


def _move(tx: Tx, batch_id: int, old: Collection[BatchState], new: BatchState, **values: object) -> bool:
    return rows.change(tx, batches, batch_id, batches.c.state.in_(old), state=new, **values)


def begin_create(tx: Tx, batch_id: int, file_id: str | None, settle_at: float, created_after: float | None) -> None:
    """Note that a request to create the batch is about to leave."""
    values = {"file_id": file_id, "settle_at": settle_at, "created_after": created_after, "progress_at": tx.now}
    _move(tx, batch_id, (BatchState.PREPARING, BatchState.CREATING), BatchState.CREATING, **values)


def create_unanswered(tx: Tx, batch_id: int, settle_at: float | None) -> None:
    """Note that the batch may or may not exist. With no `settle_at`, it keeps the one that it has."""
    values = {} if settle_at is None else {"settle_at": settle_at}
    _move(tx, batch_id, (BatchState.CREATING,), BatchState.UNKNOWN, **values)


def created(tx: Tx, batch_id: int, remote_id: str) -> bool:
    """Record the batch's id at its provider. Returns False if it had one already."""
    running = {"remote_id": remote_id, "problem": None, "trouble_since": None, "progress_at": tx.now}
    if _move(tx, batch_id, (BatchState.CREATING, BatchState.UNKNOWN), BatchState.RUNNING, **running):
        return True
    if get(tx, batch_id).remote_id is not None:
        return False
    # It was given up while its sender was frozen. Its calls have been freed, so save what can be saved.
    _move(tx, batch_id, (BatchState.CLOSED,), BatchState.RUNNING, **running, closed_at=None, cancel=CancelReason.LATE)
    return True


def close(tx: Tx, batch_id: int, held_usd: float) -> None:
    """End a batch. `held_usd` stays held against the budget."""
    rows.change(tx, batches, batch_id, state=BatchState.CLOSED, closed_at=tx.now, reserved_usd=held_usd, problem=None)


def close_answered(tx: Tx, batch_ids: Collection[int]) -> None:
    """End live calls that have their replies. Money stays held only for those whose cost is unknown."""
    tx.run_about(_close_answered, batch_ids, closed_at=tx.now)


def _close_answered(among: Among) -> Executable:
    held = batches.c.reserved_usd * batches.c.uncosted
    return update(batches).where(among(batches.c.id)).values(state=BatchState.CLOSED, reserved_usd=held)


# Within a state.


def set_settle_at(tx: Tx, batch_id: int, settle_at: float) -> None:
    rows.change(tx, batches, batch_id, settle_at=settle_at)


def set_created_before(tx: Tx, batch_id: int, provider_time: float) -> None:
    rows.change(tx, batches, batch_id, created_before=provider_time)


def set_problem(tx: Tx, batch: Batch, problem: str) -> None:
    """Say why a person must act, unless the batch has moved on since it was read."""
    rows.change(tx, batches, batch.id, batches.c.state == batch.state, problem=problem)


def polled(tx: Tx, batch: Batch, finished: int) -> None:
    """Record a poll that found the batch still running."""
    progress = {"finished": finished, "progress_at": tx.now} if finished > batch.finished else {}
    rows.change(tx, batches, batch.id, polled_at=tx.now, strikes=0, trouble_since=None, problem=None, **progress)


def poll_failed(tx: Tx, batch_id: int, trouble_since: float | None, problem: str | None, *, short: bool) -> None:
    """Record a poll or a download that failed. A `short` download lacked replies that the provider counts."""
    counted = rows.increased(strikes=1, short_downloads=int(short))
    rows.change(tx, batches, batch_id, trouble_since=trouble_since, problem=problem, **counted)


def set_joined(tx: Tx, batch_id: int, joined: int) -> None:
    rows.change(tx, batches, batch_id, joined=joined)


def add_replies(tx: Tx, answered: Counter[int], uncosted: Counter[int]) -> None:
    """Count each batch's new replies, and those of them whose cost is unknown."""
    counts = [{"batch": batch, "replies": count, "unknown": uncosted[batch]} for batch, count in answered.items()]
    tx.run(_ADD_REPLIES, counts)


def ask_cancel(tx: Tx, batch_id: int, reason: CancelReason) -> None:
    """Have a batch cancelled at its next poll. Only a person's reason replaces an earlier one."""
    guards = [] if reason is CancelReason.USER else [batches.c.cancel.is_(None)]
    rows.change(tx, batches, batch_id, *guards, cancel=reason)


def withdraw_cancel(tx: Tx, batch_id: int) -> None:
    """Let a batch run after all, unless the provider has been told already."""
    rows.change(tx, batches, batch_id, ~batches.c.cancel_sent, cancel=None)


def cancel_was_sent(tx: Tx, batch_id: int) -> None:
    rows.change(tx, batches, batch_id, cancel_sent=True)
