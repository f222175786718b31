"""What a person does to a study: submit, resume, cancel, retry and settle."""

from collections.abc import Mapping
from importlib.metadata import version

from batchkit.domain.lanes import SharedInput
from batchkit.domain.states import UNFINISHED, BatchState, CancelReason
from batchkit.domain.studies import NOTHING_UNTIL_REVIEWED, Allowance, Budget, Execution, RevisionRecord, StudyRecord
from batchkit.engine import waking
from batchkit.engine.graph import advance
from batchkit.engine.packs import takeover
from batchkit.engine.planning import plan
from batchkit.engine.planning.proposal import Proposal
from batchkit.engine.planning.trial import require_finished
from batchkit.engine.policies.retries import Loss
from batchkit.engine.recording import failures
from batchkit.errors import InputError
from batchkit.grid.compile.graph import Target
from batchkit.providers import registry
from batchkit.providers.failures import Failure
from batchkit.store import (
    attempts,
    batches,
    calls,
    lanes,
    replacing,
    revisions,
    same_verdicts,
    shapes,
    steps,
    studies,
    transcript_files,
    transitions,
    trials,
)
from batchkit.store.database import Store
from batchkit.store.revise import Reviser
from batchkit.store.transaction import Tx

_GIVEN_UP = Loss(Failure("missing", "The batch was given up with `batchkit settle`."), maybe_billed=True, by_user=True)


def submit(store: Store, proposal: Proposal, shared_input: Mapping[Target, Mapping[str, SharedInput]]) -> int:
    """Record a planned proposal, in one transaction, and return the study's id."""
    with store.write() as tx:
        study_id = studies.ensure(tx, proposal.name)
    with store.write(study_id) as tx:
        study = studies.get(tx, study_id)
        if proposal.study:
            takeover.take_over(tx, study)
        execution = Execution(**proposal.design.grid.execution.model_dump())
        new_deadline = execution.deadline != study.execution.deadline
        if not study.revision or revisions.get(tx, study).digest != proposal.digest:
            if study.revision != (proposal.study.revision if proposal.study else 0):
                raise InputError(f"{study.name} was revised by someone else since this plan was made. Submit again.")
            # A deadline left over from earlier work, such as a pilot, would send the new calls live at twice the price.
            unfinished = any(count.state in UNFINISHED for count in studies.counts(tx, study_id))
            new_deadline |= not unfinished or (study.deadline_at or 0) < tx.now
            _revise(tx, study, proposal)
        shapes.set_shared(tx, study_id, shared_input)
        if new_deadline:
            studies.set_deadline(tx, study_id, tx.now + execution.deadline if execution.deadline else None)
        studies.set_execution(tx, study_id, execution)
        studies.set_budget(tx, study_id, proposal.budget)
        _undo_cancel(tx, study)
        _restart(tx, study)
    return study_id


def _revise(tx: Tx, study: StudyRecord, proposal: Proposal) -> None:
    """Store a new revision, and cancel the batches that hold nothing that it wants."""
    reviser = Reviser(tx, study, study.revision + 1, proposal.existing, has_draws=bool(proposal.design.grid.draws))
    for movable in reviser.write(proposal.parts(to_store=True)):
        advance.advance(tx, movable)
    if study.revision:  # One that an earlier revision left waiting may have missed what it waited for.
        advance.advance(tx, replacing.waiting_successors(tx, study.id))
        advance.advance(tx, same_verdicts.waiting_among_arms(tx, study.id))
    for batch in batches.open_in(tx, study.id):
        if not any(call.wanted for call in calls.in_batch(tx, batch.id)):
            batches.ask_cancel(tx, batch.id, CancelReason.UNWANTED)
    _record(tx, study, proposal, reviser)


def start_trial(store: Store, proposal: Proposal) -> int:
    """Record a planned trial, in one transaction, and return its number."""
    assert proposal.study
    with store.write(proposal.study.id) as tx:
        study = studies.get(tx, proposal.study.id)
        if study.revision != proposal.study.revision:
            raise InputError(f"{study.name} was revised by someone else since this plan was made. Try again.")
        require_finished(tx, study.id, study.name)
        takeover.take_over(tx, study)
        writer = trials.TrialWriter(tx, study, proposal.existing)
        for movable in writer.write_trial(proposal.blocks()):
            advance.advance(tx, movable)
        advance.advance(tx, same_verdicts.waiting_among_arms(tx, study.id))
        _record(tx, study, proposal, writer)
        if study.budget_usd is not None:
            studies.set_allowance(tx, study.id, NOTHING_UNTIL_REVIEWED)
        _undo_cancel(tx, study)
        _restart(tx, study)
    return writer.number


def end_trial(store: Store, study_id: int) -> None:
    """Stop wanting the calls of any trial."""
    with store.write(study_id) as tx:
        trials.end(tx, study_id)


