"""Foreseeing which stored calls a higher `repeat` keeps: all that follow the loop, where it had ended early."""

from collections.abc import Container, Iterator
from typing import Any, NamedTuple

from batchkit.domain.calls.gate import Gate
from batchkit.domain.states import CallState
from batchkit.grid.compile.graph import Block, Node
from batchkit.jsonio import Json
from batchkit.store import ids, known_nodes, loops, replacing, studies
from batchkit.store.transaction import Tx

_IN_NO_REQUEST = ("replicates", "budget", "analyses", "hypotheses")


class StandIn(NamedTuple):
    """A stored call that asks what one of a new node's would ask."""

    node: Node
    call_id: int


def is_only_edit(before: Json, after: Json) -> bool:
    """Whether two grids make the same requests but for a higher `repeat` on one loop, which no other loop holds."""
    old, new = ({key: value for key, value in grid.items() if key not in _IN_NO_REQUEST} for grid in (before, after))
    return old | {"turns": None} == new | {"turns": None} and list(_edits(old.get("turns"), new.get("turns"))) == [True]


def _edits(old: Any, new: Any, *, is_repeated: bool = False) -> Iterator[bool]:
    """For each difference between two parts of a script, whether it raises `repeat` on a loop that is run once."""
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for old_item, new_item in zip(old, new, strict=True):
            yield from _edits(old_item, new_item, is_repeated=is_repeated)
    elif isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
        for key in old:
            if key == "repeat" and "until" in old and old[key] != new[key]:
                yield not (is_repeated or "each" in old) and new[key] > old[key]
            else:
                yield from _edits(old[key], new[key], is_repeated=is_repeated or "repeat" in old or "each" in old)
    elif old != new:
        yield False


def stand_ins(tx: Tx, study_id: int, block: Block) -> list[StandIn]:
    """The calls after the loop, in the conversations that left it before its last pass. Some may have no row."""
    known = known_nodes.by_key(tx, study_id, {node.key for node in block.nodes})
    last_gates = _last_gates(block, known)
    replaced = replacing.replaced_nodes(tx, study_id, studies.get(tx, study_id).revision, block.cells, known)
    candidates = [
        (StandIn(node, call_id), [ids.beside(call_id, known[gate.key].id) for gate in gates])
        for node, gates in last_gates.items()
        if node in replaced
        for call_id in ids.of_replicates(replaced[node], node.replicates_before, node.replicates)
    ]
    states = loops.states(tx, {gate_call for _, gate_calls in candidates for gate_call in gate_calls})
    return [
        stand_in
        for stand_in, gate_calls in candidates
        if all(states.get(gate_call) in (CallState.SKIPPED, CallState.STOPPED) for gate_call in gate_calls)
    ]


def _last_gates(block: Block, known: Container[bytes]) -> dict[Node, set[Node]]:
    """For each new node after the loop, the loop's last stored gate in each conversation that it reads."""
    gates: dict[Node, set[Node]] = {}
    in_loop: set[Node] = set()
    for node in block.nodes:
        if node.key in known:
            continue
        own = {gate for need in node.needs for gate in gates.get(need, ())}
        if node.kind == Gate.kind and node.gate and node.gate.key in known:
            own.add(node.gate)
        if node.gate and (node.gate in in_loop or node.gate.key in known):
            in_loop.add(node)
        if own:
            gates[node] = own
    return {node: own for node, own in gates.items() if node not in in_loop}
