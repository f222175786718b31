"""Reading an ended batch: every call that it was sent gets exactly one outcome, matched by id."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import IO

from batchkit.domain.batches import Batch
from batchkit.domain.lanes import Pace
from batchkit.domain.states import CancelReason
from batchkit.engine import tickets, waking
from batchkit.engine.job import LaneJob
from batchkit.engine.policies import backoff, stalls
from batchkit.engine.policies.retries import Loss
from batchkit.engine.recording import failures, pauses, refusals, replies
from batchkit.engine.recording.replies import ReceivedReply
from batchkit.engine.sending.submission import spool
from batchkit.engine.tickets import Ticket
from batchkit.jsonio import loads
from batchkit.providers.failures import MALFORMED, Failure, ProviderError
from batchkit.providers.types import Remote, Reply
from batchkit.store import batches, calls, lanes
from batchkit.store.transaction import Tx

SHORT = Failure("connection", "The results hold fewer replies than the provider counts.")
DOWNLOADS = 3
_CHUNK_LINES = 5_000
_CHUNK_BYTES = 8_000_000
_GARBLED = Failure("missing", "The provider's result for this call could not be read.")
_NO_RESULT = Failure("missing", "The provider returned no result for this call.")
_TOO_FEW = Failure("missing", "The provider gave fewer answers than were asked for.")
_ENDED_EARLY = {
    "expired": Failure("expired", "The batch expired without this call's result."),
    "cancelled": Failure("cancelled", "The batch was cancelled."),
}


@dataclass
class _Results:
    """What a batch's results say of its calls."""

    answered: set[int] = field(default_factory=set)
    losses: dict[int, Loss] = field(default_factory=dict)
    joined: set[int] = field(default_factory=set)  # Calls with no line of their own.

    @property
    def mentioned(self) -> int:
        return len(self.answered | self.losses.keys())

    def fall_short_of(self, remote: Remote) -> bool:
        """Whether the provider counts replies that were not read."""
        unusable = {call_id for call_id, loss in self.losses.items() if loss.failure.status == 0 or loss.failure.ran}
        return (remote.succeeded or 0) > len(self.answered - self.joined) + len(unusable - self.joined)


def collect(job: LaneJob, batch: Batch, remote: Remote) -> None:
    """Download an ended batch's results, record them, and close it."""
    with spool() as file:
        job.client.download(remote, file)
        file.seek(0)
        results = _record_replies(job, batch, file)
        short = results.fall_short_of(remote)
        if short and batch.short_downloads + 1 < DOWNLOADS:  # They are paid for, so it is worth trying again.
            raise ProviderError(SHORT)
        garbled = _garbled_lines(batch, file) if results.mentioned < batch.size else {}
    job.log("batch collected", batch=batch.id, ending=remote.ending, calls=batch.size, replies=len(results.answered))
    with job.write() as tx:
        job.refresh(tx)
        batch = batches.get(tx, batch.id)
        if remote.ending == "failed" and not results.mentioned:
            _close_rejected(job, tx, batch, remote)
        else:
            _close(job, tx, batch, remote, garbled | results.losses, short)
        waking.wake_study(tx, job.study.id)


def _lines(
    job: LaneJob, batch: Batch, file: IO[bytes], results: _Results
) -> Iterator[tuple[Ticket, Reply | Loss, bytes]]:
    """Each call's result. A line that cannot be read, or is not this batch's, is passed over."""
    client = job.client
    for raw in file:
        try:
            line = loads(raw)
            custom_id, outcome = client.outcome(line)
        except MALFORMED:
            continue
        ticket, raw = tickets.read(custom_id, batch.label, batch), raw.rstrip()
        if ticket and ticket.others:
            call_ids = ticket.call_ids
            results.joined.update(call_ids[1:])
            for call_id, own in zip_longest(call_ids, client.outcomes(line, len(call_ids))):
                yield Ticket(call_id, ticket.step, ticket.offered), _of_joined(job, own, raw), raw
        elif ticket:
            yield ticket, _loss(job, outcome, raw) if isinstance(outcome, Failure) else outcome, raw


def _loss(job: LaneJob, failure: Failure, raw: bytes) -> Loss:
    return Loss(job.client.scrubbed(failure), job.client.without_key(raw))


def _of_joined(job: LaneJob, outcome: Reply | Failure | None, raw: bytes) -> Reply | Loss:
    """What came of one of a request's several calls. It is not to blame if the asking for several may be."""
    if isinstance(outcome, Reply):
        return outcome
    loss = _loss(job, outcome or _TOO_FEW, raw)
    return replace(loss, excused=outcome is None or outcome.cause == "request")


