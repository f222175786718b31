"""Settling a create that went unanswered, from the provider's list of batches."""

import io
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Literal

from batchkit.engine import collect, setbacks, submission
from batchkit.engine.job import Job, Next
from batchkit.engine.policies.timing import CLOCK_SKEW
from batchkit.engine.setbacks import Loss
from batchkit.providers.failures import Failure, ProviderError
from batchkit.providers.types import Remote
from batchkit.store import batches, studies, tables
from batchkit.store.transaction import Row

Owner = Literal["ours", "another's", "running", "blank"]
_BLANK = Loss(Failure("missing", "The batch may have run, but no results name it."), maybe_billed=True, excused=True)


def find(job: Job, batch: Row) -> Next:
    asked_at = job.now()
    listed = job.client.recent(batch.created_at - CLOCK_SKEW)
    owners: dict[Owner, str] = {}
    if not job.client.labelled:
        owners = _by_results(job, batch, [remote for remote in listed if _could_be(batch, remote)])
    elif found := next((remote for remote in listed if remote.label == batch.label), None):
        owners["ours"] = found.id
    if "ours" in owners:
        job.keep(lambda tx: submission.adopt(job, tx, batch.id, owners["ours"]))
        return Next(job.now())
    if "running" in owners or asked_at < batch.settle_at:
        return Next(job.now() + job.timing.poll)
    if "blank" in owners and batch.short_downloads + 1 < collect.DOWNLOADS:
        raise ProviderError(collect.SHORT)
    with job.write() as tx:
        if batch.account != job.client.account.fingerprint:
            problem = "It may exist under the key or address that it was sent with, which has changed; restore that."
            studies.change(tx, tables.batches, batch.id, tables.batches.c.state == "unknown", problem=problem)
            return Next(tx.now + 10 * job.timing.poll, stuck=True)
        if studies.get(tx, tables.batches, batch.id).state == "unknown":
            # Results that stay blank hold no reply, whoever they belong to.
            setbacks.close(tx, batch.id, (lambda _: _BLANK) if "blank" in owners else None)
            setbacks.wake(tx, job.study.id)
    return Next(job.now())


def _could_be(batch: Row, remote: Remote) -> bool:
    created = remote.created_at or batch.created_at
    return bool(remote.size == batch.size and batch.created_at - CLOCK_SKEW <= created <= batch.settle_at + CLOCK_SKEW)


def _by_results(job: Job, batch: Row, candidates: list[Remote]) -> dict[Owner, str]:
    """Without labels, only the ids in a batch's results prove it ours."""
    with job.store.read() as tx:
        known = batches.ours(tx, [remote.id for remote in candidates])
    owners: dict[Owner, str] = {}
    for remote in sorted(candidates, key=lambda remote: abs((remote.created_at or 0) - batch.created_at)):
        if "ours" not in owners and remote.id not in known and (batch.label, remote.id) not in job.engine.strangers:
            owner = _owner(job, batch, remote)
            owners[owner] = remote.id
            if owner == "another's":
                job.engine.strangers.add((batch.label, remote.id))
    return owners


class _Enough(Exception):
    pass


class _Head(io.BytesIO):
    """Takes the first lines of a download, and then ends it."""

    def writelines(self, lines: Iterable[Any]) -> None:
        for piece in lines:
            self.write(piece)
            if self.tell() > 1_000_000 and self.getvalue().count(b"\n") > 20:
                raise _Enough


def _owner(job: Job, batch: Row, remote: Remote) -> Owner:
    if not remote.ended:
        return "running"
    head = _Head()
    with suppress(_Enough):
        job.client.download(remote, head)
    if batch.label.encode() in head.getvalue():
        return "ours"
    return "another's" if b'"custom_id"' in head.getvalue() else "blank"
