"""The files that a study's paths, folders and globs stand for, with their digests."""

import contextlib
import glob
import json
import os
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from oneread.errors import InputError
from oneread.platform import digests, disk
from oneread.platform.disk import write_atomically
from oneread.platform.inventory import Inventory

_LITTER = ("Thumbs.db", "desktop.ini", "__MACOSX", "__pycache__")
_VARIABLE = re.compile(r"\$\{(\w+)\}")
# A file this fresh could change again within one tick of its file system's clock.
_SETTLED_NS = 2 * 10**9


@dataclass(frozen=True)
class FileSet:
    root: Path
    names: list[str]
    """Sorted, and relative to `root`."""

    @property
    def paths(self) -> list[Path]:
        return [self.root / name for name in self.names]

    def inventory(self, cache: Path | None = None) -> Inventory:
        """Hash the files, except those that the folder `cache` knows by size and times."""
        memo = cache / f"{digests.of_bytes(str(self.root))}.json" if cache else None
        known: dict[str, list[object]] = {}
        if memo:
            with contextlib.suppress(OSError, ValueError):
                known = json.loads(memo.read_bytes())
        files, sizes, learnt = {}, {}, {}
        for name in self.names:
            path = f"{self.root}{os.sep}{name}"  # a million Path objects would take seconds
            try:
                stat = os.stat(path)  # noqa: PTH116
                stamp = f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
                was, digest = known.get(name, (None, None))
                if was != stamp:
                    digest = disk.file_digest(path)
                    if time.time_ns() - stat.st_ctime_ns > _SETTLED_NS:
                        learnt[name] = [stamp, digest]
            except OSError as error:
                raise InputError(f"Cannot read {path}: {error.strerror}. Restore it.") from None
            files[name], sizes[name] = str(digest), stat.st_size
        if memo and learnt:
            with contextlib.suppress(OSError):  # such as a read-only disk; it only saves time
                write_atomically(memo, json.dumps(known | learnt))
        return Inventory(files=files, sizes=sizes)


def find(patterns: Sequence[str], folder: Path, what: str) -> FileSet:
    """Every pattern must match, so that a typo cannot drop part of the data."""
    files: set[str] = set()
    folders: set[str] = set()
    for pattern in patterns:
        matched = []
        for match in _matches(pattern, folder, what):
            is_folder = os.path.isdir(match)  # noqa: PTH112
            matched += list(_walk(match)) if is_folder else [match]
            folders.add(match if is_folder else match.rpartition(os.sep)[0] or os.sep)
        if not matched:
            raise InputError(
                f"No {what} file matches {expand(pattern, folder, what)}.\n"
                f"Correct `{pattern}`; a relative path starts at {folder}."
            )
        files.update(matched)
    root = os.path.commonpath(list(folders))
    start = len(root.rstrip(os.sep)) + 1
    return FileSet(Path(root), sorted(file[start:].replace(os.sep, "/") for file in files))


def expand(pattern: str, folder: Path, what: str, for_glob: bool = False) -> str:
    """The absolute form of a path, with `${VAR}` and `~` filled in."""
    protect = glob.escape if for_glob else str

    def value(match: re.Match[str]) -> str:
        if not os.environ.get(match[1]):
            raise InputError(
                f"The {what} path `{pattern}` uses ${{{match[1]}}}, which is not set.\n"
                f"Set it, as in `export {match[1]}=/path/to/data`."
            )
        return protect(os.environ[match[1]])

    path = Path(_VARIABLE.sub(value, pattern)).expanduser()
    return os.path.normpath(Path(protect(str(folder))) / path)


def _matches(pattern: str, folder: Path, what: str) -> list[str]:
    for spelling in (pattern, pattern.replace("\\", "/")):
        literal = expand(spelling, folder, what)
        if Path(literal).exists():
            return [literal]
        found = glob.glob(expand(spelling, folder, what, True), recursive=True)  # noqa: PTH207
        if found:
            return [os.path.normpath(f) for f in found if _is_data(f.rpartition(os.sep)[2])]
    return []


def _walk(folder: str) -> Iterator[str]:
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders[:] = filter(_is_data, folders)
        yield from (f"{parent}{os.sep}{name}" for name in filter(_is_data, files))


def _is_data(name: str) -> bool:
    """Leaves out what desktops and spreadsheets drop into folders."""
    return not name.startswith((".", "~$")) and name not in _LITTER
