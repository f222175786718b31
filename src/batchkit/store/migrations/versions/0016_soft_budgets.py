"""Soft budgets, and admitting single conversations where a budget used to admit whole replicates."""

import json

import sqlalchemy as sa
from alembic import op

from batchkit.grid.compile.graph import digest

revision = "0016"
down_revision = "0015"

_UNFINISHED_STUDIES = sa.text(
    "SELECT id FROM studies WHERE EXISTS (SELECT 1 FROM calls WHERE state IN ('waiting', 'ready') "
    "AND calls.id BETWEEN studies.id << 46 AND ((studies.id + 1) << 46) - 1)"
)
_CELLS = sa.text("SELECT id, model, factors FROM cells WHERE study_id = :study ORDER BY id")
_PLACES = sa.text("SELECT cell_id, node_id FROM places JOIN cells ON cells.id = cell_id WHERE study_id = :study")
_NODES = sa.text("SELECT id, parent_id, gate_id, quotes FROM nodes WHERE study_id = :study ORDER BY id DESC")
_SET_RANKS = sa.text("UPDATE calls SET rank = rank - rank % 1048576 + :shuffle WHERE id BETWEEN :low AND :high")


def upgrade() -> None:
    op.add_column("studies", sa.Column("soft_budget", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.add_column("studies", sa.Column("also_admitted", sa.Text()))
    op.add_column("batches", sa.Column("held_usd", sa.Double()))
    if op.get_bind().dialect.name == "postgresql":
        op.alter_column("studies", "frontier", type_=sa.BigInteger())
    op.execute("UPDATE studies SET frontier = (frontier + 1) * 1048576 - 1")  # From a replicate to its last rank.
    connection = op.get_bind()
    for study_id in connection.execute(_UNFINISHED_STUDIES).scalars().all():
        changes = [
            {"shuffle": shuffle, "low": node_id << 20, "high": ((node_id + 1) << 20) - 1}
            for node_id, shuffle in _shuffles(connection, {"study": study_id}).items()
        ]
        if changes:
            connection.execute(_SET_RANKS, changes)


def _shuffles(connection: sa.Connection, study: dict[str, int]) -> dict[int, int]:
    """By node, its place within a replicate. Each had one of its own, and now a conversation's nodes share one."""
    offsets: dict[str, int] = {}
    of_cell = {}
    for cell_id, model, factors in connection.execute(_CELLS, study):
        levels = "\0".join(json.loads(factors).values())
        offset = offsets.setdefault(model, len(offsets))
        of_cell[cell_id] = (int.from_bytes(digest(levels.encode())[:3]) + offset) % 1048576
    shuffles: dict[int, int] = {}

    def lower(node_id: int, shuffle: int) -> None:
        shuffles[node_id] = min(shuffles.get(node_id, shuffle), shuffle)

    for cell_id, node_id in connection.execute(_PLACES, study):
        lower(node_id, of_cell[cell_id])
    for node_id, parent_id, gate_id, quotes in connection.execute(_NODES, study):
        for need in (parent_id, gate_id, *json.loads(quotes or "[]")):
            if need and node_id in shuffles:
                lower(need, shuffles[node_id])
    return shuffles
