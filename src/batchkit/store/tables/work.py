"""The tables that a run writes: calls, batches, replies and readings, and the steps and processes that make them."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    PrimaryKeyConstraint,
    Table,
    Text,
    UniqueConstraint,
)

from batchkit.store.columns import AnyText, Id, JsonText
from batchkit.store.tables.building import counter, flag, id_column, metadata, partial_index, required, study_id_column

# Conditions of partial indexes. A query must spell one the same way for SQLite to use its index.
SENDABLE = "state = 'ready' AND wanted"
FAILED = "state = 'failed'"
STOPPED_BY_CAUSE = "state = 'stopped' AND error IS NOT NULL"  # The first call that a conversation could not make.
TO_EVALUATE = "state IN ('rendering', 'reading')"
OPEN = "state <> 'closed'"
HOLDING = "reserved_usd > 0"


calls = Table(
    "calls",
    metadata,
    id_column(given=True),
    required("node_id", Id),
    required("replicate", Integer),
    Column("lane_id", Id),
    Column("shape_id", Id),
    required("turn", Integer),
    required("rank", BigInteger),
    required("state", Text),
    required("wanted", Boolean),
    counter("step", Integer),
    counter("failures", Integer),
    Column("batch_id", Id),
    Column("error", AnyText),
    # One column names the live attempt, so a call cannot have two.
    CheckConstraint("(state = 'sent') = (batch_id IS NOT NULL)", name="calls_one_attempt"),
    partial_index("calls_sendable", SENDABLE, "lane_id", "rank", "id"),
    partial_index("calls_batch", "batch_id IS NOT NULL", "batch_id"),
    partial_index("calls_failed", FAILED, "id"),
    partial_index("calls_stopped", STOPPED_BY_CAUSE, "id"),
    partial_index("calls_to_evaluate", TO_EVALUATE, "id"),
)

tallies = Table(
    "tallies",
    metadata,
    required("shape_id", Id),
    required("turn", Integer),
    required("state", Text),
    required("calls", BigInteger),
    PrimaryKeyConstraint("shape_id", "turn", "state"),
)

batches = Table(
    "batches",
    metadata,
    id_column(),
    study_id_column(),
    required("lane_id", Id, ForeignKey("lanes.id")),
    required("revision", Integer),
    required("label", Text),
    required("tier", Text),
    required("state", Text),
    required("account", Text),
    Column("file_id", Text),
    Column("remote_id", Text),
    required("size", Integer),
    required("tokens", BigInteger),
    counter("answered", Integer),
    counter("uncosted", Integer),
    required("reserved_usd", Double),
    required("created_at", Double),
    Column("settle_at", Double),
    counter("finished", Integer),
    Column("progress_at", Double),
    Column("cancel", Text),
    flag("cancel_sent"),
    counter("strikes", Integer),
    counter("short_downloads", Integer),
    Column("trouble_since", Double),
    Column("problem", AnyText),
    Column("closed_at", Double),
    Column("polled_at", Double),
    Column("created_after", Double),
    Column("created_before", Double),
    Column("sent_as", BigInteger),
    counter("joined", Integer),
    Column("held_usd", Double),
    partial_index("batches_open", OPEN, "study_id"),
    partial_index("batches_holding", HOLDING, "study_id"),
    partial_index("batches_remote", "remote_id IS NOT NULL", "remote_id"),
)

attempts = Table(
    "attempts",
    metadata,
    required("call_id", Id),
    required("batch_id", Id),
    required("step", Integer),
    required("recorded_at", Double),
    required("outcome", Text),
    Column("error", AnyText),
    Column("served_model", AnyText),
    Column("input_tokens", Integer),
    Column("output_tokens", Integer),
    Column("cache_read_tokens", Integer),
    Column("cache_write_tokens", Integer),
    Column("cache_write_1h_tokens", Integer),
    Column("thinking_tokens", Integer),
    Column("cost_usd", Double),
    Column("raw", LargeBinary),
    Column("served_by", Text),
    PrimaryKeyConstraint("call_id", "batch_id"),
)

replies = Table(
    "replies",
    metadata,
    required("call_id", Id),
    required("step", Integer),
    Column("batch_id", Id),
    required("finish", Text),
    required("tokens", Integer),
    required("cached", Integer),
    Column("detail", JsonText),
    required("text", AnyText),
    Column("native", LargeBinary),
    PrimaryKeyConstraint("call_id", "step"),
)

renders = Table("renders", metadata, id_column("call_id", given=True), required("text", AnyText), flag("cut"))

tool_results = Table(
    "tool_results",
    metadata,
    required("call_id", Id),
    required("step", Integer),
    required("position", Integer),
    required("text", AnyText),
    PrimaryKeyConstraint("call_id", "step", "position"),
)

ratings = Table(
    "ratings",
    metadata,
    required("study_id", Id),
    required("measure", Text),
    required("item", Text),
    required("call_id", Id),
    required("text", AnyText),
    Column("value", Double),
    Column("rated_at", Double),
    Column("asked", Text, nullable=False, server_default=""),  # The question, scale and mask, as JSON.
    PrimaryKeyConstraint("study_id", "measure", "item"),
)

readings = Table(
    "readings",
    metadata,
    id_column(),
    study_id_column(),
    required("version", Text),
    required("rule", Text),
    required("first_id", BigInteger),
    required("last_id", BigInteger),
    required("size", Integer),
    required("data", LargeBinary),
    Index("readings_rule", "study_id", "rule", "first_id"),
    sqlite_autoincrement=True,  # Or a reader that merges some blocks might delete a newer one with the same id.
)

steps = Table(
    "steps",
    metadata,
    id_column(),
    study_id_column(),
    required("kind", Text),
    required("target", Id),
    required("needs", Text),
    Column("due_at", Double),
    flag("stuck"),
    Column("queued_at", Double),
    Column("owner", Text),
    counter("token"),
    Column("lease_until", Double),
    UniqueConstraint("kind", "target", name="steps_target"),
    Index("steps_study", "study_id"),
    sqlite_autoincrement=True,  # A reused id would let an old lease pass for a new one.
)

deleted_studies = Table(
    "deleted_studies",
    metadata,
    id_column(given=True),
    required("name", Text),
    required("deleted_at", Double),
    required("costs", JsonText),
)

servers = Table("servers", metadata, Column("address", Text, primary_key=True), required("next_call_at", Double))

workers = Table(
    "workers",
    metadata,
    Column("name", Text, primary_key=True),
    required("role", Text),
    required("serves", JsonText),
    required("started_at", Double),
    required("alive_until", Double),
    Column("progress_at", Double),
    counter("steps_done"),
    counter("failures"),
    Column("last_error", AnyText),
    Column("trouble", AnyText),
)
