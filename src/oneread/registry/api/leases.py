"""One process at a time trains or evaluates a study, and every write it makes proves so."""

import contextlib
import secrets
import threading
import time
from collections.abc import Iterator
from datetime import UTC, datetime

import sqlalchemy as sa

from oneread.errors import OnereadError, Refused
from oneread.platform.identity import Process
from oneread.platform.values import Value
from oneread.protocol.editors import require_editor
from oneread.protocol.state import State
from oneread.registry.api.route import Routes, route
from oneread.registry.ledger import schema
from oneread.registry.ledger.transaction import Reading, Writing, actor
from oneread.registry.mlflow import runs

EXPIRY_SECONDS = 60
_RENEW_SECONDS = 3


class Lease(Value):
    study: str
    token: str


class Holder(Value):
    process: Process
    doing: str
    since: str
    """With `process`, this tells one hold from the next; the token itself is never shown."""
    user: str = ""

    @property
    def started(self) -> datetime:
        return datetime.fromisoformat(self.since[:19]).replace(tzinfo=UTC)


class Leases(Routes):
    @route("leases/acquire", "write")
    def acquire(self, lease: Lease, holder: Holder, dead: Holder | None) -> Holder | None:
        """Take the study, unless somebody other than `dead` has it: then say who."""
        with self.storage.ledger.writing() as tx:
            if holder.doing != "evaluate":  # before any work; the ledger checks each entry too
                require_editor(tx.state(lease.study), actor())
            current = _row(tx, lease.study)
            if current and current.token != lease.token and current.expires > time.time():
                other = Holder.model_validate_json(current.holder)
                if other != dead or other.process.host != holder.process.host:
                    return other
            _clear(tx, lease.study)
            named = holder.replace(user=actor().user).model_dump_json()
            row = {"holder": named, "expires": time.time() + EXPIRY_SECONDS}
            tx.connection.execute(schema.leases.insert(), lease.model_dump() | row)
        return None

    @route("leases/holder", "read")
    def holder(self, study: str) -> Holder | None:
        with self.storage.ledger.reading() as tx:
            current = _row(tx, study)
        live = current and current.expires > time.time()
        return Holder.model_validate_json(current.holder) if current and live else None

    @route("leases/renew", "write")
    def renew(self, lease: Lease) -> None:
        with self.storage.engine.begin() as connection:
            update = schema.leases.update().where(schema.leases.c.token == lease.token)
            connection.execute(update.values(expires=time.time() + EXPIRY_SECONDS))

    @route("leases/release", "write")
    def release(self, lease: Lease) -> None:
        with self.storage.ledger.writing() as tx:
            if (current := _row(tx, lease.study)) and current.token == lease.token:
                _clear(tx, lease.study)


def require(tx: Reading, lease: Lease) -> State:
    """The study's state, for the holder of its lease alone."""
    require_holder(tx, lease)
    return tx.state(lease.study)


def require_holder(tx: Reading, lease: Lease) -> None:
    current = _row(tx, lease.study)
    if current is None or current.token != lease.token:
        raise Refused(
            f"Another process took over the study `{lease.study}` while this one was silent.\n"
            "No accepted result is lost. Run the same command again once that one has finished."
        )


_mine: set[str] = set()
"""The holds that this process has now, by `since`."""


@contextlib.contextmanager
def held(leases: Leases, study: str, doing: str) -> Iterator[Lease]:
    lease = Lease(study=study, token=secrets.token_hex(16))
    since = f"{time.strftime('%Y-%m-%d %H:%M:%S UTC', time.gmtime())} #{secrets.token_hex(4)}"
    me = Holder(process=Process.current(), doing=doing, since=since)
    _mine.add(since)
    done = threading.Event()
    heartbeat = threading.Thread(target=_renew, args=(leases, lease, done), daemon=True)
    try:
        other = leases.acquire(lease, me, None)
        if other and _is_dead(other, me):
            other = leases.acquire(lease, me, other)
        if other:
            raise Refused(
                f"The study `{study}` is held by {other.user} on {other.process.host} (process "
                f"{other.process.pid}), running `{other.doing}` since {other.since.split(' #')[0]}."
                "\nWait for it or stop it. If it has died on another machine, its hold expires "
                f"within {EXPIRY_SECONDS} s."
            )
        heartbeat.start()
        try:
            yield lease
        finally:
            done.set()
            # Failing to let go must not hide why we are leaving; the next holder cleans up.
            with contextlib.suppress(OnereadError, sa.exc.SQLAlchemyError, OSError):
                leases.release(lease)
    finally:
        _mine.discard(since)


def _is_dead(other: Holder, me: Holder) -> bool:
    ours = (other.process.host, other.process.pid) == (me.process.host, me.process.pid)
    return other.since not in _mine if ours else other.process.is_dead()


def _renew(leases: Leases, lease: Lease, done: threading.Event) -> None:
    while not done.wait(_RENEW_SECONDS):
        with contextlib.suppress(OnereadError, sa.exc.SQLAlchemyError):
            leases.renew(lease)


def _row(tx: Reading, study: str) -> sa.Row[tuple[str, str, str, float]] | None:
    return tx.sql(
        "SELECT study, token, holder, expires FROM oneread_leases WHERE study = ?", study
    ).first()


def _clear(tx: Writing, study: str) -> None:
    tx.connection.execute(schema.leases.delete().where(schema.leases.c.study == study))
    if (state := tx.state(study)).declared:
        runs.end_abandoned(tx, state.experiment)
