"""Bringing a workspace's tables, MLflow's and oneread's, to what is installed."""

import logging
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa
from filelock import FileLock

from oneread.errors import InputError
from oneread.platform import durable
from oneread.registry.ledger import engines, schema
from oneread.registry.mlflow import triggers

_log = logging.getLogger(__name__)

MLFLOW_HEADS = {"3.17": "dc11669786a5", "3.18": "f4a9b2c7d1e6"}
"""The last migration of each minor version. Asking MLflow would take seconds at every command."""


class Format(NamedTuple):
    oneread: str | None
    mlflow: str | None


def installed() -> Format:
    minor = ".".join(metadata.version("mlflow").split(".")[:2])
    return Format(schema.REVISION, MLFLOW_HEADS.get(minor))


def stored(engine: sa.Engine) -> Format:
    if _is_missing(engine):
        return Format(None, None)
    with engine.connect() as connection:
        return Format(
            _revision(connection, schema.VERSION_TABLE), _revision(connection, "alembic_version")
        )


def _revision(connection: sa.Connection, table: str) -> str | None:
    if not sa.inspect(connection).has_table(table):
        return None
    return connection.exec_driver_sql(f"SELECT version_num FROM {table}").scalar()


def _is_missing(engine: sa.Engine) -> bool:
    return engine.name == "sqlite" and not Path(str(engine.url.database)).exists()


def refuse_newer(found: Format, workspace: Path) -> None:
    from oneread.registry.ledger import migrations

    if found.oneread and found.oneread not in migrations.revisions():
        raise InputError(
            f"The workspace {workspace} has format {found.oneread}, from a newer oneread; this one "
            f"knows formats up to {schema.REVISION}.\nUpgrade oneread. Nothing was changed."
        )
    if found.mlflow and found.mlflow != installed().mlflow and not _mlflow_knows(found.mlflow):
        minor = {head: minor for minor, head in MLFLOW_HEADS.items()}.get(found.mlflow)
        remedy = f"Run `pip install 'mlflow=={minor}.*'`" if minor else "Upgrade oneread and MLflow"
        raise InputError(
            f"The workspace {workspace} has the tables of a newer MLflow than the installed "
            f"{metadata.version('mlflow')}.\n{remedy}. Nothing was changed."
        )


def _mlflow_knows(revision: str) -> bool:
    from alembic.script import ScriptDirectory
    from mlflow.store.db.utils import _get_alembic_config

    scripts = ScriptDirectory.from_config(_get_alembic_config(""))
    return revision in {script.revision for script in scripts.walk_revisions()}


def migrate(engine: sa.Engine, folder: Path) -> None:
    """Create or upgrade the tables. One process at a time does so for a folder."""
    with FileLock(folder / "migration.lock"):
        if stored(engine) == installed():
            return
        _log.info("Migrating %s to format %s", engine.url, schema.REVISION)
        if engine.name != "sqlite":
            _upgrade(engine)
        elif _is_missing(engine):
            _create_sqlite(Path(str(engine.url.database)))
        else:
            _upgrade_sqlite(engine.url)


def _create_sqlite(path: Path) -> None:
    """Built aside, since a half-made schema would be of no use after a crash."""
    draft = path.with_name("draft.db")
    draft.unlink(missing_ok=True)
    engine = engines.connect(
        engines.sqlite_url(draft), "synchronous = OFF", "journal_mode = MEMORY"
    )
    _upgrade(engine)
    with engine.connect() as connection:
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")
    engine.dispose()
    durable.replace(draft, path)


def _upgrade_sqlite(url: sa.URL) -> None:
    engine = engines.connect(url, *engines.DURABLE)
    # Python's driver would commit each change to a table alone, and a crash leave half a migration.
    sa.event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
    try:
        _upgrade(engine)
    finally:
        engine.dispose()


def _upgrade(engine: sa.Engine) -> None:
    """MLflow's tables first, and then oneread's. Whoever opens them next installs the triggers."""
    from mlflow.store.db.utils import _initialize_tables, _upgrade_db

    from oneread.registry.ledger import migrations

    with engine.begin() as connection:
        triggers.remove(connection)  # they would stop a migration that rewrites rows
        is_new = _revision(connection, "alembic_version") is None
    logging.disable(logging.INFO)
    try:
        if is_new:
            _initialize_tables(engine)
        else:
            _upgrade_db(engine)
        migrations.upgrade(engine)
    finally:
        logging.disable(logging.NOTSET)
