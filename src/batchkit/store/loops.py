"""The calls in a loop's later passes, which have no rows until the gate before their pass is done."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from sqlalchemy import BigInteger, Executable, case, cast, func, select

from batchkit.domain.calls.gate import Gate
from batchkit.domain.calls.kinds import KINDS
from batchkit.domain.loops import GateCount, LaterNodes
from batchkit.domain.states import UNFINISHED, CallState
from batchkit.store import calls as call_store
from batchkit.store import ids
from batchkit.store.graph_rows import CallRow
from batchkit.store.tables import calls, nodes, shapes
from batchkit.store.transaction import Among, Tx

# What a call without a row counts as, by the state of the nearest gate before it that has one. Otherwise it waits.
_BEHIND = {
    CallState.SKIPPED: CallState.SKIPPED,
    CallState.STOPPED: CallState.STOPPED,
    CallState.FAILED: CallState.BLOCKED,
    CallState.BLOCKED: CallState.BLOCKED,
}


class _Member(NamedTuple):
    """A node of the pass that a gate opens."""

    gate_id: int
    id: int
    kind: str
    shape_id: int | None
    turn: int
    replicates: int
    lane_id: int | None
    gate_replicates: int


class _GateCall(NamedTuple):
    rank: int
    wanted: bool


def done_calls(tx: Tx, gate_ids: Collection[int]) -> list[int]:
    """The calls of these gates that have let their conversations go on."""
    of_gate = calls.c.id.between(nodes.c.id * ids.REPLICATES, (nodes.c.id + 1) * ids.REPLICATES - 1)
    query = select(calls.c.id).select_from(nodes).join(calls, of_gate).where(tx.among(nodes.c.id, gate_ids))
    return list(tx.run(query.where(calls.c.state == CallState.DONE)).scalars()) if gate_ids else []


def open_passes(tx: Tx, done_gates: Collection[int]) -> list[int]:
    """Give rows to the calls behind these gates' calls that have none yet, and return their ids. They are waiting."""
    if not done_gates:
        return []
    members = defaultdict(list)
    for member in map(_Member._make, tx.about(_select_members, set(map(ids.node_of, done_gates)))):
        members[member.gate_id].append(member)
    behind = {ids.beside(gate, member.id): member for gate in done_gates for member in members[ids.node_of(gate)]}
    found = tx.about(_select_gate_calls, done_gates)
    gate_calls = {call_id: _GateCall(rank, bool(wanted)) for call_id, rank, wanted in found}
    new_ids = sorted(behind.keys() - call_store.states(tx, behind).keys())
    tx.insert(calls, [_row(tx, call_id, behind[call_id], gate_calls) for call_id in new_ids])
    return new_ids


def _select_members(among: Among) -> Executable:
    gates = nodes.alias()
    query = select(*(nodes.c[name] for name in _Member._fields[:-2]), shapes.c.lane_id, gates.c.replicates)
    query = query.select_from(nodes).join(gates, gates.c.id == nodes.c.gate_id)
    return query.outerjoin(shapes, shapes.c.id == nodes.c.shape_id).where(among(nodes.c.gate_id))


def _select_gate_calls(among: Among) -> Executable:
    return select(calls.c.id, calls.c.rank, calls.c.wanted).where(among(calls.c.id))


def _row(tx: Tx, call_id: int, node: _Member, gate_calls: Mapping[int, _GateCall]) -> CallRow:
    """The row of a new call, which is added to the tallies."""
    replicate = ids.replicate_of(call_id)
    turn = node.turn if KINDS[node.kind].is_turn else 0
    # A call is wanted with its gate's, unless a revision has dropped its node or a pilot holds it back.
    is_held_back = node.replicates < min(replicate, node.gate_replicates)
    gate = gate_calls[ids.beside(call_id, node.gate_id)]
    wanted = not is_held_back and gate.wanted
    if wanted and node.shape_id is not None:
        tx.tally[node.shape_id, turn, CallState.WAITING] += 1
    return CallRow(call_id, node.id, replicate, node.lane_id, node.shape_id, turn, gate.rank, "waiting", wanted)


