"""Reading calls and their nodes."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Executable,
    and_,
    bindparam,
    case,
    cast,
    false,
    func,
    select,
    text,
)

from batchkit.domain.calls.actor import Actor
from batchkit.domain.calls.turn import Scripted, Turn
from batchkit.domain.states import ANSWERED, UNFINISHED, CallState
from batchkit.domain.studies import Allowance
from batchkit.jsonio import Json, loads
from batchkit.store import ids, tables
from batchkit.store.columns import unescaped
from batchkit.store.tables import calls, lanes, nodes, prompts, quotes
from batchkit.store.transaction import Among, Query, Tx

Split = Literal["replicate", "rank"] | None  # A column by which unfinished calls are summed apart.


class StoredNode(NamedTuple):
    id: int
    kind: str
    shape_id: int | None
    parent_id: int | None
    quotes: list[int] | None
    prompt_id: int
    preamble_id: int | None
    detailed: bool
    turn: int
    steps: int
    uses: int
    replaced_id: int | None
    fixed: int
    replies: int
    later_turns: int  # The most calls in a row that send its history again. Its column is `heirs`.


class StoredPrompt(NamedTuple):
    text: str
    detail: Json


class Ready(NamedTuple):
    id: int
    step: int
    shape_id: int
    failures: int
    rank: int


class Unevaluated(NamedTuple):
    id: int
    state: CallState
    step: int


class Progress(NamedTuple):
    """Where a call stands."""

    id: int
    state: CallState
    batch_id: int | None  # The batch that holds it.
    step: int
    wanted: bool


class HeldCall(NamedTuple):
    """A call that a batch holds."""

    id: int
    step: int
    failures: int
    wanted: bool
    rank: int


class FailureCount(NamedTuple):
    lane_id: int | None
    error: str
    calls: int
    first_call: int


class StopCount(NamedTuple):
    cause: str
    conversations: int


class UnfinishedCalls(NamedTuple):
    """Some unfinished calls of one shape, with the sums of their nodes' sizes."""

    shape_id: int
    kind: str
    certainty: str
    steps: int
    after_loop: bool
    part: int  # Their replicate or their rank, if they are split by one.
    ready: int  # How many of them are ready or sent.
    calls: int
    fixed: int
    replies: int
    carried: int
    largest: int
    height: int


_STATES = {state.value: state for state in CallState}  # Several times as quick as calling the class.
_NODE = select(*(nodes.c[name] for name in StoredNode._fields[:-1]), nodes.c.heirs)
_READY = (
    select(*(calls.c[name] for name in Ready._fields))
    .where(calls.c.lane_id == bindparam("lane"), text(tables.SENDABLE))
    .order_by(calls.c.rank, calls.c.id)
    .limit(bindparam("most"))
)
_READY_UP_TO = _READY.where(calls.c.rank <= bindparam("last_rank"))
_TO_EVALUATE = (
    select(calls.c.id, calls.c.state, calls.c.step)
    .where(calls.c.id.between(bindparam("low"), bindparam("high")), text(tables.TO_EVALUATE))
    .order_by(calls.c.id)
    .limit(bindparam("most"))
)
_QUOTES = StoredNode._fields.index("quotes")
_node = partial(tuple.__new__, StoredNode)  # Three times as quick as the constructor.
_ready = partial(tuple.__new__, Ready)
_progress = partial(tuple.__new__, Progress)


def nodes_by_id(tx: Tx, node_ids: Collection[int]) -> dict[int, StoredNode]:
    return _stored_nodes(tx.wide_about(_select_nodes, node_ids))


def _select_nodes(among: Among) -> Query:
    return _NODE.where(among(nodes.c.id))


def with_ancestors(tx: Tx, node_ids: Collection[int]) -> dict[int, StoredNode]:
    return _stored_nodes(tx.wide_about(_select_with_ancestors, node_ids))


