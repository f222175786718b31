"""The nodes whose requests may share text with others."""

from collections.abc import Collection

from sqlalchemy import and_, or_, select

from batchkit.domain.calls.turn import Turn
from batchkit.grid.compile.graph import BYTES_PER_TOKEN
from batchkit.store import calls
from batchkit.store.calls import StoredNode
from batchkit.store.tables import nodes
from batchkit.store.transaction import Tx


def beside_turns(tx: Tx, node_ids: Collection[int]) -> dict[int, StoredNode]:
    """Those of these nodes that are not turns."""
    query = select(nodes.c.id).where(tx.among(nodes.c.id, node_ids), nodes.c.kind != Turn.kind)
    return calls.nodes_by_id(tx, tx.run(query).scalars().all())


def long_enough(tx: Tx, node_ids: Collection[int], least_tokens: int) -> dict[int, StoredNode]:
    """Those of these nodes that may be so long. A turn is counted only if it has a system prompt."""
    least = least_tokens * BYTES_PER_TOKEN
    long_turn = and_(nodes.c.preamble_id.is_not(None), nodes.c.fixed >= least)
    long_question = and_(nodes.c.kind != Turn.kind, nodes.c.fixed + nodes.c.carried * BYTES_PER_TOKEN >= least)
    query = select(nodes.c.id).where(tx.among(nodes.c.id, node_ids), or_(long_turn, long_question))
    return calls.nodes_by_id(tx, tx.run(query).scalars().all())
