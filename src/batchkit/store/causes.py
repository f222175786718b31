"""Why calls have no reply."""

from collections.abc import Collection

from sqlalchemy import select

from batchkit.domain.states import CallState
from batchkit.store import calls, ids, loops, tables
from batchkit.store.transaction import Tx


def errors(tx: Tx, call_ids: Collection[int]) -> dict[int, str]:
    """The error of each of these calls that has one. A call that a failure holds up has that failure's."""
    if not call_ids:
        return {}
    blocked = [call for call, state in loops.states(tx, call_ids).items() if state == CallState.BLOCKED]
    failures = _failures_behind(tx, blocked)
    columns = tables.calls.c
    wanted = tx.among(columns.id, {*call_ids, *failures.values()})
    stored = {row.id: row.error for row in tx.run(select(columns.id, columns.error).where(wanted)) if row.error}
    found = {call: stored[call] for call in call_ids if call in stored}
    for call, failure in failures.items():
        found[call] = f"A call that it needs failed: {stored.get(failure, 'no cause was recorded.')}"
    return found


def _failures_behind(tx: Tx, blocked: Collection[int]) -> dict[int, int]:
    """For each of these calls, a failed call that it waits for, however many others stand between them."""
    failures: dict[int, int] = {}
    reached = {call: call for call in blocked}
    while reached:
        nodes = calls.nodes_by_id(tx, {ids.node_of(call) for call in reached.values()})
        needs = {}
        for start, call in reached.items():
            node = nodes[ids.node_of(call)]
            needs[start] = [ids.beside(call, each) for each in (node.parent_id, *(node.quotes or ())) if each]
        states = loops.states(tx, set().union(*needs.values()))
        reached = {}
        for start, needed in needs.items():
            by_state = {states[call]: call for call in needed}
            if CallState.FAILED in by_state:
                failures[start] = by_state[CallState.FAILED]
            elif CallState.BLOCKED in by_state:
                reached[start] = by_state[CallState.BLOCKED]
    return failures
