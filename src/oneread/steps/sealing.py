"""Putting a target into the vault."""

import os
from collections.abc import Sequence
from pathlib import Path

from oneread.errors import InputError, TaskError
from oneread.platform import fileset, snapshot
from oneread.platform.declaration import Inventory
from oneread.platform.fileset import FileSet
from oneread.platform.study_file import plain_name
from oneread.platform.values import Value
from oneread.platform.words import count
from oneread.registry import events, vault
from oneread.registry.registry import Registry
from oneread.registry.targets import Parcel
from oneread.reporting.progress import Progress
from oneread.search.hooks import Fingerprint
from oneread.search.loaded_task import Setup
from oneread.search.pool import Pool
from oneread.steps.session import Session


class Sealing(Value):
    """All that sealing tells: digests and structure."""

    name: str
    sha256: str
    files: int
    bytes: int
    sessions: int | None
    openings: int
    """Of this data, under whatever name, so far."""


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
    patterns = [patterns] if isinstance(patterns, str | os.PathLike) else patterns
    if not patterns:
        raise InputError("Name the files to seal.")
    files = fileset.find([os.fspath(pattern) for pattern in patterns], Path.cwd(), "target")
    inventory = files.inventory()
    if session.folder:
        own = session.file.settings
        code = snapshot.take(own.task, own.code, session.folder)
        inventory = parsed(inventory, files, Setup(code, session.folder, own.data))
    seq = seal(session.registry, files, inventory, name, openers, session.progress)
    note_prior_reads(
        session.registry, seq, [prior_reads] if isinstance(prior_reads, str) else prior_reads
    )
    past = session.registry.targets.history(seq)
    return Sealing(
        name=name,
        sha256=past.seal.target.digest,
        files=past.seal.target.count,
        bytes=past.seal.size,
        sessions=past.seal.sessions,
        openings=len(past.openings),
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
    return inventory.but(sessions=sessions)


def seal(
    registry: Registry,
    files: FileSet,
    inventory: Inventory,
    name: str | None,
    openers: Sequence[str],
    progress: Progress,
) -> int:
    parcel = Parcel(name=name, inventory=inventory, root=str(files.root), openers=list(openers))
    if earlier := registry.targets.find(parcel):
        return earlier
    title = f"Sealing the target, {count(len(files.names), 'file')}"
    with progress.bar(title, sum(inventory.sizes.values()), "bytes") as advance:
        chunks = (advance(len(chunk)) or chunk for chunk in vault.chunks(files))
        return registry.targets.seal(parcel, chunks)


def note_prior_reads(registry: Registry, seq: int, texts: Sequence[str]) -> None:
    """What is on the record already is not sent again, so that a reader may call this too."""
    known = [look.text for look in registry.targets.history(seq).looked("before")] if texts else []
    for text in texts:
        if text.strip() and text not in known:
            registry.targets.note(events.Looked(seal=seq, how="before", text=text))


def note_own_prior_reads(session: Session) -> None:
    """Those of the study file, which may be added at any stage without an amendment."""
    if session.folder:
        seal_at = session.record().declaration.seal
        note_prior_reads(session.registry, seal_at, session.file.settings.prior_reads)
