"""Whether any process is working on a study that could move."""

from collections.abc import Sequence

from batchkit.domain.steps import ClusterProcess, Step
from batchkit.engine import processes

_TO_START_SECONDS = 10  # A runner takes up a step that is due well within this time.
_TO_QUEUE_SECONDS = 300  # So does a cluster, unless its workers are all busy or its broker is down.


def is_attended(
    pending: Sequence[Step], runners: Sequence[ClusterProcess], cluster: Sequence[ClusterProcess] | None, now: float
) -> bool:
    """`runners` are those that took the study up, alive or not. `cluster` has the living processes, if it has one."""
    if any(step.owner and _is_working(step.owner, step.free_at, now) for step in pending):
        return True
    if any(_is_working(runner.name, runner.alive_until, now) for runner in runners):
        return True
    waited = max((now - step.free_at for step in pending if step.due), default=0)
    if cluster is None:
        has_lost_its_process = bool(runners) or any(step.owner for step in pending)
        return not has_lost_its_process and waited <= _TO_START_SECONDS
    served = {need for process in cluster if process.role == "worker" for need in process.serves}
    has_scheduler = any(process.role == "scheduler" for process in cluster)
    can_run = has_scheduler and any(step.needs in served and not step.stuck for step in pending)
    return can_run and waited <= _TO_QUEUE_SECONDS


def _is_working(name: str, alive_until: float, now: float) -> bool:
    """A process on this machine is looked at, and so is known to be gone before its time is up."""
    if alive_until <= now:
        return False
    local = processes.local_process(name, alive_until)
    return local is None or (local.alive and not local.suspended)
