"""The shapes of request that lanes send: which have passed a preflight, and how long their replies are."""

from collections.abc import Collection, Mapping
from dataclasses import asdict
from functools import cache

from sqlalchemy import Executable, bindparam, case, func, select, update

from batchkit.domain.lanes import ConditionsMet, ReplySizes, SharedInput, StoredShape
from batchkit.domain.requests import Route, Shape
from batchkit.domain.states import ANSWERED, CallState
from batchkit.grid.compile.graph import Target
from batchkit.store import rows
from batchkit.store.tables import lanes, shapes, tallies
from batchkit.store.target_shapes import TargetShapes
from batchkit.store.transaction import Among, Row, Tx

_SHAPES = select(shapes, lanes.c.api).join(lanes)
_OF_STUDY = _SHAPES.where(lanes.c.study_id == bindparam("study"))
_VERIFIED = select(shapes.c.id).where(shapes.c.lane_id == bindparam("lane"), shapes.c.verified)


def _record(row: Row) -> StoredShape:
    sizes = ReplySizes(
        row.measured, row.output_tokens, row.thinking_tokens, row.input_tokens, row.fixed_bytes, row.replies_sent
    )
    shared = {kind: SharedInput(**fields) for kind, fields in (row.shared or {}).items()}
    return StoredShape(row.id, row.lane_id, row.api, Shape(**row.spec), row.verified, sizes, shared)


def of_study(tx: Tx, study_id: int) -> list[StoredShape]:
    return [_record(row) for row in tx.all(_OF_STUDY, study=study_id)]


def by_id(tx: Tx, shape_ids: Collection[int]) -> dict[int, StoredShape]:
    return {row.id: _record(row) for row in tx.run_about(_select_by_id, shape_ids)}


def _select_by_id(among: Among) -> Executable:
    return _SHAPES.where(among(shapes.c.id))


def targets(tx: Tx, shape_ids: Collection[int]) -> dict[int, tuple[Route, Shape]]:
    """Where each of these shapes is sent, and with what. That is the same whether it goes live or by batch."""
    query = _SHAPES.add_columns(lanes.c.provider, lanes.c.model).where(tx.among(shapes.c.id, shape_ids))
    return {row.id: (Route(row.provider, row.model, row.api), Shape(**row.spec)) for row in tx.all(query)}


def verified_ids(tx: Tx, lane_id: int) -> set[int]:
    return set(tx.run(_VERIFIED, {"lane": lane_id}).scalars())


def verify(tx: Tx, shape_ids: Collection[int]) -> None:
    tx.run(update(shapes).where(tx.among(shapes.c.id, shape_ids)).values(verified=True))


def add_sizes(tx: Tx, shape_id: int, sizes: ReplySizes) -> None:
    rows.increase(tx, shapes, shape_id, **asdict(sizes))


def set_shared(tx: Tx, study_id: int, by_target: Mapping[Target, Mapping[str, SharedInput]]) -> None:
    """Keep what a plan found that each kind of call shares, in place of what earlier plans did."""
    its_lanes = select(lanes.c.id).where(lanes.c.study_id == study_id)
    tx.run(update(shapes).where(shapes.c.lane_id.in_(its_lanes), shapes.c.shared.is_not(None)).values(shared=None))
    stored = TargetShapes(tx, study_id)
    for target, by_kind in by_target.items():
        shared = {kind: each._asdict() for kind, each in by_kind.items()}
        rows.change(tx, shapes, stored.shape_id(target), shared=shared)


def conditions_met(tx: Tx, study_id: int) -> dict[int, ConditionsMet]:
    """By shape, how many of its wanted calls have turned out to take place, and how many not to."""
    found = tx.all(_select_conditions_met(), study=study_id)
    return {shape_id: ConditionsMet(int(yes), int(no)) for shape_id, yes, no in found}


@cache
def _select_conditions_met() -> Executable:
    state, calls = tallies.c.state, tallies.c.calls
    met = func.sum(case((state.in_((CallState.READY, CallState.SENT, *ANSWERED)), calls), else_=0))
    unmet = func.sum(case((state == CallState.SKIPPED, calls), else_=0))
    query = select(shapes.c.id, met, unmet).select_from(tallies.join(shapes, shapes.c.id == tallies.c.shape_id))
    return query.join(lanes).where(lanes.c.study_id == bindparam("study")).group_by(shapes.c.id)


def has_calls_to_come(tx: Tx, shape_id: int) -> bool:
    """Whether any call of this shape is not yet ready."""
    not_ready = tallies.c.state.in_((CallState.WAITING, CallState.RENDERING))
    return bool(tx.scalar(select(func.sum(tallies.c.calls)).where(tallies.c.shape_id == shape_id, not_ready)))
