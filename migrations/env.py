"""Alembic's entry point. `segment-service migrate` supplies a locked connection."""

from alembic import context

from segment_service.stores.schema import VERSION_TABLE, metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    version_table=VERSION_TABLE,
)
with context.begin_transaction():
    context.run_migrations()
