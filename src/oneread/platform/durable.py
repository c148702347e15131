"""Writing files so that they outlast a power cut.

A file is safe once its content and its name are on disk. The name is part of its folder, so the
folder is synced too, and so is the parent of any folder that is new.
"""

import errno
import fcntl
import os
import secrets
from pathlib import Path


def sync_file(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        _sync(descriptor)
    finally:
        os.close(descriptor)


def _sync(descriptor: int) -> None:
    """On macOS, `fsync` leaves the data in the drive's cache, and only F_FULLFSYNC empties that."""
    if (full_sync := getattr(fcntl, "F_FULLFSYNC", None)) is not None:
        try:
            fcntl.fcntl(descriptor, full_sync)
            return
        except OSError as error:  # network file systems do not have it
            if error.errno not in (errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY, errno.EINVAL):
                raise
    os.fsync(descriptor)


def sync_folder(folder: Path) -> None:
    try:
        sync_file(folder)
    except OSError as error:
        # Some network file systems cannot sync a folder, and nor can a user who may not list it.
        if error.errno not in (errno.EINVAL, errno.EACCES):
            raise


def make_folder(folder: Path, mode: int = 0o777) -> None:
    """As `mkdir -p`. Its name is synced even if it exists, since its maker may have been killed."""
    if not folder.parent.is_dir():
        make_folder(folder.parent)
    folder.mkdir(mode=mode, exist_ok=True)
    sync_folder(folder.parent)


def replace(draft: Path, path: Path) -> None:
    """Give a finished file its name. After a power cut, `path` is the old file or the new one."""
    sync_file(draft)
    draft.replace(path)
    sync_folder(path.parent)


def write(path: Path, content: bytes, mode: int = 0o666) -> None:
    draft = path.with_name(f".{secrets.token_hex(6)}.tmp")
    try:
        draft.touch(mode)
        draft.write_bytes(content)
        replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
