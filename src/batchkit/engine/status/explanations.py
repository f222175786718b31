"""What a study waits for, and what a person should know about it, in words."""

from collections.abc import Iterator, Sequence

from batchkit.domain.batches import Batch
from batchkit.domain.states import UNFINISHED, BatchState, CallState
from batchkit.domain.steps import SIMULATOR, TRUST, ClusterProcess
from batchkit.domain.studies import Dormant, StudyRecord
from batchkit.engine.policies import deadline
from batchkit.engine.status.snapshot import OVERDUE_SECONDS, Snapshot
from batchkit.providers import names
from batchkit.units import duration, usd, utc_time


def waiting_for(seen: Snapshot) -> list[str]:
    """Each reason that the study is not moving, or not fully."""
    name = seen.study.name
    if seen.study.dormant:
        return [_dormant(name, seen.study.dormant)] if seen.unfinished else []
    reasons = [_suspended(name, pid) for pid in seen.suspended.values()]
    if seen.state == "running" and not seen.suspended:
        reasons += _unattended(seen)
    reasons += _lanes(seen)
    reasons += _batches(seen)
    if any(step.stuck and step.needs == TRUST for step in seen.pending):
        reasons.append(f"Its Python files are not trusted here. Read them, then run `batchkit resume {name} --trust`.")
    if _stopped_by_budget(seen):
        reasons.append(_budget(seen.study))
    if seen.state == "cancelled":
        reasons.append(f"It was cancelled. `batchkit resume {name}` carries on.")
    if seen.activity == "late" and seen.missed_end is not None and not reasons:
        reasons.append(_late(seen, seen.missed_end))
    return list(dict.fromkeys(reasons))


def warnings(seen: Snapshot) -> list[str]:
    """What changes the meaning or the price of the study, though nothing waits for it."""
    found = []
    for lane in seen.lanes.values():
        if names.substituted(lane.model, lane.served_model):
            found.append(f"{lane.model_id} is being answered by another model, {lane.served_model}.")
    for lane in seen.lanes.values():
        if lane.totals.history_dropped:
            found.append(
                f"{lane.model_id} seems to drop the start of long conversations: it counted fewer input tokens as the "
                "history grew. Raise the server's context window. `batchkit report` counts those turns."
            )
    if seen.unfinished and deadline.missed(seen.study.execution.deadline, seen.study.deadline_at, seen.now):
        found.append("The deadline has passed, so the remaining calls go by batch, at the batch price.")
    return list(dict.fromkeys(found))


def _dormant(name: str, dormant: Dormant) -> str:
    how = "while it was running" if dormant.was_running else "unfinished"
    return (
        f"It was packed {how}, {utc_time(dormant.packed_at)}, and this store does not run it. `batchkit resume {name}` "
        "takes it over, on your keys. If it carries on in the other store too, both pay for the calls that are left."
    )


def _suspended(name: str, pid: int) -> str:
    return (
        f"Process {pid} on this machine holds live calls of this study, and is suspended. Continue it with `fg` in its "
        f"terminal or `kill -CONT {pid}`. Or end it with `kill -9 {pid}` and run `batchkit resume {name}`, which "
        "pays for those calls again."
    )


def _lanes(seen: Snapshot) -> Iterator[str]:
    if seen.study.cancelled:
        return
    for lane_id in sorted({count.lane_id for count in seen.counts if count.state in UNFINISHED}):
        lane = seen.lanes[lane_id]
        if lane.paused:
            yield f"{lane.provider} is paused: {lane.paused}"
        elif lane.waiting and seen.state == "running":
            yield f"{lane.model_id}: {lane.waiting}"


def _batches(seen: Snapshot) -> Iterator[str]:
    name = seen.study.name
    for batch in seen.open_batches:
        settle = f"As a last resort, `batchkit settle {name} {batch.id}` gives it up and buys its calls again."
        if batch.problem:
            yield f"Batch {batch.id} ({batch.remote_id or batch.label}): {batch.problem} {settle}"
        elif batch.state is BatchState.UNKNOWN:
            yield f"Batch {batch.id} may or may not have been created, and is being looked for. {settle}"
        elif seen.is_overdue(batch):
            yield _overdue(name, batch)


def _overdue(name: str, batch: Batch) -> str:
    sent = f"Batch {batch.id} ({batch.remote_id}) is overdue: it was sent {utc_time(batch.created_at)}"
    if batch.polled_at is None:
        return f"{sent} and never polled, so it may have ended since."
    if batch.polled_at - batch.created_at < OVERDUE_SECONDS:
        return f"{sent} and last polled {utc_time(batch.polled_at)}, so it may have ended since."
    return (
        f"{sent}, and had not ended at the last poll, {utc_time(batch.polled_at)}. To stop waiting for it and send its "
        f"calls again, run `batchkit cancel {name}` and then `batchkit resume {name}`."
    )


def _stopped_by_budget(seen: Snapshot) -> bool:
    """Whether the study stands still though a lane is free to send, which only the budget explains."""
    if seen.state != "paused" or seen.suspended or seen.study.budget_usd is None:
        return False
    return any(count.state is CallState.READY and not seen.lanes[count.lane_id].paused for count in seen.counts)


def _budget(study: StudyRecord) -> str:
    next_replicate, enough = study.outlook.next_replicate_usd, study.outlook.enough_usd
    needed = f"about {usd(enough)} for all" if enough else "higher"
    if next_replicate and usd(next_replicate) != usd(enough):
        needed = f"about {usd(next_replicate)} for the next whole replicate, and {needed}"
    why = "" if study.soft_budget else " A hard cap must have room for the worst case of each call."
    return (
        f"The budget of {usd(study.budget_usd)} covers no more.{why} The total would have to be {needed}. "
        f"Run `batchkit resume {study.name} --budget USD{' --soft' * study.soft_budget}`."
    )


def _late(seen: Snapshot, end: float) -> str:
    missed = "Its deadline was" if end == seen.study.deadline_at else "It was expected to finish by"
    running = [batch for batch in seen.open_batches if batch.state is BatchState.RUNNING]
    if not running:
        return f"{missed} {utc_time(end)}."
    oldest = duration(seen.now - min(batch.created_at for batch in running))
    return f"{missed} {utc_time(end)}. The oldest batch in flight has been at its provider for {oldest}."


def _unattended(seen: Snapshot) -> list[str]:
    if seen.cluster is None:
        advice = f"`batchkit resume {seen.study.name}` carries on."
    elif absent := list(_absent(seen, seen.cluster)):
        return absent
    else:
        advice = "Its steps are due, but no worker has taken them. `batchkit workers` shows what each is doing."
    return [] if seen.attended else [f"No process is working on it. {advice}"]


def _absent(seen: Snapshot, alive: Sequence[ClusterProcess]) -> Iterator[str]:
    served = {need for process in alive if process.role == "worker" for need in process.serves}
    if not any(process.role == "scheduler" for process in alive):
        yield "No scheduler is alive. Start one with `batchkit scheduler`."
    if not served:
        yield "No worker is alive. Start one with `batchkit worker`."
        return
    for need in sorted({step.needs for step in seen.pending} - served):
        if need == TRUST:
            yield "It has Python files, and no worker that is alive was started with `batchkit worker --trust`."
            continue
        lack = "a simulator" if need == SIMULATOR else f"the key for {need.removeprefix('endpoint.')}"
        yield f"No worker that is alive has {lack}."
