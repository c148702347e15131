"""Making what a task wrote into plain files, so that hashing and storing see the same ones."""

import os
import re
import shutil
from pathlib import Path

from oneread.errors import Refused
from oneread.runtime.isolation.hiding import Hidden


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
    notes: list[str] = []
    settled = folder.with_name(f"{folder.name}.settled")
    shutil.rmtree(settled, ignore_errors=True)
    if folder.is_dir() and not folder.is_symlink() and _is_plain(folder, hidden):
        return notes

    def copy(path: Path, name: Path, above: tuple[Path, ...]) -> None:
        real = Path(os.path.realpath(path))
        if hidden.holds(path):
            if refuse:
                raise LinkToTarget(str(name))
            notes.append(f"`{name}` was left out: it is a link to the target.")
        elif path.is_dir() and not any(seen.is_relative_to(real) for seen in above):
            (settled / name).mkdir()
            for entry in sorted(path.iterdir()):
                if (text := _as_text(entry.name)) != entry.name:
                    notes.append(f"A file's name is not UTF-8, and is stored as `{name / text}`.")
                copy(entry, name / text, (*above, real))
        elif not path.is_file():
            notes.append(f"`{name}` was left out: it is a broken or circular link, or no file.")
        else:
            try:
                shutil.copyfile(path, settled / name)
            except PermissionError:
                notes.append(f"`{name}` was left out: it cannot be read.")

    try:
        if folder.exists():
            copy(folder, Path(), ())
        settled.mkdir(exist_ok=True)
        folder.unlink() if folder.is_symlink() else shutil.rmtree(folder, ignore_errors=True)
        settled.replace(folder)
    finally:
        shutil.rmtree(settled, ignore_errors=True)
    return notes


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
