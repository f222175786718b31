"""Every change of a call's state, each as one guarded update. `CallState` has the picture.

Each moves only those of its calls that are still in the state that it expects.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence

from sqlalchemy import Executable, Update, bindparam, delete, func, insert, select, update

from batchkit.domain.states import CallState
from batchkit.store import ids
from batchkit.store.calls import Ready
from batchkit.store.tables import calls, lanes, shapes, tallies
from batchkit.store.transaction import Among, Tx

# OR FAIL spares each statement a journal of its own, in a temporary file. An error rolls the whole transaction back.
_UPDATE = update(calls).prefix_with("OR FAIL", dialect="sqlite")
_UPDATE_ONE = _UPDATE.where(calls.c.id == bindparam("call"))


def _update(among: Among) -> Update:
    guarded = _UPDATE.where(among(calls.c.id), calls.c.state == bindparam("old"))
    return guarded.returning(calls.c.shape_id, calls.c.turn, calls.c.wanted)


def _update_as_picked(among: Among) -> Update:
    same_step, same_lane = calls.c.step == bindparam("picked_step"), calls.c.lane_id == bindparam("lane")
    return _update(among).where(same_step, same_lane, calls.c.wanted.is_(True))


def _update_in_batch(among: Among) -> Update:
    return _update(among).where(calls.c.batch_id == bindparam("batch"))


def _move(
    tx: Tx,
    call_ids: Collection[int],
    old: CallState,
    new: CallState,
    update_of: Callable[[Among], Executable] = _update,
    **values: object,
) -> int:
    """Move calls, keep the tallies true, and return how many moved. `values` are for columns and for guards."""
    moved = tx.about(update_of, call_ids, old=old, **{"state": new, "batch_id": None} | values)
    for (shape_id, turn, wanted), count in Counter(moved).items():
        if wanted and shape_id is not None:
            tx.tally[shape_id, turn, old] -= count
            tx.tally[shape_id, turn, new] += count
    return len(moved)


def move(tx: Tx, call_ids: Collection[int], old: CallState, new: CallState) -> None:
    """Move calls on because of the states of the calls that they need."""
    _move(tx, call_ids, old, new)


def evaluated(tx: Tx, call_ids: Collection[int], old: CallState, new: CallState, step: int, error: str | None) -> None:
    """Move calls on because of what replies say."""
    _move(tx, call_ids, old, new, step=step, error=error)


def claim(tx: Tx, picks: Sequence[Ready], lane_id: int, batch: int | Mapping[int, int]) -> bool:
    """Put calls in one batch, or each in its own. Returns False if any has changed since it was picked: roll back."""
    batch_id = batch if isinstance(batch, int) else min(batch.values())
    by_step = defaultdict(list)
    for pick in picks:
        by_step[pick.step].append(pick.id)
    claimed = 0
    for step, call_ids in by_step.items():
        values = {"picked_step": step, "lane": lane_id, "batch_id": batch_id}
        claimed += _move(tx, call_ids, CallState.READY, CallState.SENT, _update_as_picked, **values)
    if claimed < len(picks):
        return False
    if not isinstance(batch, int):
        tx.run(_UPDATE_ONE, [{"call": call_id, "batch_id": own} for call_id, own in batch.items()])
    return True


def answered(tx: Tx, call_ids: Collection[int], old: CallState, new: CallState, step: int) -> None:
    _move(tx, call_ids, old, new, step=step, failures=0, error=None)


def release(tx: Tx, call_ids: Collection[int], batch_id: int, new: CallState, failures: int, error: str | None) -> None:
    """Take calls that got no reply out of their batch."""
    _move(tx, call_ids, CallState.SENT, new, _update_in_batch, batch=batch_id, failures=failures, error=error)


def fail_unsent(tx: Tx, call_id: int, error: str) -> bool:
    """Fail a ready call that cannot be sent. Returns whether it was still ready."""
    return bool(_move(tx, [call_id], CallState.READY, CallState.FAILED, error=error))


def unblock(tx: Tx, study_id: int) -> None:
    """Return every failed or blocked call to waiting. The caller must `recount`."""
    stuck = (calls.c.id.between(*ids.calls(study_id)), calls.c.state.in_((CallState.FAILED, CallState.BLOCKED)))
    tx.run(update(calls).where(*stuck).values(state=CallState.WAITING, failures=0, error=None))


def wait_again(tx: Tx, study_id: int, node_ids: Collection[int]) -> None:
    """Return the ready calls of these nodes to waiting. The caller must `recount`."""
    ready = (calls.c.id.between(*ids.calls(study_id)), calls.c.state == CallState.READY)
    tx.run(update(calls).where(*ready, tx.among(calls.c.node_id, node_ids)).values(state=CallState.WAITING))


def recount(tx: Tx, study_id: int) -> None:
    """Rebuild a study's tallies from its calls."""
    tx.tally.clear()
    own = select(shapes.c.id).join(lanes).where(lanes.c.study_id == study_id)
    tx.run(delete(tallies).where(tallies.c.shape_id.in_(own)))
    group = (calls.c.shape_id, calls.c.turn, calls.c.state)
    counted = select(*group, func.count()).where(
        calls.c.id.between(*ids.calls(study_id)), calls.c.wanted, calls.c.shape_id.is_not(None)
    )
    tx.run(insert(tallies).from_select(list(tallies.c), counted.group_by(*group)))
