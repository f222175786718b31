"""How many of a batch's calls are answered by another call's request."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.add_column("batches", sa.Column("joined", sa.Integer(), server_default=sa.text("0"), nullable=False))
