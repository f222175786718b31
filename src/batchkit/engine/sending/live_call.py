"""One live call: its intent, its request, and the record of how it ended."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from enum import Enum
from typing import NamedTuple

from batchkit.domain.batches import Attempt
from batchkit.domain.requests import Dialect, Tier
from batchkit.engine import waking
from batchkit.engine.job import Abandoned, LaneJob
from batchkit.engine.policies import retries
from batchkit.engine.policies.retries import Loss
from batchkit.engine.recording import failures, replies
from batchkit.engine.sending import endpoint_limits, intents, packing
from batchkit.engine.sending.packing import Packed
from batchkit.jsonio import dumps
from batchkit.providers.clients.base import SHORTEST_SECRET_IN_A_REPLY
from batchkit.providers.failures import Failure, ProviderError
from batchkit.providers.types import Reply
from batchkit.store import batches, ids, lanes, steps
from batchkit.store.calls import Ready
from batchkit.store.transaction import Tx

_ROUNDING_USD = 1e-9


class Intent(NamedTuple):
    """A live call that is claimed and reserved. It holds a slot, which `make` gives back."""

    batch_id: int
    packed: Packed


class Result(NamedTuple):
    intent: Intent
    outcome: Reply | Failure | None  # None if it was not sent after all.
    raw: bytes | None
    seconds: float


class Wait(Enum):
    """How long to wait for room at an endpoint, in seconds."""

    NO = 0.0
    BRIEFLY = 1.5  # For any longer, the step ends and leaves its thread to others.
    FOR_EVER = math.inf


def start(
    job: LaneJob, picks: Sequence[Ready], tier: Tier, *, wait: Wait, dialect: Dialect | None = None
) -> list[Intent] | None:
    """Commit an intent for each call that has room and that the budget covers. None if the budget covers none."""
    slots = job.runtime.slots(job.model.host)
    taken = slots.take_free(len(picks))
    if not taken and wait is not Wait.NO:
        if not slots.wait_for_one(job.runtime.stopping):
            raise Abandoned
        taken = 1
    started: list[Intent] | None = []
    try:
        if taken:
            started = _start_in_turn(job, picks[:taken], tier, dialect, time.monotonic() + wait.value)
    finally:
        slots.give_back(taken - len(started or ()))
    return started


def _start_in_turn(
    job: LaneJob, picks: Sequence[Ready], tier: Tier, dialect: Dialect | None, give_up_at: float
) -> list[Intent] | None:
    """Start calls once other processes, and the endpoint's rate, leave room for one."""
    while True:
        room = endpoint_limits.room_now(job, len(picks))
        if room.calls:
            requests = [packed for chunk in packing.pack(job, picks[: room.calls], tier, dialect) for packed in chunk]
            with job.write() as tx:
                job.refresh(tx)
                room = endpoint_limits.locked_room(job, tx, len(requests))
                if room.calls:
                    job.no_room_until = job.now() if room.calls < len(picks) else 0.0
                    return _commit_intents(job, tx, requests[: room.calls], tier)
        job.no_room_until = room.next_at
        seconds = room.next_at - job.now()
        if time.monotonic() + seconds > give_up_at or job.runtime.stopping.wait(max(seconds, 0)):
            return []


def _commit_intents(job: LaneJob, tx: Tx, requests: Sequence[Packed], tier: Tier) -> list[Intent] | None:
    if job.study.cancelled or job.lane.paused:
        return []
    failures.fail_unsent(tx, {packed.call.id: packed.error for packed in requests if packed.error})
    purse = intents.Purse(job, tx, tier)
    money = purse.left
    covered = []
    reservations = {}
    for packed in requests:
        if packed.error:
            continue
        reservation = purse.reservation(packed)
        money -= reservation.held
        if money < 0:
            break
        covered.append(packed)
        reservations[packed.call] = reservation
    started = list(map(Intent, intents.commit_live(job, tx, reservations, tier), covered))
    endpoint_limits.count_started(job, tx, len(started))
    return None if money < 0 and not started else started


def make(job: LaneJob, intent: Intent) -> Result:
    """Send the request, unless the process has begun to stop."""
    client, raw = job.client, None
    began = time.monotonic()
    try:
        if job.runtime.stopping.is_set():
            return Result(intent, None, None, 0)
        raw = client.without_key(client.call(intent.packed.body), SHORTEST_SECRET_IN_A_REPLY)
        outcome = client.read_live(raw)
    except ProviderError as error:
        outcome = client.refused(error.failure, error.body)
        if isinstance(outcome, Reply):
            raw = dumps(error.body)
    finally:
        job.runtime.landed.add(intent.batch_id)
        job.runtime.slots(job.model.host).give_back(1)
    if isinstance(outcome, Failure):
        outcome, raw = client.scrubbed(outcome), raw and client.without_key(raw)
        job.log("live call failed", batch=intent.batch_id, call=ids.shown(intent.packed.call.id), error=outcome.message)
    return Result(intent, outcome, raw, time.monotonic() - began)


def keep(job: LaneJob, results: Sequence[Result], excused: Callable[[Failure], bool] = lambda _: False) -> None:
    """Record results. A failure that is `excused` is not the call's own fault."""

    def record(tx: Tx) -> None:
        _record_replies(job, tx, results)
        for intent, outcome, raw, _ in results:
            if outcome is None:
                failures.close(tx, intent.batch_id, None)
            elif isinstance(outcome, Failure) and steps.holds(tx, job.lease):
                loss = Loss(outcome, raw, retries.live_call_may_be_billed(outcome), excused(outcome))
                failures.close(tx, intent.batch_id, failures.for_all(loss))
        waking.wake_evaluation(tx, job.study.id)
        # Other lanes are given a moment, or each reply here would start a batch of one there.
        if tx.now >= job.woke_others_at + job.timing.poll or not steps.holds(tx, job.lease):
            waking.wake_study(tx, job.study.id, tx.now + job.timing.poll)
            job.woke_others_at = tx.now

    job.keep(record, only_copy=any(isinstance(result.outcome, Reply) for result in results))
    job.runtime.landed.difference_update(result.intent.batch_id for result in results)
    job.log("live calls recorded", logging.DEBUG, calls=len(results))


def _record_replies(job: LaneJob, tx: Tx, results: Sequence[Result]) -> None:
    answers = [
        replies.ReceivedReply(
            batch_id, "standard", packed.call.id, packed.call.step, packed.offered, outcome, raw or b""
        )
        for (batch_id, packed), outcome, raw, _ in results
        if isinstance(outcome, Reply)
    ]
    if not answers:
        return
    _note_excess(job, tx, results, replies.record(tx, job.lane.id, answers))
    batches.close_answered(tx, [answer.batch_id for answer in answers])
    slowest = max(result.seconds for result in results)
    typical = slowest if job.lane.live_seconds is None else 0.9 * job.lane.live_seconds + 0.1 * slowest
    lanes.live_calls_answered(tx, job.lane.id, typical)


def _note_excess(job: LaneJob, tx: Tx, results: Sequence[Result], made: Sequence[Attempt]) -> None:
    """Learn from a call that cost more than its worst case: a server may ignore the cap, or add a prompt of its own."""
    worst = {result.intent.batch_id: result.intent.packed.worst for result in results}
    priced = [attempt for attempt in made if worst[attempt.batch_id]]
    excess = max(((attempt.cost_usd or 0) - worst[attempt.batch_id] for attempt in priced), default=0)
    if excess > job.lane.excess_usd + _ROUNDING_USD:
        lanes.raise_excess(tx, job.lane.id, excess)
