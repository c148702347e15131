"""The processes that are left when a call has ended, one of which may still be saving the model."""

import contextlib
import stat
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from oneread.platform import disk

_GRACE_SECONDS = 1.0
"""How long a process is waited for that changes no file, and has none open for writing."""
_STALL_SECONDS = 10.0
"""The same for one that has a file open for writing."""
_LONGEST_SECONDS = 300.0


@dataclass(frozen=True)
class Lingering:
    programs: list[str]
    """Of the processes that were still running when the wait ended."""
    unfinished: list[Path]
    """The files that those were writing."""


def wait(
    supervisor: int, spared: int | None, folders: Sequence[Path], pause: Callable[[float], object]
) -> Lingering:
    """Wait while the supervisor's descendants, but for `spared`, work on the files in `folders`."""
    started = changed_at = time.monotonic()
    real = [folder.resolve() for folder in folders]
    before, changed = _stamps(real), []
    while processes := _living(supervisor, spared):
        pause(min(0.1, 0.002 + (time.monotonic() - started) / 10))
        if (stamps := _stamps(real)) != before:
            changed = [Path(path) for path, stamp in stamps.items() if before.get(path) != stamp]
            before, changed_at = stamps, time.monotonic()
        if time.monotonic() - started > _LONGEST_SECONDS:
            return Lingering(_names(processes), changed + _being_written(processes, real))
        if (quiet := time.monotonic() - changed_at) > _GRACE_SECONDS:
            written = _being_written(processes, real)
            if not written or quiet > _STALL_SECONDS:
                return Lingering(_names(processes), written)
    return Lingering([], [])


def _living(supervisor: int, spared: int | None) -> list[psutil.Process]:
    found = []
    with contextlib.suppress(psutil.Error):
        for process in psutil.Process(supervisor).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if process.pid != spared and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
    return found


def _names(processes: list[psutil.Process]) -> list[str]:
    names = set()
    for process in processes:
        with contextlib.suppress(psutil.Error):
            names.add(process.name())
    return sorted(names)


def _being_written(processes: list[psutil.Process], folders: list[Path]) -> list[Path]:
    paths = set()
    for process in processes:
        with contextlib.suppress(psutil.Error, OSError):
            paths |= {Path(f.path) for f in process.open_files() if getattr(f, "mode", "w") != "r"}
    return sorted(path for path in paths if any(map(path.is_relative_to, folders)))


def _stamps(folders: list[Path]) -> dict[str, tuple[int, int, int]]:
    found = (item for folder in folders for item in disk.stamps(folder).items())
    return {path: stamp for path, stamp in found if stat.S_ISREG(stamp[0])}
