"""Reading the ledger, and the one way to write to it."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from oneread.errors import Refused, Unreachable, VerificationError
from oneread.platform import digests, identity, outages
from oneread.platform.inventory import Inventory
from oneread.protocol import editors
from oneread.protocol.entry import Actor, Entry, Link
from oneread.protocol.events import Event, JointOpening, PaperListed
from oneread.protocol.papers import PaperState
from oneread.protocol.state import State
from oneread.registry.files import FileStore
from oneread.registry.ledger import chain, schema

_log = logging.getLogger(__name__)

ACTOR: ContextVar[Actor] = ContextVar("actor")
"""Set by a server for each request. Embedded, the actor is whoever runs the process."""


def actor() -> Actor:
    return ACTOR.get(None) or Actor(user=identity.user(), host=identity.host())


def _entry(*row: Any) -> Entry:
    return Entry.model_validate(dict(zip(Entry.model_fields, row, strict=True)))


_remembered_entry = lru_cache(maxsize=4096)(_entry)
_OFTEN_READ = frozenset(("sealed", "opened", "paper", "joint"))
"""Every history of a target reads these. A row that is the same in every byte is parsed once."""


class Reading:
    def __init__(self, ledger: "Ledger", connection: sa.Connection) -> None:
        self.connection = connection
        self.folder = ledger.folder
        self.files = ledger.files
        self._ledger = ledger

    def sql(self, statement: str, *values: object) -> "sa.CursorResult[*tuple[Any, ...]]":
        """With a `?` for each value. What every cell runs is written out like this, since building
        a statement takes SQLAlchemy several times as long as the database takes to run it."""
        return self.connection.exec_driver_sql(self._for_driver(statement), values)

    def sql_each(self, statement: str, rows: list[tuple[Any, ...]]) -> None:
        if rows:
            self.connection.exec_driver_sql(self._for_driver(statement), rows)

    def _for_driver(self, statement: str) -> str:
        is_sqlite = self.connection.dialect.name == "sqlite"
        return statement if is_sqlite else statement.replace("?", "%s")

    def entries(
        self, *kinds: str, study: str | None = None, after: int = 0, before: int | None = None
    ) -> list[Entry]:
        """Of these kinds, or of every kind, in the ledger's order."""
        tests: dict[str, list[object]] = {"seq > ?": [after]} if after else {}
        tests |= {} if before is None else {"seq < ?": [before]}
        tests |= {} if study is None else {"study = ?": [study]}
        tests |= {f"kind IN ({', '.join('?' * len(kinds))})": list(kinds)} if kinds else {}
        where = f" WHERE {' AND '.join(tests)}" if tests else ""
        query = f"SELECT {', '.join(Entry.model_fields)} FROM oneread_ledger{where} ORDER BY seq"
        rows = self.sql(query, *(value for values in tests.values() for value in values))
        return [(_remembered_entry if r[2] in _OFTEN_READ else _entry)(*r) for r in rows]

    def state(self, study: str) -> State:
        return State(study, self.entries(study=study))

    def paper(self, name: str) -> PaperState:
        return PaperState(name, self.entries(PaperListed.kind, JointOpening.kind, study=name))

    def head(self) -> Link:
        row = self.sql("SELECT seq, hash FROM oneread_head").first()
        if row is None:
            raise VerificationError("The ledger's head was removed. Restore the workspace.")
        return Link(seq=row.seq, hash=row.hash)

    def breaks(self) -> list[str]:
        start, head = self._ledger.checked_to or chain.START, self.head()
        entries = self.entries(after=start.seq)
        # A reader takes no lock, so entries may have been added since it saw the head.
        if entries and entries[-1].seq > head.seq and (now := self.head()) != head:
            head, entries = now, self.entries(after=start.seq, before=now.seq + 1)
        found = list(chain.breaks(entries, head, start))
        if self._ledger.checked_to and not found:
            self._ledger.checked_to = head
        return found

    def blob(self, digest: str) -> str:
        query = "SELECT content FROM oneread_blobs WHERE id = ?"
        content: str | None = self.sql(query, digest).scalar()
        if content is None or digests.of_bytes(content) != digest:
            raise VerificationError(
                f"The stored list of files or packages {digest[:12]} is missing or was edited. "
                "Restore the workspace from a backup."
            )
        return content

    def inventory(self, digest: str) -> Inventory:
        return Inventory.model_validate_json(self.blob(digest))

    def is_frozen(self, kind: str, name: object) -> bool:
        query = "SELECT 1 FROM oneread_frozen WHERE kind = ? AND id = ?"
        return self.sql(query, kind, str(name)).first() is not None


