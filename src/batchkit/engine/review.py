"""The step of a study: project its cost and its end, and decide which conversations the budget admits."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from batchkit.domain.lanes import ConditionsMet, Lane, StoredShape
from batchkit.domain.loops import GateCount, LaterNodes
from batchkit.domain.states import UNFINISHED
from batchkit.domain.steps import StepKind
from batchkit.domain.studies import NOTHING_UNTIL_REVIEWED, Allowance, Money, Outlook, StudyRecord
from batchkit.engine import waking
from batchkit.engine.job import Job, LaneJob, Next
from batchkit.engine.policies import budget, deadline, live_flow, passes, reply_sizes
from batchkit.engine.policies.budget import Remainder
from batchkit.engine.policies.passes import Forecast
from batchkit.engine.remainders import Pricing
from batchkit.engine.sending import intents
from batchkit.providers import registry
from batchkit.store import calls, lanes, loops, shapes, steps, studies
from batchkit.store.calls import Split, UnfinishedCalls
from batchkit.store.transaction import Tx

_PAUSE_PER_CALL = 1e-4  # Seconds between reviews, since each reads every unfinished call.
_CALLS_PER_GROUP = 100  # Pricing one group of a loop's nodes takes as long as reading so many calls.
_MOST_ADMISSIONS = 20  # In one review, as each may show more calls that cannot be reserved.


@dataclass(frozen=True)
class _Standing:
    """What a review reads."""

    study: StudyRecord
    unfinished: Sequence[UnfinishedCalls]  # By replicate, if the study has a budget.
    lanes: Mapping[int, Lane]
    shapes: Mapping[int, StoredShape]
    conditions: Mapping[int, ConditionsMet]
    money: Money
    forecast: Forecast | None  # Of its loops, if any may end early.

    def pricing(self, *, on_trust: bool) -> Pricing:
        return Pricing(self.study, self.lanes, self.shapes, self.conditions, self.forecast, on_trust=on_trust)

    @property
    def open_gates(self) -> Sequence[GateCount]:
        return self.forecast.open_gates if self.forecast else ()

    @property
    def margin(self) -> float:
        return budget.SOFT_MARGIN if self.study.soft_budget else budget.MARGIN

    @property
    def used(self) -> float:
        return self.money.spent + self.money.uncertain

    @property
    def room(self) -> float:
        """What the budget has left, in USD, with what the calls in flight have reserved."""
        return math.inf if self.study.budget_usd is None else self.study.budget_usd - self.used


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
            shapes.conditions_met(tx, study.id),
            studies.money(tx, study.id),
            Forecast(later, loops.gate_counts(tx, study.id, split)) if later else None,
        )
        allowance, outlook = _weigh_money(job, tx, standing)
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


def _weigh_money(job: Job, tx: Tx, standing: _Standing) -> tuple[Allowance, Outlook]:
    """What the budget allows, and what the study should cost."""
    study, money = standing.study, standing.money
    pricing = standing.pricing(on_trust=False)
    replicates = list(pricing.remainders(standing.unfinished, standing.open_gates))
    rest = budget.total(replicates)
    projected = money.spent + rest.expected if pricing.all_priced else None
    if study.budget_usd is None or not replicates:
        return Allowance(), Outlook(projected)
    rest.worst += pricing.preflights(standing.unfinished)
    allowance = _admit(job, tx, standing, pricing, rest)
    allowance = replace(allowance, can_hurry=budget.can_hurry(standing.room, rest))
    return allowance, Outlook(projected, standing.used + replicates[0].enough, standing.used + rest.enough)


def _admit(job: Job, tx: Tx, standing: _Standing, pricing: Pricing, rest: Remainder) -> Allowance:
    """The conversations to buy next.

    They are chosen from estimates, and a real request may be larger. With nothing in flight, one that cannot be
    reserved would stop the study, so its conversation is then left out.
    """
    if rest.worst <= standing.room:
        return Allowance()
    allowance = Allowance() if _covers(standing, pricing, rest) else _choose(tx, standing, pricing, rest, ())
    stuck: set[int] = set()
    for _ in range(0 if standing.money.reserved else _MOST_ADMISSIONS):
        lane_jobs = [LaneJob(job, lane) for lane in standing.lanes.values()]
        found = {rank for each in lane_jobs for rank in intents.beyond_the_budget(each, tx, allowance)}
        if found <= stuck:
            break
        stuck |= found
        allowance = _choose(tx, standing, pricing, rest, stuck)
    if allowance.last_rank is not None and allowance.admits_any and _preflights_will_measure(tx, standing):
        return replace(NOTHING_UNTIL_REVIEWED, measuring=True)
    return allowance


def _covers(standing: _Standing, pricing: Pricing, rest: Remainder) -> bool:
    """Whether the budget safely covers every conversation."""
    if standing.study.soft_budget:  # It takes more on trust, since those that begin later go through every round again.
        if pricing.trust_matters:
            rest = budget.total(standing.pricing(on_trust=True).remainders(standing.unfinished, standing.open_gates))
        if any(lane.pace.typical_seconds for lane in standing.lanes.values()):  # A batch has been its sample.
            rest = replace(rest, generous=(rest.generous + rest.hopeful) / 2)
    return rest.safely_needs(standing.margin) <= standing.room


def _choose(tx: Tx, standing: _Standing, pricing: Pricing, rest: Remainder, stuck: Collection[int]) -> Allowance:
    """The conversations that fit, but for those whose ranks are `stuck`."""
    study = standing.study
    gates = loops.gate_counts(tx, study.id, "rank") if standing.forecast else []
    open_gates = [count for count in gates if count.state in UNFINISHED]

    def conversations(priced_by: Pricing) -> Iterator[Remainder]:
        for each in priced_by.remainders(calls.unfinished(tx, study.id, "rank"), open_gates):
            yield replace(each, worst=math.inf, headroom=math.inf) if each.rank in stuck else each

    allowance = budget.admit(standing.room, standing.margin, lambda: conversations(pricing))
    if not allowance and pricing.trust_matters:  # There is no room for a rare call. Those that should need none go on.
        trusting = standing.pricing(on_trust=True)
        allowance = budget.admit(standing.room, standing.margin, lambda: conversations(trusting))
    if allowance:
        return allowance
    # None is expected to finish, but estimates err. Those that have begun go as far as they can.
    ranks = calls.begun_ranks(tx, study.id, budget.MOST_LISTED)
    if not ranks and rest.hopeful <= standing.room:  # The money covers the rest, and only a reservation is in doubt.
        ranks = sorted(pick.rank for lane_id in standing.lanes for pick in calls.ready(tx, lane_id, 1, None))[:1]
    return Allowance(last_rank=0, also=tuple(rank for rank in ranks if rank not in stuck))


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
