"""Making a new SQLite store's schema at once, in a tenth of the time that the migrations take to give the same."""

from sqlalchemy import Column, Connection, MetaData, PrimaryKeyConstraint, String, Table

from batchkit.store.tables.building import metadata

VERSION_TABLE = "batchkit_version"
_VERSION = Table(  # As Alembic makes it.
    VERSION_TABLE,
    MetaData(),
    Column("version_num", String(32), nullable=False),
    PrimaryKeyConstraint("version_num", name=f"{VERSION_TABLE}_pkc"),
)
_TURNS = """
CREATE VIEW turns AS
SELECT studies.name AS study, cells.name || '-' || calls.replicate AS conversation, cells.model, calls.replicate,
    cells.factors, places.turn AS position, places.name AS id, calls.id AS call_id, places.shared, replies.step,
    coalesce(renders.text, prompts.text) AS user_text, replies.text AS reply, replies.finish
FROM studies
JOIN cells ON cells.study_id = studies.id AND cells.revision = studies.revision
JOIN places ON places.cell_id = cells.id AND places.kind = 'turn'
JOIN nodes ON nodes.id = places.node_id
JOIN prompts ON prompts.id = nodes.prompt_id
JOIN calls ON calls.id BETWEEN nodes.id * 1048576 + cells.replicates_before + 1
    AND nodes.id * 1048576 + cells.replicates_before + cells.replicates
JOIN replies ON replies.call_id = calls.id
LEFT JOIN renders ON renders.call_id = calls.id
"""


def create(connection: Connection, store_format: str) -> None:
    metadata.create_all(connection, checkfirst=False)
    connection.exec_driver_sql(_TURNS)
    _VERSION.create(connection, checkfirst=True)
    connection.execute(_VERSION.insert().values(version_num=store_format))
