"""Having ready calls wait for others that are about to join them, or they would go on in many small batches."""

from collections.abc import Sequence

from batchkit.domain.batches import Batch
from batchkit.domain.lanes import Lane
from batchkit.domain.states import BEING_EVALUATED, CallState
from batchkit.domain.studies import CallCount
from batchkit.engine.job import LaneJob, Next
from batchkit.providers import registry
from batchkit.store import calls, lanes, revisions, studies
from batchkit.store.transaction import Tx

_BRIEFLY = 2  # Polls.
_FOR_ACTORS = 20  # Polls, or else this share of the time that a batch takes, if that is longer:
_SHARE_OF_A_BATCH = 0.25


def hold(job: LaneJob, ready: int, in_flight: Sequence[Batch]) -> Next | None:
    """When to look again, or None if the lane's ready calls should go now."""
    with job.store.read() as tx:
        counts = studies.counts(tx, job.study.id)
        actors_are_writing = _live_actors_are_writing(job, tx, counts)
    being_evaluated = any(count.lane_id == job.lane.id and count.state in BEING_EVALUATED for count in counts)
    large_batch_may_end = 10 * ready <= sum(batch.size for batch in in_flight)
    if not (being_evaluated or large_batch_may_end or actors_are_writing):
        return None
    since = job.lane.held_since
    if since is None:
        with job.write() as tx:
            lanes.start_holding(tx, job.lane.id)
            since = tx.now
    poll = job.timing.poll
    longest = _BRIEFLY * poll
    if actors_are_writing:
        longest = max(_FOR_ACTORS * poll, _SHARE_OF_A_BATCH * (job.lane.pace.typical_seconds or 0))
    return Next(min(since + longest, job.now() + _BRIEFLY * poll)) if since + longest > job.now() else None


def _live_actors_are_writing(job: LaneJob, tx: Tx, counts: Sequence[CallCount]) -> bool:
    """Whether more of the lane's turns are about to get their messages, in a study with actors.

    Counts do not tell an actor's calls from a judge's, which may be what ends a loop, so both are waited for.
    """
    has_turns = any(count.lane_id == job.lane.id and count.turn for count in counts)
    beside_turns = {count.lane_id for count in counts if not count.turn and count.lane_id != job.lane.id}
    if not (has_turns and beside_turns):
        return False
    live = [lane for lane in lanes.of_study(tx, job.study.id) if lane.id in beside_turns and _is_live(lane)]
    if not (live and revisions.get(tx, job.study).grid.get("actors")):
        return False
    live_ids = {lane.id for lane in live if not lane.paused}
    if any(count.lane_id in live_ids and count.state is CallState.SENT for count in counts):
        return True
    any_ready = any(calls.ready(tx, lane_id, 1, job.study.allowance) for lane_id in live_ids)
    return any_ready or bool(calls.to_evaluate(tx, job.study.id, 1))


def _is_live(lane: Lane) -> bool:
    return registry.model_of(lane).usual_tier(live=lane.live) != "batch"
