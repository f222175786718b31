"""Calls in or after a loop, and verdicts under a `when`, that take the place of an earlier revision's.

An edit to `repeat` or `until` changes the keys of all that follows, even in the conversations that it leaves as they
were, and an edit to a judge's `when` changes those of all its verdicts. So a new node records the one that stood in its
place, whose reply it takes wherever the request is the same.
"""

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, and_, bindparam, delete, select, update

from batchkit.domain.calls.actor import Actor
from batchkit.domain.calls.judge import Judge
from batchkit.domain.states import ANSWERED, CallState
from batchkit.grid.compile.graph import Cell, Node, Place
from batchkit.store import calls as call_store
from batchkit.store import ids, loops, matching, same_verdicts, transitions
from batchkit.store.calls import Progress
from batchkit.store.matching import Outline
from batchkit.store.tables import calls, cells, nodes, places, replies, tool_results
from batchkit.store.transaction import Tx


class _StoredPlace(NamedTuple):
    cell: str
    replicates_before: int  # Under `draws`, each replicate is a cell of its own.
    node_id: int
    quotes: list[int] | None
    certainty: str
    gate_id: int | None
    outer_gate_id: int | None
    after_loop: bool
    # What tells it from the other places of its cell:
    kind: str
    name: str | None
    judge: str | None
    repeat: int
    wording: str | None
    other: str | None


def replaced_nodes(
    tx: Tx, study_id: int, revision: int, new_cells: Sequence[Cell], known: Container[bytes]
) -> dict[Node, int]:
    """For such nodes, the id of the one that had the same place in that revision. `known` has the stored keys."""

    def may_replace(node: Node) -> bool:
        return node.gate is not None or (node.kind == Judge.kind and node.key not in known)

    had_loops = loops.any_gated(tx, study_id)  # The edit may have left them no gate, as `repeat: 1` does.
    changed = [cell for cell in new_cells if had_loops or any(may_replace(place.node) for place in cell.places)]
    replaced = {node: same[0] for node, same in same_verdicts.find(tx, study_id, new_cells, known).items()}
    of_cells = _named(study_id, revision, changed)
    if not changed or not (had_loops or _may_be_unsure(tx, changed, of_cells)):
        return replaced
    stored = _places(tx, of_cells)
    for cell in changed:
        before = stored[cell.name, cell.replicates_before]
        outlines = [Outline(old[8:], old.kind == "turn", old.gate_id, old.outer_gate_id) for old in before]
        for position, old_position in matching.match(outlines, list(map(_outline, cell.places))).items():
            node, old = cell.places[position].node, before[old_position]
            is_conditional_verdict = node.kind == Judge.kind and (node.certainty, old.certainty) != ("sure", "sure")
            if not (node.gate or node.after_loop or old.gate_id or old.after_loop or is_conditional_verdict):
                continue
            if node.target:
                replaced.setdefault(node, old.node_id)
            if node.quotes and node.quotes[0].kind == Actor.kind and old.quotes:
                replaced.setdefault(node.quotes[0], old.quotes[0])
    return replaced


def _named(study_id: int, revision: int, new_cells: Sequence[Cell]) -> ColumnElement[bool]:
    """Says that a stored cell is that revision's, and has the name of one of these."""
    names = list({cell.name for cell in new_cells})
    return and_(cells.c.study_id == study_id, cells.c.revision == revision, cells.c.name.in_(names))


def _may_be_unsure(tx: Tx, new_cells: Sequence[Cell], of_cells: ColumnElement[bool]) -> bool:
    """Whether some cells have a loop or a conditional verdict, or had such a verdict."""
    for node in (place.node for cell in new_cells for place in cell.places):
        if node.gate or node.after_loop or (node.kind == Judge.kind and node.certainty != "sure"):
            return True
    query = select(nodes.c.id).select_from(cells).join(places, places.c.cell_id == cells.c.id)
    query = query.join(nodes, nodes.c.id == places.c.node_id)
    return tx.scalar(query.where(of_cells, places.c.kind == Judge.kind, nodes.c.odds != "sure").limit(1)) is not None


def _outline(place: Place) -> Outline:
    label = (place.kind, place.name, place.judge, place.repeat, place.wording, place.other and place.other.name)
    gate = place.node.gate
    return Outline(label, place.kind == "turn", gate, gate and gate.gate)


def relink(tx: Tx, study_id: int, returning: Mapping[int, int]) -> None:
    """Have nodes that an earlier revision dropped, and this one brings back, replace those that stood in for them.

    Each is first taken out of the line of replacements that it was in, so that no line runs in a circle.
    """
    if not returning:
        return
    query = select(nodes.c.id, nodes.c.replaced_id).where(nodes.c.id.between(*ids.serials(study_id)))
    links: dict[int, int] = {row[0]: row[1] for row in tx.all(query.where(nodes.c.replaced_id.is_not(None)))}

    def past_returning(node_id: int | None) -> int | None:
        while node_id and node_id in returning:
            node_id = links.get(node_id)
        return node_id

    changes = {node_id: past_returning(old) for node_id, old in links.items() if old in returning}
    changes |= {node_id: past_returning(old) for node_id, old in returning.items()}
    rows = [{"node": node_id, "replaced_id": old} for node_id, old in changes.items()]
    tx.run(update(nodes).where(nodes.c.id == bindparam("node")), rows)
    # Their calls may have been left ready, and must now look for an earlier reply first.
    transitions.wait_again(tx, study_id, [node_id for node_id in returning if changes[node_id]])


