"""Answering a call with the reply of the one that it replaces, or of another arm's, where the request is the same."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from batchkit.domain.calls.kinds import KINDS
from batchkit.domain.requests import Route, Shape
from batchkit.domain.states import BEING_EVALUATED, CallState, CancelReason
from batchkit.engine import waking
from batchkit.engine.graph import advance
from batchkit.engine.graph.histories import Histories
from batchkit.expr.templates import TemplateMistake
from batchkit.store import batches, calls, ids, replacing, same_verdicts, shapes, transitions
from batchkit.store.calls import Progress
from batchkit.store.transaction import Tx

_CHUNK = 100  # Calls whose histories are in memory together.
_UNDER_WAY = (CallState.SENT, *BEING_EVALUATED)
_BUYING = (CallState.READY, CallState.SENT, CallState.READING)
_FINAL = (CallState.DONE, CallState.SILENT)


def take_earlier_replies(tx: Tx, ready_calls: Sequence[int]) -> list[int]:
    """Answer those of these calls that need not be bought, and return them.

    A call waits if the one that it replaces is still under way. If that one got only some way, such as through a round
    of tool calls, it goes on from there.
    """
    answered: list[int] = []
    for start in range(0, len(ready_calls), _CHUNK):
        earlier = replacing.begun_before(tx, ready_calls[start : start + _CHUNK])
        histories = Histories(tx, [*earlier, *(old.id for replaced in earlier.values() for old in replaced)])
        nodes = histories.exchanges.nodes
        targets = shapes.targets(tx, {node.shape_id for node in nodes.values() if node.shape_id})
        same = {}
        for new, replaced in earlier.items():
            ahead = [old for old in replaced if _is_ahead(histories, new, old)]
            if fit := [old for old in ahead if _asks_the_same(histories, targets, new, old.id)]:
                same[new] = max(fit, key=lambda old: (old.state in _FINAL, old.step, old.state in _UNDER_WAY))
        _wait_for(tx, {new: old for new, old in same.items() if old.state in _UNDER_WAY})
        at_rest = {new: old for new, old in same.items() if old.state not in _UNDER_WAY}
        _go_on_from(tx, at_rest, histories)
        answered += [new for new, old in at_rest.items() if old.state in _FINAL]
    return answered


def take_other_arms_verdicts(tx: Tx, verdict_calls: Collection[int]) -> list[int]:
    """Answer those of these newly ready verdicts that another arm has bought, and return them.

    One waits if another arm is about to buy it, and is reconsidered when that call settles.
    """
    others_of = same_verdicts.of_other_arms(tx, verdict_calls)
    if not others_of:
        return []
    progress = calls.progress(tx, set(others_of).union(*others_of.values()))
    not_buying = set(others_of)  # So far as is decided.
    sources, waiting = {}, []
    for call_id, other_ids in others_of.items():
        own = progress[call_id]
        others = [progress[other_id] for other_id in other_ids if other_id in progress]
        is_untouched = own.state is CallState.READY and own.step == 0
        finished = [other for other in others if other.state in _FINAL]
        buying = [other for other in others if other.wanted and other.state in _BUYING and other.id not in not_buying]
        if is_untouched and finished:
            sources[call_id] = finished[0]
        elif is_untouched and buying:
            waiting.append(call_id)
        else:
            not_buying.remove(call_id)
    transitions.move(tx, waiting, CallState.READY, CallState.WAITING)
    replacing.copy_replies(tx, {call_id: source.id for call_id, source in sources.items()})
    moves = defaultdict(list)
    for call_id, source in sources.items():
        moves[source.state, source.step].append(call_id)
    for (state, step), call_ids in moves.items():
        transitions.answered(tx, call_ids, CallState.READY, state, step)
    return list(sources)


def wake_successors(tx: Tx, unwanted_calls: Collection[int]) -> None:
    """These calls are no longer under way. Reconsider those that replace them, which may have waited for that."""
    if successors := replacing.successors(tx, unwanted_calls):
        advance.advance(tx, successors)
        waking.wake_evaluation(tx, ids.study_of(successors[0]))


def _wait_for(tx: Tx, earlier: Mapping[int, Progress]) -> None:
    transitions.move(tx, list(earlier), CallState.READY, CallState.WAITING)
    for batch_id in {old.batch_id for old in earlier.values() if old.batch_id}:
        if batches.get(tx, batch_id).cancel is CancelReason.UNWANTED:
            batches.withdraw_cancel(tx, batch_id)


def _go_on_from(tx: Tx, earlier: Mapping[int, Progress], histories: Histories) -> None:
    replacing.copy_replies(tx, {new: old.id for new, old in earlier.items()})
    moves = defaultdict(list)
    for new, old in earlier.items():
        if old.state in _FINAL:
            state = old.state
        elif KINDS[histories.exchanges.nodes[ids.node_of(new)].kind].is_turn:
            state = CallState.RENDERING  # Its last tool calls may lack their results.
        else:
            state = CallState.READY
        moves[state, old.step].append(new)
    for (state, step), call_ids in moves.items():
        transitions.answered(tx, call_ids, CallState.READY, state, step)


def _is_ahead(histories: Histories, new: int, old: Progress) -> bool:
    """Whether the old call has every reply that the new one has so far, and has got further."""
    own, others = ([(step.text, step.detail) for step in histories.exchanges[call].steps] for call in (new, old.id))
    return others[: len(own)] == own and (len(others) > len(own) or old.state in _UNDER_WAY)


def _asks_the_same(histories: Histories, targets: Mapping[int, tuple[Route, Shape]], new: int, old: int) -> bool:
    exchanges = histories.exchanges
    new_node, old_node = exchanges.nodes[ids.node_of(new)], exchanges.nodes[ids.node_of(old)]
    if (new_node.kind, new_node.steps) != (old_node.kind, old_node.steps):
        return False
    if targets.get(new_node.shape_id or 0) != targets.get(old_node.shape_id or 0):
        return False
    if exchanges.preamble(new_node) != exchanges.preamble(old_node):
        return False
    if exchanges.prompts.prefill(new_node) != exchanges.prompts.prefill(old_node):
        return False
    try:
        asked, before = histories.at_first(new), histories.at_first(old)
    except TemplateMistake:
        return False
    return (asked.system, asked.messages) == (before.system, before.messages)
