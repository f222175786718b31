"""The first format."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TURNS = """
CREATE VIEW turns AS
SELECT studies.name AS study, cells.name || '-' || calls.replicate AS conversation, cells.model, calls.replicate,
    cells.factors, places.turn AS position, places.name AS id, calls.id AS call_id, places.shared, replies.step,
    coalesce(renders.text, prompts.text) AS user_text, replies.text AS reply, replies.finish
FROM studies
JOIN cells ON cells.study_id = studies.id AND cells.revision = studies.revision
JOIN places ON places.cell_id = cells.id AND places.kind = 'turn'
JOIN nodes ON nodes.id = places.node_id
JOIN prompts ON prompts.id = nodes.prompt_id
JOIN calls ON calls.id BETWEEN nodes.id * 1048576 AND nodes.id * 1048576 + cells.replicates
JOIN replies ON replies.call_id = calls.id
LEFT JOIN renders ON renders.call_id = calls.id
"""


def upgrade() -> None:
    op.create_table(
        "attempts",
        sa.Column("call_id", ID, nullable=False),
        sa.Column("batch_id", ID, nullable=False),
        sa.Column("step", sa.Integer(), nullable=False),
        sa.Column("recorded_at", sa.Double(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("served_model", sa.Text(), nullable=True),
        sa.Column("input_tokens", sa.Integer(), nullable=True),
        sa.Column("output_tokens", sa.Integer(), nullable=True),
        sa.Column("cache_read_tokens", sa.Integer(), nullable=True),
        sa.Column("cache_write_tokens", sa.Integer(), nullable=True),
        sa.Column("cache_write_1h_tokens", sa.Integer(), nullable=True),
        sa.Column("thinking_tokens", sa.Integer(), nullable=True),
        sa.Column("cost_usd", sa.Double(), nullable=True),
        sa.Column("raw", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint("call_id", "batch_id"),
    )
    op.create_table(
        "calls",
        sa.Column("id", ID, autoincrement=False, nullable=False),
        sa.Column("node_id", ID, nullable=False),
        sa.Column("replicate", sa.Integer(), nullable=False),
        sa.Column("lane_id", ID, nullable=True),
        sa.Column("shape_id", ID, nullable=True),
        sa.Column("turn", sa.Integer(), nullable=False),
        sa.Column("rank", sa.BigInteger(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("wanted", sa.Boolean(), nullable=False),
        sa.Column("step", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("failures", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("batch_id", ID, nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.CheckConstraint("(state = 'sent') = (batch_id IS NOT NULL)", name="calls_one_attempt"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "calls_batch",
        "calls",
        ["batch_id"],
        unique=False,
        sqlite_where=sa.text("batch_id IS NOT NULL"),
        postgresql_where=sa.text("batch_id IS NOT NULL"),
    )
    op.create_index(
        "calls_failed",
        "calls",
        ["id"],
        unique=False,
        sqlite_where=sa.text("state = 'failed'"),
        postgresql_where=sa.text("state = 'failed'"),
    )
    op.create_index(
        "calls_sendable",
        "calls",
        ["lane_id", "rank", "id"],
        unique=False,
        sqlite_where=sa.text("state = 'ready' AND wanted"),
        postgresql_where=sa.text("state = 'ready' AND wanted"),
    )
    op.create_table(
        "cells",
        sa.Column("id", ID, autoincrement=False, nullable=False),
        sa.Column("study_id", ID, nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("factors", sa.Text(), nullable=False),
        sa.Column("replicates", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("cells_name", "cells", ["study_id", "revision", "name"], unique=True)
    op.create_index("cells_revision", "cells", ["study_id", "revision", "id"], unique=False)
    op.create_table(
        "nodes",
        sa.Column("id", ID, autoincrement=False, nullable=False),
        sa.Column("study_id", ID, nullable=False),
        sa.Column("key", sa.LargeBinary(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("shape_id", ID, nullable=True),
        sa.Column("parent_id", ID, nullable=True),
        sa.Column("quotes", sa.Text(), nullable=True),
        sa.Column("prompt_id", ID, nullable=False),
        sa.Column("preamble_id", ID, nullable=True),
        sa.Column("detailed", sa.Boolean(), nullable=False),
        sa.Column("turn", sa.Integer(), nullable=False),
        sa.Column("odds", sa.Text(), nullable=False),
        sa.Column("steps", sa.Integer(), nullable=False),
        sa.Column("fixed", sa.BigInteger(), nullable=False),
        sa.Column("replies", sa.BigInteger(), nullable=False),
        sa.Column("carried", sa.BigInteger(), nullable=False),
        sa.Column("stored", sa.Integer(), nullable=False),
        sa.Column("replicates", sa.Integer(), nullable=False),
        sa.Column("uses", sa.Integer(), nullable=False),
        sa.Column("height", sa.Integer(), nullable=False),
        sa.Column("heirs", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("nodes_key", "nodes", ["study_id", "key"], unique=True)
    op.create_index("nodes_parent", "nodes", ["parent_id"], unique=False)
    op.create_table(
        "places",
        sa.Column("cell_id", ID, nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=True),
        sa.Column("turn", sa.Integer(), nullable=False),
        sa.Column("node_id", ID, nullable=False),
        sa.Column("shared", sa.Boolean(), nullable=False),
        sa.Column("judge", sa.Text(), nullable=True),
        sa.Column("repeat", sa.Integer(), nullable=False),
        sa.Column("wording", sa.Text(), nullable=True),
        sa.Column("other_cell_id", ID, nullable=True),
        sa.PrimaryKeyConstraint("cell_id", "position"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "prompts",
        sa.Column("id", ID, autoincrement=False, nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("detail", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "quotes",
        sa.Column("quoted_id", ID, nullable=False),
        sa.Column("node_id", ID, nullable=False),
        sa.PrimaryKeyConstraint("quoted_id", "node_id"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "ratings",
        sa.Column("study_id", ID, nullable=False),
        sa.Column("measure", sa.Text(), nullable=False),
        sa.Column("item", sa.Text(), nullable=False),
        sa.Column("call_id", ID, nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("value", sa.Double(), nullable=True),
        sa.Column("rated_at", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("study_id", "measure", "item"),
    )
    op.create_table(
        "renders",
        sa.Column("call_id", ID, autoincrement=False, nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("call_id"),
    )
    op.create_table(
        "replies",
        sa.Column("call_id", ID, nullable=False),
        sa.Column("step", sa.Integer(), nullable=False),
        sa.Column("batch_id", ID, nullable=True),
        sa.Column("finish", sa.Text(), nullable=False),
        sa.Column("tokens", sa.Integer(), nullable=False),
        sa.Column("cached", sa.Integer(), nullable=False),
        sa.Column("detail", sa.Text(), nullable=True),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("native", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint("call_id", "step"),
    )
    op.create_table(
        "studies",
        sa.Column("id", ID, autoincrement=True, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("simulated", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("revision", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("cancelled", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("execution", sa.Text(), nullable=True),
        sa.Column("budget_usd", sa.Double(), nullable=True),
        sa.Column("deadline_at", sa.Double(), nullable=True),
        sa.Column("frontier", sa.Integer(), nullable=True),
        sa.Column("scouting", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("can_hurry", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("outlook", sa.Text(), nullable=True),
        sa.Column("review_after", sa.Double(), server_default=sa.text("0"), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("name", name="studies_name"),
    )
    op.create_table(
        "tallies",
        sa.Column("shape_id", ID, nullable=False),
        sa.Column("turn", sa.Integer(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("calls", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("shape_id", "turn", "state"),
    )
    op.create_table(
        "workers",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("serves", sa.Text(), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("alive_until", sa.Double(), nullable=False),
        sa.Column("progress_at", sa.Double(), nullable=True),
        sa.Column("steps_done", sa.BigInteger(), server_default=sa.text("0"), nullable=False),
        sa.Column("failures", sa.BigInteger(), server_default=sa.text("0"), nullable=False),
        sa.Column("last_error", sa.Text(), nullable=True),
        sa.Column("trouble", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "lanes",
        sa.Column("id", ID, autoincrement=True, nullable=False),
        sa.Column("study_id", ID, nullable=False),
        sa.Column("provider", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("api", sa.Text(), nullable=False),
        sa.Column("endpoint", sa.Text(), nullable=True),
        sa.Column("price", sa.Text(), nullable=True),
        sa.Column("served_model", sa.Text(), nullable=True),
        sa.Column("paused", sa.Text(), nullable=True),
        sa.Column("waiting", sa.Text(), nullable=True),
        sa.Column("strikes", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("refusals", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("not_before", sa.Double(), server_default=sa.text("0"), nullable=False),
        sa.Column("held_since", sa.Double(), nullable=True),
        sa.Column("queue_limit", sa.Double(), nullable=True),
        sa.Column("queue_ceiling", sa.Double(), nullable=True),
        sa.Column("live_width", sa.Integer(), nullable=True),
        sa.Column("live_seconds", sa.Double(), nullable=True),
        sa.Column("typical_seconds", sa.Double(), nullable=True),
        sa.Column("stall_doublings", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("cache_offered", sa.Double(), server_default=sa.text("0"), nullable=False),
        sa.Column("cache_hit", sa.Double(), server_default=sa.text("0"), nullable=False),
        sa.Column("batches", sa.BigInteger(), server_default=sa.text("0"), nullable=False),
        sa.Column("unpriced", sa.BigInteger(), server_default=sa.text("0"), nullable=False),
        sa.Column("cost_usd", sa.Double(), server_default=sa.text("0"), nullable=False),
        sa.Column("saved_batching_usd", sa.Double(), server_default=sa.text("0"), nullable=False),
        sa.Column("saved_caching_usd", sa.Double(), server_default=sa.text("0"), nullable=False),
        sa.Column("saved_sharing_usd", sa.Double(), server_default=sa.text("0"), nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id"],
            ["studies.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("study_id", "provider", "model", "api", name="lanes_route"),
    )
    op.create_table(
        "revisions",
        sa.Column("study_id", ID, nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("answered_before", sa.BigInteger(), nullable=False),
        sa.Column("conversations", sa.BigInteger(), server_default=sa.text("0"), nullable=False),
        sa.Column("pilot", sa.Integer(), nullable=True),
        sa.Column("existing", sa.Text(), nullable=False),
        sa.Column("factors", sa.Text(), nullable=False),
        sa.Column("grid", sa.Text(), nullable=False),
        sa.Column("data", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id"],
            ["studies.id"],
        ),
        sa.PrimaryKeyConstraint("study_id", "number"),
    )
    op.create_table(
        "steps",
        sa.Column("id", ID, autoincrement=True, nullable=False),
        sa.Column("study_id", ID, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("target", ID, nullable=False),
        sa.Column("needs", sa.Text(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=True),
        sa.Column("stuck", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("queued_at", sa.Double(), nullable=True),
        sa.Column("owner", sa.Text(), nullable=True),
        sa.Column("token", sa.BigInteger(), server_default=sa.text("0"), nullable=False),
        sa.Column("lease_until", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(
            ["study_id"],
            ["studies.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("kind", "target", name="steps_target"),
        sqlite_autoincrement=True,
    )
    op.create_index("steps_study", "steps", ["study_id"], unique=False)
    op.create_table(
        "batches",
        sa.Column("id", ID, autoincrement=True, nullable=False),
        sa.Column("study_id", ID, nullable=False),
        sa.Column("lane_id", ID, nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("tier", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("account", sa.Text(), nullable=False),
        sa.Column("file_id", sa.Text(), nullable=True),
        sa.Column("remote_id", sa.Text(), nullable=True),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("tokens", sa.BigInteger(), nullable=False),
        sa.Column("answered", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("uncosted", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("reserved_usd", sa.Double(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("settle_at", sa.Double(), nullable=True),
        sa.Column("finished", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("progress_at", sa.Double(), nullable=True),
        sa.Column("cancel", sa.Text(), nullable=True),
        sa.Column("cancel_sent", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("strikes", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("short_downloads", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("trouble_since", sa.Double(), nullable=True),
        sa.Column("problem", sa.Text(), nullable=True),
        sa.Column("closed_at", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(
            ["lane_id"],
            ["lanes.id"],
        ),
        sa.ForeignKeyConstraint(
            ["study_id"],
            ["studies.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "batches_holding",
        "batches",
        ["study_id"],
        unique=False,
        sqlite_where=sa.text("reserved_usd > 0"),
        postgresql_where=sa.text("reserved_usd > 0"),
    )
    op.create_index(
        "batches_open",
        "batches",
        ["study_id"],
        unique=False,
        sqlite_where=sa.text("state <> 'closed'"),
        postgresql_where=sa.text("state <> 'closed'"),
    )
    op.create_index(
        "batches_remote",
        "batches",
        ["remote_id"],
        unique=False,
        sqlite_where=sa.text("remote_id IS NOT NULL"),
        postgresql_where=sa.text("remote_id IS NOT NULL"),
    )
    op.create_table(
        "shapes",
        sa.Column("id", ID, autoincrement=True, nullable=False),
        sa.Column("lane_id", ID, nullable=False),
        sa.Column("spec", sa.Text(), nullable=False),
        sa.Column("verified", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("measured", sa.BigInteger(), server_default=sa.text("0"), nullable=False),
        sa.Column("output_tokens", sa.BigInteger(), server_default=sa.text("0"), nullable=False),
        sa.Column("thinking_tokens", sa.BigInteger(), server_default=sa.text("0"), nullable=False),
        sa.ForeignKeyConstraint(
            ["lane_id"],
            ["lanes.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("shapes_lane", "shapes", ["lane_id"], unique=False)
    op.execute(TURNS)
