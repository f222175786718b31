"""Stored verdicts that ask just what a new one asks, and differ only in their judge's `when`."""

from collections import defaultdict
from collections.abc import Collection, Container, Sequence
from dataclasses import replace
from typing import NamedTuple

from sqlalchemy import Select, bindparam, select

from batchkit.domain.calls.judge import Judge
from batchkit.domain.states import CallState
from batchkit.grid.compile.graph import Cell, Node
from batchkit.jsonio import canonical
from batchkit.store import calls as call_store
from batchkit.store import ids, known_nodes, shapes
from batchkit.store.prompts import Prompts
from batchkit.store.tables import calls, cells, nodes, places, quotes, revisions
from batchkit.store.transaction import Tx


class _Seat(NamedTuple):
    """Which of a reply's verdicts a node gives."""

    name: str | None
    judge: str | None
    repeat: int


def find(tx: Tx, study_id: int, new_cells: Sequence[Cell], leave_out: Container[bytes]) -> dict[Node, list[int]]:
    """For the verdicts of these cells, the ids of such nodes in any revision or trial, latest first.

    The nodes whose keys are in `leave_out` are not looked for.
    """
    verdicts = (place for cell in new_cells for place in cell.places if place.kind == Judge.kind)
    sought = [place for place in verdicts if place.node.key not in leave_out]
    stored_measures = _measure_names(tx, study_id) if sought else ()
    sought = [place for place in sought if place.name in stored_measures]
    alike = _asking_the_same(tx, study_id, {place.node for place in sought}) if sought else {}
    if not alike:
        return {}
    seats = _seats(tx, study_id, set().union(*alike.values()), {cell.name for cell in new_cells})
    found = {}
    for place in sought:
        seat = _Seat(place.name, place.judge, place.repeat)
        if same := [old_id for old_id in alike.get(place.node, ()) if seat in seats[old_id]]:
            found[place.node] = sorted(same, reverse=True)
    return found


def _measure_names(tx: Tx, study_id: int) -> set[str]:
    """Those of every revision and trial."""
    grids = tx.run(select(revisions.c.grid).where(revisions.c.study_id == study_id)).scalars()
    return {name for grid in grids for name in grid.get("measures", ())}


def _asking_the_same(tx: Tx, study_id: int, new_nodes: Collection[Node]) -> dict[Node, list[int]]:
    """For those of these verdicts that have any, the stored ones that ask the same about the same reply."""
    keys = {each.key for node in new_nodes for each in (node, *node.quotes)}
    id_of = {key: known.id for key, known in known_nodes.by_key(tx, study_id, keys).items()}
    subject_ids = {id_of[node.quotes[0].key] for node in new_nodes if node.quotes[0].key in id_of}
    query = select(nodes.c.id).join_from(quotes, nodes, nodes.c.id == quotes.c.node_id)
    query = query.where(tx.among(quotes.c.quoted_id, subject_ids), nodes.c.kind == Judge.kind)
    stored = call_store.nodes_by_id(tx, set(tx.run(query).scalars()))
    by_subject = defaultdict(list)
    for old in stored.values():
        by_subject[(old.quotes or [0])[0]].append(old)
    prompts = Prompts(tx, stored.values())
    targets = shapes.targets(tx, {node.shape_id for node in stored.values() if node.shape_id})

    def asks_the_same(new: Node, old: call_store.StoredNode) -> bool:
        spec, old_spec = new.prompt.spec, prompts.spec(old)
        assert isinstance(spec, Judge) and isinstance(old_spec, Judge) and new.target and old.shape_id
        # The calls that a prompt reads come before those that only `when` reads.
        read = zip(new.quotes, old.quotes or (), strict=False) if spec.makes_user_text else ()
        return (
            targets[old.shape_id] == (new.target.route, new.target.shape)
            and _stored_without_when(spec) == _stored_without_when(old_spec)
            and all(id_of.get(quote.key) == old_id for quote, old_id in read)
        )

    found = {}
    for node in new_nodes:
        others = by_subject.get(id_of.get(node.quotes[0].key, 0), [])
        # A stored node can take replies only from those that were stored before it.
        earlier = [old for old in others if node.key not in id_of or old.id < id_of[node.key]]
        if same := [old.id for old in earlier if asks_the_same(node, old)]:
            found[node] = same
    return found


def _seats(tx: Tx, study_id: int, node_ids: set[int], cell_names: Collection[str]) -> dict[int, set[_Seat]]:
    """The seats that these nodes have had. An index finds those in the named cells, which are nearly always all."""
    query = select(places.c.node_id, places.c.name, places.c.judge, places.c.repeat).distinct()
    query = query.select_from(cells).join(places, places.c.cell_id == cells.c.id)
    query = query.where(cells.c.study_id == study_id, cells.c.revision.in_(_revision_numbers(tx, study_id)))
    query = query.where(places.c.kind == Judge.kind)
    rows = list(tx.all(query.where(cells.c.name.in_(bindparam("cells", expanding=True))), cells=list(cell_names)))
    if elsewhere := node_ids - {row.node_id for row in rows}:  # Their arms have been renamed or removed.
        rows += tx.all(query.where(tx.among(places.c.node_id, elsewhere)))
    seats = defaultdict(set)
    for node_id, name, judge, repeat in rows:
        seats[node_id].add(_Seat(name, judge, repeat))
    return seats


def _revision_numbers(tx: Tx, study_id: int) -> range:
    """Those of every revision and trial, with any that is being written."""
    numbers = tx.run(select(revisions.c.number).where(revisions.c.study_id == study_id)).scalars().all()
    return range(min([0, *numbers]) - 1, max([0, *numbers]) + 2)


def _stored_without_when(spec: Judge) -> bytes:
    return canonical(replace(spec, when=None).stored())


def answered(tx: Tx, call_ids: Collection[int]) -> set[int]:
    """Those of these calls that have their verdict."""
    query = select(calls.c.id).where(tx.among(calls.c.id, call_ids), calls.c.state == CallState.DONE)
    return set(tx.run(query).scalars())


def of_other_arms(tx: Tx, call_ids: Collection[int]) -> dict[int, list[int]]:
    """For those of these verdicts that have any, the calls by which other arms ask the same."""
    if not call_ids:
        return {}
    linked = defaultdict(list)
    query = _links_between_arms().where(tx.among(quotes.c.quoted_id, set(map(ids.node_of, call_ids))))
    for node_id, other_id in tx.all(query):
        linked[node_id].append(other_id)
    return {
        call_id: [ids.beside(call_id, other_id) for other_id in linked[ids.node_of(call_id)]]
        for call_id in call_ids
        if ids.node_of(call_id) in linked
    }


def waiting_among_arms(tx: Tx, study_id: int) -> list[int]:
    """A study's waiting verdicts that another arm asks for too."""
    linked = _links_between_arms().where(quotes.c.quoted_id.between(*ids.serials(study_id)))
    query = select(calls.c.id).where(calls.c.node_id.in_(linked.with_only_columns(quotes.c.quoted_id)))
    query = query.where(calls.c.id.between(*ids.calls(study_id)), calls.c.state == CallState.WAITING, calls.c.wanted)
    return list(tx.run(query).scalars())


def _links_between_arms() -> Select[tuple[int, int]]:
    """Such verdicts are the only nodes that wait for each other."""
    back = quotes.alias()
    is_mutual = (back.c.quoted_id == quotes.c.node_id) & (back.c.node_id == quotes.c.quoted_id)
    return select(quotes.c.quoted_id, quotes.c.node_id).join_from(quotes, back, is_mutual)
