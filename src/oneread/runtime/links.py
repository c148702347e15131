"""Showing data in a working folder as links, so that a script can write beside it without harm."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

from oneread.errors import InputError
from oneread.platform import digests
from oneread.platform.fileset import FileSet
from oneread.platform.removal import remove_tree

_MOST_LINKS = 1000
"""More links than this are made once for a worker, and not for each attempt."""


@dataclass(frozen=True)
class _Made:
    folder: Path
    stamps: dict[str, tuple[int, int] | None]
    """Of each of its folders, to tell whether an attempt has changed that."""


class SharedLinks:
    """Folders of links that one attempt hands on to the next, if it leaves them as they were."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._made: dict[str, _Made] = {}

    def folder_for(self, root: Path, names: list[str]) -> Path:
        key = digests.of_json([str(root), names])[:16]
        if key not in self._made:
            remove_tree(folder := self._folder / key)
            link_files(folder, FileSet(root, names))
            inner = [parent for parent, _, _ in os.walk(folder)]
            for path in inner:  # any change then shows, however coarse the file system's clock is
                os.utime(path, ns=(0, 0))
            self._made[key] = _Made(folder, {path: _stamp(path) for path in inner})
        return self._made[key].folder

    def drop_changed(self) -> None:
        for key, made in list(self._made.items()):
            if any(_stamp(path) != stamp for path, stamp in made.stamps.items()):
                remove_tree(self._made.pop(key).folder)


def _stamp(path: str) -> tuple[int, int] | None:
    with contextlib.suppress(OSError):
        found = os.lstat(path)
        return found.st_mode, found.st_mtime_ns
    return None


def link_files(
    folder: Path,
    files: FileSet,
    unless_below: list[Path] | None = None,
    shared: SharedLinks | None = None,
) -> None:
    _link_names(folder, files.root, files.names, unless_below or [], shared)


def _link_names(
    folder: Path, root: Path, names: list[str], skip: list[Path], shared: SharedLinks | None
) -> None:
    if any(folder.is_relative_to(path) for path in skip) or folder.is_symlink():
        return
    if shared and len(names) > _MOST_LINKS and not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        folder.symlink_to(shared.folder_for(root, names))
        return
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except FileExistsError:
        raise InputError(f"{folder.name} is both a file and a folder. Correct `place:`.") from None
    inner: dict[str, list[str]] = {}
    for name in names:
        first, _, rest = name.partition("/")
        if rest:
            inner.setdefault(first, []).append(rest)
        else:
            with contextlib.suppress(FileExistsError):
                os.symlink(f"{root}/{first}", f"{folder}/{first}")  # noqa: PTH211
    for first, rests in inner.items():
        _link_names(folder / first, root / first, rests, skip, shared)
