"""Settling a create that went unanswered, from the provider's list of batches."""

import io
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from batchkit.engine import collect, setbacks, submission
from batchkit.engine.job import Job, Next
from batchkit.engine.policies.timing import CLOCK_SKEW
from batchkit.providers.failures import ProviderError
from batchkit.providers.types import Remote
from batchkit.store import batches, studies, tables
from batchkit.store.transaction import Row


def find(job: Job, batch: Row) -> Next:
    asked_at = job.now()
    listed = job.client.recent(batch.created_at - CLOCK_SKEW)
    if job.client.labelled:
        found, undecided = next((remote for remote in listed if remote.label == batch.label), None), False
    else:
        found, undecided = _by_results(job, batch, [remote for remote in listed if _could_be(batch, remote)])
    if found:
        job.keep(lambda tx: submission.adopt(job, tx, batch.id, found.id))
        return Next(job.now())
    if undecided or asked_at < batch.settle_at:
        return Next(job.now() + job.timing.poll)
    with job.write() as tx:
        if batch.account != job.client.account.fingerprint:
            problem = "It may exist under the key or address that it was sent with, which has changed; restore that."
            studies.change(tx, tables.batches, batch.id, tables.batches.c.state == "unknown", problem=problem)
            return Next(tx.now + 10 * job.timing.poll, stuck=True)
        if studies.get(tx, tables.batches, batch.id).state == "unknown":
            setbacks.close(tx, batch.id, None)
            setbacks.wake(tx, job.study.id)
    return Next(job.now())


def _could_be(batch: Row, remote: Remote) -> bool:
    created = remote.created_at or batch.created_at
    return bool(remote.size == batch.size and batch.created_at - CLOCK_SKEW <= created <= batch.settle_at + CLOCK_SKEW)


def _by_results(job: Job, batch: Row, candidates: list[Remote]) -> tuple[Remote | None, bool]:
    """Without labels only the ids in a batch's results prove it ours. Also says whether some cannot be read yet."""
    with job.store.read() as tx:
        known = batches.ours(tx, [remote.id for remote in candidates])
    undecided = False
    for remote in candidates:
        if remote.id in known or (batch.label, remote.id) in job.engine.strangers:
            continue
        if not remote.ended:
            undecided = True
        elif _holds_our_ids(job, batch, remote):
            return remote, False
        else:
            job.engine.strangers.add((batch.label, remote.id))
    return None, undecided


class _Enough(Exception):
    pass


class _Head(io.BytesIO):
    """Takes the first lines of a download, and then ends it."""

    def writelines(self, lines: Iterable[Any]) -> None:
        for piece in lines:
            self.write(piece)
            if self.tell() > 1_000_000 and self.getvalue().count(b"\n") > 20:
                raise _Enough


def _holds_our_ids(job: Job, batch: Row, remote: Remote) -> bool:
    head = _Head()
    with suppress(_Enough):
        job.client.download(remote, head)
    if not head.tell():
        raise ProviderError(collect.SHORT)
    head.seek(0)
    return next(collect.outcomes(job, batch, head), None) is not None