def _select_with_ancestors(among: Among) -> Query:
    line = select(nodes.c.id).where(among(nodes.c.id)).cte(recursive=True)
    line = line.union(select(nodes.c.parent_id).join(line, nodes.c.id == line.c.id))
    return _NODE.where(nodes.c.id.in_(select(line.c.id)))


def _stored_nodes(rows: Iterable[tuple[Any, ...]]) -> dict[int, StoredNode]:
    """By id. This runs for each earlier turn of each call that is sent."""
    return {
        row[0]: _node(row if row[_QUOTES] is None else (*row[:_QUOTES], loads(row[_QUOTES]), *row[_QUOTES + 1 :]))
        for row in rows
    }


def dependents(tx: Tx, node_ids: Collection[int]) -> Sequence[tuple[int, ...]]:
    """(node, needed node, is plain) for each node that continues or quotes one of these.

    A plain node is one request that needs nothing but its parent's reply.
    """
    return tx.about(_select_dependents, node_ids)


def _select_dependents(among: Among) -> Executable:
    is_plain = and_(~nodes.c.detailed, nodes.c.quotes.is_(None), nodes.c.replaced_id.is_(None), nodes.c.steps == 1)
    continuing = select(nodes.c.id, nodes.c.parent_id, is_plain).where(among(nodes.c.parent_id))
    return continuing.union_all(select(quotes.c.node_id, quotes.c.quoted_id, false()).where(among(quotes.c.quoted_id)))


def of_nodes(tx: Tx, node_ids: Collection[int], first: int, last: int) -> list[int]:
    """The calls that these nodes have, from the first of these replicates to the last."""
    start = nodes.c.id * ids.REPLICATES
    own = calls.c.id.between(start + first, start + last)
    return [
        row[0] for row in tx.all(select(calls.c.id).join_from(nodes, calls, own).where(tx.among(nodes.c.id, node_ids)))
    ]


def keys(tx: Tx, node_ids: Collection[int]) -> dict[int, bytes]:
    rows = tx.all(select(nodes.c.id, nodes.c.key).where(tx.among(nodes.c.id, node_ids))) if node_ids else ()
    return {row[0]: row[1] for row in rows}


def prompts_by_id(tx: Tx, prompt_ids: Collection[int]) -> dict[int, StoredPrompt]:
    return {
        prompt_id: StoredPrompt(unescaped(text), loads(detail) if detail else {})
        for prompt_id, text, detail in tx.about(_select_prompts, prompt_ids)
    }


def _select_prompts(among: Among) -> Executable:
    return select(prompts).where(among(prompts.c.id))


def _of_study(study_id: int) -> ColumnElement[bool]:
    return calls.c.id.between(*ids.calls(study_id))


def states(tx: Tx, call_ids: Collection[int]) -> dict[int, CallState]:
    return {call_id: _STATES[state] for call_id, state in tx.wide_about(_select_states, call_ids)}


def _select_states(among: Among) -> Query:
    return select(calls.c.id, calls.c.state).where(among(calls.c.id))


def progress(tx: Tx, call_ids: Collection[int]) -> dict[int, Progress]:
    return {
        call: _progress((call, _STATES[state], batch, step, bool(wanted)))
        for call, state, batch, step, wanted in tx.wide_about(_select_progress, call_ids)
    }


def _select_progress(among: Among) -> Query:
    return select(*(calls.c[name] for name in Progress._fields)).where(among(calls.c.id))


def ready(tx: Tx, lane_id: int, limit: int, allowance: Allowance | None) -> list[Ready]:
    """A lane's next calls, of those that are admitted."""

    def run(query: Query, **parameters: int) -> list[Ready]:
        found = tx.wide(query, lane=lane_id, most=limit, **parameters)
        return sorted(map(_ready, found), key=attrgetter("rank", "id"))

    if allowance is None or allowance.last_rank is None:
        return run(_READY)
    found = run(_READY_UP_TO, last_rank=allowance.last_rank)
    if allowance.also:
        found += map(_ready, tx.raw(_READY.where(tx.among(calls.c.rank, allowance.also)), lane=lane_id, most=limit))
    return found[:limit]


