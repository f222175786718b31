"""The calls that have failed, for finding the conversations that they belong to."""

import polars as pl
from sqlalchemy import select, text

from batchkit.domain.calls.actor import Actor
from batchkit.domain.calls.gate import Gate
from batchkit.store import calls, ids, tables
from batchkit.store.frames import REPLICATES
from batchkit.store.transaction import Tx

_FAILED = pl.Schema({"call": pl.Int64, "error": pl.String, "kind": pl.String})
_WITHOUT_PLACE = (Actor.kind, Gate.kind)


def with_nodes(tx: Tx, study_id: int, like: str | None) -> pl.DataFrame:
    """The wanted calls that failed, each with its `error`, its `replicate` and a `node` at whose places it stands.

    `like` names a call, whose model and error they must share. A call with no place of its own, such as an actor's,
    has a row for each node that waits for it.
    """
    own, lane = tables.calls.c, tables.lanes.c
    query = select(own.id, own.error, tables.nodes.c.kind).join(tables.nodes, tables.nodes.c.id == own.node_id)
    query = query.outerjoin(tables.lanes, lane.id == own.lane_id)
    query = query.where(own.id.between(*ids.calls(study_id)), text(tables.FAILED), own.wanted)
    if like is not None:
        named = ids.named(study_id, like)
        cause = query.with_only_columns(lane.provider, lane.model, own.error, maintain_column_froms=True)
        example = tx.one(cause.where(own.id == named)) if named else None
        if example is None:
            return _FAILED.to_frame()
        query = query.where(lane.provider == example.provider, lane.model == example.model, own.error == example.error)
    failed = pl.DataFrame(list(map(tuple, tx.all(query))), _FAILED, orient="row")
    failed = failed.with_columns(own_node=pl.col("call") // REPLICATES, replicate=pl.col("call") % REPLICATES)
    placeless = failed.filter(pl.col("kind").is_in(_WITHOUT_PLACE))["own_node"].unique().to_list()
    pairs = [(node_id, needed) for node_id, needed, _ in calls.dependents(tx, placeless)]
    waiting = pl.DataFrame(pairs, {"node": pl.Int64, "own_node": pl.Int64}, orient="row")
    failed = failed.join(waiting, on="own_node", how="left")
    return failed.select("call", "error", "replicate", node=pl.coalesce("node", "own_node"))