def _places(tx: Tx, of_cells: ColumnElement[bool]) -> dict[tuple[str, int], list[_StoredPlace]]:
    other, gates = cells.alias(), nodes.alias()
    of_place = (places.c.kind, places.c.name, places.c.judge, places.c.repeat, places.c.wording)
    query = select(
        cells.c.name,
        cells.c.replicates_before,
        nodes.c.id,
        nodes.c.quotes,
        nodes.c.odds,
        nodes.c.gate_id,
        gates.c.gate_id,
        nodes.c.after_loop,
        *of_place,
        other.c.name,
    )
    query = query.select_from(cells).join(places, places.c.cell_id == cells.c.id)
    query = query.join(nodes, nodes.c.id == places.c.node_id).outerjoin(other, other.c.id == places.c.other_cell_id)
    query = query.outerjoin(gates, gates.c.id == nodes.c.gate_id)
    query = query.where(of_cells)
    found = defaultdict(list)
    for place in tx.tuples(_StoredPlace, query.order_by(places.c.cell_id, places.c.position)):
        found[place.cell, place.replicates_before].append(place)
    return found


def begun_before(tx: Tx, call_ids: Iterable[int]) -> dict[int, list[Progress]]:
    """By call, those that it replaces which are in flight or have a reply, and are no longer wanted; latest first.

    A finished verdict counts though it is wanted, as it is during a trial. So does one that another arm bought for it.
    """
    found: dict[int, list[Progress]] = defaultdict(list)
    looking = {call_id: call_id for call_id in call_ids}
    while looking:
        stored = call_store.nodes_by_id(tx, set(map(ids.node_of, looking.values())))
        earlier = {}
        for call_id, current in looking.items():
            if replaced_id := stored[ids.node_of(current)].replaced_id:
                earlier[call_id] = ids.beside(call_id, replaced_id)
        other_arms = same_verdicts.of_other_arms(tx, set(earlier.values()))
        candidates = [(call_id, each) for call_id, old in earlier.items() for each in (old, *other_arms.get(old, ()))]
        progress = call_store.progress(tx, {old_id for _, old_id in candidates})
        for call_id, old_id in candidates:
            old = progress.get(old_id)
            if old is None or not (old.step or old.state in (*ANSWERED, CallState.SENT)):
                continue
            is_verdict = stored[ids.node_of(looking[call_id])].kind == Judge.kind
            if not old.wanted or (is_verdict and old.state in (CallState.DONE, CallState.SILENT)):
                found[call_id].append(old)
        looking = earlier
    return found


def successors(tx: Tx, call_ids: Collection[int]) -> list[int]:
    """The calls that take the place of these, which are of one study, in any later revision. Some may have no row."""
    if not call_ids:
        return []
    of_study = nodes.c.id.between(*ids.serials(ids.study_of(min(call_ids))))
    found: list[int] = []
    followed: set[int] = set()  # A verdict may replace that of another arm, which leads back to it.
    while call_ids := set(call_ids).union(*same_verdicts.of_other_arms(tx, call_ids).values()) - followed:
        followed.update(call_ids)
        query = select(nodes.c.id, nodes.c.replaced_id)
        query = query.where(of_study, tx.among(nodes.c.replaced_id, set(map(ids.node_of, call_ids))))
        replacing = defaultdict(list)
        for node_id, replaced_id in tx.all(query):
            replacing[replaced_id].append(node_id)
        call_ids = [ids.beside(call, node_id) for call in call_ids for node_id in replacing[ids.node_of(call)]]
        found += call_ids
    return found


def waiting_successors(tx: Tx, study_id: int) -> list[int]:
    """A study's waiting calls that take the place of others."""
    query = select(calls.c.id).join(nodes, nodes.c.id == calls.c.node_id).where(nodes.c.replaced_id.is_not(None))
    query = query.where(calls.c.id.between(*ids.calls(study_id)), calls.c.state == CallState.WAITING, calls.c.wanted)
    return list(tx.run(query).scalars())


def copy_replies(tx: Tx, sources: Mapping[int, int]) -> None:
    """Give calls the replies and tool results of these others. What was paid stays with the attempts of those."""
    for table in (replies, tool_results) if sources else ():
        rows = defaultdict(list)
        for source, *row in tx.all(select(table).where(tx.among(table.c.call_id, set(sources.values())))):
            rows[source].append(row)
        tx.run(delete(table).where(tx.among(table.c.call_id, list(sources))))  # Any that they have are among these.
        tx.insert(table, [(call_id, *row) for call_id, source in sources.items() for row in rows[source]])