def _record_replies(job: LaneJob, batch: Batch, file: IO[bytes]) -> _Results:
    """Record the replies in chunks, each in a transaction of its own."""
    results = _Results()
    lines = _lines(job, batch, file, results)

    def record_chunk() -> bool:
        answers, size = [], 0
        for ticket, outcome, raw in lines:
            if isinstance(outcome, Loss):
                results.losses[ticket.call_id] = outcome
                continue
            answers.append(ReceivedReply(batch.id, "batch", ticket.call_id, ticket.step, ticket.offered, outcome, raw))
            size += len(raw)
            if len(answers) == _CHUNK_LINES or size > _CHUNK_BYTES:
                break
        if answers:
            with job.store.write(job.study.id) as tx:
                replies.record(tx, job.lane.id, answers)
            results.answered.update(answer.call_id for answer in answers)
        return bool(answers)

    while job.runtime.bulk(record_chunk):
        job.abandon_if_stopping()
    return results


def _garbled_lines(batch: Batch, file: IO[bytes]) -> dict[int, Loss]:
    """By call, the lines that name it. One that could not be read is then kept with the call's attempt."""
    file.seek(0)
    found: dict[int, Loss] = {}
    for raw in file:
        rest_of_id = raw.partition(batch.label.encode())[2].partition(b'"')[0]
        if ticket := tickets.read(batch.label + rest_of_id.decode(errors="replace"), batch.label, batch):
            found |= dict.fromkeys(ticket.call_ids, Loss(_GARBLED, raw[:1_000_000], maybe_billed=True))
    return found


def _close(job: LaneJob, tx: Tx, batch: Batch, remote: Remote, losses: dict[int, Loss], short: bool) -> None:
    """Close a batch that ran, and have its lane learn from it."""
    # Gemini returns nothing from a job that ends early, and does not say what it bills for it.
    work_withheld = not job.client.cancel_keeps_work and remote.ending != "completed" and remote.succeeded is None
    absent = Loss(_ENDED_EARLY.get(remote.ending, _NO_RESULT), maybe_billed=short or work_withheld)

    def loss_of(call_id: int) -> Loss:
        loss = losses.get(call_id, absent)
        if batch.cancel and loss.failure.cause in ("cancelled", "missing") and not loss.failure.ran:
            return replace(loss, excused=True, by_user=batch.cancel is CancelReason.USER)
        return loss

    if any(loss.excused for loss in losses.values()):
        _stop_joining(job, tx)
    unanswered = [loss_of(call.id).failure for call in calls.in_batch(tx, batch.id)]
    failures.close(tx, batch.id, loss_of)
    lanes.batch_ended(tx, job.lane.id, _pace_after(job.lane.pace, batch, remote, tx.now, bool(unanswered)))
    refusals.try_full_size_again(job, tx, batch)
    of_account = next((failure for failure in unanswered if failure.kind == "account"), None)
    transient = next((failure for failure in unanswered if failure.kind == "transient"), None)
    if of_account:
        pauses.back_off(job, tx, of_account, give_up_after=backoff.BATCH_REFUSALS)
    elif transient and not batch.answered and not batch.cancel:
        pauses.back_off(job, tx, transient)


def _stop_joining(job: LaneJob, tx: Tx) -> None:
    lanes.set_dialect(tx, job.lane.id, job.lane.dialect._replace(answers_singly=True))


def _pace_after(pace: Pace, batch: Batch, remote: Remote, now: float, any_unanswered: bool) -> Pace:
    if batch.cancel is CancelReason.STALL and any_unanswered:
        return stalls.after_rescue(pace, batch.answered, batch.size)
    if remote.ending != "completed" or not batch.answered:
        return pace
    seconds = now - batch.created_at
    if remote.ended_at and remote.created_at:  # Nobody may have been polling. These times are in whole seconds.
        seconds = min(seconds, remote.ended_at - remote.created_at + 1)
    return stalls.after_completion(pace, seconds)


def _close_rejected(job: LaneJob, tx: Tx, batch: Batch, remote: Remote) -> None:
    """Close a batch that failed validation as a whole, so that nothing in it ran."""
    errors = [(error.line, job.client.scrubbed(error.failure)) for error in remote.errors]
    failure = errors[0][1] if errors else Failure("server", "The batch failed with no reason.")
    if failure.cause in ("queue", "rate"):
        refusals.queue_full(job, tx, batch, failure)
        return
    if failure.cause == "too_large":
        refusals.too_large(job, tx, batch, failure)
        return
    if batch.joined and failure.kind == "permanent":  # Sent one by one, its calls will show which is at fault.
        _stop_joining(job, tx)
        failures.close(tx, batch.id, failures.for_all(Loss(failure, excused=True)))
        return
    in_line_order = sorted(calls.in_batch(tx, batch.id), key=lambda call: (call.rank, call.id))
    at_fault = {
        in_line_order[line - 1].id: Loss(fault)
        for line, fault in errors
        if line is not None and 1 <= line <= len(in_line_order) == batch.requests and fault.kind == "permanent"
    }
    bystander = Loss(failure, excused=bool(at_fault) or failure.kind != "transient")
    failures.close(tx, batch.id, lambda call_id: at_fault.get(call_id, bystander))
    if not at_fault:
        pauses.back_off(job, tx, failure, give_up_after=None if failure.kind == "transient" else backoff.BATCH_REFUSALS)
