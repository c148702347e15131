"""A workspace on this machine: its database, files and vault, opened and brought up to date."""

import logging
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

from filelock import BaseFileLock, FileLock

from oneread.errors import InputError
from oneread.platform import durable
from oneread.platform.fileset import expand_home
from oneread.platform.values import Value
from oneread.registry.files import FolderFiles
from oneread.registry.ledger import engines
from oneread.registry.ledger.transaction import Ledger
from oneread.registry.mlflow import formats, triggers, view
from oneread.registry.mlflow.bucket import BucketFiles

_log = logging.getLogger(__name__)

DATABASE = "oneread.db"
MARKER = "workspace.lock"
SCHEME = "oneread+"
ARTIFACT_SCHEME = "oneread+artifacts"
# MLflow's keys start with a param's or a metric's name, so one run is spread over many pages.
# A 64 MB cache holds them, and a 40 MB log writes each back less often. Every commit is synced.
_SQLITE_TUNING = ("cache_size = -64000", "wal_autocheckpoint = 10000")


class Access(Value):
    """How MLflow's client reaches a workspace."""

    tracking_uri: str
    artifact_uri: str


class Storage:
    def __init__(
        self,
        folder: Path,
        database: str | None = None,
        bucket: str | None = None,
        say: Callable[[str], None] = _log.warning,
    ):
        """Open the workspace in `folder`, or create it. A server may keep the tables in a
        PostgreSQL `database` and the files in an S3 `bucket`; the vault stays in the folder."""
        self.folder = folder = expand_home(folder).resolve()
        if folder.is_file():
            raise InputError(f"The workspace {folder} is a file. Name a folder or a server's URL.")
        artifacts, file = folder / "artifacts", folder / DATABASE
        self.files = BucketFiles(bucket) if bucket else FolderFiles(artifacts)
        self.url = engines.postgresql_url(database) if database else engines.sqlite_url(file)
        named = self.url.set(drivername=self.url.get_backend_name())
        self.access = Access(
            tracking_uri=SCHEME + named.render_as_string(hide_password=False),
            artifact_uri=f"{ARTIFACT_SCHEME}://{quote(artifacts.as_posix())}",
        )
        self._copy = None
        if (
            not database
            and file.exists()
            and not all(os.access(p, os.W_OK) for p in (folder, file))
        ):
            # Unlike the workspace itself, a copy can also be brought up from an older format.
            self._copy = tempfile.TemporaryDirectory(prefix="oneread-copy-")
            engines.copy_sqlite(file, copy := Path(self._copy.name, DATABASE))
            self.url = engines.sqlite_url(copy)
        self.engine = engines.connect(self.url, *engines.DURABLE, *_SQLITE_TUNING)
        self.ledger = Ledger(folder, self.engine, self.files, view.update, say)
        try:
            self._bring_up_to_date()
        except BaseException:
            self.close()
            raise
        if self._copy:
            self._refuse_writes()
        elif not artifacts.is_dir():
            durable.make_folder(artifacts)

    def file_lock(self, run_id: str) -> BaseFileLock:
        """Held while a run's files are written, and while they are hashed and frozen."""
        self.ledger.require_writable()
        return FileLock(self.folder / "locks" / f"{sum(run_id.encode()) % 64}.lock")

    def require_ready(self) -> None:
        """Raise `Unreachable` unless both the database and the bucket answer."""
        with self.ledger.reading() as tx:
            tx.head()
        if isinstance(self.files, BucketFiles):
            self.files.require_ready()

    def close(self) -> None:
        self.engine.dispose()
        if self._copy:
            self._copy.cleanup()

    def _bring_up_to_date(self) -> None:
        if (found := formats.stored(self.engine)) != formats.installed():
            formats.refuse_newer(found, self.folder)
            formats.migrate(self.engine, Path(self._copy.name) if self._copy else self._claim())
        with self.engine.connect() as connection:
            installed = triggers.are_installed(connection)
        if not installed:
            with self.ledger.writing() as tx:
                triggers.install(tx.connection)

    def _refuse_writes(self) -> None:
        """MLflow's too, which would be lost with the copy."""
        with self.ledger.writing() as tx:  # MLflow's store would add it when it starts
            tx.sql(
                "INSERT INTO experiments (experiment_id, name, lifecycle_stage)"
                " VALUES (0, 'Default', 'active') ON CONFLICT DO NOTHING"
            )
        self.ledger.read_only = True
        engines.make_read_only(self.engine)

    def _claim(self) -> Path:
        """Make the folder, and mark it as a workspace."""
        durable.make_folder(self.folder)
        if not any(self.folder.iterdir()):
            (self.folder / ".gitignore").write_text("*\n")
        (self.folder / MARKER).touch()
        return self.folder
