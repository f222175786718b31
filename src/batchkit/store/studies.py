"""Studies: finding them, changing their terms, and adding up their calls and money."""

from dataclasses import asdict

from sqlalchemy import bindparam, exc, func, select, text

from batchkit.domain.states import BatchState, CallState
from batchkit.domain.studies import (
    SIMULATED,
    Allowance,
    Budget,
    CallCount,
    Dormant,
    Execution,
    Money,
    Outlook,
    StudyRecord,
)
from batchkit.errors import InputError
from batchkit.store import rows, tables
from batchkit.store.tables import batches, deleted_studies, lanes, shapes, studies, tallies
from batchkit.store.transaction import Row, Tx
from batchkit.suggestions import suggest

_COUNTS = (
    select(shapes.c.lane_id, tallies.c.turn, tallies.c.state, func.sum(tallies.c.calls))
    .select_from(tallies.join(shapes, shapes.c.id == tallies.c.shape_id).join(lanes))
    .where(lanes.c.study_id == bindparam("study"), tallies.c.calls > 0)
    .group_by(shapes.c.lane_id, tallies.c.turn, tallies.c.state)
)
_CLOSED = batches.c.state == BatchState.CLOSED
_SOFTLY_HELD = func.coalesce(batches.c.held_usd, batches.c.reserved_usd)
_HELD = (
    select(_CLOSED, func.sum(batches.c.reserved_usd), func.sum(_SOFTLY_HELD))
    .where(batches.c.study_id == bindparam("study"), text(tables.HOLDING))
    .group_by(_CLOSED)
)
_SPENT = select(func.sum(lanes.c.cost_usd)).where(lanes.c.study_id == bindparam("study"))


def _record(row: Row) -> StudyRecord:
    return StudyRecord(
        id=row.id,
        name=row.name,
        simulated=row.simulated,
        created_at=row.created_at,
        revision=row.revision,
        cancelled=row.cancelled,
        execution=Execution(**row.execution or {}),
        budget_usd=row.budget_usd,
        soft_budget=row.soft_budget,
        deadline_at=row.deadline_at,
        allowance=Allowance(row.frontier, tuple(row.also_admitted or ()), row.scouting, row.can_hurry),
        outlook=Outlook(**row.outlook or {}),
        review_after=row.review_after,
        submitter=row.submitter,
        dormant=Dormant(**row.dormant) if row.dormant else None,
    )


def get(tx: Tx, study_id: int) -> StudyRecord:
    """Raises InputError if the study has been deleted."""
    try:
        return _record(rows.get(tx, studies, study_id))
    except exc.NoResultFound:
        raise InputError("The study has been deleted.") from None


def every(tx: Tx) -> list[StudyRecord]:
    return [_record(row) for row in tx.all(select(studies).where(studies.c.revision > 0).order_by(studies.c.id))]


def find(tx: Tx, name: str) -> StudyRecord | None:
    row = tx.one(select(studies).where(studies.c.name == name.replace("\0", ""), studies.c.revision > 0))
    return _record(row) if row else None


def named(tx: Tx, name: str) -> StudyRecord:
    """The study of this name. Raises InputError if there is none."""
    if study := find(tx, name):
        return study
    names = [study.name for study in every(tx)]
    hint = f" Did you mean `{name}{SIMULATED}`?" if name + SIMULATED in names else suggest(name, names)
    if name.lower().endswith((".yaml", ".yml")):
        hint = f" Give the `name` that is in the grid, not the name of its file.{hint}"
    raise InputError(f"There is no study `{name}` in this store.{hint}")


def name_taken(name: str) -> InputError:
    return InputError(f"This store already has a study `{name}`. Give this one another name, with --as NAME.")


def ensure(tx: Tx, name: str) -> int:
    """The id of the study of this name, which is created if need be."""
    known_id = select(studies.c.id).where(studies.c.name == name)
    if tx.scalar(known_id) is None:
        values = {"name": name, "simulated": name.endswith(SIMULATED), "created_at": tx.now}
        if not tx.postgres:  # SQLite would reuse a deleted study's id, which another process may still hold.
            highest = (tx.scalar(select(func.max(table.c.id))) or 0 for table in (studies, deleted_studies))
            values["id"] = max(highest) + 1
        tx.run(tx.upsert(studies).values(values).on_conflict_do_nothing())
    return int(tx.scalar(known_id))


def set_execution(tx: Tx, study_id: int, execution: Execution) -> None:
    rows.change(tx, studies, study_id, execution=asdict(execution))


def set_budget(tx: Tx, study_id: int, budget: Budget | None) -> None:
    usd = budget.usd if budget else None
    rows.change(tx, studies, study_id, budget_usd=usd, soft_budget=bool(budget and not budget.hard))


def set_deadline(tx: Tx, study_id: int, deadline_at: float | None) -> None:
    rows.change(tx, studies, study_id, deadline_at=deadline_at)


def set_cancelled(tx: Tx, study_id: int, cancelled: bool) -> None:
    rows.change(tx, studies, study_id, cancelled=cancelled)


def set_submitter(tx: Tx, study_id: int, submitter: str) -> None:
    rows.change(tx, studies, study_id, submitter=submitter)


def set_dormant(tx: Tx, study_id: int, dormant: Dormant | None) -> None:
    rows.change(tx, studies, study_id, dormant=asdict(dormant) if dormant else None)


def record_notice(tx: Tx, study_id: int, stop: str) -> bool:
    """Note that a notice goes out for this stop. Returns False if one has already."""
    return rows.change(tx, studies, study_id, studies.c.notified.is_distinct_from(stop), notified=stop)


def forget_notice(tx: Tx, study_id: int) -> None:
    rows.change(tx, studies, study_id, notified=None)


def set_allowance(tx: Tx, study_id: int, allowance: Allowance) -> None:
    values = {"frontier": allowance.last_rank, "scouting": allowance.measuring, "can_hurry": allowance.can_hurry}
    rows.change(tx, studies, study_id, also_admitted=list(allowance.also) or None, **values)


def allow_review(tx: Tx, study_id: int) -> None:
    """End the pause that follows each review."""
    rows.change(tx, studies, study_id, review_after=0)


def record_review(tx: Tx, reviewed: StudyRecord, allowance: Allowance, outlook: Outlook, next_after: float) -> bool:
    """Record a review, unless the study's revision or budget has changed since it began. Returns whether it did."""
    unchanged = (
        studies.c.revision == reviewed.revision,
        studies.c.budget_usd.is_not_distinct_from(reviewed.budget_usd),
        studies.c.soft_budget == reviewed.soft_budget,
    )
    if not rows.change(tx, studies, reviewed.id, *unchanged, outlook=asdict(outlook), review_after=next_after):
        return False
    set_allowance(tx, reviewed.id, allowance)
    return True


def counts(tx: Tx, study_id: int) -> list[CallCount]:
    """The study's wanted calls, by lane, turn and state."""
    tx.flush()
    found = tx.all(_COUNTS, study=study_id)
    return [CallCount(lane_id, turn, CallState(state), int(calls)) for lane_id, turn, state, calls in found]


def money(tx: Tx, study_id: int) -> Money:
    by_closed = {bool(closed): sums for closed, *sums in tx.all(_HELD, study=study_id)}
    reserved, held = by_closed.get(False, (0.0, 0.0))
    uncertain, _ = by_closed.get(True, (0.0, 0.0))
    spent = tx.run(_SPENT, {"study": study_id}).scalar()
    return Money(spent or 0.0, reserved, uncertain, held)
