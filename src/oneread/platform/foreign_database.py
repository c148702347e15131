"""Reading another program's database without creating, migrating or writing anything."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from oneread.errors import InputError
from oneread.platform.fileset import expand_home
from oneread.platform.words import nearest, some


def is_sqlite(path: Path) -> bool:
    return _header(path).startswith(b"SQLite format 3\0")


@contextmanager
def connect(address: str, owner: str) -> Iterator[sa.Connection]:
    """`address` is a database's URL or an SQLite file. `owner` names the program, for errors."""
    shown = "the database"
    try:
        url = (
            sa.make_url(address) if "://" in address else sa.URL.create("sqlite", database=address)
        )
        shown = url.render_as_string(hide_password=True).partition("?")[0]
        if url.get_backend_name() == "sqlite":
            engine = _sqlite(expand_home(Path((url.database or "").removeprefix("file:"))))
        else:
            engine = sa.create_engine(url, poolclass=sa.NullPool)
        with engine.connect() as connection:  # which rolls back at its end
            yield connection
    except ImportError as error:
        raise InputError(f"{shown} needs the driver `{error.name}`. Install it.") from None
    except sa.exc.SQLAlchemyError as error:
        cause = str(getattr(error, "orig", error)).splitlines()[0]
        raise InputError(
            f"Cannot read {shown} as a database of {owner}: {cause}\nCheck the address."
        ) from None


def choose(name: str | None, names: Sequence[str], noun: str) -> str:
    """The named study or experiment, or the only one."""
    if not names:
        raise InputError(f"There is no {noun} there. Check the address.")
    if name is None and len(names) > 1:
        raise InputError(f"Choose the {noun} with `--name`: {some(sorted(names), 20)}.")
    if name is not None and name not in names:
        raise InputError(f"There is no {noun} `{name}`. {nearest(name, names)}")
    return names[0] if name is None else name


def _sqlite(path: Path) -> sa.Engine:
    uri = f"{path.absolute().as_uri()}?mode=ro"
    # In WAL mode even a reader makes files beside the database. Without them, nobody has it open.
    if _header(path)[18:19] == b"\x02" and not Path(f"{path}-wal").exists():
        uri += "&immutable=1"
    return sa.create_engine(
        "sqlite://", creator=lambda: sqlite3.connect(uri, uri=True), poolclass=sa.NullPool
    )


def _header(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(20)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
