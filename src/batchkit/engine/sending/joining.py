"""Joining the samples of one question into one request for several answers, whose prompt is billed once."""

from collections import defaultdict
from collections.abc import Sequence

from batchkit.domain.calls.kinds import KINDS
from batchkit.engine import tickets
from batchkit.engine.job import LaneJob
from batchkit.store import ids, shapes, sharing_nodes
from batchkit.store.calls import Ready


def joined(job: LaneJob, picks: Sequence[Ready]) -> dict[int, list[Ready]]:
    """By the id of a call, the others of `picks` that its request can answer too, in the order of their ids."""
    if job.lane.dialect.answers_singly or job.model.most_answers(job.lane.api) == 1:
        return {}
    with job.store.read() as tx:
        stored = shapes.of_study(tx, job.study.id)
        nodes = sharing_nodes.beside_turns(tx, {ids.node_of(pick.id) for pick in picks})
    most_answers = {each.id: job.model.most_answers(each.api, each.shape) for each in stored}
    alike = defaultdict(list)
    for pick in picks:
        node = nodes.get(ids.node_of(pick.id))
        if node and not pick.step and not KINDS[node.kind].writes_prose:
            asks = (node.kind, node.shape_id, node.prompt_id, node.parent_id, *(node.quotes or ()))
            alike[asks, ids.replicate_of(pick.id)].append(pick)
    others: dict[int, list[Ready]] = {}
    for samples in alike.values():
        first, *rest = sorted(samples)
        for pick in rest:
            own = others.setdefault(first.id, [])
            if len(own) + 1 < most_answers[first.shape_id] and tickets.can_name(first.id, pick.id):
                own.append(pick)
            else:
                first = pick
    return others


def affordable(others: list[Ready], each_usd: float, money: float) -> list[Ready]:
    """As many of the `others` as the money covers."""
    return [other for count, other in enumerate(others, 1) if count * each_usd <= money]
