"""Keeping live calls in flight, for a lane that has no batches or must meet a deadline."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, SimpleQueue

from batchkit.domain.requests import Tier
from batchkit.engine import waking
from batchkit.engine.job import LaneJob
from batchkit.engine.policies import live_flow
from batchkit.engine.policies.live_flow import LiveFlow
from batchkit.engine.policies.pacing import Pacer
from batchkit.engine.recording import pauses
from batchkit.engine.sending import intents, live_call
from batchkit.engine.sending.live_call import Intent, Result, Wait
from batchkit.errors import StoreError
from batchkit.providers.failures import Failure
from batchkit.store import calls, lanes, shapes
from batchkit.store.calls import Ready
from batchkit.store.transaction import Tx

LOOKAHEAD = 1_000  # Ready calls that a live lane looks at.
_STEP_SECONDS = 120  # A step starts nothing after this long, so that others get the worker.
_LINGER_SECONDS = 0.015  # Replies that land together share a commit.
_SHORTEST_WAIT_SECONDS = 0.02  # At a high pace, calls share a commit too.
_GLANCE_SECONDS = 0.25  # With room for more calls, a lane looks this often for calls or slots that have come free.


class _InFlight:
    """The calls that have started and are not yet recorded."""

    def __init__(self, job: LaneJob, pool: ThreadPoolExecutor) -> None:
        self.count = 0
        self._job, self._pool = job, pool
        self._landed: SimpleQueue[Future[Result]] = SimpleQueue()

    def add(self, intent: Intent) -> None:
        self._pool.submit(live_call.make, self._job, intent).add_done_callback(self._landed.put)
        self.count += 1

    def keep_next(self, seconds: float) -> list[Future[Result]]:
        """Wait so long for a call to land, and record it with those that land just after it."""
        done = []
        with suppress(Empty):
            done.append(self._landed.get(timeout=seconds))
            until = time.monotonic() + _LINGER_SECONDS
            while len(done) < self.count:
                done.append(self._landed.get(timeout=max(until - time.monotonic(), 0)))
        self.count -= len(done)
        # A call that raised an unexpected error does not stop the others' being kept.
        if results := [future.result() for future in done if future.exception() is None]:
            live_call.keep(self._job, results)
        return done


def run(job: LaneJob, tier: Tier) -> str | None:
    """Make live calls until the lane runs dry or is pushed back. Returns what it must then wait for, if anything."""
    flow = LiveFlow(tier, _pacer(job), after_setback=job.lane.strikes > 0)
    with ThreadPoolExecutor(flow.pacer.most, "live") as pool:
        out_of_money = _keep_in_flight(job, flow, _InFlight(job, pool))
    with job.write() as tx:
        lanes.set_live_width(tx, job.lane.id, 1 if flow.pacer.shut_out else flow.pacer.width)
        waits = False
        if setback := flow.setback:
            pauses.back_off(job, tx, setback, give_up_after=live_flow.give_up_after(setback))
        elif not out_of_money:
            waits = _wait_for_pacer(job, tx, flow)
        if flow.made_calls or not waits:  # Or else two lanes that wait would keep waking each other.
            waking.wake_study(tx, job.study.id, except_lane=job.lane.id)
    if not flow.pacer.shut_out:
        job.runtime.pacers[job.lane.id] = flow.pacer
    return intents.NO_MONEY if out_of_money else None


def _pacer(job: LaneJob) -> Pacer:
    """The pacer that this process last used for the lane, or else a new one."""
    most = job.model.host.concurrency or live_flow.DEFAULT_WIDTH
    pacer = job.runtime.pacers.pop(job.lane.id, None)
    if pacer and pacer.most == most and pacer.is_current(job.now()):
        return pacer
    return Pacer(most, job.lane.live_width, after_refusals=job.lane.refusals > 0)


def _wait_for_pacer(job: LaneJob, tx: Tx, flow: LiveFlow) -> bool:
    """If the lane's ready calls may not go yet, have its next step wait for them. Returns whether it must."""
    at = flow.pacer.next_change(tx.now)
    if at is None or not _next_calls(job, tx, 1, set()):
        return False
    if not flow.pacer.room(tx.now):
        lanes.delay(tx, job.lane.id, at)  # This binds other processes too.
    elif _next_calls(job, tx, 1, flow.pacer.resting(tx.now)):
        return False
    job.no_room_until = max(job.no_room_until, at)
    if flow.refusal:
        lanes.set_waiting(tx, job.lane.id, flow.refusal.message)
    return True


def _keep_in_flight(job: LaneJob, flow: LiveFlow, in_flight: _InFlight) -> bool:
    """Start calls and record results until none is in flight. Returns whether the budget held calls back."""
    until = job.now() + _STEP_SECONDS
    out_of_money = False
    try:
        while True:
            now = job.now()
            may_start = now < until and not out_of_money and not flow.setback
            if may_start and (room := flow.pacer.room(now)):
                wait = Wait.NO if in_flight.count else Wait.BRIEFLY
                started = _start(job, flow.tier, room, flow.resting(now), wait=wait)
                out_of_money = started is None
                for intent in started or ():
                    flow.started(intent.packed.call.id, job.now())
                    in_flight.add(intent)
            change_at = flow.pacer.next_change(now) if may_start else None
            if not in_flight.count:
                if change_at is None or out_of_money or not _sleep_briefly(job, change_at):
                    return out_of_money
                continue
            seconds = _GLANCE_SECONDS if change_at is None else change_at - job.now()
            if done := in_flight.keep_next(min(max(seconds, _SHORTEST_WAIT_SECONDS), _GLANCE_SECONDS)):
                flow.observe(_failures([future.result() for future in done]), job.now())
                out_of_money = False  # Their reservations are free again.
    except Exception:
        while in_flight.count:  # These are being paid for, so their replies are waited for and kept.
            with suppress(StoreError):  # Only the recording of failures is ever given up.
                in_flight.keep_next(_GLANCE_SECONDS)
        raise


def _sleep_briefly(job: LaneJob, until: float) -> bool:
    """Sleep until then if that is soon. Returns whether that time has come."""
    seconds = until - job.now()
    if seconds > Wait.BRIEFLY.value or job.runtime.stopping.wait(max(seconds, 0) + 0.001):
        return False
    return job.now() >= until


def _failures(results: list[Result]) -> dict[int, Failure | None]:
    """Each call's failure, if it had one."""
    return {intent.packed.call.id: outcome if isinstance(outcome, Failure) else None for intent, outcome, *_ in results}


def _start(job: LaneJob, tier: Tier, count: int, resting: set[int], *, wait: Wait) -> list[Intent] | None:
    """Start up to `count` calls, unless one of them needs a preflight. None if the budget covers none."""
    with job.store.read() as tx:
        picks = _next_calls(job, tx, count, resting)
        verified = shapes.verified_ids(tx, job.lane.id)
    if not picks or any(pick.shape_id not in verified for pick in picks):
        return []
    return live_call.start(job, picks, tier, wait=wait)


def _next_calls(job: LaneJob, tx: Tx, count: int, resting: set[int]) -> list[Ready]:
    """The calls to make next. In an outage they take turns, or the first in line would use up all their attempts."""
    looked_at = (LOOKAHEAD if job.lane.strikes else count) + len(resting)
    ready = calls.ready(tx, job.lane.id, looked_at, job.study.allowance)
    picks = [pick for pick in ready if pick.id not in resting]
    if job.lane.strikes:
        picks.sort(key=lambda pick: pick.failures)
    return picks[:count]
