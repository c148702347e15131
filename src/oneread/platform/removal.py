"""Removing a folder, whatever a task left in it."""

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def remove_tree(path: Path) -> bool:
    """Remove a file, a link or a folder. Return False if some of it is still there.

    Unlike `shutil.rmtree`, this copes with read-only folders and with any depth. It follows no
    link, and enters no other file system.
    """
    with contextlib.suppress(OSError):
        if stat.S_ISDIR(path.lstat().st_mode):
            path.chmod(0o700)
            _empty(path)
            path.rmdir()
        else:
            path.unlink()
    return not os.path.lexists(path)


def _empty(path: Path) -> None:
    """Only one folder is open at a time, so neither the stack nor the descriptors run out."""
    current = os.open(path, _FOLDER)
    try:
        levels = [("", os.fstat(current), _remove_files(current))]
        while True:
            name, identity, folders = levels[-1]
            if (inner := next(folders, None)) is not None:
                with contextlib.suppress(OSError):
                    if os.lstat(inner, dir_fd=current).st_dev == identity.st_dev:
                        os.chmod(inner, 0o700, dir_fd=current)
                        current = _enter(inner, current)
                        levels.append((inner, os.fstat(current), _remove_files(current)))
                continue
            levels.pop()
            if not levels:
                return
            current = _enter("..", current)
            if not os.path.samestat(os.fstat(current), levels[-1][1]):
                return  # the folder was moved meanwhile, so what is above it is not ours
            with contextlib.suppress(OSError):
                os.rmdir(name, dir_fd=current)
    finally:
        os.close(current)


def _enter(name: str, current: int) -> int:
    entered = os.open(name, _FOLDER, dir_fd=current)
    os.close(current)
    return entered


def _remove_files(folder: int) -> Iterator[str]:
    """Remove all but the subfolders, and return their names."""
    folders = []
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in list(entries):
            with contextlib.suppress(OSError):
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.name)
                else:
                    os.unlink(entry.name, dir_fd=folder)
    return iter(folders)


def not_removed(path: Path) -> str:
    """What the user is told when `remove_tree` fails."""
    return (
        f"Some of {path} could not be removed. It holds a task's working files, which after a "
        "read may include the plain target. Remove it by hand."
    )
