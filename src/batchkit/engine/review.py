"""The step of a study: project its cost and its end, and decide which conversations the budget admits."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from batchkit.domain.lanes import Lane, StoredShape
from batchkit.domain.loops import LaterNodes
from batchkit.domain.states import UNFINISHED
from batchkit.domain.steps import StepKind
from batchkit.domain.studies import NOTHING_UNTIL_REVIEWED, Allowance, Money, Outlook, StudyRecord
from batchkit.engine import waking
from batchkit.engine.job import Job, Next
from batchkit.engine.policies import budget, caching, deadline, live_flow, passes, prefixes, reply_sizes
from batchkit.engine.policies.budget import Remainder
from batchkit.engine.policies.passes import Forecast
from batchkit.engine.remainders import Pricing
from batchkit.providers import registry
from batchkit.store import calls, lanes, loops, shapes, steps, studies
from batchkit.store.calls import Split, UnfinishedCalls
from batchkit.store.transaction import Tx

_PAUSE_PER_CALL = 1e-4  # Seconds between reviews, since each reads every unfinished call.
_CALLS_PER_GROUP = 100  # Pricing one group of a loop's nodes takes as long as reading so many calls.


@dataclass(frozen=True)
class _Standing:
    """What a review reads."""

    study: StudyRecord
    unfinished: Sequence[UnfinishedCalls]
    lanes: Mapping[int, Lane]
    shapes: Mapping[int, StoredShape]
    money: Money
    forecast: Forecast | None  # Of its loops, if any may end early.


def review(job: Job) -> Next:
    with job.store.read() as tx:
        study = studies.get(tx, job.study.id)
        split: Split = "replicate" if study.budget else None
        later = _later_nodes(job, tx, study)
        standing = _Standing(
            study,
            list(calls.unfinished(tx, study.id, split)),
            {lane.id: lane for lane in lanes.of_study(tx, study.id)},
            {shape.id: shape for shape in shapes.of_study(tx, study.id)},
            studies.money(tx, study.id),
            Forecast(later, loops.gate_counts(tx, study.id, split)) if later else None,
        )
        allowance, outlook = _weigh_money(tx, standing)
    rounds, seconds = _schedule(standing)
    if seconds and standing.forecast:
        seconds *= standing.forecast.share_of_passes(standing.forecast.chance(passes.GUESSED_CHANCE))
    finish_at = None if seconds is None else job.now() + seconds
    if finish_at and study.deadline_at and allowance.can_hurry:
        finish_at = min(finish_at, max(study.deadline_at, job.now()))
    outlook = replace(outlook, finish_at=finish_at, rounds={str(lane_id): left for lane_id, left in rounds.items()})
    outlook = replace(outlook, later_calls=_later_calls(standing))
    rows_read = sum(group.calls for group in standing.unfinished) + sum(group.nodes for group in later)
    if not study.budget:  # Nothing waits for its forecast of a loop's passes, which is slow to price.
        rows_read += _CALLS_PER_GROUP * len(later)
    pause = max(job.runtime.poll_seconds(study), _PAUSE_PER_CALL * rows_read)
    with job.write() as tx:
        if not studies.record_review(tx, study, allowance, outlook, tx.now + pause):
            return Next(tx.now)
        if allowance != study.allowance:
            job.log("budget reviewed", last_rank=allowance.last_rank, projected_usd=outlook.projected_usd)
            waking.wake_lanes(tx, study.id)
        return Next(tx.now + pause) if allowance.measuring else Next()


def _later_nodes(job: Job, tx: Tx, study: StudyRecord) -> list[LaterNodes]:
    """What is behind the study's gates. That is most of its nodes, and only a revision changes it."""
    known, key = job.runtime.later_nodes, (study.id, study.revision)
    if key not in known and loops.any_gated(tx, study.id):
        known[key] = loops.later_nodes(tx, study.id)
    return known.get(key, [])


def _weigh_money(tx: Tx, standing: _Standing) -> tuple[Allowance, Outlook]:
    """What the budget allows, and what the study should cost."""
    study, money = standing.study, standing.money
    is_capped = study.budget_usd is not None and not study.soft_budget
    pricing, replicates = _priced(tx, standing, hit_rate=0 if is_capped else caching.ASSUMED)
    rest = budget.total(replicates)
    projected = money.spent + rest.expected if pricing.all_priced else None
    if study.budget_usd is None or not replicates:
        return Allowance(), Outlook(projected)
    rest.worst += pricing.preflights(standing.unfinished)
    used = money.spent + money.uncertain
    room = study.budget_usd - used
    allowance = replace(_admit(tx, standing, pricing, room, rest), can_hurry=budget.can_hurry(room, rest))
    return allowance, Outlook(projected, used + replicates[0].enough, used + rest.enough)


