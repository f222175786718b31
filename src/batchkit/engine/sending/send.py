"""The step of a lane: send what is ready."""

from collections.abc import Sequence

from batchkit.domain.batches import Batch
from batchkit.domain.states import BatchState
from batchkit.engine import waking
from batchkit.engine.job import Job, LaneJob, Next
from batchkit.engine.policies import queueing
from batchkit.engine.policies.retries import Loss
from batchkit.engine.recording import failures, pauses
from batchkit.engine.sending import holding, hurry, intents, live, preflight, submission
from batchkit.providers.failures import Failure, ProviderError
from batchkit.store import batches, calls, lanes, shapes
from batchkit.store.calls import Ready

_HALF_SENT = (BatchState.PREPARING, BatchState.CREATING, BatchState.LIVE)
_CUT_OFF = Loss(
    Failure("connection", "The process ended during this live call, which may have been billed."), maybe_billed=True
)


def send(step: Job) -> Next:
    with step.store.read() as tx:
        job = LaneJob(step, lanes.get(tx, step.lease.target))
        open_batches = batches.open_in(tx, job.study.id, job.lane.id)
        any_ready = bool(calls.ready(tx, job.lane.id, 1, None))
    # Only the holder of the lane's lease sends, so whatever is half sent was left by a process that has gone.
    if half_sent := [batch for batch in open_batches if batch.state in _HALF_SENT]:
        _recover(job, half_sent)
        return Next(job.now())
    if not any_ready:  # It needs no key and no simulator, and has no back-off to wait out.
        return _wait(job, None, Next())
    if job.study.cancelled or job.lane.paused:
        return Next()
    try:
        most_calls = min(job.client.max_calls, job.lane.batch_calls or job.client.max_calls)
    except ProviderError as no_key:
        with job.write() as tx:
            pauses.pause(job, tx, no_key.failure)
        return Next()
    if job.lane.not_before > job.now():
        return Next(job.lane.not_before)
    return _send_ready(job, [batch for batch in open_batches if batch.problem is None], most_calls)


def _recover(job: LaneJob, half_sent: Sequence[Batch]) -> None:
    """Settle what another process left half sent."""
    grace = job.timing.grace
    with job.write() as tx:
        for batch in [batches.get(tx, left.id) for left in half_sent]:
            job.log("batch left half sent", batch=batch.id, state=batch.state.value)
            if batch.state is BatchState.LIVE:
                failures.close(tx, batch.id, lambda _: _CUT_OFF)
                continue
            if batch.state is BatchState.PREPARING:
                failures.close(tx, batch.id, None)
            elif batch.state is BatchState.CREATING:
                batches.create_unanswered(tx, batch.id, max(batch.settle_at or 0, tx.now + grace))
            waking.wake_poll(tx, job.study, job.lane, batch.id)
        waking.wake_study(tx, job.study.id)


def _send_ready(job: LaneJob, in_flight: list[Batch], most_calls: int) -> Next:
    """Send a preflight, some live calls or one batch of at most `most_calls`."""
    lane, allowance = job.lane, job.study.allowance
    admitted = None if allowance.measuring else allowance
    with job.store.read() as tx:
        picks = calls.ready(tx, lane.id, most_calls if job.usual_tier == "batch" else live.LOOKAHEAD, admitted)
        verified = shapes.verified_ids(tx, lane.id)
        tier = hurry.tier(job, tx)

    untried = next((pick.shape_id for pick in picks if pick.shape_id not in verified), None)
    if untried is not None:
        waiting_for = preflight.run(job, [pick for pick in picks if pick.shape_id == untried])
        if waiting_for == intents.NO_MONEY and tier == "batch" and not allowance.measuring:
            # In a batch, such a call needs only half as much.
            waiting_for = _last_try(job, [pick for pick in picks if pick.shape_id in verified] or picks[:1])
    elif not picks or allowance.measuring:
        return _wait(job, None, Next())
    elif tier != "batch":
        waiting_for = live.run(job, tier)
    elif len(picks) < most_calls and (hold := holding.hold(job, len(picks), in_flight)):
        return hold
    else:
        queued_tokens = sum(batch.tokens for batch in in_flight)
        room = queueing.room(lane.queue.limit, queued_tokens)
        waiting_for = submission.submit(job, picks, room, in_flight)
        if waiting_for == intents.NO_MONEY and len(picks) > 1:  # Alone, a call writes no shared text to a cache.
            waiting_for = _last_try(job, picks[:1])

    if waiting_for is None:
        return Next(max(job.now(), job.no_room_until))
    if waiting_for == intents.NO_MONEY:
        return _wait(job, waiting_for, Next())
    # Any batch that ends wakes the lane. One that goes missing does not, so a full queue is also looked at again.
    return _wait(job, waiting_for, Next(job.now() + 10 * job.timing.poll))


def _last_try(job: LaneJob, picks: list[Ready]) -> str | None:
    """Send a batch of these calls in place of those that the budget cannot cover, unless money will come free."""
    with job.store.read() as tx:
        if intents.can_wait_for_money(tx, job.study):
            return intents.NO_MONEY
    room = queueing.room(job.lane.queue.limit, 0)
    return submission.submit(job, picks, room, ())


def _wait(job: LaneJob, reason: str | None, then: Next) -> Next:
    if reason != job.lane.waiting:
        with job.write() as tx:
            lanes.set_waiting(tx, job.lane.id, reason)
        if reason:
            job.log("lane waiting", reason=reason)
    return then
