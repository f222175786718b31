"""How well the provider's cache has served the text that a lane's calls share, and the batch that finds that out."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.add_column("lanes", sa.Column("prefix_offered", sa.Double(), server_default=sa.text("0"), nullable=False))
    op.add_column("lanes", sa.Column("prefix_hit", sa.Double(), server_default=sa.text("0"), nullable=False))
    op.add_column("lanes", sa.Column("prefix_trial", sa.Text()))
