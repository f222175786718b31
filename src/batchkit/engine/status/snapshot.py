"""All that a status is made from. Only small tables are read, so it is as quick at a million calls as at ten."""

from dataclasses import dataclass

from batchkit.domain.batches import Batch
from batchkit.domain.lanes import Lane
from batchkit.domain.states import NOT_SENT, BatchState, CallState
from batchkit.domain.status import Activity, StudyState
from batchkit.domain.steps import ClusterProcess, Step, StepKind
from batchkit.domain.studies import CallCount, StudyRecord
from batchkit.engine import processes
from batchkit.engine.status.attendance import is_attended
from batchkit.store import batches, lanes, steps, studies, workers
from batchkit.store.transaction import Tx

OVERDUE_SECONDS = 24 * 3600  # Every provider means to finish a batch within a day.
_LATE_SECONDS = 60  # By which a study may miss its expected end, which is only an estimate.


@dataclass(frozen=True)
class Snapshot:
    now: float
    study: StudyRecord
    lanes: dict[int, Lane]
    counts: list[CallCount]
    open_batches: list[Batch]
    pending: list[Step]
    suspended: dict[int, int]  # By step, the id of the suspended process on this machine that holds it.
    cluster: list[ClusterProcess] | None  # The living processes, if it runs on a cluster.
    attended: bool  # Whether any process is working on it.

    @property
    def unfinished(self) -> bool:
        to_come = (*NOT_SENT, CallState.READING)
        return bool(self.open_batches) or any(count.state in to_come for count in self.counts)

    @property
    def state(self) -> StudyState:
        can_move = any(not step.stuck and step.id not in self.suspended for step in self.pending)
        tidying = any(step.kind in (StepKind.POLL, StepKind.EVALUATE) for step in self.pending)
        if can_move and (self.unfinished or tidying):
            return "running"
        if not self.unfinished:
            return "done"
        return "cancelled" if self.study.cancelled else "paused"

    @property
    def activity(self) -> Activity:
        if self.state != "running":
            return self.state
        if not self.attended:
            return "unattended"
        is_late = self.missed_end is not None or any(map(self.is_overdue, self.open_batches))
        return "late" if is_late else "running"

    @property
    def missed_end(self) -> float | None:
        """The time by which it was expected or due to end, if it is running well past that."""
        ends = [end for end in (self.study.outlook.finish_at, self.study.deadline_at) if end is not None]
        if self.state != "running" or not self.unfinished or not ends:
            return None
        return min(ends) if self.now > min(ends) + _LATE_SECONDS else None

    def is_overdue(self, batch: Batch) -> bool:
        return batch.state is BatchState.RUNNING and self.now - batch.created_at > OVERDUE_SECONDS


def take(tx: Tx, study: StudyRecord, *, cluster: bool) -> Snapshot:
    pending = steps.pending(tx, [study.id])
    holders = {} if cluster else processes.awaiting_replies(tx, pending)
    alive = workers.alive(tx) if cluster else None
    return Snapshot(
        now=tx.now,
        study=study,
        lanes={lane.id: lane for lane in lanes.of_study(tx, study.id)},
        counts=studies.counts(tx, study.id),
        open_batches=batches.open_in(tx, study.id),
        pending=pending,
        suspended={step_id: holder.pid for step_id, holder in holders.items() if holder.suspended},
        cluster=alive,
        attended=bool(pending) and is_attended(pending, workers.runners(tx, study.id), alive, tx.now),
    )
