"""The first call of each shape goes live, so that a bad key, model or parameter shows in seconds, not tomorrow."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from batchkit.domain.requests import Dialect, Shape
from batchkit.engine import waking
from batchkit.engine.job import LaneJob
from batchkit.engine.policies import backoff
from batchkit.engine.policies.preflight import Preflights
from batchkit.engine.recording import pauses
from batchkit.engine.sending import intents, live_call
from batchkit.engine.sending.live_call import Result, Wait
from batchkit.providers import dialects
from batchkit.providers.failures import Failure, is_wrong_address
from batchkit.store import attempts, ids, lanes, shapes
from batchkit.store.calls import Ready
from batchkit.store.transaction import Tx

_CALLS_TO_TRY = 3
_INCONCLUSIVE_STRIKES = 3
_UNREACHABLE_TRIES = 2
_FIRST_REFUSAL_SECONDS = 0.5


class _Try(NamedTuple):
    """How far the trying of one call got."""

    result: Result | None  # The last, which is still to be kept. None if the call could not start.
    dialect: Dialect
    waiting_for: str | None = None


def run(job: LaneJob, picks: Sequence[Ready]) -> str | None:
    """Try the shape of these calls. Returns what the lane must wait for, if no call can go."""
    shape_id = picks[0].shape_id
    if not job.takes_live_calls:
        with job.write() as tx:
            shapes.verify(tx, [shape_id])
            waking.wake_study(tx, job.study.id)
        return None
    if shape_id in _verify_alike_shapes(job):
        return None
    with job.store.read() as tx:
        shape = shapes.by_id(tx, [shape_id])[shape_id].shape
        tries = attempts.unanswered(tx, [pick.id for pick in picks])
        # One call cannot show that a shape is bad. Rejected again, it fails, and makes way for those still to come.
        make_way = len(picks) == 1 and tries[picks[0].id] > 0 and shapes.has_calls_to_come(tx, shape_id)
    for number, pick in enumerate(_calls_to_try(picks, tries)):
        result, dialect, waiting_for = _try(job, pick, shape, Wait.BRIEFLY if number == 0 else Wait.FOR_EVER)
        if result is None:
            return waiting_for
        failure = result.outcome if isinstance(result.outcome, Failure) else None
        if result.outcome is None or (make_way and failure and failure.cause == "request"):
            live_call.keep(job, [result])
            return None
        live_call.keep(job, [result], excused=_is_rejection)
        if failure is None or not _is_rejection(failure):
            break
    job.log("preflight made", error=failure and failure.message)
    with job.write() as tx:
        job.refresh(tx)
        if failure is None:
            # The reply itself may have shown that the model starts inside its thinking.
            dialect = dialect._replace(starts_inside_thinking=job.lane.dialect.starts_inside_thinking)
            lanes.set_dialect(tx, job.lane.id, dialect)
            shapes.verify(tx, [shape_id])
        else:
            _conclude(job, tx, shape_id, failure)
        waking.wake_study(tx, job.study.id, tx.now + job.timing.poll, except_lane=job.lane.id)
    return None


def _is_rejection(failure: Failure) -> bool:
    return failure.cause in ("request", "model", "not_found")


def _calls_to_try(picks: Sequence[Ready], tries: Counter[int]) -> list[Ready]:
    """A few calls that differ as much as they can, so that one bad text is not taken for a bad shape."""
    least_tried = sorted(picks, key=lambda pick: tries[pick.id])
    one_per_node = list({ids.node_of(pick.id): pick for pick in reversed(least_tried)}.values())
    one_per_node.sort(key=lambda pick: (tries[pick.id], pick.rank))
    return one_per_node[:_CALLS_TO_TRY] if len(one_per_node) > 1 else least_tried[:2]


def _try(job: LaneJob, pick: Ready, shape: Shape, wait: Wait) -> _Try:
    """Make one call, in each form that the server's refusals suggest.

    Once a call has been refused, the next waits for room, since a preflight that stopped would have to begin again.
    """
    dialect = job.lane.dialect
    while True:
        started = live_call.start(job, [pick], "standard", wait=wait, dialect=dialect)
        if not started:
            return _Try(None, dialect, intents.NO_MONEY if started is None else None)
        result = live_call.make(job, started[0])
        if not isinstance(result.outcome, Failure):
            return _Try(result, dialect)
        alternative = dialects.alternative(job.model, job.lane.api, shape, dialect, result.outcome)
        if alternative is None:
            return _Try(result, dialect)
        live_call.keep(job, [result], excused=_is_rejection)
        dialect, wait = alternative, Wait.FOR_EVER


def _conclude(job: LaneJob, tx: Tx, shape_id: int, failure: Failure) -> None:
    """Act on a preflight that failed."""
    # Live calls have limits and outages of their own, which say nothing about the shape or about batches.
    only_live = failure.cause == "rate" and job.usual_tier == "batch"
    inconclusive = only_live or failure.cause in ("server", "connection")
    if inconclusive and job.lane.strikes >= _INCONCLUSIVE_STRIKES:
        shapes.verify(tx, [shape_id])
    elif is_wrong_address(failure, job.lane.model):
        pauses.pause(job, tx, Failure("not_found", f"The address answered {failure.status}: {failure.message}"))
    elif _is_rejection(failure):
        pauses.pause(job, tx, Failure("model", f"{job.lane.model} was rejected: {failure.message}"))
    elif failure.cause == "unreadable":
        pauses.pause(job, tx, failure)
    elif failure.cause == "unreachable":
        # An address that has answered before is right, so it is the network that must be waited for.
        answered_before = bool(shapes.verified_ids(tx, job.lane.id))
        pauses.back_off(job, tx, failure, give_up_after=None if answered_before else _UNREACHABLE_TRIES)
    elif failure.cause == "rate":
        if failure.retry_after is None and not job.lane.strikes:  # One refusal may be chance.
            failure = replace(failure, retry_after=_FIRST_REFUSAL_SECONDS)
        pauses.back_off(job, tx, failure, give_up_after=backoff.LIVE_REFUSALS)
    elif failure.kind != "permanent":
        pauses.back_off(job, tx, failure)


def _verify_alike_shapes(job: LaneJob) -> set[int]:
    """Mark the lane's shapes for which those already tried can stand, and return their ids."""
    with job.store.read() as tx:
        own = [stored for stored in shapes.of_study(tx, job.study.id) if stored.lane_id == job.lane.id]
    tried = Preflights(stored.shape for stored in own if stored.verified)
    alike = {stored.id for stored in own if not stored.verified and not tried.needed(stored.shape)}
    if alike:
        with job.write() as tx:
            shapes.verify(tx, alike)
    return alike