def _record(tx: Tx, study: StudyRecord, proposal: Proposal, reviser: Reviser) -> None:
    """Keep the grid and the data of what has just been written."""
    revision = RevisionRecord(
        number=reviser.number,
        created_at=tx.now,
        version=version("batchkit"),
        digest=proposal.digest,
        answered_before=attempts.replies_bought(tx, study.id),
        conversations=reviser.conversations,
        pilot=proposal.pilot,
        existing=proposal.existing,
        factors=proposal.design.recorded,
        grid=proposal.design.grid.dump(),
    )
    revisions.add(tx, study.id, revision, proposal.design.stored_data(), proposal.design.code)
    if rows := proposal.design.imported_rows:
        transcript_files.keep(tx, study.id, rows.spool)


def resume(store: Store, study_id: int, budget: Budget | None = None) -> None:
    """Lift any pause or cancel. `budget` is the study's total from now on."""
    with store.write(study_id) as tx:
        study = studies.get(tx, study_id)
        takeover.take_over(tx, study)
        if budget is not None:
            _require_prices(tx, study_id)
            studies.set_budget(tx, study_id, budget)
        _undo_cancel(tx, study)
        _restart(tx, study)


def _require_prices(tx: Tx, study_id: int) -> None:
    in_use = {count.lane_id for count in studies.counts(tx, study_id)}
    unpriced = {
        lane.model_id
        for lane in lanes.of_study(tx, study_id)
        if lane.id in in_use and not registry.model_of(lane).price("standard")
    }
    if unpriced:
        raise plan.unpriced_error(sorted(unpriced))


def cancel(store: Store, study_id: int) -> None:
    """Stop buying, and have the batches in flight cancelled. Their finished calls are still collected."""
    with store.write(study_id) as tx:
        studies.set_cancelled(tx, study_id, True)
        for batch in batches.open_in(tx, study_id):
            batches.ask_cancel(tx, batch.id, CancelReason.USER)
        _wake_everything(tx, study_id)


def retry(store: Store, study_id: int) -> None:
    """Give failed calls, and those that they block, a new start."""
    with store.write(study_id) as tx:
        failed = calls.failed(tx, study_id)
        transitions.unblock(tx, study_id)
        advance.advance(tx, failed)
        transitions.recount(tx, study_id)
        _restart(tx, studies.get(tx, study_id))


def settle(store: Store, study_id: int, batch_id: int) -> None:
    """Give up a batch that cannot be found or collected. Its calls are bought again, unless the study is cancelled."""
    with store.write(study_id) as tx:
        study = studies.get(tx, study_id)
        batch = next((batch for batch in batches.open_in(tx, study_id) if batch.id == batch_id), None)
        if batch is None or not (batch.problem or batch.state is BatchState.UNKNOWN):
            listing = f"`batchkit status {study.name}` lists them."
            raise InputError(f"{study.name} has no unsettled batch {batch_id}. {listing}")
        failures.close(tx, batch_id, failures.for_all(_GIVEN_UP))
        _restart(tx, study)


def clock_went_back(store: Store, study_id: int) -> None:
    """End every wait. Each was timed by the clock as it was, and would last that much longer."""
    with store.write(study_id) as tx:
        studies.allow_review(tx, study_id)
        lanes.end_waits(tx, study_id)
        steps.make_all_due(tx, study_id)


def _undo_cancel(tx: Tx, study: StudyRecord) -> None:
    if study.cancelled:
        for batch in batches.open_in(tx, study.id):
            batches.withdraw_cancel(tx, batch.id)
        studies.set_cancelled(tx, study.id, False)


def _restart(tx: Tx, before: StudyRecord) -> None:
    """Lift every pause, but not a cancel. `before` is the study as it was when this transaction began."""
    study = studies.get(tx, before.id)
    if (study.budget, study.revision) != (before.budget, before.revision):
        studies.set_allowance(tx, study.id, Allowance() if study.budget_usd is None else NOTHING_UNTIL_REVIEWED)
    if study.deadline_at is not None and study.deadline_at < tx.now:  # Live calls, at twice the price, cannot meet it.
        studies.set_deadline(tx, study.id, None)
    studies.allow_review(tx, study.id)
    lanes.restart_all(tx, study.id)
    if any(count.state in UNFINISHED for count in studies.counts(tx, study.id)):
        studies.forget_notice(tx, study.id)
    _wake_everything(tx, study.id)


def _wake_everything(tx: Tx, study_id: int) -> None:
    study = studies.get(tx, study_id)
    if study.dormant:
        remedy = f"`batchkit resume {study.name}` takes it over."
        raise InputError(f"{study.name} came from a pack, and this store does not run it. {remedy}")
    steps.make_all_due(tx, study_id)
    waking.wake_evaluation(tx, study_id)
    waking.wake_lanes(tx, study_id)
    waking.wake_review(tx, study_id)
