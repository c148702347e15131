"""Hiding the target's plain files and the vault from a task, by the kernel and without root.

The first choice is a mount namespace, which covers exactly those files. Where user namespaces are
forbidden, Landlock serves. Where neither works, only the Python guard is left.
"""

import contextlib
import json
import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from oneread.errors import InputError

METHODS = ("namespace", "landlock", "python")
_MOST_MOUNTS = 1000
_FEW_FILES = 100
"""Up to here each file is covered by itself, so that its folder still looks as it did."""
_MOST_SEARCHED = 500_000

Inode = tuple[int, int]


def methods() -> Sequence[str]:
    """Those to try, in order. ONEREAD_ISOLATION names the first."""
    first = os.environ.get("ONEREAD_ISOLATION") or METHODS[0]
    if first not in METHODS:
        raise InputError(f"ONEREAD_ISOLATION is `{first}`. Use one of: {', '.join(METHODS)}.")
    return METHODS[METHODS.index(first) :] if sys.platform == "linux" else METHODS[-1:]


@dataclass(frozen=True)
class Hidden:
    files: list[str]
    """Real paths, with every hard link that was found."""
    inodes: set[Inode]
    covers: list[str]
    """The same files, where a folder may stand for all that it holds."""
    complete: bool
    """False if a file has a hard link that was not found."""
    watched: dict[str, Inode | None]
    """If one of these paths comes to mean another file, the covers are out of date."""

    @classmethod
    def find(cls, paths: Sequence[str]) -> "Hidden":
        found: dict[str, os.stat_result] = {}
        folders = [os.path.realpath(path) for path in paths if Path(path).is_dir()]
        inner = (str(file) for folder in folders for file in Path(folder).rglob("*"))
        for path in [*paths, *inner]:
            with contextlib.suppress(OSError):
                if not Path(path).is_dir():
                    found[os.path.realpath(path)] = Path(path).stat()
        seen = Counter(_inode_of(stat) for stat in found.values())
        lacking = {_inode_of(s): s.st_nlink - seen[_inode_of(s)] for s in found.values()}
        linked = [path for path, stat in found.items() if lacking[_inode_of(stat)] > 0]
        links = _other_links(linked, lacking, set(found))
        files = sorted([*found, *links])
        loose = [path for path in files if not path.startswith(tuple(f"{f}/" for f in folders))]
        covers = folders + (loose if len(loose) <= _FEW_FILES else _by_folder(loose))
        watched = [*covers, *(paths if len(paths) <= _MOST_MOUNTS else [])]
        return cls(
            files=files,
            inodes=set(seen),
            covers=covers,
            complete=all(count <= 0 for count in lacking.values()),
            watched={path: inode(path) for path in watched[: 2 * _MOST_MOUNTS]},
        )

    def is_current(self) -> bool:
        return all(inode(path) == was for path, was in self.watched.items())

    def holds(self, path: str | Path) -> bool:
        real = Path(os.path.realpath(path))
        return inode(path) in self.inodes or any(map(real.is_relative_to, self.covers))


def inode(path: str | Path) -> Inode | None:
    try:
        return _inode_of(Path(path).stat())
    except (OSError, ValueError):
        return None


def _inode_of(stat: os.stat_result) -> Inode:
    return stat.st_dev, stat.st_ino


def _by_folder(files: list[str]) -> list[str]:
    """Replace the entries of each folder that holds nothing else by the folder."""
    covers = set(files)
    while True:
        counts = Counter(path.rpartition("/")[0] for path in covers)
        whole = {folder for folder, count in counts.items() if folder and count == _size(folder)}
        if not whole:
            return sorted(covers)
        covers = {path for path in covers if path.rpartition("/")[0] not in whole} | whole


def _size(folder: str) -> int:
    try:
        return sum(1 for _ in os.scandir(folder))
    except OSError:
        return -1


def _other_links(linked: list[str], lacking: dict[Inode, int], known: set[str]) -> list[str]:
    """Search outward from the files for their other hard links, and count them off in `lacking`."""
    links: list[str] = []
    if not linked:
        return links
    remaining = sum(count for count in lacking.values() if count > 0)
    for searched, (path, found) in enumerate(_outward(Path(linked[0]).parent)):
        if lacking.get(found, 0) > 0 and path not in known:
            links.append(path)
            lacking[found] -= 1
            remaining -= 1
        if not remaining or searched > _MOST_SEARCHED:
            break
    return links


def _outward(start: Path) -> Iterator[tuple[str, Inode]]:
    """The files of one file system, nearest first."""
    device, done = start.stat().st_dev, ""
    for root in (start, *start.parents):
        pending = [str(root)]
        while pending:
            folder = pending.pop()
            with contextlib.suppress(OSError):
                if folder != done and Path(folder).stat().st_dev == device:
                    for entry in list(os.scandir(folder)):
                        if entry.is_dir(follow_symlinks=False):
                            pending.append(entry.path)
                        else:
                            yield entry.path, (device, entry.inode())
        done = str(root)


def launcher(method: str, hidden: Hidden, folder: Path, needed: Sequence[Path]) -> list[str] | None:
    """What goes before a command line to run it with the files hidden. None if that cannot work."""
    if method == "python":
        return []
    if method == "landlock":
        paths = {"hidden": hidden.covers, "needed": list(map(os.path.realpath, needed))}
        (listed := folder / "hidden.json").write_text(json.dumps(paths))
        return [sys.executable, "-P", str(Path(__file__).with_name("landlocked.py")), str(listed)]
    if len(hidden.covers) > _MOST_MOUNTS:
        return None
    (table := folder / "fstab").write_bytes(b"".join(map(_mount_line, hidden.covers)))
    mount = 'mount --no-mtab --all --fstab "$0" && exec "$@"'
    # The second namespace gives back the user's own identity, which cannot undo the mounts.
    return [
        *("unshare", "--user", "--map-root-user", "--mount", "--propagation", "slave"),
        *("sh", "-c", mount, str(table)),
        *("unshare", "--user", f"--map-user={os.geteuid()}", f"--map-group={os.getegid()}"),
    ]


def _mount_line(path: str) -> bytes:
    escaped = b"".join(
        b"\\%03o" % c if c in b" \t\n\r\\#" else bytes([c]) for c in os.fsencode(path)
    )
    if Path(path).is_dir():
        return b"hidden %s tmpfs ro,mode=000,size=4k 0 0\n" % escaped
    # `nodev` makes every open fail. The others may be locked on /dev, and then cannot be dropped.
    return b"/dev/null %s none bind,nodev,nosuid,noexec,ro 0 0\n" % escaped
