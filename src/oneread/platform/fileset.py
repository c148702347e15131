"""The files that a study's paths, folders and globs stand for, with their digests."""

import contextlib
import glob
import json
import os
import re
import stat
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from oneread.errors import InputError
from oneread.platform import digests, disk
from oneread.platform.disk import write_atomically
from oneread.platform.inventory import Inventory

TABLE_ENDINGS = (
    *(".csv", ".tsv", ".tab", ".parquet", ".parq", ".pq", ".xlsx", ".xls", ".ods"),
    *(".jsonl", ".ndjson"),
)
_LITTER = ("Thumbs.db", "desktop.ini", "__MACOSX", "__pycache__")
_VARIABLE = re.compile(r"\$\{(\w+)\}")
# A file this fresh could change again within one tick of its file system's clock.
_SETTLED_NS = 2 * 10**9
# Links can lead to one folder in more ways than could ever be listed, even without a circle.
_MOST_VISITS = 1000
_Inode = tuple[int, int]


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
            status = require_file(path)
            try:
                stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
                was, digest = known.get(name, (None, None))
                if was != stamp:
                    digest = disk.file_digest(path)
                    if time.time_ns() - status.st_ctime_ns > _SETTLED_NS:
                        learnt[name] = [stamp, digest]
            except OSError as error:
                raise InputError(f"Cannot read {path}: {error.strerror}. Restore it.") from None
            files[name], sizes[name] = str(digest), status.st_size
        if memo and learnt:
            with contextlib.suppress(OSError):  # such as a read-only disk; it only saves time
                write_atomically(memo, json.dumps(known | learnt))
        return Inventory(files=files, sizes=sizes)


def require_file(path: Path | str) -> os.stat_result:
    """Refuses what cannot be read to its end, such as a pipe or a device."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError as error:
        if os.path.islink(path):  # noqa: PTH114
            raise InputError(
                f"Cannot read {path}: it is a link to {Path(path).readlink()}, which leads to no "
                f"file ({error.strerror}). Restore that file, or remove the link."
            ) from None
        raise InputError(f"Cannot read {path}: {error.strerror}. Restore it.") from None
    if stat.S_ISDIR(status.st_mode):
        raise InputError(
            f"{path} leads to the folder {os.path.realpath(path)}, and not to a file.\n"
            "If it is a link that leads in a circle, remove it, or name the files without it."
        )
    if not stat.S_ISREG(status.st_mode):
        raise InputError(
            f"{path} is a device, a pipe or a socket, so it has no fixed content to hash.\n"
            "Save its content to a file, or leave it out."
        )
    return status


def find(patterns: Sequence[str], folder: Path, what: str) -> FileSet:
    """Every pattern must match, so that a typo cannot drop part of the data.

    A pipe or a circular link is listed, and `require_file` refuses it when it is to be read. So
    a target that holds one can still be found, and hidden from a task.
    """
    files: set[str] = set()
    folders: set[str] = set()
    for pattern in patterns:
        matched = []
        for match in _matches(pattern, folder, what):
            is_folder = os.path.isdir(match)  # noqa: PTH112
            matched += [path for path, _ in _walk(match)] if is_folder else [match]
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

    if "\0" in pattern:
        raise InputError(
            f"The {what} path {pattern!r:.80} holds a NUL. Use single quotes around it."
        )
    path = expand_home(Path(_VARIABLE.sub(value, pattern)))
    return os.path.normpath(Path(protect(str(folder))) / path)


def expand_home(path: Path) -> Path:
    try:
        return path.expanduser()
    except RuntimeError:
        raise InputError(
            f"The path {path} starts with `{path.parts[0]}`, and no such home folder is known.\n"
            "Write `~/` for your own, or the whole path."
        ) from None


def _matches(pattern: str, folder: Path, what: str) -> list[str]:
    for spelling in (pattern, pattern.replace("\\", "/")):
        literal = expand(spelling, folder, what)
        if os.path.exists(literal):  # noqa: PTH110  # false for a name that is too long
            return [literal]
        wanted = expand(spelling, folder, what, True)
        above, recursive, _ = f"{wanted}{os.sep}".partition(f"{os.sep}**{os.sep}")
        tops = glob.glob(above or os.sep) if recursive else []  # noqa: PTH207
        if circular := [top for top in tops if any(is_circle for _, is_circle in _walk(top))]:
            return circular  # `**` would follow their links without end
        found = glob.glob(wanted, recursive=True)  # noqa: PTH207
        if found:
            return [os.path.normpath(f) for f in found if _is_data(f.rpartition(os.sep)[2])]
    return []


def _walk(top: str) -> Iterator[tuple[str, bool]]:
    """Each path below `top` that is not entered, and whether it is a circular link."""
    visits = Counter[_Inode]()
    pending: list[tuple[str, tuple[_Inode, ...]]] = [(top, ())]
    while pending:
        folder, above = pending.pop()
        try:
            status = os.stat(folder)  # noqa: PTH116
            entries = [entry for entry in os.scandir(folder) if _is_data(entry.name)]
        except OSError:  # such as `lost+found`
            continue
        inode = (status.st_dev, status.st_ino)
        visits[inode] += 1
        if inode in above or visits[inode] > _MOST_VISITS:
            yield folder, True
            continue
        for entry in entries:
            if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():  # noqa: PTH112
                pending.append((entry.path, (*above, inode)))
            else:
                yield entry.path, False


def _is_data(name: str) -> bool:
    """Leaves out what desktops and spreadsheets drop into folders."""
    return not name.startswith((".", "~$")) and name not in _LITTER
