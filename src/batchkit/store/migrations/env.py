"""Alembic's entry point. The store passes the connection, on which it already holds the migration lock."""

from alembic import context

from batchkit.store.tables.creating import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
