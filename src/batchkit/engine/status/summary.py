"""A study's status."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from batchkit.domain.batches import Batch
from batchkit.domain.lanes import Lane
from batchkit.domain.states import BatchState, CallState
from batchkit.domain.status import BatchStatus, CallTally, FailureStatus, ModelStatus, Status, Stop, TurnTally
from batchkit.domain.studies import CallCount, StudyRecord
from batchkit.engine.status import explanations, snapshot
from batchkit.engine.status.snapshot import Snapshot
from batchkit.jsonio import Json
from batchkit.providers import registry
from batchkit.store import calls, ids, revisions, studies
from batchkit.store.transaction import Tx


def status(tx: Tx, study: StudyRecord, *, cluster: bool = False) -> Status:
    """Where a study stands. With `cluster`, it also says when no scheduler or no suitable worker is alive."""
    seen = snapshot.take(tx, study, cluster=cluster)
    revision, money = revisions.get(tx, study), studies.money(tx, study.id)
    totals = [lane.totals for lane in seen.lanes.values()]
    unpriced = sum(total.unpriced for total in totals)
    projected = study.outlook.projected_usd if seen.unfinished else money.spent
    finish_at = study.outlook.finish_at if seen.activity == "running" else None
    return Status(
        study=study.name,
        simulated=study.simulated,
        state=seen.state,
        activity=seen.activity,
        cancelled=study.cancelled,
        revision=study.revision,
        pilot=revision.pilot,
        conversations=revision.conversations,
        created_at=study.created_at,
        calls=tally(seen.counts),
        cost_usd=None if unpriced else money.spent,
        known_cost_usd=money.spent,
        unpriced_replies=unpriced,
        reserved_usd=money.reserved,
        uncertain_usd=money.uncertain,
        budget_usd=study.budget_usd,
        budget_hard=not study.soft_budget,
        projected_usd=None if unpriced else projected,
        saved_usd={
            "batching": sum(total.saved_batching_usd for total in totals),
            "caching": sum(total.saved_caching_usd for total in totals),
            "sharing": sum(total.saved_sharing_usd for total in totals),
        },
        finish_at=finish_at if finish_at and finish_at > seen.now else None,
        deadline_at=study.deadline_at,
        models=_models(seen, revision.grid.get("models", [])),
        batches=[_batch(seen, batch) for batch in seen.open_batches if batch.state is not BatchState.LIVE],
        live_calls=sum(batch.state is BatchState.LIVE for batch in seen.open_batches),
        failures=_failures(tx, seen),
        stops=[Stop(cause=cause, conversations=count) for cause, count in calls.stops(tx, study.id)],
        waiting_for=explanations.waiting_for(seen),
        warnings=explanations.warnings(seen),
    )


def tally(counts: Iterable[CallCount]) -> CallTally:
    by_state: Counter[CallState] = Counter()
    for count in counts:
        by_state[count.state] += count.calls
    return CallTally(
        total=by_state.total() - by_state[CallState.SKIPPED] - by_state[CallState.STOPPED],
        done=by_state[CallState.DONE] + by_state[CallState.SILENT],
        failed=by_state[CallState.FAILED],
        blocked=by_state[CallState.BLOCKED],
        in_flight=by_state[CallState.SENT],
        ready=by_state[CallState.READY],
        waiting=by_state[CallState.WAITING] + by_state[CallState.RENDERING] + by_state[CallState.READING],
        skipped=by_state[CallState.SKIPPED],
        stopped=by_state[CallState.STOPPED],
    )


def by_turn(counts: Iterable[CallCount]) -> list[TurnTally]:
    """A tally for each turn."""
    grouped = defaultdict(list)
    for count in counts:
        if count.turn:
            grouped[count.turn].append(count)
    return [TurnTally(turn=turn, **tally(grouped[turn])) for turn in sorted(grouped)]


def _models(seen: Snapshot, listed: Sequence[Json]) -> list[ModelStatus]:
    """The models that the latest revision uses, or that an earlier one has paid for."""
    by_model = defaultdict(list)
    for lane in seen.lanes.values():
        by_model[lane.model_id].append(lane)
    in_use = {count.lane_id for count in seen.counts}
    return [
        _model(seen, own, [entry.get("as") or model_id for entry in listed if entry["id"] == model_id])
        for model_id, own in by_model.items()
        if any(lane.id in in_use or lane.totals.cost_usd for lane in own)
    ]


def _model(seen: Snapshot, own: Sequence[Lane], labels: list[str]) -> ModelStatus:
    lane_ids = {lane.id for lane in own}
    counts = [count for count in seen.counts if count.lane_id in lane_ids]
    in_flight = [batch for batch in seen.open_batches if batch.lane_id in lane_ids]
    return ModelStatus(
        model=own[0].model_id,
        labels=labels,
        calls=tally(counts),
        turns=tally(count for count in counts if count.turn),
        by_turn=by_turn(counts),
        batches=sum(lane.batches for lane in own),
        batches_in_flight=sum(batch.state is not BatchState.LIVE for batch in in_flight),
        cost_usd=None if any(lane.totals.unpriced for lane in own) else sum(lane.totals.cost_usd for lane in own),
        paused=next((lane.paused for lane in own if lane.paused), None),
    )


def _batch(seen: Snapshot, batch: Batch) -> BatchStatus:
    lane = seen.lanes[batch.lane_id]
    batch_api = registry.host(lane.provider, lane.endpoint).batches
    return BatchStatus(
        id=batch.id,
        provider_id=batch.remote_id,
        model=lane.model_id,
        state="cancelling" if batch.cancel and batch.state is BatchState.RUNNING else batch.state.value,
        calls=batch.size,
        finished=batch.finished if batch_api and batch_api.shows_progress else None,
        age_seconds=seen.now - batch.created_at,
        problem=batch.problem,
        overdue=seen.is_overdue(batch),
        polled_at=batch.polled_at,
    )


def _failures(tx: Tx, seen: Snapshot) -> list[FailureStatus]:
    return [
        FailureStatus(
            model=seen.lanes[failure.lane_id].model_id if failure.lane_id else None,
            error=failure.error,
            calls=failure.calls,
            call=ids.shown(failure.first_call),
        )
        for failure in calls.failures(tx, seen.study.id)
    ]
