"""Sending one batch."""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from tempfile import SpooledTemporaryFile
from typing import IO

from batchkit.domain.batches import Batch
from batchkit.engine import tickets, waking
from batchkit.engine.job import LaneJob
from batchkit.engine.policies import backoff
from batchkit.engine.policies.prefixes import Marks
from batchkit.engine.recording import failures, pauses, refusals
from batchkit.engine.sending import intents, joining, packing, sharing
from batchkit.providers.failures import Failure, ProviderError
from batchkit.providers.formats import chat
from batchkit.store import batches, lanes, studies
from batchkit.store.calls import Ready
from batchkit.store.transaction import Tx

QUEUE_FULL = "The provider's queue is full."
_SPOOL_BYTES = 2_000_000
_CREATE_TRIES = 4


@dataclass
class _Lines:
    """For each line written: its call, where it ends in the file, its tokens and its reservation."""

    picks: list[Ready] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)
    tokens: list[int] = field(default_factory=list)
    worst: list[float] = field(default_factory=list)
    held: list[float] = field(default_factory=list)
    unsendable: dict[int, str] = field(default_factory=dict)  # By call, why it has no line.
    others: dict[int, list[Ready]] = field(default_factory=dict)  # By call, those that its line answers too.


def spool() -> IO[bytes]:
    """A file for a batch's input or results, which goes to disk once it is large."""
    return SpooledTemporaryFile(_SPOOL_BYTES, buffering=1 << 18)


def submit(job: LaneJob, picks: Sequence[Ready], queue_room: float, in_flight: Sequence[Batch]) -> str | None:
    """Send as many of these calls as fit. Returns what the lane must wait for, if none can go."""
    if not queue_room:
        return QUEUE_FULL
    label = tickets.new_label()
    shared = sharing.for_batch(job, picks, in_flight)
    if shared.held:
        picks = [pick for pick in picks if pick.id not in shared.held]
        if not picks:
            return sharing.ON_TRIAL
    queue_empty = not any(batch.tokens for batch in in_flight)
    with spool() as file:
        lines = _write(job, picks, shared.marks, label, file, queue_room, queue_empty)
        with job.write() as tx:
            job.refresh(tx)
            failures.fail_unsent(tx, lines.unsendable)
            held = lines.held if job.study.soft_budget else lines.worst  # It may have become a hard cap meanwhile.
            count = bisect_right(list(accumulate(held)), intents.money_left(tx, job.study))
            whole = _without_parted_samples(lines.picks, count, shared.marks)
            if whole or intents.can_wait_for_money(tx, job.study):
                count = whole
            if job.study.cancelled or job.lane.paused or (lines.unsendable and not count):
                return None
            if not count:
                return intents.NO_MONEY if lines.picks else QUEUE_FULL
            tokens, money = sum(lines.tokens[:count]), intents.Reservation(sum(lines.worst[:count]), sum(held[:count]))
            sent = lines.picks[:count]
            joined = [other for pick in sent for other in lines.others.get(pick.id, ())]
            batch = intents.commit(job, tx, sent + joined, label=label, tier="batch", tokens=tokens, money=money)
            if joined:
                batches.set_joined(tx, batch.id, len(joined))
            lanes.stop_holding(tx, job.lane.id)
            for on_trial in shared.trials:
                lanes.set_trial(tx, job.lane.id, on_trial, label)
        size = lines.ends[count - 1]
        file.truncate(size)
        _upload_and_create(job, batch, file, size)
    return None


def _without_parted_samples(picks: Sequence[Ready], count: int, marks: Mapping[int, Marks]) -> int:
    """How many of the first `count` calls to send, so that those which cache one conversation stay in one batch."""
    left_out = marks.get(picks[count].id) if count < len(picks) else None
    if left_out is None or left_out.sharing != "sample":
        return count
    return next(place for place, pick in enumerate(picks) if pick.rank == picks[count].rank)


