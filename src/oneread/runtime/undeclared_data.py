"""Data that `train` uses and the study does not declare, such as the table that was cut into the
source and the target. Its rows have no digest, and were never compared with the target's.

That is a table anywhere, or a file in the source's own folders that ends as the source's do.
"""

import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from oneread.platform.fileset import TABLE_ENDINGS
from oneread.platform.words import some
from oneread.runtime.guest.opens import ending_of
from oneread.runtime.worker_setup import Setup


class UndeclaredData:
    def __init__(self, setup: Setup, temporary: Path) -> None:
        """`temporary` holds the copies that oneread makes for the task."""
        self._setup, self._folder = setup, setup.folder.resolve()
        self._ours = [folder.resolve() for folder in (temporary, setup.local) if folder]
        names = setup.source.names if setup.source else []
        self._endings = {*map(ending_of, names), *TABLE_ENDINGS} - {""}
        self._source_folders = {name.rpartition("/")[0] for name in names}

    @property
    def endings(self) -> str:
        """As `guest.opens.report_reads` takes them."""
        return "/".join(sorted(self._endings))

    def doubts(self, paths: Iterable[str], started_ns: int) -> list[str]:
        """`paths` are what Python read or a command names. A file that has changed since the call
        started is its own output."""
        others = (Path(path) for path in paths if path not in self._setup.data_paths)
        found = {
            path.resolve()
            for path in others
            if self._is_like_data(path)
            and not self._is_declared(path.resolve())
            and _is_older(path, started_ns)
        }
        if not found:
            return []
        return [
            f"`train` used {some(sorted(map(self._name, found)))}, which the study does not list. "
            "So the model may come from other rows than the declared ones, even the target's. "
            "Give the task only its `files`, or declare what it reads."
        ]

    def _is_like_data(self, path: Path) -> bool:
        ending, source = ending_of(path.name), self._setup.source
        if ending not in self._endings or not os.path.isfile(path):  # noqa: PTH113
            return False
        if ending in TABLE_ENDINGS:
            return True
        assert source
        below = os.path.relpath(path.parent.resolve(), source.root.resolve())
        return ("" if below == "." else below) in self._source_folders

    def _is_declared(self, real: Path) -> bool:
        is_ours = any(real.is_relative_to(folder) for folder in self._ours)
        return is_ours or str(real) in self._setup.data_paths or str(real) in self._declared

    @cached_property
    def _declared(self) -> set[str]:
        """The real paths of the code, and of data files that are links, as DVC leaves them."""
        home = self._setup.code_folder or self._setup.folder
        code = (str(home / name) for name in self._setup.code.files)
        links = filter(os.path.islink, self._setup.data_paths)
        return set(map(os.path.realpath, [*code, *links]))

    def _name(self, real: Path) -> str:
        """The record names no path outside the study's folder."""
        is_inside = real.is_relative_to(self._folder)
        return real.relative_to(self._folder).as_posix() if is_inside else real.name


def _is_older(path: Path, than_ns: int) -> bool:
    try:
        return path.stat().st_ctime_ns < than_ns
    except OSError:  # another cell's output, and gone again
        return False