class Writing(Reading):
    """A transaction that holds the workspace's write lock."""

    def __init__(self, ledger: "Ledger", connection: sa.Connection) -> None:
        super().__init__(ledger, connection)
        self._states = ledger.states
        self.appended: dict[str, list[Event]] = {}

    def state(self, study: str) -> State:
        """Current, also after `append`."""
        state = self._states.get(study)
        if state and state.entries:
            if self.head().hash == state.entries[-1].hash:
                return state
            tail = self.entries(study=study, after=state.seq - 1)
            if tail and tail[0].hash == state.entries[-1].hash:
                state.extend(tail[1:])
                return state
        state = self._states[study] = super().state(study)
        return state

    def forget(self, study: str) -> None:
        """Read the study's entries again, for a decision that must rest on what is stored."""
        self._states.pop(study, None)

    def append(self, study: str, event: Event, once: str | None = None) -> Entry:
        """`once` names something that the study may record only one time."""
        if isinstance(event, editors.EDITS) and actor().remote:
            editors.require_editor(self.state(study), actor())
        entry = chain.entry_after(self.head(), study, event, actor())
        key = once and f"{study}/{event.kind}/{once}"
        self.sql(
            "INSERT INTO oneread_ledger (seq, study, kind, key, text, private, hash)"
            " VALUES (?, ?, ?, ?, ?, ?, ?)",
            *(entry.seq, study, entry.kind, key, entry.text, entry.private, entry.hash),
        )
        self.sql("UPDATE oneread_head SET seq = ?, hash = ?", entry.seq, entry.hash)
        if study in self._states:
            self._states[study].extend([entry])
        _log.debug("Ledger entry %d: %s %s", entry.seq, event.kind, study)
        self.appended.setdefault(study, []).append(event)
        return entry

    def keep(self, content: str) -> str:
        """Store a text under its digest."""
        digest = digests.of_bytes(content)
        if not self.sql("SELECT 1 FROM oneread_blobs WHERE id = ?", digest).first():
            self.connection.execute(schema.blobs.insert(), {"id": digest, "content": content})
        return digest

    def freeze(self, kind: str, name: object) -> None:
        insert = "INSERT INTO oneread_frozen (kind, id) VALUES (?, ?) ON CONFLICT DO NOTHING"
        self.sql(insert, kind, str(name))


class Ledger:
    def __init__(
        self,
        folder: Path,
        engine: sa.Engine,
        files: FileStore,
        update_view: Callable[[Writing, State, list[Event]], None],
        say: Callable[[str], None],
    ) -> None:
        """`update_view` is called before a commit, with each study that has new events."""
        self.folder, self.files = folder, files
        self._engine, self._update_view = engine, update_view
        self._notices = outages.Notices(say)
        self.read_only = False
        self._turn = threading.RLock()
        self.states: dict[str, State] = {}
        """Kept between write transactions, and touched only inside one."""
        self.checked_to: Link | None = None

    def check_each_entry_once(self) -> None:
        """For one command on a paper, which would check the whole chain for each member."""
        self.checked_to = chain.START

    @contextlib.contextmanager
    def reading(self) -> Iterator[Reading]:
        with self._engine.connect() as connection:
            yield Reading(self, connection)

    @contextlib.contextmanager
    def writing(self) -> Iterator[Writing]:
        """Every write starts by updating one row, so writers take turns. The ledger's entries and
        their MLflow rows are then committed together."""
        self.require_writable()
        with self._turn, self._engine.connect() as connection:
            try:
                self._take_write_lock(connection)
                tx = Writing(self, connection)
                yield tx
                for study, events in tx.appended.items():
                    if study:
                        self._update_view(tx, self.states.get(study) or tx.state(study), events)
                tx.sql("UPDATE oneread_head SET writing = 0")
                connection.commit()
            except BaseException:
                self.states.clear()  # they may hold entries that are now rolled back
                # On the driver: interrupted in its commit, SQLAlchemy would keep the write lock.
                with contextlib.suppress(Exception):
                    connection.connection.rollback()
                raise

    def require_writable(self) -> None:
        if self.read_only:
            raise Refused(
                f"The workspace {self.folder} is read-only.\n"
                "Copy it to a folder that you can write to, and name that with `--workspace`."
            )

    def _take_write_lock(self, connection: sa.Connection) -> None:
        """SQLite gives up on a lock that another process holds, where PostgreSQL waits."""
        started = time.monotonic()
        while True:
            try:
                connection.exec_driver_sql("UPDATE oneread_head SET writing = 1")
            except Unreachable as error:
                waited = time.monotonic() - started
                if self._engine.name != "sqlite" or waited > outages.wait_seconds():
                    raise
                connection.rollback()
                self._notices.failed("write", error)
            else:
                return self._notices.answered("write")
