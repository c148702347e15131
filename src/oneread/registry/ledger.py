"""Reading the ledger, and the one way to write to it."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

import sqlalchemy as sa

from oneread.errors import VerificationError
from oneread.platform import digests, identity
from oneread.platform.declaration import Inventory
from oneread.registry import chain, schema
from oneread.registry.chain import Actor, Entry, Link
from oneread.registry.events import Event
from oneread.registry.record import Record
from oneread.registry.storage import Storage

ACTOR: ContextVar[Actor] = ContextVar("actor")
"""Set by a server for each request. Embedded, the actor is whoever runs the process."""

_COLUMNS = [schema.ledger.c[name] for name in Entry.model_fields]


def actor() -> Actor:
    return ACTOR.get(None) or Actor(user=identity.user(), host=identity.host())


class Reading:
    def __init__(self, storage: Storage, connection: sa.Connection) -> None:
        self.storage, self.connection = storage, connection

    def entries(self, *conditions: sa.ColumnElement[bool]) -> list[Entry]:
        query = sa.select(*_COLUMNS).where(*conditions).order_by(schema.ledger.c.seq)
        return [Entry.model_validate(dict(r)) for r in self.connection.execute(query).mappings()]

    def record(self, study: str) -> Record:
        return Record(study, self.entries(schema.ledger.c.study == study))

    def head(self) -> Link:
        row = self.connection.execute(sa.select(schema.head)).first()
        if row is None:
            raise VerificationError("The ledger's head was removed. Restore the workspace.")
        return Link(seq=row.seq, hash=row.hash)

    def breaks(self) -> list[str]:
        head = self.head()
        entries = self.entries()
        # A reader takes no lock, so entries may have been added since it saw the head.
        if entries and entries[-1].seq > head.seq and (now := self.head()) != head:
            head, entries = now, self.entries(schema.ledger.c.seq <= now.seq)
        return list(chain.breaks(entries, head))

    def blob(self, digest: str) -> str:
        query = sa.select(schema.blobs.c.content).where(schema.blobs.c.id == digest)
        content: str | None = self.connection.scalar(query)
        if content is None or digests.of_bytes(content) != digest:
            raise VerificationError(
                f"The stored list of files or packages {digest[:12]} is missing or was edited. "
                "Restore the workspace from a backup."
            )
        return content

    def inventory(self, digest: str) -> Inventory:
        return Inventory.model_validate_json(self.blob(digest))

    def is_frozen(self, kind: str, name: object) -> bool:
        match = (schema.frozen.c.kind == kind) & (schema.frozen.c.id == str(name))
        return self.connection.execute(sa.select(schema.frozen).where(match)).first() is not None


class Writing(Reading):
    """A transaction that holds the workspace's write lock. The ledger's entries and the changes
    to MLflow's tables that they record commit together."""

    def record(self, study: str) -> Record:
        """Current, also after `append`."""
        record = self.storage.records.get(study)
        if record and record.entries:
            own, seq = schema.ledger.c.study == study, schema.ledger.c.seq
            tail = self.entries(own, seq >= record.seq)
            if tail and tail[0].hash == record.entries[-1].hash:
                record.extend(tail[1:])
                return record
        record = self.storage.records[study] = super().record(study)
        return record

    def append(self, study: str, event: Event, once: str | None = None) -> Entry:
        """`once` names something that the study may record only one time."""
        entry = Entry.after(self.head(), study, event, actor())
        key = once and f"{study}/{event.kind}/{once}"
        self.connection.execute(schema.ledger.insert(), entry.model_dump() | {"key": key})
        self.connection.execute(schema.head.update().values(seq=entry.seq, hash=entry.hash))
        if study in self.storage.records:
            self.storage.records[study].extend([entry])
        return entry

    def keep(self, content: str) -> str:
        """Store a text under its digest."""
        digest = digests.of_bytes(content)
        if not self.connection.scalar(sa.select(1).where(schema.blobs.c.id == digest)):
            self.connection.execute(schema.blobs.insert(), {"id": digest, "content": content})
        return digest

    def freeze(self, kind: str, name: object) -> None:
        if not self.is_frozen(kind, name):
            self.connection.execute(schema.frozen.insert(), {"kind": kind, "id": str(name)})


@contextlib.contextmanager
def reading(storage: Storage) -> Iterator[Reading]:
    with storage.engine.connect() as connection:
        yield Reading(storage, connection)


@contextlib.contextmanager
def writing(storage: Storage) -> Iterator[Writing]:
    with storage.writing, storage.engine.connect() as connection:
        try:
            # As the first statement, this queues writers on SQLite and PostgreSQL alike.
            connection.execute(schema.head.update().values(writing=1))
            yield Writing(storage, connection)
            connection.execute(schema.head.update().values(writing=0))
            connection.commit()
        except BaseException:
            storage.records.clear()  # they may hold entries that are now rolled back
            # On the driver: interrupted inside its commit, SQLAlchemy would keep the write lock.
            with contextlib.suppress(Exception):
                connection.connection.rollback()
            raise
