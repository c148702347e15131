"""Alembic runs this file for each migration command."""

from alembic import context

from oneread.registry.ledger.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
with context.begin_transaction():
    context.run_migrations()
