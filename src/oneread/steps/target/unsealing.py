"""`unseal`: taking a target out of the vault for good, as a recorded opening."""

import os
import secrets
import shutil
import tempfile
from functools import partial
from pathlib import Path

from oneread.errors import InputError, OnereadError
from oneread.platform import disk, identity
from oneread.platform.fileset import expand_home
from oneread.platform.inventory import Inventory
from oneread.platform.values import Value
from oneread.platform.words import some
from oneread.protocol.openings import TargetHistory, require_in_vault
from oneread.registry.target.vault import write_out
from oneread.steps.workspace.session import Session, exists


class Unsealing(Value):
    folder: str
    sha256: str
    files: int
    openings: int
    """Of this data, with this one."""


def unseal(session: Session, name: str | None, out: Path | None, reason: str | None) -> Unsealing:
    """Without a `name`, the target of the session's study. No file is ever written over."""
    if not exists(session.place):
        raise InputError(f"There is no workspace at {session.place}. Name one with `--workspace`.")
    registry = session.registry
    seq = _seal_of(session, name)
    past = registry.targets.history(seq)
    require_in_vault(past.seal)
    inventory = registry.declarations.inventory(past.seal.target.inventory)
    folder = expand_home(out).absolute() if out else _original_folder(past)
    missing = _missing(folder, inventory)
    folder.mkdir(parents=True, exist_ok=True)
    _require_space(folder, inventory)
    with tempfile.TemporaryDirectory(prefix=".unsealing-", dir=folder) as draft:
        stream = partial(registry.targets.unseal, seq, reason, secrets.token_hex(16))
        write_out(stream, inventory, Path(draft), "The opening counts. Run the same command again.")
        for file in missing:
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(Path(draft, file), folder / file)
    if session.name and session.state().declared:
        session.write_receipt()
    return Unsealing(
        folder=str(folder),
        sha256=past.seal.target.digest,
        files=len(inventory.files),
        openings=len(registry.targets.history(seq).openings),
    )


def _seal_of(session: Session, name: str | None) -> int:
    """A name among the study's own targets comes before one that `seal` gave."""
    declared = session.state().declared if session.name else None
    own = declared.declaration if declared else None
    by_name = {own.name_of(key): held.seal for key, held in own.targets.items()} if own else {}
    if name is None and len(by_name) > 1:
        raise InputError(f"The study has several targets. Name one: {some(by_name, 20)}.")
    if name and name in by_name:
        return by_name[name]
    if name is None and session.folder:
        name = session.file.sealed_name
    if name is None:
        return session.state().declaration.seal
    return session.registry.targets.named(name)


def _original_folder(past: TargetHistory) -> Path:
    """Only for its sealer: anyone else would write to a path that somebody chose for them."""
    names = (os.environ.get("MLFLOW_TRACKING_USERNAME"), identity.user())
    if past.sealed.user not in names or past.sealed.host != identity.host():
        raise InputError(
            f"{past.sealed.user} sealed this target on {past.sealed.host}.\n"
            "Name a folder for its files with `--out`."
        )
    return Path(past.seal.root)


def _missing(folder: Path, inventory: Inventory) -> list[str]:
    missing = []
    for name, digest in inventory.files.items():
        path = disk.inside(folder, name)
        blocked = any(parent.is_file() for parent in path.parents)
        if not (blocked or os.path.lexists(path)):
            missing.append(name)
        elif not (path.is_file() and disk.file_digest(path) == digest):
            raise InputError(
                f"Nothing was opened, as another file is in the way of {path}.\n"
                "Move it away, or name another folder with `--out`."
            )
    if not missing:
        raise InputError(f"Nothing was opened, as {folder} has all of the target's files already.")
    return missing


def _require_space(folder: Path, inventory: Inventory) -> None:
    needed, free = sum(inventory.sizes.values()), shutil.disk_usage(folder).free
    if needed > free:
        raise OnereadError(
            f"Nothing was opened: the target needs {needed / 1e6:,.0f} MB, and {folder} has "
            f"{free / 1e6:,.0f} MB free.\nName another folder with `--out`."
        )