def _write(
    job: LaneJob,
    picks: Sequence[Ready],
    marks: Mapping[int, Marks],
    label: str,
    file: IO[bytes],
    room: float,
    queue_empty: bool,
) -> _Lines:
    """Write the calls' requests, until the file, the budget or the queue's room is full."""
    lines, client = _Lines(), job.client
    size = 0
    with job.store.read() as tx:
        purse = intents.Purse(job, tx, "batch")
    money = purse.left
    joined = joining.joined(job, picks)
    if without_line := {other.id for others in joined.values() for other in others}:
        picks = [pick for pick in picks if pick.id not in without_line]
    for chunk in packing.pack(job, picks, "batch", marks=marks):
        for packed in chunk:
            call, body, tokens, _, offered, error = packed[:6]
            worst, held = purse.reservation(packed)
            ticket = tickets.Ticket(call.id, call.step, offered)
            if others := joined.get(call.id):
                each = purse.reservation(packed.without_prompt())
                if not (lines.picks or purse.can_wait):  # Samples that are parted pay for their prompt twice.
                    others = joining.affordable(others, each.held, money - held)
                lines.others[call.id] = others
                ticket = ticket._replace(others=tickets.named(call.id, [other.id for other in others]))
                body = chat.for_several(body, 1 + len(others))
                worst, held = worst + len(others) * each.worst, held + len(others) * each.held
            line = client.line(ticket.custom_id(label), body) + b"\n"
            if error or len(line) > client.max_bytes:
                lines.unsendable[call.id] = error or f"The request is over {client.max_bytes:,} bytes."
                continue
            room -= tokens
            # One call always goes into an empty queue: only the provider can say that it does not fit.
            over_queue = room < 0 and (lines.picks or not queue_empty)
            if over_queue or money < 0 or size + len(line) > client.max_bytes:
                return lines
            money -= held
            size += file.write(line)
            lines.picks.append(call)
            lines.ends.append(size)
            lines.tokens.append(tokens)
            lines.worst.append(worst)
            lines.held.append(held)
    return lines


def _upload_and_create(job: LaneJob, batch: Batch, file: IO[bytes], size: int) -> None:
    client, timing = job.client, job.timing
    try:
        file_id = client.upload(batch.label, file)
    except ProviderError as error:
        _not_created(job, batch, error.failure, uploading=True)
        return
    created_after = None if client.labelled else _newest_batch_time(job)
    timeout = timing.create_timeout(0 if file_id else size)
    failure = None
    for tries in range(1, _CREATE_TRIES + 1):
        with job.write() as tx:
            send_by = tx.now + timing.send_window
            batches.begin_create(tx, batch.id, file_id, send_by + timeout + timing.grace, created_after)
            cancelled = studies.get(tx, job.study.id).cancelled
        if cancelled or job.now() > send_by or job.runtime.stopping.is_set():
            break
        try:
            remote_id = client.create(batch.label, file, file_id, timeout)
        except ProviderError as error:
            failure = error.failure
        else:
            keep_remote_id(job, batch, remote_id)
            return
        if failure.cause in ("server", "connection"):
            _unanswered(job, batch, failure)
            return
        # These two are sure refusals that often pass in a moment, so the upload is worth keeping.
        wait = timing.backoff(tries - 1, failure.retry_after)
        worth_waiting = failure.cause in ("rate", "not_found") and tries < _CREATE_TRIES and wait <= 2 * timing.poll
        if not worth_waiting or job.runtime.stopping.wait(wait):
            break
    _not_created(job, batch, failure)


def _newest_batch_time(job: LaneJob) -> float | None:
    """When the account's newest batch was created, by the provider's clock. Ours will be no older, whatever our clock.

    None if the provider does not say, and then a search for ours has to go through the whole list.
    """
    try:
        newest = next(job.client.recent(math.inf), None)
    except ProviderError:
        return None
    return newest.created_at if newest else 0.0


def keep_remote_id(job: LaneJob, batch: Batch, remote_id: str) -> None:
    """Record a batch's id at its provider, and have it polled."""

    def record(tx: Tx) -> None:
        if batches.created(tx, batch.id, remote_id):
            lanes.count_batch(tx, job.lane.id)
            waking.wake_poll(tx, job.study, job.lane, batch.id, job.timing.poll)

    job.log("batch created", batch=batch.id, provider_id=remote_id, calls=batch.size)
    job.keep(record)


def _unanswered(job: LaneJob, batch: Batch, failure: Failure) -> None:
    """Note that the batch may exist. Its calls stay claimed until the provider's list settles that."""
    job.log("create unanswered", batch=batch.id, error=failure.message)
    with job.write() as tx:
        # With an error for an answer, the request is at least no longer on its way.
        batches.create_unanswered(tx, batch.id, tx.now + job.timing.grace if failure.status else None)
        waking.wake_poll(tx, job.study, job.lane, batch.id, job.timing.poll)
        pauses.back_off(job, tx, failure)


def _not_created(job: LaneJob, batch: Batch, failure: Failure | None, *, uploading: bool = False) -> None:
    """Free the calls of a batch that surely does not exist."""
    job.log("batch not created", batch=batch.id, error=failure and failure.message)
    with job.write() as tx:
        if failure is None:
            failures.close(tx, batch.id, None)
        elif failure.cause == "too_large":
            refusals.too_large(job, tx, batch, failure)
        elif failure.cause in ("rate", "queue") and not uploading:
            refusals.queue_full(job, tx, batch, failure)
        else:
            failures.close(tx, batch.id, None)
            outage = failure.cause in ("server", "connection", "unreachable")
            pauses.back_off(job, tx, failure, give_up_after=None if outage else backoff.BATCH_REFUSALS)
        waking.wake_poll(tx, job.study, job.lane, batch.id)  # To delete the upload.
        waking.wake_study(tx, job.study.id)
