"""Moving calls on once the calls that they need have settled."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from batchkit.engine import rendering
from batchkit.errors import InputError
from batchkit.grid.graph import size_of
from batchkit.grid.templates import MissingValue, TemplateMistake
from batchkit.jsonio import Json
from batchkit.store import calls, ids, tables
from batchkit.store.calls import StoredNode
from batchkit.store.exchanges import Exchange, Exchanges
from batchkit.store.studies import UNFINISHED
from batchkit.store.transaction import Tx

_CHUNK = 5_000
_DEAD_ENDS = ("silent", "stopped")
_RENDER = "render"


def after(tx: Tx, settled: Collection[int]) -> None:
    """Reconsider whatever needs these calls, and so on down."""
    advance(tx, _dependents(tx, settled))


def advance(tx: Tx, call_ids: Collection[int]) -> None:
    """Reconsider these calls, and whatever needs those that settle."""
    pending = list(call_ids)
    while pending:
        chunk = pending[-_CHUNK:]
        del pending[-_CHUNK:]
        pending += _dependents(tx, _reconsider(tx, chunk))


def _dependents(tx: Tx, call_ids: Collection[int]) -> list[int]:
    if not call_ids:
        return []
    following = defaultdict(list)
    for node_id, need in calls.dependents(tx, {ids.node_of(call_id) for call_id in call_ids}):
        following[need].append(node_id)
    return list({ids.beside(call, node_id) for call in call_ids for node_id in following.get(ids.node_of(call), ())})


def _reconsider(tx: Tx, call_ids: Collection[int]) -> list[int]:
    """Returns the calls whose change matters to those that need them."""
    before = {call: state for call, state in calls.states(tx, call_ids).items() if state in ("waiting", "blocked")}
    nodes = calls.nodes_by_id(tx, {ids.node_of(call) for call in before})
    prompts = calls.prompts_by_id(tx, {node.prompt_id for node in nodes.values() if node.detailed})
    needs = {}
    for call in before:
        node = nodes[ids.node_of(call)]
        parent = ids.beside(call, node.parent_id) if node.parent_id else None
        needs[call] = (node, parent, rendering.quoted(call, node) if node.quotes else ())
    states = calls.states(tx, {need for _, parent, quoted in needs.values() for need in (parent, *quoted) if need})
    moves = defaultdict(list)
    for call, (node, parent, quoted) in needs.items():
        detail = prompts[node.prompt_id].detail if node.detailed else {}
        state = decide(node.kind, detail, states[parent] if parent else "done", [states[need] for need in quoted])
        if state != before[call]:
            moves[before[call], state].append(call)
    changed = []
    for (old, new), moved in moves.items():
        if new == _RENDER:
            changed += _render(tx, moved, old, nodes)
        else:
            calls.move(tx, moved, old, new)
            changed += moved if new != "ready" or old == "blocked" else ()
    return changed


def decide(kind: str, detail: Json, parent: str, quoted: Sequence[str]) -> str:
    """A call's state, from those of the call that it continues and of the calls that it quotes."""
    if parent == "done" and not detail:
        return "ready"
    needed = (parent, *quoted)
    if "failed" in needed or "blocked" in needed:
        return "blocked"
    if any(state in UNFINISHED for state in needed):
        return "waiting"
    sources = [detail[side]["copy"] for side in ("user", "assistant") if isinstance(detail.get(side), dict)]
    subjects = [quoted[at] for at in (*sources, *([detail["about"]] if "about" in detail else ()))]
    compared = quoted[:2] if kind == "comparison" else ()
    if any(state in _DEAD_ENDS for state in (parent, *subjects, *compared)):
        return "stopped"
    if "skipped" in subjects:
        return "skipped"
    return _RENDER if detail.keys() & {"when", "user", "assistant", "unless_logprobs"} else "ready"


def _render(tx: Tx, call_ids: list[int], old: str, nodes: dict[int, StoredNode]) -> list[int]:
    quoted = {call: rendering.quoted(call, nodes[ids.node_of(call)]) for call in call_ids}
    said = Exchanges(tx, {need for call, needs in quoted.items() for need in (call, *needs)})
    moves: dict[tuple[str, str | None], list[int]] = defaultdict(list)
    renders, replies = [], []
    for call in call_ids:
        detail = said[call].prompt.detail
        try:
            texts = _texts(detail, [said[need] for need in quoted[call]])
        except MissingValue as error:
            moves["stopped", f"The turn's text reads something that has no value: {error}"].append(call)
            continue
        except (TemplateMistake, InputError) as error:
            moves["failed", f"The turn cannot be rendered: {error}"].append(call)
            continue
        if texts is None:
            moves["skipped", None].append(call)
            continue
        if "user" in texts and said[call].user != texts["user"]:  # A retried call has its text already.
            renders.append((call, texts["user"]))
        if "assistant" in texts:
            replies.append((call, 0, None, "scripted", size_of(texts["assistant"]), 0, None, texts["assistant"]))
        moves["done" if "assistant" in texts else "ready", None].append(call)
    tx.insert(tables.renders, renders)
    tx.insert(tables.replies, replies)
    for (state, reason), moved in moves.items():
        calls.move(tx, moved, old, state, error=reason)
    return [call for (state, _), moved in moves.items() if state != "ready" or old == "blocked" for call in moved]


def _texts(detail: Json, quotes: Sequence[Exchange]) -> dict[str, str] | None:
    """The sides of a turn that are not plain text, or None if the call is not to be made."""
    if "unless_logprobs" in detail:
        first = quotes[detail["unless_logprobs"]]
        return None if not first.answered or first.logprobs else {}
    try:
        if not all(rendering.scripted(bound, quotes, "expression") for bound in detail.get("when", ())):
            return None
    except MissingValue:  # A condition on a missing value is false, whether or not it is negated.
        return None
    texts: dict[str, str] = {
        name: rendering.side(detail[name], name, quotes) for name in ("user", "assistant") if name in detail
    }
    if not all(map(str.strip, texts.values())):
        raise MissingValue("it comes out empty")
    return texts
