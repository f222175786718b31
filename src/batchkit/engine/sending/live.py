"""Keeping live calls in flight, for a lane that has no batches or must meet a deadline."""

from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from batchkit.domain.requests import Tier
from batchkit.engine import waking
from batchkit.engine.job import LaneJob
from batchkit.engine.policies import live_flow
from batchkit.engine.policies.live_flow import LiveFlow
from batchkit.engine.recording import pauses
from batchkit.engine.sending import intents, live_call
from batchkit.engine.sending.live_call import Intent, Result, Wait
from batchkit.providers.failures import Failure
from batchkit.store import calls, lanes, shapes
from batchkit.store.calls import Ready
from batchkit.store.transaction import Tx

LOOKAHEAD = 1_000  # Ready calls that a live lane looks at.
_STEP_SECONDS = 120  # A step starts nothing after this long, so that others get the worker.
_LINGER_SECONDS = 0.04  # Replies that land together share a commit.
_GLANCE_SECONDS = 0.25  # With room for more calls, a lane looks this often for calls or slots that have come free.


def run(job: LaneJob, tier: Tier) -> str | None:
    """Make live calls until the lane runs dry or is pushed back. Returns what it must then wait for, if anything."""
    flow = LiveFlow(tier, job.model.host.concurrency or live_flow.DEFAULT_WIDTH, job.lane.live_width)
    with ThreadPoolExecutor(flow.most, "live") as pool:
        out_of_money = _keep_in_flight(job, flow, pool)
    with job.write() as tx:
        lanes.set_live_width(tx, job.lane.id, flow.next_width)
        if setback := flow.setback:
            pauses.back_off(job, tx, setback, give_up_after=live_flow.give_up_after(setback))
        waking.wake_study(tx, job.study.id, except_lane=job.lane.id)
    return intents.NO_MONEY if out_of_money else None


def _keep_in_flight(job: LaneJob, flow: LiveFlow, pool: ThreadPoolExecutor) -> bool:
    """Start calls and record results until none is in flight. Returns whether the budget held calls back."""
    in_flight: set[Future[Result]] = set()
    until = job.now() + _STEP_SECONDS
    out_of_money = False
    try:
        while True:
            room = flow.room(len(in_flight))
            if room and job.now() < until and not out_of_money:
                started = _start(job, flow.tier, room, wait=Wait.NO if in_flight else Wait.BRIEFLY)
                out_of_money = started is None
                in_flight |= {pool.submit(live_call.make, job, intent) for intent in started or ()}
            if not in_flight:
                return out_of_money
            if wait(in_flight, _GLANCE_SECONDS, FIRST_COMPLETED).done:
                done, in_flight = wait(in_flight, _LINGER_SECONDS)
                _keep(job, done)
                outcomes = [future.result().outcome for future in done]
                flow.observe([outcome if isinstance(outcome, Failure) else None for outcome in outcomes])
                out_of_money = False  # Their reservations are free again.
    except Exception:
        while in_flight:  # These are being paid for, so their replies are waited for and kept.
            done, in_flight = wait(in_flight, return_when=FIRST_COMPLETED)
            _keep(job, done)
        raise


def _start(job: LaneJob, tier: Tier, count: int, *, wait: Wait) -> list[Intent] | None:
    """Start up to `count` calls, unless one of them needs a preflight. None if the budget covers none."""
    with job.store.read() as tx:
        picks = _next_calls(job, tx, count)
        verified = shapes.verified_ids(tx, job.lane.id)
    if not picks or any(pick.shape_id not in verified for pick in picks):
        return []
    return live_call.start(job, picks, tier, wait=wait)


def _next_calls(job: LaneJob, tx: Tx, count: int) -> list[Ready]:
    """The calls to make next. In an outage they take turns, or the first in line would use up all their attempts."""
    if not job.lane.strikes:
        return calls.ready(tx, job.lane.id, count, job.study.allowance)
    waiting = calls.ready(tx, job.lane.id, LOOKAHEAD, job.study.allowance)
    return sorted(waiting, key=lambda pick: pick.failures)[:count]


def _keep(job: LaneJob, done: set[Future[Result]]) -> None:
    """Record the results. A call that raised an unexpected error does not stop the others' being kept."""
    live_call.keep(job, [future.result() for future in done if future.exception() is None])
