"""Making what a task wrote into plain files, so that hashing and storing see the same ones."""

# Unlike the tests of `Path`, those of `os.path` do not raise behind a closed folder.
# ruff: noqa: PTH110, PTH112, PTH113

import contextlib
import os
import re
import shutil
import stat
from pathlib import Path

from oneread.errors import Refused
from oneread.platform.removal import remove_tree
from oneread.runtime.isolation.hiding import Hidden

_LONGEST_NAME = 900
"""In bytes. A key in S3 has up to 1,024, with the run's folder."""
_MOST_LEVELS = 100


class LinkToTarget(Refused):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"The task's output `{name}` is a link to the held-out target or its vault.\n"
            "Storing it would copy the target into the model. Remove the link."
        )


def settle(folder: Path, hidden: Hidden, refuse: bool = True) -> list[str]:
    """A link becomes a copy of what it points to. Returns a note on whatever else was changed.

    A link to a hidden file is refused or, without `refuse`, left out.
    """
    too_deep = make_walkable(folder)
    notes = [f"`{name:.60}…` was left out: its path is too long or deep." for name in too_deep]
    remove_tree(settled := folder.with_name(f"{folder.name}.settled"))
    if folder.is_dir() and not folder.is_symlink() and _is_plain(folder, hidden):
        return notes

    def copy(path: Path, name: Path, above: tuple[Path, ...]) -> None:
        real = Path(os.path.realpath(path))
        if hidden.holds(path):
            if refuse:
                raise LinkToTarget(str(name))
            notes.append(f"`{name}` was left out: it is a link to the target.")
        elif _is_too_deep(str(name)) or (os.path.exists(path) and not _can_read(path)):
            notes.append(f"`{name!s:.200}` was left out: it cannot be read.")
        elif os.path.isdir(path) and not any(seen.is_relative_to(real) for seen in above):
            (settled / name).mkdir()
            for entry in sorted(path.iterdir()):
                if (text := _as_text(entry.name)) != entry.name:
                    notes.append(f"A file's name is not UTF-8, and is stored as `{name / text}`.")
                copy(entry, name / text, (*above, real))
        elif not os.path.isfile(path):
            notes.append(f"`{name}` was left out: it is a broken or circular link, or no file.")
        else:
            shutil.copy2(path, settled / name)

    try:
        if folder.exists():
            copy(folder, Path(), ())
        settled.mkdir(exist_ok=True)
        remove_tree(folder)
        settled.replace(folder)
    finally:
        remove_tree(settled)
    return notes


def make_walkable(folder: Path) -> list[str]:
    """Give back the owner's rights on what a task left, and remove what lies too deep to be stored.
    Returns the names of what was removed."""
    removed, pending = [], [""] if folder.is_dir() and not folder.is_symlink() else []
    while pending:
        inner = pending.pop()
        with contextlib.suppress(OSError):
            _allow(folder / inner, stat.S_IRWXU)
            for entry in list(os.scandir(folder / inner)):
                if _is_too_deep(name := f"{inner}{entry.name}"):
                    remove_tree(Path(entry.path))
                    removed.append(name)
                elif entry.is_dir(follow_symlinks=False):
                    pending.append(f"{name}/")
                elif entry.is_file(follow_symlinks=False) and entry.stat().st_nlink == 1:
                    _allow(Path(entry.path), stat.S_IRUSR)
    return removed


def _allow(path: Path, rights: int) -> None:
    if (mode := stat.S_IMODE(path.stat().st_mode)) & rights != rights:
        path.chmod(mode | rights)


def _is_too_deep(name: str) -> bool:
    return len(os.fsencode(name)) > _LONGEST_NAME or name.count("/") >= _MOST_LEVELS


def _can_read(path: Path) -> bool:
    return os.access(path, os.R_OK | os.X_OK if os.path.isdir(path) else os.R_OK)


def _is_plain(folder: Path, hidden: Hidden) -> bool:
    for entry in list(os.scandir(folder)):
        if entry.is_symlink() or _as_text(entry.name) != entry.name:
            return False
        if entry.is_dir():
            if not _is_plain(Path(entry.path), hidden):
                return False
            continue
        if not (entry.is_file() and os.access(entry, os.R_OK)):
            return False
        if entry.stat().st_nlink > 1 and hidden.holds(entry.path):
            return False
    return True


def _as_text(name: str) -> str:
    """With `%FF` for each byte that is not UTF-8."""
    return re.sub("[\udc80-\udcff]", lambda byte: f"%{ord(byte[0]) & 0xFF:02X}", name)