def in_batch(tx: Tx, batch_id: int) -> list[HeldCall]:
    """The calls that a batch still holds."""
    query = select(*(calls.c[name] for name in HeldCall._fields)).where(calls.c.batch_id == batch_id)
    return list(tx.tuples(HeldCall, query.order_by(calls.c.id)))


def to_evaluate(tx: Tx, study_id: int, limit: int) -> list[Unevaluated]:
    low, high = ids.calls(study_id)
    found = tx.raw(_TO_EVALUATE, low=low, high=high, most=limit)
    return [Unevaluated(call_id, _STATES[state], step) for call_id, state, step in found]


def failed(tx: Tx, study_id: int) -> list[int]:
    return list(tx.run(select(calls.c.id).where(_of_study(study_id), text(tables.FAILED))).scalars())


def failures(tx: Tx, study_id: int, limit: int = 20) -> list[FailureCount]:
    """The wanted calls that have failed, by model and error, commonest first. Each has one of its model's lanes."""
    query = select(func.min(calls.c.lane_id), calls.c.error, func.count(), func.min(calls.c.id))
    query = query.outerjoin(lanes, lanes.c.id == calls.c.lane_id)
    query = query.where(_of_study(study_id), text(tables.FAILED), calls.c.wanted)
    query = query.group_by(lanes.c.provider, lanes.c.model, calls.c.error).order_by(func.count().desc()).limit(limit)
    return list(tx.tuples(FailureCount, query))


def stops(tx: Tx, study_id: int, limit: int = 20) -> list[StopCount]:
    """The conversations whose next message could not be written, by cause, commonest first."""
    conversations = cast(func.sum(nodes.c.uses), BigInteger)
    query = select(calls.c.error, conversations).join(nodes, nodes.c.id == calls.c.node_id)
    query = query.where(_of_study(study_id), text(tables.STOPPED_BY_CAUSE), calls.c.wanted)
    query = query.where(nodes.c.kind.in_((Turn.kind, Scripted.kind, Actor.kind)))
    return list(tx.tuples(StopCount, query.group_by(calls.c.error).order_by(conversations.desc()).limit(limit)))


def unfinished(tx: Tx, study_id: int, split: Split) -> Iterator[UnfinishedCalls]:
    """The wanted calls that are still to be answered, summed by shape and by `split`, in the order of that."""
    alike = (calls.c.shape_id, nodes.c.kind, nodes.c.odds, nodes.c.steps, nodes.c.after_loop)
    sums = (
        func.min(calls.c[split or "replicate"]),
        func.sum(case((calls.c.state.in_((CallState.READY, CallState.SENT)), 1), else_=0)),
        func.count(),
        func.sum(nodes.c.fixed),
        func.sum(nodes.c.replies),
        func.sum(nodes.c.carried),
        func.max(nodes.c.fixed + nodes.c.carried),
        func.max(nodes.c.height),
    )
    query = select(*alike, *(cast(total, BigInteger) for total in sums)).join(nodes, nodes.c.id == calls.c.node_id)
    query = query.where(_of_study(study_id), calls.c.state.in_(UNFINISHED), calls.c.wanted)
    query = query.where(calls.c.shape_id.is_not(None))
    if split:
        query = query.group_by(calls.c[split]).order_by(calls.c[split])
    with tx.run(query.group_by(*alike).execution_options(yield_per=5_000)) as found:
        yield from map(UnfinishedCalls._make, found)


def begun_ranks(tx: Tx, study_id: int, limit: int) -> list[int]:
    """The ranks of the first conversations that have both replies and calls to send."""
    own = (_of_study(study_id), calls.c.wanted, calls.c.shape_id.is_not(None))
    answered = select(calls.c.rank).where(*own, calls.c.state.in_(ANSWERED) | (calls.c.step > 0))
    both = select(calls.c.rank).where(*own, calls.c.state.in_(UNFINISHED)).intersect(answered)
    return list(tx.run(both.order_by("rank").limit(limit)).scalars())
