"""The step of a batch: find it if its create went unanswered, poll it, collect it, and delete its upload."""

import logging
from contextlib import suppress

from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential

from batchkit.domain.batches import Batch
from batchkit.domain.states import BatchState, CancelReason
from batchkit.engine import waking
from batchkit.engine.collecting import collect, reconcile
from batchkit.engine.job import Job, LaneJob, Next
from batchkit.engine.policies import deadline, stalls
from batchkit.engine.recording import failures, pauses, refusals
from batchkit.engine.sending import hurry
from batchkit.providers.failures import Failure, ProviderError
from batchkit.providers.types import Remote
from batchkit.store import batches, calls, lanes
from batchkit.store.transaction import Tx

_DELETE_TRIES = 3
_ANOTHER_ACCOUNTS = "A batch was sent with another key or address, and is left to a process that has those."


def poll(step: Job) -> Next:
    with step.store.read() as tx:
        batch = batches.get(tx, step.lease.target)
        job = LaneJob(step, lanes.get(tx, batch.lane_id))
    try:
        return _follow(job, batch)
    except ProviderError as error:
        if batch.state is BatchState.CLOSED:
            return Next()
        return _after_failure(job, batch, error.failure)


def _follow(job: LaneJob, batch: Batch) -> Next:
    if job.study.simulated and batch.account != job.client.account.fingerprint:
        _forget(job, batch)
        return Next()
    if batch.state is BatchState.UNKNOWN:
        return reconcile.reconcile(job, batch)
    if batch.remote_id is not None and batch.state is not BatchState.CLOSED:
        remote = job.client.poll(batch.remote_id)
        if not remote.ended:
            return _still_running(job, batch, remote)
        collect.collect(job, batch, remote)
    _delete_upload(job, batch)
    return Next()


def _forget(job: LaneJob, batch: Batch) -> None:
    """Free the calls of a batch whose simulator ended with its process."""
    with job.write() as tx:
        failures.close(tx, batch.id, None)
        waking.wake_study(tx, job.study.id)


def _delete_upload(job: LaneJob, batch: Batch) -> None:
    """Delete a batch's input. A failure does no harm: the provider expires the file in the end."""

    def may_pass(error: BaseException) -> bool:
        return isinstance(error, ProviderError) and error.failure.cause in ("server", "connection", "rate")

    again = Retrying(
        retry=retry_if_exception(may_pass),
        stop=stop_after_attempt(_DELETE_TRIES),
        wait=wait_exponential(job.timing.backoff(0), max=1),
        reraise=True,
    )
    with suppress(ProviderError):
        again(job.client.discard, batch.label, batch.file_id)


def _still_running(job: LaneJob, batch: Batch, remote: Remote) -> Next:
    """Record a batch's progress, and cancel it if there is reason to."""
    finished = (remote.finished or 0) * batch.size // batch.requests
    job.log("batch polled", logging.DEBUG, batch=batch.id, finished=remote.finished, calls=batch.size)
    reason = batch.cancel or _reason_to_cancel(job, batch, finished)
    with job.write() as tx:
        if reason is CancelReason.UNWANTED and not _is_surely_unwanted(tx, batch):
            reason = None
        batches.polled(tx, batch, finished)
        if batch.strikes or job.lane.waiting == _ANOTHER_ACCOUNTS:
            lanes.clear_waiting_unless_backed_off(tx, job.lane.id)
        if reason and not batch.cancel:
            batches.ask_cancel(tx, batch.id, reason)
        if batch.polled_at is None:
            refusals.try_full_size_again(job, tx, batch)
    # Where a cancel may throw finished calls away, only a person asks for one.
    if reason and not batch.cancel_sent and (job.client.cancel_keeps_work or reason is CancelReason.USER):
        with suppress(ProviderError):  # It may have ended just now. If not, the next poll asks again.
            job.client.cancel(remote.id)
            job.log("batch cancelled", batch=batch.id, reason=reason.value)
            with job.write() as tx:
                batches.cancel_was_sent(tx, batch.id)
            return Next(job.now())
    return Next(job.now() + job.timing.poll)


def _is_surely_unwanted(tx: Tx, batch: Batch) -> bool:
    """The evaluation may yet find that a new call asks the same as one in the batch, and withdraw the cancel."""
    return bool(batches.get(tx, batch.id).cancel) and not calls.to_evaluate(tx, batch.study_id, 1)


def _reason_to_cancel(job: LaneJob, batch: Batch, finished: int) -> CancelReason | None:
    execution, now = job.study.execution, job.now()
    if not job.client.cancel_keeps_work or finished >= batch.size:
        return None
    if job.study.deadline_at is not None:
        with job.store.read() as tx:
            clock = hurry.time_left(job, tx)
        if clock and deadline.overdue(clock):
            return CancelReason.DEADLINE
    idle = 0 if finished > batch.finished else now - (batch.progress_at or batch.created_at)
    threshold = stalls.threshold(job.lane.pace, execution.stall_after, job.timing.least_stall)
    if execution.rescue and stalls.stalled(now - batch.created_at, idle, finished, batch.size, threshold):
        return CancelReason.STALL
    return None


def _after_failure(job: LaneJob, batch: Batch, failure: Failure) -> Next:
    """Decide when to ask again. Nothing here frees a call: the batch may be running, and a person decides that."""
    now, timing = job.now(), job.timing
    job.log("poll failed", batch=batch.id, error=failure.message)
    if failure.cause in ("key", "credit"):
        with job.write() as tx:
            if pauses.hand_over(job, tx, failure):
                return Next(now)
            pauses.pause(job, tx, failure)
        return Next(now + 10 * timing.poll, stuck=True)
    denied = failure.cause in ("not_found", "request", "model")
    if denied and batch.account != job.client.account.fingerprint:
        return _leave_to_its_account(job, batch)
    trouble_since, problem = batch.trouble_since, None
    if denied:
        trouble_since = trouble_since or now
        if now - trouble_since > timing.patience:
            problem = (
                f"{job.lane.provider} no longer has it ({failure.message.rstrip('.')}). Its results may have expired."
            )
    with job.write() as tx:
        batches.poll_failed(tx, batch.id, trouble_since, problem, short=failure is collect.SHORT)
        lanes.set_waiting(tx, job.lane.id, failure.message)
    wait = max(timing.poll, timing.backoff(batch.strikes + 1, failure.retry_after))
    return Next(now + wait, stuck=problem is not None)


def _leave_to_its_account(job: LaneJob, batch: Batch) -> Next:
    """Leave a batch that this process's key cannot see. That says nothing of its health: another may be polling it."""
    now = job.now()
    unattended = now - (batch.polled_at or batch.created_at) > job.timing.patience
    with job.write() as tx:
        if unattended:
            problem = "It was sent with another key or address, and only those can collect it. Resume with them."
            batches.set_problem(tx, batch, problem)
        else:
            lanes.set_waiting(tx, job.lane.id, _ANOTHER_ACCOUNTS)
    return Next(now + job.timing.poll, stuck=unattended, for_another_process=True)