def states(tx: Tx, call_ids: Collection[int]) -> dict[int, CallState]:
    """The state of each of these calls, whether or not it has a row."""
    found = call_store.states(tx, call_ids)
    if len(found) < len(call_ids):
        found |= states_without_rows(tx, [call_id for call_id in call_ids if call_id not in found])
    return found


def states_without_rows(tx: Tx, call_ids: Collection[int]) -> dict[int, CallState]:
    """What these calls count as, though their passes have not begun."""
    gate_of = _gates_before(tx, set(map(ids.node_of, call_ids)))
    gate_calls: dict[int, int] = {}  # By call, that of the gate before it.
    for call_id in call_ids:
        current = call_id
        while current not in gate_calls and (gate_id := gate_of.get(ids.node_of(current))):
            gate_calls[current] = ids.beside(current, gate_id)
            current = gate_calls[current]
    known = call_store.states(tx, set(gate_calls.values()))
    for call_id in sorted(gate_calls):  # A gate is stored before what is behind it, and so has the lower id.
        if call_id not in known:
            known[call_id] = _BEHIND.get(known.get(gate_calls[call_id], CallState.WAITING), CallState.WAITING)
    return {call_id: known[call_id] for call_id in call_ids if call_id in known}


def _gates_before(tx: Tx, node_ids: Collection[int]) -> dict[int, int | None]:
    """The gate of each of these nodes, the gates of those gates, and so on."""
    line = select(nodes.c.id, nodes.c.gate_id).where(tx.among(nodes.c.id, node_ids)).cte(recursive=True)
    line = line.union(select(nodes.c.id, nodes.c.gate_id).join(line, nodes.c.id == line.c.gate_id))
    return {row[0]: row[1] for row in tx.all(select(line))}


def later_nodes(tx: Tx, study_id: int) -> list[LaterNodes]:
    """The study's gates, and all that is behind them. Those in a loop's first pass are at depth 0."""
    alike = (nodes.c.depth, nodes.c.shape_id, nodes.c.kind, nodes.c.odds, nodes.c.steps)
    sums = (
        func.count(),
        func.sum(nodes.c.fixed),
        func.sum(nodes.c.replies),
        func.sum(nodes.c.carried),
        func.max(nodes.c.fixed + nodes.c.carried),
    )
    query = select(*alike, *(cast(total, BigInteger) for total in sums))
    query = query.where(nodes.c.id.between(*ids.serials(study_id)), nodes.c.replicates > 0)
    query = query.where((nodes.c.depth > 0) | (nodes.c.kind == Gate.kind))
    return list(tx.tuples(LaterNodes, query.group_by(*alike)))


def gate_counts(tx: Tx, study_id: int, split: call_store.Split) -> list[GateCount]:
    """The wanted calls of gates by depth and state. The unfinished ones are also counted by `split`."""
    alike = (nodes.c.depth, calls.c.state)
    query = select(nodes.c.depth, func.min(calls.c[split or "replicate"]), calls.c.state, func.count())
    query = query.join(nodes, nodes.c.id == calls.c.node_id).where(nodes.c.kind == Gate.kind).group_by(*alike)
    query = query.where(calls.c.id.between(*ids.calls(study_id)), calls.c.shape_id.is_(None), calls.c.wanted)
    if split:
        query = query.group_by(case((calls.c.state.in_(UNFINISHED), calls.c[split])))
    return list(tx.tuples(GateCount, query))


def any_gated(tx: Tx, study_id: int) -> bool:
    """Whether any revision of the study has a loop that can end early."""
    query = select(nodes.c.gate_id).where(nodes.c.gate_id.between(*ids.serials(study_id))).limit(1)
    return tx.scalar(query) is not None
