"""Hashing files, and writing them so that a crash or a full disk leaves nothing half done."""

import contextlib
import errno
import hashlib
import os
import secrets
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from oneread.errors import InputError, OnereadError
from oneread.platform.digests import Listing
from oneread.platform.removal import not_removed, remove_tree

CHUNK = 1 << 20

_FULL = ("No space left on device", "disk is full", "Disk quota exceeded")


def file_digest(path: Path | str) -> str:
    """`hashlib.file_digest` clears a large buffer for each file, which small files would feel."""
    digest = hashlib.sha256()
    for chunk in chunks_of(path):
        digest.update(chunk)
    return digest.hexdigest()


def chunks_of(path: Path | str) -> Iterator[bytes]:
    with open(path, "rb") as file:  # noqa: PTH123
        while chunk := file.read(CHUNK):
            yield chunk


def folder_digests(folder: Path) -> Listing:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): file_digest(path) for path in files}


def stamps(folder: Path) -> dict[str, tuple[int, int, int]]:
    """By path, the mode, size and time of change of all that can be reached at or below `folder`.
    No write leaves them as they were, and a task cannot set that time back."""
    found, pending = {}, [str(folder)]
    while pending:
        with contextlib.suppress(OSError):
            entry = os.lstat(path := pending.pop())
            found[path] = entry.st_mode, entry.st_size, entry.st_ctime_ns
            if stat.S_ISDIR(entry.st_mode):
                pending += [inner.path for inner in os.scandir(path)]
    return found


def size_of(path: Path) -> int:
    """The bytes of the files at or below `path`, as far as those can be reached."""
    return sum(size for mode, size, _ in stamps(path).values() if stat.S_ISREG(mode))


def write_atomically(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(6)}.tmp")
    try:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def inside(folder: Path, name: str) -> Path:
    """`folder / name`, for a name that somebody else chose."""
    parts = PurePosixPath(name).parts
    path = folder.joinpath(*parts)
    if not parts or ".." in path.parts[len(folder.parts) :] or not path.is_relative_to(folder):
        raise InputError(f"The file name {name!r} leads out of its folder. Use a relative one.")
    return path


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        path = inside(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def empty_folder(folder: Path) -> Path:
    if not remove_tree(folder):
        raise OnereadError(not_removed(folder))
    folder.mkdir(parents=True)
    return folder


def disk_full(error: BaseException) -> OnereadError | None:
    """The plain report of a full disk, however deeply a library has wrapped it. This is for
    oneread's own writes, and never for what a task raised."""
    cause: BaseException | None = error
    while cause:
        code = getattr(cause, "errno", None)
        if code in (errno.ENOSPC, errno.EDQUOT) or any(text in str(cause) for text in _FULL):
            where = getattr(cause, "filename", None)
            return OnereadError(
                f"The disk is full{f' (writing {where})' if where else ''}.\n"
                "Nothing on the record is lost. Free some space, as with `oneread clean`, and run "
                "the same command again."
            )
        cause = cause.__cause__ or cause.__context__
    return None


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """Report failures of the disk or the database as expected errors."""
    try:
        yield
    except OnereadError:
        raise
    except Exception as error:
        if full := disk_full(error):
            raise full from error
        database = getattr(error, "orig", None)  # SQLAlchemy keeps the driver's error here
        if type(database).__name__ in ("OperationalError", "DatabaseError"):
            problem = f"The workspace's database failed: {str(database).strip()}"
        elif isinstance(error, OSError) and not isinstance(error, BrokenPipeError):
            problem = f"The system refused a file operation: {error}"
        else:
            raise
        remedy = "Check free space and permissions, and run the same command again."
        raise OnereadError(f"{problem}\n{remedy}") from error
