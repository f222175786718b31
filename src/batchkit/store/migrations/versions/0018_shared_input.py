"""How well the cache has served a lane's samples, and how much of their input a shape's calls should share."""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    op.add_column("lanes", sa.Column("sample_offered", sa.Double(), server_default=sa.text("0"), nullable=False))
    op.add_column("lanes", sa.Column("sample_hit", sa.Double(), server_default=sa.text("0"), nullable=False))
    op.add_column("lanes", sa.Column("sample_trial", sa.Text()))
    op.add_column("shapes", sa.Column("shared", sa.Text()))
