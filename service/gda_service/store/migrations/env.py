"""Alembic's entry point. `migrate` hands it a connection that already holds the write lock."""

from alembic import context

from gda_service.store.schema import REVISION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=REVISION_TABLE)
context.run_migrations()
