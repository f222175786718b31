"""Naming the process that holds a lease, and looking at it if it is on this machine."""

import os
import secrets
import socket
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from batchkit.domain.states import BatchState
from batchkit.domain.steps import Step, StepKind
from batchkit.store import batches
from batchkit.store.transaction import Tx


class LocalProcess(NamedTuple):
    pid: int
    alive: bool
    suspended: bool = False


@cache
def _machine() -> str:
    """Names the set of processes whose ids this one can see. Containers may share a host name, but not this."""
    namespace = os.stat("/proc/self/ns/pid").st_ino if os.path.exists("/proc/self/ns/pid") else 0
    return f"{socket.gethostname()}/{namespace}"


def new_owner() -> str:
    """A name for this process to hold leases under."""
    return f"{_machine()}/{os.getpid()}/{secrets.token_hex(3)}"


def local_holder(step: Step) -> LocalProcess | None:
    """The other process on this machine that holds a step. None if it is free, ours, or held elsewhere."""
    return local_process(step.owner, step.free_at) if step.owner else None


def local_process(name: str, started_by: float) -> LocalProcess | None:
    """The other process on this machine that has this name. None if it is this one, or is elsewhere."""
    if not name.startswith(_machine() + "/"):
        return None
    pid = int(name.split("/")[-2])
    if pid == os.getpid():
        return None
    import psutil

    try:
        process = psutil.Process(pid)
        status = process.status()
        reused_id = process.create_time() > started_by
    except psutil.NoSuchProcess:
        return LocalProcess(pid, alive=False)
    except psutil.Error:
        return None
    if status == psutil.STATUS_ZOMBIE:
        return LocalProcess(pid, alive=False)
    if reused_id:
        return None
    return LocalProcess(pid, alive=True, suspended=status == psutil.STATUS_STOPPED)


def awaiting_replies(tx: Tx, pending: Sequence[Step]) -> dict[int, LocalProcess]:
    """By step, the living processes on this machine that have live calls in flight.

    Only such a process can still record those replies. To take its step over, even after its lease, is to pay twice.
    """
    holders = {}
    for step in pending:
        holder = local_holder(step) if step.kind is StepKind.SEND else None
        if holder is None or not holder.alive:
            continue
        if any(batch.state is BatchState.LIVE for batch in batches.open_in(tx, step.study_id, step.target)):
            holders[step.id] = holder
    return holders
