"""Brings a database to this release's schema: MLflow's tables first, then oneread's.

To change the schema, or MLflow's minor version, add a file to `versions/` and raise
`schema.REVISION`.
"""

import logging
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory

from oneread.registry import triggers


def _config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config


def revisions() -> list[str]:
    """Newest first."""
    return [script.revision for script in ScriptDirectory.from_config(_config()).walk_revisions()]


def upgrade(engine: sa.Engine) -> None:
    from mlflow.store.db.utils import _all_tables_exist, _initialize_tables, _upgrade_db

    with engine.begin() as connection:
        triggers.remove(connection)  # they would stop a migration that rewrites rows
    logging.disable(logging.INFO)
    try:
        if _all_tables_exist(engine):
            _upgrade_db(engine)
        else:
            _initialize_tables(engine)
        with engine.begin() as connection:
            config = _config()
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
    finally:
        logging.disable(logging.NOTSET)
