"""Soft budgets, and admitting single conversations where a budget used to admit whole replicates."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.add_column("studies", sa.Column("soft_budget", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.add_column("studies", sa.Column("also_admitted", sa.Text()))
    op.add_column("batches", sa.Column("held_usd", sa.Double()))
    if op.get_bind().dialect.name == "postgresql":
        op.alter_column("studies", "frontier", type_=sa.BigInteger())
    op.execute("UPDATE studies SET frontier = (frontier + 1) * 1048576 - 1")  # From a replicate to its last rank.
