"""Making steps due when there may be work for them."""

from batchkit.domain.lanes import Lane
from batchkit.domain.states import CallState
from batchkit.domain.steps import ANYONE, TRUST, StepKind, needs
from batchkit.domain.studies import CallCount, StudyRecord
from batchkit.store import calls, lanes, revisions, steps, studies
from batchkit.store.transaction import Tx


def wake_study(tx: Tx, study_id: int, at: float | None = None, *, except_lane: int | None = None) -> None:
    """Wake whatever may now move: calls may have become ready, and money or room in a queue free."""
    study = studies.get(tx, study_id)
    counts = studies.counts(tx, study_id)
    senders = _senders(tx, study, counts)
    _wake_senders(tx, study, [lane for lane in senders if lane.id != except_lane], at)
    if wake_evaluation(tx, study_id):  # It wakes the review when it has finished.
        return
    in_flight = any(count.state is CallState.SENT for count in counts)
    sure_to_send = bool(senders) and study.allowance.last_rank is None
    # With nothing left that can move, the review is all that the run still waits for.
    urgent = study.allowance.measuring or not (in_flight or sure_to_send)
    wake_review(tx, study_id, tx.now if urgent else max(study.review_after, tx.now))


def wake_lanes(tx: Tx, study_id: int) -> None:
    """Wake each lane that has calls to send."""
    study = studies.get(tx, study_id)
    _wake_senders(tx, study, _senders(tx, study, studies.counts(tx, study_id)), None)


def wake_evaluation(tx: Tx, study_id: int) -> bool:
    """Wake the study's evaluation if any call waits for it, and say whether one does."""
    needed = bool(calls.to_evaluate(tx, study_id, 1))
    if needed:
        steps.wake(tx, study_id, StepKind.EVALUATE, study_id, TRUST if revisions.code(tx, study_id) else ANYONE)
    return needed


def wake_review(tx: Tx, study_id: int, at: float | None = None) -> None:
    steps.wake(tx, study_id, StepKind.REVIEW, study_id, ANYONE, at)


def wake_poll(tx: Tx, study: StudyRecord, lane: Lane, batch_id: int, delay: float = 0.0) -> None:
    steps.wake(tx, study.id, StepKind.POLL, batch_id, needs(study, lane), tx.now + delay)


def _senders(tx: Tx, study: StudyRecord, counts: list[CallCount]) -> list[Lane]:
    """The lanes that have ready calls, and are free to send them."""
    with_ready_calls = {count.lane_id for count in counts if count.state is CallState.READY}
    if study.cancelled or not with_ready_calls:
        return []
    return [lane for lane in lanes.of_study(tx, study.id) if lane.id in with_ready_calls and not lane.paused]


def _wake_senders(tx: Tx, study: StudyRecord, senders: list[Lane], at: float | None) -> None:
    for lane in senders:
        steps.wake(tx, study.id, StepKind.SEND, lane.id, needs(study, lane), max(at or tx.now, lane.not_before))
