"""Putting a target into the vault."""

import os
from collections.abc import Sequence
from pathlib import Path

from oneread.errors import InputError, TaskError
from oneread.platform import disk, fileset
from oneread.platform.fileset import FileSet
from oneread.platform.inventory import Inventory
from oneread.platform.settings import plain_name
from oneread.platform.values import Value
from oneread.platform.words import count, folded, some
from oneread.protocol import events
from oneread.protocol.exchange import Card
from oneread.registry.api.registry import Registry
from oneread.registry.api.targets import TargetUpload
from oneread.registry.target import vault
from oneread.reporting.render.progress import Progress
from oneread.runtime.hooks import Fingerprint
from oneread.runtime.pool import Pool
from oneread.runtime.worker_setup import Setup
from oneread.steps import machine, snapshots
from oneread.steps.target import exchange_files
from oneread.steps.workspace.session import Session, exists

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
    removed: int = 0
    """How many plain files `move` deleted."""
    card: Card | None = None


def seal_named(
    session: Session,
    name: str,
    patterns: Sequence[str | os.PathLike[str]],
    prior_reads: Sequence[str],
    openers: Sequence[str],
    move: bool = False,
    card: Path | None = None,
) -> Sealing:
    """With the parser of the session's study, if it has one. `move` deletes the plain files.
    `card` is where to write a custodian's card; for a target that is sealed, it needs no files."""
    try:
        plain_name(name)
    except ValueError as error:
        raise InputError(f"A target's name {error}") from None
    if card:
        exchange_files.require_replaceable(card, Card)
    if card and not patterns:
        if not exists(session.place):
            raise InputError(
                f"There is no workspace at {session.place}. If `{name}` has been sealed, name its "
                "workspace with `--workspace`: a new one has another key, and counts from 0."
                "\nIf not, name the files to seal."
            )
        if openers or move:
            raise InputError("`--allow` and `--move` need the target's files. Name them too.")
        sealed = session.registry.targets.named(name)
        _note(session, sealed, _unrecorded(session, sealed, prior_reads))
        return _sealing(session, name, sealed, card)
    if not patterns:
        raise InputError("Name the files to seal.")
    files = fileset.find([os.fspath(pattern) for pattern in patterns], Path.cwd(), "target")
    if move:
        _require_movable(session, files)
    inventory = files.inventory()
    seq = _half_moved(session, name, inventory) if move else None
    if seq is None:
        if session.folder:
            code, data = snapshots.present(session), session.file.settings.data
            task = Setup(code, session.folder, data, python=machine.python(session))
            inventory = parsed(inventory, files, task)
        seq = seal(session.registry, files, inventory, name, openers, session.progress)
    _note(session, seq, _unrecorded(session, seq, prior_reads))
    removed = 0
    if move:
        session.registry.targets.read_back(seq)
        removed = _remove(files, inventory, session.progress)
    return _sealing(session, name, seq, card).replace(removed=removed)


def _sealing(session: Session, name: str, seq: int, card: Path | None) -> Sealing:
    past = session.registry.targets.history(seq)
    written = session.registry.custodian.card(seq) if card else None
    if card and written:
        exchange_files.write(written, card)
    return Sealing(
        name=name,
        sha256=past.seal.target.digest,
        files=past.seal.target.count,
        bytes=past.seal.size,
        sessions=past.seal.sessions,
        openings=len(past.openings),
        openers=past.openers,
        card=written,
    )


def _require_movable(session: Session, files: FileSet) -> None:
    place = session.place.resolve() if isinstance(session.place, Path) else None
    for path in files.paths:
        if place and path.resolve().is_relative_to(place):
            raise InputError(
                f"Nothing was sealed, as `--move` would delete {path}, which is part of the "
                "workspace.\nName only the target's files."
            )


def _half_moved(session: Session, name: str, inventory: Inventory) -> int | None:
    """The seal of which these files are the rest, after a `--move` that was interrupted."""
    registry = session.registry
    try:
        seq = registry.targets.named(name)
    except InputError:
        return None
    sealed = registry.declarations.inventory(registry.targets.history(seq).seal.target.inventory)
    return seq if set(inventory.files.values()) < set(sealed.files.values()) else None


def _remove(files: FileSet, sealed: Inventory, progress: Progress) -> int:
    """Only what the vault holds is deleted, and never a file through a link to it."""
    paths = dict(zip(files.names, files.paths, strict=True))
    changed = [name for name, p in paths.items() if disk.file_digest(p) != sealed.files[name]]
    if changed:
        raise InputError(
            f"Nothing was deleted, as {some(changed)} changed after it was sealed.\n"
            "Wait until nothing writes to the target, and seal it under another name."
        )
    linked = [name for name, p in paths.items() if p.is_symlink() or p.stat().st_nlink > 1]
    for path in paths.values():
        path.unlink(missing_ok=True)  # two names may lead to one file, through a linked folder
    if linked:
        progress.say(
            f"Warning: the data of {some(linked)} may still be on disk under another name, as "
            "only a link to it was deleted."
        )
    return len(paths)


def parsed(inventory: Inventory, files: FileSet, task: Setup) -> Inventory:
    """With the task's fingerprints. Its worker is a fresh one, and keeps nothing of the target."""
    bare = Setup(
        task.code, task.folder, task.data, code_folder=task.code_folder, python=task.python
    )
    with Pool(bare) as pool:
        try:
            sessions = pool.run(Fingerprint(files))
        except TaskError as error:
            raise TaskError(
                f"The task failed while checking the target's structure.\n{error}\n"
                "Try the hook on the source."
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
    """Those of the study file, which may be added at any stage without an amendment. They do not
    say which target was seen, so they count for each."""
    if session.folder and (texts := session.file.settings.prior_reads):
        for held in session.state().declaration.targets.values():
            _note(session, held.seal, _unrecorded(session, held.seal, texts))


def file_prior_reads(session: Session) -> list[str]:
    """Those that the study file has and the record lacks."""
    if not session.folder:
        return []
    state = session.state()
    seals = [held.seal for held in state.declaration.targets.values()] if state.declared else [0]
    texts = session.file.settings.prior_reads
    return list(dict.fromkeys(text for seq in seals for text in _unrecorded(session, seq, texts)))


def _unrecorded(session: Session, seq: int, texts: Sequence[str]) -> list[str]:
    texts = [text for text in texts if folded(text) not in _NO_LOOK]
    known = session.registry.targets.history(seq).looked("before") if seq and texts else []
    return [text for text in texts if text not in [look.text for look in known]]


def _note(session: Session, seq: int, texts: Sequence[str]) -> None:
    for text in texts:
        session.registry.targets.note(events.Looked(seal=seq, how="before", text=text))
        session.progress.say(
            f"On the record as a prior read: {text}. The target's results are post-selection."
        )
