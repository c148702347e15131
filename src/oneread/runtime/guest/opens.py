"""Watching which files Python opens. Native code and other programs open theirs unseen."""

# `os.path` serves throughout, as every Python process of a task would wait for `pathlib`.
# ruff: noqa: PTH100, PTH116, PTH118, PTH119, PTH120, PTH122, PTH123

from __future__ import annotations

import os
import stat
import sys

from . import imports, report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PACKED = (".gz", ".bz2", ".xz", ".zip", ".zst")
_MOST_READS = 1000


class TargetRead(BaseException):
    """Not an Exception, so that a task's `except Exception` does not skip the file and go on."""


def deny_reads(paths: list[str], inodes: list[list[int]], report: str) -> None:
    """Stop any open of these files or folders, and note it in the file `report`."""
    hidden_paths = set(paths)
    hidden_folders = tuple(path + os.sep for path in paths[:1000])
    hidden_inodes = {tuple(inode) for inode in inodes}

    def is_hidden(file: Any) -> bool:
        try:
            found = os.stat(file)
            if not stat.S_ISCHR(found.st_mode):
                return (found.st_dev, found.st_ino) in hidden_inodes
        except OSError:
            pass
        # Where the kernel hides a file, a device or nothing at all stands in its place.
        path = os.path.realpath(os.fsdecode(file))
        return path in hidden_paths or path.startswith(hidden_folders)

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int) and is_hidden(arguments[0]):
            with open(report, "wb") as file:
                file.write(os.fsencode(arguments[0]))
            raise TargetRead(f"{arguments[0]} belongs to the held-out target")

    sys.addaudithook(audit)


def ending_of(path: str) -> str:
    """`.csv` also for `a.CSV.gz`."""
    stem, ending = os.path.splitext(path.lower())
    return os.path.splitext(stem)[1] if ending in _PACKED else ending


def report_reads(endings: str) -> None:
    """Report the first files of each of these endings that are read, but for a library's own."""
    seen: dict[str, set[str]] = {ending: set() for ending in endings.split("/")}

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or isinstance(arguments[0], int) or arguments[2] & os.O_WRONLY:
            return
        alike = seen.get(ending_of(given := os.fsdecode(arguments[0])))
        if alike is not None and len(alike) < _MOST_READS:
            path = os.path.realpath(os.path.dirname(given) or ".")
            path = os.path.join(path, os.path.basename(given))
            if path not in alike and not imports.is_in_environment(path):
                alike.add(path)
                report.add("read", path)

    sys.addaudithook(audit)


class Opened:
    """The files below `near`, and not below `apart`, that Python reads and writes."""

    def __init__(self, near: list[str], apart: list[str]) -> None:
        self._near, self._apart = tuple(near), tuple(apart)
        self.read: set[str] = set()
        self.written: set[str] = set()
        sys.addaudithook(self._audit)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or isinstance(arguments[0], int):
            return
        path = os.path.abspath(os.fsdecode(arguments[0]))
        if path.startswith(self._near) and not path.startswith(self._apart):
            if arguments[2] & (os.O_WRONLY | os.O_CREAT):
                self.written.add(path)
            else:
                self.read.add(path)
