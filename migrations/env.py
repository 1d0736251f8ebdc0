"""Alembic's entry point. `laserscar db upgrade` passes in an open transaction."""

from alembic import context

from laserscar_pacs.db.tables import metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    render_as_batch=True,
)
context.run_migrations()
