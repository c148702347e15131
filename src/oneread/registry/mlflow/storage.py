"""A workspace on this machine: its database, files and vault, opened and brought up to date."""

import logging
from pathlib import Path
from typing import Any
from urllib.parse import quote

import sqlalchemy as sa
from filelock import BaseFileLock, FileLock

from oneread.errors import InputError
from oneread.platform import durable
from oneread.platform.values import Value
from oneread.registry.files import FolderFiles
from oneread.registry.ledger import schema
from oneread.registry.ledger.transaction import Ledger
from oneread.registry.mlflow import triggers, view
from oneread.registry.mlflow.bucket import BucketFiles

_log = logging.getLogger(__name__)

DATABASE = "oneread.db"
MARKER = "workspace.lock"
SCHEME = "oneread+"
ARTIFACT_SCHEME = "oneread+artifacts"


class Access(Value):
    """How MLflow's client reaches a workspace."""

    tracking_uri: str
    artifact_uri: str


class Storage:
    def __init__(self, folder: Path, database: str | None = None, bucket: str | None = None):
        """Open the workspace in `folder`, or create it. A server may keep the tables in a
        PostgreSQL `database` and the files in an S3 `bucket`; the vault stays in the folder."""
        self.folder = folder = folder.expanduser().resolve()
        if folder.is_file():
            raise InputError(f"The workspace {folder} is a file. Name a folder or a server's URL.")
        artifacts = folder / "artifacts"
        self.files = BucketFiles(bucket) if bucket else FolderFiles(artifacts)
        self.url = sa.make_url(database) if database else _sqlite(folder / DATABASE)
        # A build of SQLite may default to a mode in which a power cut undoes the last commits.
        self.engine = _engine(self.url, "synchronous = FULL")
        self.ledger = Ledger(folder, self.engine, self.files, view.update)
        if self._revision() != schema.REVISION:
            self._migrate()
        if not artifacts.is_dir():
            durable.make_folder(artifacts)
        with self.engine.connect() as connection:
            installed = triggers.are_installed(connection)
        if not installed:
            with self.engine.begin() as connection:
                connection.execute(schema.head.update().values(writing=0))  # takes the write lock
                triggers.install(connection)

    @property
    def access(self) -> Access:
        return Access(
            tracking_uri=SCHEME + self.url.render_as_string(hide_password=False),
            artifact_uri=f"{ARTIFACT_SCHEME}://{quote((self.folder / 'artifacts').as_posix())}",
        )

    def file_lock(self, run_id: str) -> BaseFileLock:
        """Held while a run's files are written, and while they are hashed and frozen."""
        return FileLock(self.folder / "locks" / f"{sum(run_id.encode()) % 64}.lock")

    def close(self) -> None:
        self.engine.dispose()

    def _revision(self) -> str | None:
        if self.engine.name == "sqlite" and not (self.folder / DATABASE).exists():
            return None
        with self.engine.connect() as connection:
            if not sa.inspect(connection).has_table(schema.VERSION_TABLE):
                return None
            query = f"SELECT version_num FROM {schema.VERSION_TABLE}"
            return connection.exec_driver_sql(query).scalar()

    def _migrate(self) -> None:
        from oneread.registry.ledger import migrations

        found = self._revision()
        if found and found not in migrations.revisions():
            self.close()
            raise InputError(
                f"The workspace {self.folder} has format {found}, from a newer oneread; this one "
                f"knows formats up to {schema.REVISION}.\nUpgrade oneread. Nothing was changed."
            )
        durable.make_folder(self.folder)
        if not any(self.folder.iterdir()):
            (self.folder / ".gitignore").write_text("*\n")
        with FileLock(self.folder / "migration.lock"):
            (self.folder / MARKER).touch()
            if self._revision() == schema.REVISION:
                return
            if self.engine.name != "sqlite" or (self.folder / DATABASE).exists():
                _upgrade(self.engine)
                return
            # Built aside, since SQLite's half-made schema would be of no use after a crash.
            draft = self.folder / "draft.db"
            draft.unlink(missing_ok=True)
            engine = _engine(_sqlite(draft), "synchronous = OFF", "journal_mode = MEMORY")
            _upgrade(engine)
            with engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            engine.dispose()
            durable.replace(draft, self.folder / DATABASE)


def _upgrade(engine: sa.Engine) -> None:
    """MLflow's tables first, and then oneread's."""
    from mlflow.store.db.utils import _all_tables_exist, _initialize_tables, _upgrade_db

    from oneread.registry.ledger import migrations

    _log.info("Migrating %s to format %s", engine.url, schema.REVISION)
    with engine.begin() as connection:
        triggers.remove(connection)  # they would stop a migration that rewrites rows
    logging.disable(logging.INFO)
    try:
        if _all_tables_exist(engine):
            _upgrade_db(engine)
        else:
            _initialize_tables(engine)
        migrations.upgrade(engine)
    finally:
        logging.disable(logging.NOTSET)


def _sqlite(path: Path) -> sa.URL:
    return sa.URL.create("sqlite", database=str(path))


def _engine(url: sa.URL, *pragmas: str) -> sa.Engine:
    if url.get_backend_name() != "sqlite":
        return sa.create_engine(url, pool_pre_ping=True)
    engine = sa.create_engine(url, connect_args={"timeout": 120})

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        for pragma in pragmas:
            connection.execute(f"PRAGMA {pragma}")

    return engine
