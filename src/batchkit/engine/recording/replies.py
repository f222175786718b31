"""Recording replies. A reply commits with its cost and its call's state; whatever reads its text comes later."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from batchkit.domain.batches import Attempt
from batchkit.domain.calls.kinds import KINDS
from batchkit.domain.calls.spec import ReplyOutline
from batchkit.domain.lanes import Lane
from batchkit.domain.requests import Tier
from batchkit.domain.states import BOUGHT, CallState, Outcome
from batchkit.engine.graph import advance, reuse
from batchkit.engine.policies import prefixes
from batchkit.engine.recording import completing, history_check
from batchkit.engine.recording.billing import Bill
from batchkit.grid.compile.graph import BYTES_PER_TOKEN
from batchkit.providers import registry
from batchkit.providers.types import Reply
from batchkit.store import attempts, calls, ids, lanes, replies, transitions
from batchkit.store.calls import Progress, StoredNode
from batchkit.store.exchanges import TOOL_STEP
from batchkit.store.prompts import Prompts
from batchkit.store.replies import NewReply
from batchkit.store.transaction import Tx

# A late reply also stands for a call that has been freed or given up meanwhile.
_OPEN_TO_A_REPLY = (CallState.SENT, CallState.READY, CallState.RENDERING, CallState.FAILED)


class ReceivedReply(NamedTuple):
    """A reply, with the attempt that brought it."""

    batch_id: int
    tier: Tier
    call_id: int
    step: int
    offered: int  # Tokens that it could read from the cache.
    reply: Reply
    raw: bytes


class _Move(NamedTuple):
    old: CallState
    new: CallState
    step: int


def record(tx: Tx, lane_id: int, answers: Sequence[ReceivedReply]) -> list[Attempt]:
    """Store replies and their cost, and move their calls on. Returns the attempts that were new.

    It is safe to repeat, and safe for a worker that has lost its lease: the first reply committed stands for ever.
    """
    progress = calls.progress(tx, [answer.call_id for answer in answers])
    fresh = _unrecorded(tx, answers, progress)
    if not fresh:
        return []
    nodes = calls.nodes_by_id(tx, {ids.node_of(answer.call_id) for answer in fresh})
    lane = lanes.get(tx, lane_id)
    first_steps = {answer.call_id for answer in fresh if answer.step == 0}
    completed = completing.completed(tx, lane, {answer.call_id: answer.reply for answer in fresh}, nodes, first_steps)
    shortened = _history_dropped(tx, lane, fresh, nodes)
    calling = Prompts(tx, [nodes[ids.node_of(call_id)] for call_id, reply in completed.items() if reply.tool_calls])
    bill = Bill(lane, tx.now)
    bill.totals.history_dropped = len(shortened)
    moves: dict[_Move, list[int]] = defaultdict(list)
    made, standing = [], []
    for answer in fresh:
        batch_id, tier, call_id, step, offered, _, raw = answer
        reply, node, call = completed[call_id], nodes[ids.node_of(call_id)], progress[call_id]
        stands = call.step == step and call.state in _OPEN_TO_A_REPLY
        cost = bill.add(reply, node, batch_id, tier, offered)
        outcome = Outcome.OK if stands else Outcome.DUPLICATE
        made.append(
            Attempt(call_id, batch_id, step, outcome, None, reply.model, reply.usage, cost, raw, reply.served_by)
        )
        if stands:
            move = _move_after(call, node, reply, calling)
            moves[move].append(call_id)
            standing.append(_stored(answer, reply, move.step > step, call_id in shortened))
    attempts.add(tx, made)
    replies.add(tx, standing)
    bill.write(tx)
    _apply(tx, moves)
    reuse.wake_successors(tx, [call.id for call in progress.values() if not call.wanted])
    return made


def _move_after(call: Progress, node: StoredNode, reply: Reply, calling: Prompts) -> _Move:
    """Where a reply takes its call. `calling` has the prompts of the nodes whose replies call tools."""
    calls_tools = needs_results = False
    if reply.tool_calls:
        calls_tools = reply.finish == "stop"
        needs_results = any(calling.preamble(node).fixed_result(made) is None for made in reply.tool_calls)
    return _move(node.kind, node.steps, call.state, call.step, bool(reply.text.strip()), calls_tools, needs_results)


@cache
def _move(
    kind: str, steps: int, old: CallState, step: int, has_text: bool, calls_tools: bool, needs_results: bool
) -> _Move:
    new = KINDS[kind].after_reply(ReplyOutline(has_text, calls_tools, step + 1 < steps, needs_results))
    return _Move(old, new, step + 1 if new in (CallState.READY, CallState.RENDERING) else step)


def _apply(tx: Tx, moves: Mapping[_Move, list[int]]) -> None:
    done, otherwise_settled = [], []
    for move, call_ids in moves.items():
        transitions.answered(tx, call_ids, move.old, move.new, move.step)
        if move.new is CallState.SILENT or move.old is CallState.FAILED:
            otherwise_settled += call_ids
        elif move.new is CallState.DONE:
            done += call_ids
    advance.after_done(tx, done)
    advance.after(tx, otherwise_settled)


def _unrecorded(tx: Tx, answers: Sequence[ReceivedReply], progress: Mapping[int, Progress]) -> list[ReceivedReply]:
    """The answers that the store does not hold yet, one for each call, in the order of their ids."""
    fresh = {}
    late = defaultdict(list)  # By batch, the calls that it no longer holds.
    for answer in answers:
        if answer.call_id in progress and answer.call_id not in fresh:
            fresh[answer.call_id] = answer
            if progress[answer.call_id].batch_id != answer.batch_id:
                late[answer.batch_id].append(answer.call_id)
    for batch_id, call_ids in late.items():
        for call_id, outcome in attempts.outcomes(tx, batch_id, call_ids).items():
            if outcome in BOUGHT:
                del fresh[call_id]
            else:
                attempts.forget_failure(tx, batch_id, call_id)
    return [fresh[call_id] for call_id in sorted(fresh)]


def _history_dropped(tx: Tx, lane: Lane, answers: list[ReceivedReply], nodes: Mapping[int, StoredNode]) -> set[int]:
    if not registry.model_of(lane).host.may_drop_history:
        return set()
    input_tokens = {
        answer.call_id: answer.reply.usage.input
        for answer in answers
        if answer.reply.usage and answer.step == 0 and KINDS[nodes[ids.node_of(answer.call_id)].kind].is_turn
    }
    return history_check.dropped(tx, input_tokens)


def _stored(answer: ReceivedReply, reply: Reply, tools_answered: bool, history_dropped: bool) -> NewReply:
    """A reply as the store keeps it."""
    finish: str = TOOL_STEP if tools_answered else reply.finish
    native = reply.native
    if reply.tool_calls and not tools_answered:  # A tool call that gets no result is rejected when it is sent back.
        native = None
        if finish == "stop" and not reply.text.strip():
            finish = "empty"
    if usage := reply.usage:
        tokens = max(usage.output, len(reply.text) // BYTES_PER_TOKEN)
        cached = 0 if answer.offered in prefixes.SHARING_OF else usage.cache_read + usage.cache_write
    else:
        tokens, cached = len(reply.text.encode()), 0
    return NewReply(
        answer.call_id,
        answer.step,
        answer.batch_id,
        finish,
        reply.text,
        tokens,
        cached,
        native,
        reply.reasoning,
        reply.logprobs,
        reply.tool_calls,
        history_dropped,
        reply.reasoning_is_summary,
    )