def _priced(tx: Tx, standing: _Standing, hit_rate: float) -> tuple[Pricing, list[Remainder]]:
    """The rest of the study, by replicate if it has a budget."""
    study, forecast = standing.study, standing.forecast
    pricing = Pricing(study, standing.lanes, standing.shapes, shapes.conditions_met(tx, study.id), forecast, hit_rate)
    return pricing, list(pricing.remainders(standing.unfinished, forecast.open_gates if forecast else ()))


def _admit(tx: Tx, standing: _Standing, pricing: Pricing, room: float, rest: Remainder) -> Allowance:
    study = standing.study
    margin = budget.SOFT_MARGIN if study.soft_budget else budget.MARGIN
    if rest.safely_needs(margin) <= room:
        return Allowance()
    if study.soft_budget and pricing.awaits_trial:
        # Conversations that began only after the trial would go through every round again.
        _, if_it_hits = _priced(tx, standing, prefixes.HOPED)
        if budget.total(if_it_hits).safely_needs(margin) <= room:
            return Allowance()
    gates = loops.gate_counts(tx, study.id, "rank") if standing.forecast else []
    open_gates = [count for count in gates if count.state in UNFINISHED]

    def conversations() -> Iterator[Remainder]:
        return pricing.remainders(calls.unfinished(tx, study.id, "rank"), open_gates)

    allowance = budget.admit(room, margin, conversations, lambda: calls.begun_ranks(tx, study.id, budget.MOST_LISTED))
    if allowance.admits_any and _preflights_will_measure(tx, standing):
        return replace(NOTHING_UNTIL_REVIEWED, measuring=True)
    return allowance


def _preflights_will_measure(tx: Tx, standing: _Standing) -> bool:
    """Whether a lane is about to have its first reply of some kind, in seconds, while no batch is in flight."""
    study = standing.study
    if study.allowance.measuring:
        is_sending = any(step.kind is StepKind.SEND and step.owner for step in steps.pending(tx, [study.id]))
        if not is_sending and tx.now >= study.review_after:  # A lane may lack a key, or a worker. The others go on.
            return False
    elif standing.money.reserved:
        return False
    pools = reply_sizes.pooled(standing.shapes.values())
    for shape_id in {group.shape_id for group in standing.unfinished if group.ready}:
        stored = standing.shapes[shape_id]
        lane = standing.lanes[stored.lane_id]
        if not (stored.verified or pools[shape_id].measured or lane.paused or lane.waiting or lane.strikes):
            return True
    return False


def _later_calls(standing: _Standing) -> dict[str, int]:
    """By lane, the calls that loops are expected to add."""
    by_lane: dict[str, float] = defaultdict(float)
    if forecast := standing.forecast:
        for alike, load in forecast.calls(forecast.chance(passes.GUESSED_CHANCE)).items():
            if alike.certainty != "fallback":
                by_lane[str(standing.shapes[alike.shape_id].lane_id)] += load.calls
    return {lane_id: round(count) for lane_id, count in by_lane.items()}


def _schedule(standing: _Standing) -> tuple[dict[int, int], float | None]:
    """The rounds left in each lane, and the seconds until the last should end, once every lane has shown its pace."""
    rounds: dict[int, int] = {}
    calls_left: Counter[int] = Counter()
    for group in standing.unfinished:
        lane_id = standing.shapes[group.shape_id].lane_id
        rounds[lane_id] = max(rounds.get(lane_id, 0), group.height)
        calls_left[lane_id] += group.calls
    slowest = max((lane.pace.typical_seconds or 0 for lane in standing.lanes.values()), default=0)
    seconds = []
    for lane_id, count in rounds.items():
        lane = standing.lanes[lane_id]
        model = registry.model_of(lane)
        if model.usual_tier(live=lane.live) == "batch":
            seconds.append(count * (lane.pace.typical_seconds or slowest))
        else:
            width = model.host.concurrency or live_flow.DEFAULT_WIDTH
            seconds.append(deadline.live_seconds(calls_left[lane_id], count, lane.live_seconds, width))
    return rounds, max(seconds) if seconds and all(seconds) else None
