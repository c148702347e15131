"""Putting a target into the vault."""

import os
from collections.abc import Sequence
from pathlib import Path

from oneread.errors import InputError, TaskError
from oneread.platform import fileset, snapshot
from oneread.platform.fileset import FileSet
from oneread.platform.inventory import Inventory
from oneread.platform.settings import plain_name
from oneread.platform.values import Value
from oneread.platform.words import count, folded
from oneread.protocol import events
from oneread.registry.api.registry import Registry
from oneread.registry.api.targets import TargetUpload
from oneread.registry.target import vault
from oneread.reporting.render.progress import Progress
from oneread.runtime.hooks import Fingerprint
from oneread.runtime.pool import Pool
from oneread.runtime.runner import Setup
from oneread.steps.session import Session

_NO_LOOK = ("", "-", "--", "0", "false", "n/a", "na", "never", "nil", "no", "none", "nothing")


class Sealing(Value):
    """All that sealing tells: digests and structure."""

    name: str
    sha256: str
    files: int
    bytes: int
    sessions: int | None
    openings: int
    """Of this data, under whatever name, so far."""
    openers: list[str]


def seal_named(
    session: Session,
    name: str,
    patterns: Sequence[str | os.PathLike[str]],
    prior_reads: Sequence[str],
    openers: Sequence[str],
) -> Sealing:
    """With the parser of the session's study, if it has one."""
    try:
        plain_name(name)
    except ValueError as error:
        raise InputError(f"A target's name {error}") from None
    if not patterns:
        raise InputError("Name the files to seal.")
    files = fileset.find([os.fspath(pattern) for pattern in patterns], Path.cwd(), "target")
    inventory = files.inventory()
    if session.folder:
        settings = session.file.settings
        code = snapshot.take(settings.task, settings.code, session.folder)
        inventory = parsed(inventory, files, Setup(code, session.folder, settings.data))
    seq = seal(session.registry, files, inventory, name, openers, session.progress)
    _note(session, seq, _unrecorded(session, seq, prior_reads))
    past = session.registry.targets.history(seq)
    return Sealing(
        name=name,
        sha256=past.seal.target.digest,
        files=past.seal.target.count,
        bytes=past.seal.size,
        sessions=past.seal.sessions,
        openings=len(past.openings),
        openers=past.openers,
    )


def parsed(inventory: Inventory, files: FileSet, task: Setup) -> Inventory:
    """With the task's fingerprints. Its worker is a fresh one, and keeps nothing of the target."""
    with Pool(Setup(task.code, task.folder, task.data)) as pool:
        try:
            sessions = pool.run(Fingerprint(files))
        except TaskError as error:
            # An exception's message may quote the data, so only the frames are shown.
            frames = [line for line in str(error).splitlines() if line.startswith('  File "')]
            raise TaskError(
                "\n".join(["The task failed while checking the target's structure.", *frames])
                + "\nThe message is withheld, as it may quote the target. Try the hook on the "
                "source."
            ) from None
    return inventory.replace(sessions=sessions)


def seal(
    registry: Registry,
    files: FileSet,
    inventory: Inventory,
    name: str | None,
    openers: Sequence[str],
    progress: Progress,
) -> int:
    parcel = TargetUpload(
        name=name, inventory=inventory, root=str(files.root), openers=list(openers)
    )
    if earlier := registry.targets.find(parcel):
        return earlier
    title = f"Sealing the target, {count(len(files.names), 'file')}"
    with progress.bar(title, sum(inventory.sizes.values()), "bytes") as advance:
        chunks = (advance(len(chunk)) or chunk for chunk in vault.chunks(files))
        return registry.targets.seal(parcel, chunks)


def note_file_prior_reads(session: Session) -> None:
    """Those of the study file, which may be added at any stage without an amendment."""
    if texts := file_prior_reads(session):
        _note(session, session.state().declaration.seal, texts)


def file_prior_reads(session: Session) -> list[str]:
    """Those that the study file has and the record lacks."""
    if not session.folder:
        return []
    state = session.state()
    seq = state.declaration.seal if state.declared else None
    return _unrecorded(session, seq, session.file.settings.prior_reads)


def _unrecorded(session: Session, seq: int | None, texts: Sequence[str]) -> list[str]:
    texts = [text for text in texts if folded(text) not in _NO_LOOK]
    known = session.registry.targets.history(seq).looked("before") if seq and texts else []
    return [text for text in texts if text not in [look.text for look in known]]


def _note(session: Session, seq: int, texts: Sequence[str]) -> None:
    for text in texts:
        session.registry.targets.note(events.Looked(seal=seq, how="before", text=text))
        session.progress.say(
            f"On the record as a prior read: {text}. The target's results are post-selection."
        )
