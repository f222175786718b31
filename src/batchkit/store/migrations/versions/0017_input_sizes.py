"""How large a shape's requests have turned out, beside how large their nodes said that they would be."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    for name in ("input_tokens", "fixed_bytes", "replies_sent"):
        op.add_column("shapes", sa.Column(name, sa.BigInteger(), server_default=sa.text("0"), nullable=False))
