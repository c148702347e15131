"""Temporary folders. Each one goes, with the task processes that work in it, when its owner does.

`discard` is the only cleaner, and three callers run it: the owner when it is done, a janitor
process when the owner is killed, and the next owner of any such folder when both were killed.
"""

import contextlib
import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from oneread.platform.removal import not_removed, remove_tree

_log = logging.getLogger(__name__)

WORKER = "ONEREAD_WORKER_FOLDER"
"""Every process of a task inherits this variable, which names a folder in a temporary one."""
_PREFIX = "oneread-tmp-"
_SHORT_LINKS = Path("/tmp")
_LONGEST_NAME = 45
"""Of a folder for TMPDIR to be in. A socket's path below TMPDIR may have about 100 characters."""
_JANITOR = 'read -r _; exec "$0" -P -m oneread.platform.temporary "$1"'


@contextlib.contextmanager
def temporary_folder() -> Iterator[Path]:
    """A private folder under ONEREAD_TMP, or else under the system's temporary folder."""
    for dead in abandoned():
        discard(dead)
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=_parent()))
    with FileLock(folder / ".lock", thread_local=False), _janitor(folder):
        try:
            (folder / ".claimed").touch()
            yield folder
        finally:
            discard(folder, end_tasks=False)  # a living owner has ended them


def abandoned() -> list[Path]:
    """This user's temporary folders whose owners were killed."""
    found = []
    for folder in _parent().glob(f"{_PREFIX}*"):
        with contextlib.suppress(Timeout, OSError):
            is_ours = not folder.is_symlink() and folder.stat().st_uid == os.geteuid()
            if is_ours and (folder / ".claimed").exists():
                with FileLock(folder / ".lock", timeout=0):
                    found.append(folder)
    return found


def discard(folder: Path, end_tasks: bool = True) -> None:
    if end_tasks:
        end_processes(folder)
    with contextlib.suppress(OSError):
        if (link := _SHORT_LINKS / folder.name).readlink() == folder:
            link.unlink()
    # The claim goes last, so that a cleaner that is killed leaves the rest to the next one.
    with contextlib.suppress(OSError):
        folder.chmod(0o700)
        inside = [entry for entry in folder.iterdir() if entry.name not in (".claimed", ".lock")]
        if all(list(map(remove_tree, inside))):
            remove_tree(folder)
    if os.path.lexists(folder):
        _log.warning("Warning: %s", not_removed(folder))


def short_name(folder: Path) -> Path:
    """A temporary folder's own path or, if that is too long for sockets, a link to it."""
    if len(os.fsencode(folder)) > _LONGEST_NAME:
        link = _SHORT_LINKS / folder.name
        with contextlib.suppress(OSError):
            link.symlink_to(folder)
        if link.is_symlink() and link.readlink() == folder:
            return link
    return folder


def end_processes(folder: Path) -> None:
    """Kill the task processes of the workers in `folder`, with all their descendants."""
    deadline = time.monotonic() + 10
    while (found := _working_in(folder)) and time.monotonic() < deadline:
        for process in found:
            with contextlib.suppress(psutil.Error):
                process.kill()
        time.sleep(0.01)


def _working_in(folder: Path) -> list[psutil.Process]:
    found: dict[int, psutil.Process] = {}
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if pid not in found and Path(process.environ().get(WORKER, "/")).is_relative_to(folder):
                found |= {member.pid: member for member in [process, *process.children(True)]}
    return list(found.values())


def _parent() -> Path:
    parent = Path(os.environ.get("ONEREAD_TMP") or tempfile.gettempdir()).absolute()
    parent.mkdir(parents=True, exist_ok=True)
    return parent


@contextlib.contextmanager
def _janitor(folder: Path) -> Iterator[None]:
    """A shell waits for this process to die, and only then starts Python."""
    with subprocess.Popen(
        ["/bin/sh", "-c", _JANITOR, sys.executable, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        start_new_session=True,
    ) as janitor:
        try:
            yield
        finally:
            janitor.kill()


if __name__ == "__main__":
    discard(Path(sys.argv[1]))
