"""Finding out, from the provider's list of batches, whether a create that went unanswered made a batch."""

import io
import math
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum, auto
from typing import Any

from batchkit.domain.batches import Batch
from batchkit.domain.states import BatchState
from batchkit.engine import waking
from batchkit.engine.collecting import collect
from batchkit.engine.job import LaneJob, Next
from batchkit.engine.policies import backoff
from batchkit.engine.policies.retries import Loss
from batchkit.engine.recording import failures, pauses
from batchkit.engine.sending import submission
from batchkit.providers.failures import Failure, ProviderError
from batchkit.providers.types import Remote
from batchkit.store import batches, lanes
from batchkit.store.transaction import Tx

_BLANK = Loss(Failure("missing", "The batch may have run, but no results name it."), maybe_billed=True)
_CLOCK_SPREAD = 60  # How far apart the clocks of one provider's servers may be.
_SHORTEST_KEEPING = 7 * 86_400  # Well below the time for which any provider keeps results.


class _Finding(Enum):
    """What a look at a listed batch shows."""

    OURS = auto()
    ANOTHERS = auto()
    RUNNING = auto()  # It has no results to tell by yet.
    BLANK = auto()  # Its results name no call at all.


def reconcile(job: LaneJob, batch: Batch) -> Next:
    """Adopt the batch if it is listed, free its calls if it surely does not exist, and otherwise look again later."""
    asked_at = job.now()
    settled = asked_at >= _settle_at(job, batch)
    found = _search(job, batch, settled)
    if _Finding.OURS in found:
        submission.keep_remote_id(job, batch, found[_Finding.OURS])
        return Next(job.now())
    if _Finding.RUNNING in found or not settled:
        return Next(job.now() + job.timing.poll)
    if _Finding.BLANK in found and batch.short_downloads + 1 < collect.DOWNLOADS:
        raise ProviderError(collect.SHORT)
    with job.write() as tx:
        if batch.account != job.client.account.fingerprint:
            problem = "It may exist under another key or address, which it was sent with. Resume with those."
            batches.set_problem(tx, batch, problem)
            return Next(tx.now + job.timing.poll, stuck=True, for_another_process=True)
        if batches.get(tx, batch.id).state is BatchState.UNKNOWN:
            # Results that stay blank hold no reply, whoever they belong to.
            failures.close(tx, batch.id, failures.for_all(_BLANK) if _Finding.BLANK in found else None)
            job.log("batch never created", batch=batch.id)
            _count_unfound(job, tx)
            waking.wake_study(tx, job.study.id)
    return Next(job.now())


def _settle_at(job: LaneJob, batch: Batch) -> float:
    """The time by which the batch is listed if it exists. It is brought forward if the clock has been set back."""
    timing = job.timing
    latest = job.now() + timing.send_window + timing.create_timeout(job.client.max_bytes) + timing.grace
    if batch.settle_at is not None and batch.settle_at <= latest:
        return batch.settle_at
    with job.write() as tx:
        batches.set_settle_at(tx, batch.id, latest)
    return latest


def _count_unfound(job: LaneJob, tx: Tx) -> None:
    """Pause a lane whose creates are never found. A server that takes them and lists none would be paid without end."""
    lanes.count_refusal(tx, job.lane.id)
    if lanes.get(tx, job.lane.id).refusals >= backoff.UNFOUND_CREATES:
        message = (
            f"{backoff.UNFOUND_CREATES} requests to create a batch went unanswered, and none shows in the list of "
            "batches. That may be an outage; look in the provider's console that they are not running there"
        )
        pauses.pause(job, tx, Failure("server", message))


def _search(job: LaneJob, batch: Batch, settled: bool) -> dict[_Finding, str]:
    """Look through the provider's list. Returns the id of a listed batch for each finding that was made."""
    listed = job.client.recent((batch.created_after or 0) - _CLOCK_SPREAD)
    if not job.client.labelled:
        return _search_results(job, batch, _candidates(job, batch, list(listed), settled))
    for remote in listed:
        # Some compatible servers do not keep a batch's label. Its input file is as good a proof.
        if remote.label == batch.label or (batch.file_id and remote.input_file == batch.file_id):
            return {_Finding.OURS: remote.id}
    return {}


def _candidates(job: LaneJob, batch: Batch, listed: list[Remote], settled: bool) -> list[Remote]:
    """The batches of the right size and age, oldest first. Only the provider's own times are compared."""
    created_before = batch.created_before
    if created_before is None and settled and batch.account == job.client.account.fingerprint:
        # Ours is listed by now if it exists, so batches that other people create later need not be waited for.
        created_before = max((remote.created_at or 0 for remote in listed), default=0)
        with job.write() as tx:
            batches.set_created_before(tx, batch.id, created_before)
    earliest = (batch.created_after or 0) - _CLOCK_SPREAD
    latest = math.inf if created_before is None else created_before + _CLOCK_SPREAD
    candidates = [
        remote
        for remote in listed
        if remote.size in (batch.requests, None)
        and (remote.created_at is None or earliest <= remote.created_at <= latest)
    ]
    return sorted(candidates, key=lambda remote: remote.created_at or 0)


def _search_results(job: LaneJob, batch: Batch, candidates: list[Remote]) -> dict[_Finding, str]:
    """Look at the candidates' results. Without labels, only the ids in them prove a batch ours."""
    with job.store.read() as tx:
        known = batches.known_remote_ids(tx, [remote.id for remote in candidates])
    found = {}
    for remote in candidates:
        if remote.id in known or (batch.label, remote.id) in job.runtime.ruled_out:
            continue
        finding = _look_at(job, batch, remote)
        found[finding] = remote.id
        if finding is _Finding.OURS:
            break
        if finding is _Finding.ANOTHERS:
            job.runtime.ruled_out.add((batch.label, remote.id))
    return found


class _Enough(Exception):
    pass


class _Head(io.BytesIO):
    """Takes the first lines of a download, and then ends it."""

    def writelines(self, lines: Iterable[Any]) -> None:
        for piece in lines:
            self.write(piece)
            if self.tell() > 1_000_000 and self.getvalue().count(b"\n") > 20:
                raise _Enough


def _look_at(job: LaneJob, batch: Batch, remote: Remote) -> _Finding:
    if not remote.ended:
        return _Finding.RUNNING
    head = _Head()
    try:
        with suppress(_Enough):
            job.client.download(remote, head)
    except ProviderError as error:
        if error.failure.cause == "not_found" and _must_be_older(job, batch, remote):
            return _Finding.ANOTHERS
        raise
    if batch.label.encode() in head.getvalue():
        return _Finding.OURS
    return _Finding.ANOTHERS if b'"custom_id"' in head.getvalue() else _Finding.BLANK


def _must_be_older(job: LaneJob, batch: Batch, remote: Remote) -> bool:
    """Whether a listed batch whose results have been deleted must be older than ours."""
    may_predate = batch.created_after is None or (remote.created_at or 0) <= batch.created_after
    return may_predate and job.now() - batch.created_at < _SHORTEST_KEEPING
