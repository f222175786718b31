"""What the store already holds of the nodes that a grid expands to."""

from collections.abc import Collection, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

from sqlalchemy import ScalarSelect, func, select

from batchkit.store import ids
from batchkit.store.tables import attempts, calls, nodes
from batchkit.store.transaction import Tx

_CALLS_AT_ONCE = 50_000


class KnownNode(NamedTuple):
    id: int
    stored: int  # It has calls for all replicates up to this. Under `draws` it may have some later ones too.
    shape_id: int | None


_known = partial(tuple.__new__, KnownNode)  # Quicker than the class itself.


class NodeProgress(NamedTuple):
    """Those calls of one node that are in the same state."""

    node_id: int
    state: str
    wanted: bool  # By the latest revision.
    calls: int
    cost_usd: float


def by_key(tx: Tx, study_id: int, keys: Collection[bytes]) -> dict[bytes, KnownNode]:
    """The study's nodes that have these keys."""
    query = select(nodes.c.key, nodes.c.id, nodes.c.stored, nodes.c.shape_id)
    query = query.where(nodes.c.study_id == study_id, tx.among_keys(nodes.c.key, keys))
    return {row[0]: _known(row[1:]) for row in tx.raw(query)}


def existing(tx: Tx, call_ids: Iterator[int]) -> set[int]:
    """Those of these calls that the store has."""
    found: set[int] = set()
    while chunk := list(islice(call_ids, _CALLS_AT_ONCE)):
        found.update(row[0] for row in tx.all(select(calls.c.id).where(tx.among(calls.c.id, chunk))))
    return found


def progress(tx: Tx, call_ids: Iterator[int]) -> Iterator[NodeProgress]:
    """How far these calls have got, node by node."""
    group = (calls.c.node_id, calls.c.state, calls.c.wanted)
    query = select(*group, func.count(), func.coalesce(func.sum(_cost_of_call()), 0.0)).group_by(*group)
    while chunk := list(islice(call_ids, _CALLS_AT_ONCE)):
        yield from map(NodeProgress._make, tx.raw(query.where(tx.among(calls.c.id, chunk))))


def cost_of_wanted(tx: Tx, study_id: int) -> float:
    """What the calls of the latest revision have cost, in USD."""
    query = select(func.sum(_cost_of_call())).where(calls.c.id.between(*ids.calls(study_id)), calls.c.wanted)
    return float(tx.scalar(query) or 0)


def _cost_of_call() -> ScalarSelect[float]:
    return select(func.sum(attempts.c.cost_usd)).where(attempts.c.call_id == calls.c.id).scalar_subquery()
