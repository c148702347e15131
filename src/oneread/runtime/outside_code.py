"""Python code that a task loads from outside its snapshot, its inputs and installed packages."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from oneread.errors import Refused
from oneread.platform import digests, disk
from oneread.platform.snapshot import Code, same_meaning

Loaded = dict[str, tuple[str, str]]
"""By name, a file's path and its digest."""


class OutsideCode:
    """Holds one worker's calls to one version of each such file."""

    def __init__(self, recorded: digests.Listing, code: Code, project: Path | None) -> None:
        self._digests, self._code, self._project = dict(recorded), code, project
        self._paths: dict[str, str] = {}

    def hold_to(self, recorded: digests.Listing) -> None:
        """Also to what another study's results loaded, where the worker serves several."""
        self._digests |= recorded

    def require_unchanged(self) -> None:
        """Before a call. A worker that has imported the task would not load the files again."""
        for name, path in self._paths.items():
            with contextlib.suppress(FileNotFoundError):  # the import says so, if it needs the file
                if disk.file_digest(path) != self._digests[name]:
                    raise _changed(path)

    def accept(self, reported: Iterable[tuple[str, str, str]]) -> Loaded:
        """Take the name, path and digest of each file that a call loaded, or refuse the call."""
        loaded: Loaded = {}
        for name, path, digest in reported:
            if self._is_as_in_the_snapshot(Path(path), digest):
                continue
            if loaded.get(name, (path, digest))[0] != path:  # two folders have such a file
                name = Path(*Path(path).parts[-len(Path(name).parts) - 1 :]).as_posix()
            if self._digests.setdefault(name, digest) != digest:
                raise _changed(path)
            loaded[name], self._paths[name] = (path, digest), path
        return loaded

    def _is_as_in_the_snapshot(self, path: Path, digest: str) -> bool:
        """A project's file that is run by its path is no import, so nothing redirects it."""
        if self._project is None or not path.is_relative_to(self._project):
            return False
        if (name := path.relative_to(self._project).as_posix()) not in self._code.files:
            return False
        if digest == self._code.listing[name]:
            return True
        now = path.read_bytes() if path.is_file() else b""
        if digests.of_bytes(now) == digest and same_meaning(name, self._code.files[name], now):
            return True
        raise Refused(
            f"The task ran {path}, which has been edited since it was declared.\n"
            "Restore it. For a task that no edit can reach, name the file by a relative path."
        )


def _changed(path: str) -> Refused:
    return Refused(
        f"The task loads {path} from outside its snapshot, and that file has changed since "
        "earlier runs loaded it.\nRestore it, or record the change with `oneread amend --reason "
        "TEXT`."
    )
