"""Connections to a workspace's database. One that is away or busy raises `Unreachable`."""

import contextlib
import shutil
import sqlite3
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from oneread.platform import outages

BUSY_SECONDS = 10.0
"""How long one statement waits for SQLite's write lock."""

# A host that has vanished closes no connection, and the system would wait for it for hours.
_POSTGRESQL_TIMEOUTS = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
}
# Lost connection, read-only standby, deadlock, no resources, no lock, shutdown or start-up.
_PASSING_STATES = ("08", "25006", "40", "53", "55P03", "57")

DURABLE = ("synchronous = FULL", "fullfsync = ON")
"""Without these pragmas, a power cut may undo SQLite's last commits. The second is for macOS."""


def sqlite_url(path: Path) -> sa.URL:
    return sa.URL.create("sqlite", database=str(path))


def postgresql_url(text: str) -> sa.URL:
    """With the driver named, since SQLAlchemy 2.0 would look for psycopg2."""
    url = sa.make_url(text).set(drivername="postgresql+psycopg")
    defaults = {key: str(value) for key, value in _POSTGRESQL_TIMEOUTS.items()}
    return url.set(query=defaults | dict(url.query))


def connect(url: sa.URL, *pragmas: str) -> sa.Engine:
    if url.get_backend_name() != "sqlite":
        engine = sa.create_engine(url, pool_pre_ping=True)
        sa.event.listen(engine, "handle_error", _postgresql_failed)
        return engine
    engine = sa.create_engine(url, connect_args={"timeout": BUSY_SECONDS})
    sa.event.listen(engine, "handle_error", _sqlite_failed)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        for pragma in pragmas:
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _postgresql_failed(context: sa.engine.ExceptionContext) -> Exception | None:
    error = context.original_exception
    if context.is_pre_ping or not isinstance(context.sqlalchemy_exception, sa.exc.DBAPIError):
        return None
    state = getattr(error, "sqlstate", None) or ""
    no_connection = context.is_disconnect or context.connection is None
    if no_connection or state.startswith(_PASSING_STATES):
        return outages.unreachable(
            f"The workspace's database is not answering: {outages.first_line(error)}",
            "Check PostgreSQL and the server's `--database`",
        )
    return None


def _sqlite_failed(context: sa.engine.ExceptionContext) -> Exception | None:
    if getattr(context.original_exception, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
        return outages.unreachable(
            "Another process is writing to the workspace's database", "Let it finish or stop it"
        )
    return None


def copy_sqlite(source: Path, destination: Path) -> None:
    """For a database that this process cannot write beside, as SQLite needs to even to read."""
    if Path(f"{source}-shm").exists():  # its owner has it open, or had at a crash
        with (
            contextlib.closing(sqlite3.connect(f"{source.as_uri()}?mode=ro", uri=True)) as old,
            contextlib.closing(sqlite3.connect(destination)) as new,
        ):
            old.backup(new)
        return
    for suffix in ("", "-wal"):
        if Path(f"{source}{suffix}").exists():
            shutil.copyfile(f"{source}{suffix}", f"{destination}{suffix}")


def make_read_only(engine: sa.Engine) -> None:
    """By SQLite's file format, a "write version" above 2 does that, for root as well."""
    with engine.connect() as connection:
        connection.exec_driver_sql("PRAGMA journal_mode = DELETE")
    engine.dispose()
    with Path(str(engine.url.database)).open("r+b") as file:
        file.seek(18)
        file.write(b"\x03")
