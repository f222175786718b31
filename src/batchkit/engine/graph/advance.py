"""Moving calls on once the calls that they need have settled. This looks only at states, never at a reply."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from batchkit.domain.calls.imported import IMPORTED_KINDS
from batchkit.domain.calls.spec import Needs
from batchkit.domain.states import UNFINISHED, CallState
from batchkit.engine.graph.quotes import quoted_ids
from batchkit.store import calls, ids, loops, transitions
from batchkit.store.prompts import Prompts
from batchkit.store.transaction import Tx

_CHUNK = 5_000
_MANY = 20  # With more nodes and replicates than this, their calls are looked up rather than all tried.
_DEAD_ENDS = (CallState.SILENT, CallState.STOPPED)
_ONLY_PARENT = Needs()


def after(tx: Tx, settled: Collection[int]) -> None:
    """Reconsider whatever needs these calls, and so on down."""
    advance(tx, _dependents(tx, settled))


def after_done(tx: Tx, done: Collection[int]) -> None:
    """As `after`, for calls that are done and had not failed. A plain call that continues one needs no more thought."""
    plain, others = _plain_and_other_dependents(tx, done)
    transitions.move(tx, plain, CallState.WAITING, CallState.READY)
    advance(tx, others)


def silence(tx: Tx, call_ids: Collection[int]) -> None:
    """Take back answered calls that turn out to have no text, and reconsider the unsent calls that need them."""
    transitions.move(tx, call_ids, CallState.DONE, CallState.SILENT)
    dependents = _dependents(tx, call_ids)
    for state in (CallState.READY, CallState.RENDERING):
        transitions.move(tx, dependents, state, CallState.WAITING)
    advance(tx, dependents)


def advance(tx: Tx, call_ids: Collection[int]) -> None:
    """Reconsider these calls, and whatever needs those that settle."""
    pending = list(call_ids)
    while pending:
        chunk = pending[-_CHUNK:]
        del pending[-_CHUNK:]
        pending += _dependents(tx, _reconsider(tx, chunk))


def _dependents(tx: Tx, call_ids: Collection[int]) -> list[int]:
    plain, others = _plain_and_other_dependents(tx, call_ids)
    return plain + others


def _plain_and_other_dependents(tx: Tx, call_ids: Collection[int]) -> tuple[list[int], list[int]]:
    plain: dict[int, list[int]] = defaultdict(list)
    others: dict[int, list[int]] = defaultdict(list)
    for node_id, need, is_plain in calls.dependents(tx, set(map(ids.node_of, call_ids))):
        (plain if is_plain else others)[need].append(node_id)
    return _following(tx, call_ids, plain), _following(tx, call_ids, others)


def _following(tx: Tx, call_ids: Collection[int], following: Mapping[int, list[int]]) -> list[int]:
    """The calls that follow these, given the nodes that follow each node."""
    if not following:
        return []
    found: set[int] = set()
    before_many = defaultdict(set)  # Replicates, by node.
    for call in call_ids:
        node_ids = following.get(ids.node_of(call), ())
        if len(node_ids) > _MANY:
            before_many[ids.node_of(call)].add(ids.replicate_of(call))
            continue
        for node_id in node_ids:
            found.add(ids.beside(call, node_id))
    for need, own in before_many.items():
        if len(own) > _MANY:  # After a draw, each node has only some of the replicates.
            stored = calls.of_nodes(tx, following[need], min(own), max(own))
            found.update(call for call in stored if ids.replicate_of(call) in own)
        else:
            found.update(ids.call(node_id, replicate) for node_id in following[need] for replicate in own)
    return sorted(found)


def _reconsider(tx: Tx, call_ids: Collection[int]) -> list[int]:
    """Move those of these calls that can move. Returns the ones whose change matters to the calls that need them."""
    movable = (CallState.WAITING, CallState.BLOCKED)
    before = {call: state for call, state in calls.states(tx, call_ids).items() if state in movable}
    moves = defaultdict(list)
    for call, state in _decide_all(tx, before).items():
        if state != before[call]:
            moves[before[call], state].append(call)
    changed = []
    for (old, new), moved in moves.items():
        transitions.move(tx, moved, old, new)
        if new not in UNFINISHED or old == CallState.BLOCKED:
            changed += moved
    return changed


def _decide_all(tx: Tx, call_ids: Collection[int]) -> dict[int, CallState]:
    nodes = calls.nodes_by_id(tx, {ids.node_of(call) for call in call_ids})
    detailed = [node for node in nodes.values() if node.detailed]  # The others are plain text, and need only a parent.
    prompts = Prompts(tx, detailed)
    needs = {node.id: prompts.spec(node).needs() for node in detailed}
    parents: dict[int, int] = {}
    quotes: dict[int, list[int]] = {}
    for call in call_ids:
        node = nodes[ids.node_of(call)]
        if node.parent_id:
            parents[call] = ids.beside(call, node.parent_id)
        if node.quotes:
            quotes[call] = quoted_ids(call, node)
    states = loops.states(tx, set(parents.values()).union(*quotes.values()))
    silent_imports = _imported(tx, [call for call, state in states.items() if state == CallState.SILENT])
    decided = {}
    for call in call_ids:
        parent = states[parents[call]] if call in parents else CallState.DONE
        quoted = [states[quote] for quote in quotes[call]] if call in quotes else ()
        own = needs.get(ids.node_of(call), _ONLY_PARENT)
        if silent_imports:  # A transcript stands whole, though one of its replies has no text to judge.
            parent = CallState.DONE if parents.get(call) in silent_imports else parent
            whole = tuple(at for at in own.conversations if quotes[call][at] not in silent_imports)
            own = own._replace(conversations=whole)
        decided[call] = decide(own, parent, quoted)
        if decided[call] is CallState.READY and nodes[ids.node_of(call)].replaced_id:
            decided[call] = CallState.RENDERING  # The evaluation may find that its reply is stored already.
    # A turn that is retried among its tool calls may lack their results.
    with_tools = {node.id for node in nodes.values() if node.steps > 1 and node.preamble_id}
    ready = [call for call, state in decided.items() if state is CallState.READY and ids.node_of(call) in with_tools]
    for call, progress in calls.progress(tx, ready).items() if ready else ():
        if progress.step:
            decided[call] = CallState.RENDERING
    return decided


def _imported(tx: Tx, call_ids: Collection[int]) -> set[int]:
    """Those of these calls that are turns of a transcripts file."""
    nodes = calls.nodes_by_id(tx, {ids.node_of(call) for call in call_ids}) if call_ids else {}
    return {call for call in call_ids if nodes[ids.node_of(call)].kind in IMPORTED_KINDS}


def decide(needs: Needs, parent: str, quoted: Sequence[str]) -> CallState:
    """A call's state, from those of the call that it continues and of the calls that it quotes."""
    awaited = (parent, *quoted)
    if CallState.FAILED in awaited or CallState.BLOCKED in awaited:
        return CallState.BLOCKED
    if any(state in UNFINISHED for state in awaited):
        return CallState.WAITING
    subjects = [quoted[position] for position in needs.subjects]
    conversations = [quoted[position] for position in needs.conversations]
    if any(state in _DEAD_ENDS for state in (parent, *subjects, *conversations)):
        return CallState.STOPPED
    if CallState.SKIPPED in subjects:
        return CallState.SKIPPED
    return CallState.RENDERING if needs.rendering else CallState.READY
