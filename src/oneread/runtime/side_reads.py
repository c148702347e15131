"""What a task reads from the study's folder, past its snapshot and its source.

Workers start in that folder, so `open("params.json")` meets the file as it is now. No digest would
show that it had changed.
"""

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from importlib.util import source_from_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oneread.errors import Refused
from oneread.platform.snapshot import same_meaning
from oneread.runtime import opens

if TYPE_CHECKING:
    from oneread.runtime.runner import Setup

_MOST_NAMES = 20
_BY_SNAPSHOT = "open it through `Path(__file__).parent`, which is the snapshot"


class SideReads:
    def __init__(self, setup: "Setup", snapshot: Path, own: Sequence[Path]) -> None:
        """`own` are oneread's folders, which may lie within the study's."""
        self._setup, self._snapshot = setup, snapshot
        self._folder = setup.folder.resolve()
        self._home = (setup.code_folder or setup.folder).resolve()
        installed = (Path(sys.prefix), Path(sys.base_prefix), Path(__file__).parents[1])
        resolved = (folder.resolve() for folder in (*own, *installed))
        self._apart = tuple(f"{f}{os.sep}" for f in resolved if not self._folder.is_relative_to(f))
        self._near = (f"{self._folder}{os.sep}", f"{self._home}{os.sep}")
        roots = {setup.source.root, setup.source.root.resolve()} if setup.source else set()
        self._roots = [f"{root}{os.sep}" for root in roots]
        self._written: set[str] = set()
        self._opened: set[str] = set()
        self.unlisted: set[str] = set()
        """Files that this worker has read, and that are neither code nor source."""

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        """Refuse what a call gave, if it read an edited copy of a file that the snapshot has."""
        self._opened = set()
        try:
            with opens.observed(self._note):
                yield
        finally:
            for path in sorted(self._opened):
                self._judge(Path(path), own_output=path in self._written)

    def _note(self, file: Any, flags: int) -> None:
        if isinstance(file, int):
            return
        path = os.path.abspath(os.fsdecode(file))  # noqa: PTH100
        if path.startswith(self._near) and not path.startswith(self._apart):
            if flags & (os.O_WRONLY | os.O_CREAT):
                self._written.add(path)
            elif not self._is_source(path):
                self._opened.add(path)

    def _is_source(self, path: str) -> bool:
        names = (path.removeprefix(root).replace(os.sep, "/") for root in self._roots)
        return any(name in self._setup.source_digests for name in names)

    def _judge(self, path: Path, own_output: bool) -> None:
        with contextlib.suppress(ValueError):
            path = Path(source_from_cache(path))
        if not path.is_file():
            return
        name = _below(path, self._home)
        if name in self._setup.code.files:
            if not same_meaning(name, self._setup.code.files[name], path.read_bytes()):
                raise Refused(
                    f"The task read {path}, which has been edited since it was declared.\n"
                    f"Restore it. For a task that no edit can reach, {_BY_SNAPSHOT}."
                ) from None
        elif (name := _below(path, self._folder)) and len(self.unlisted) < _MOST_NAMES:
            tools = any(p.startswith(".") or p.endswith("-info") for p in name.split("/"))
            if not (tools or own_output):
                self.unlisted.add(name)

    def hint(self, error: BaseException) -> str:
        """For a file that was looked for in the one place, and is in the other."""
        if not (isinstance(error, FileNotFoundError) and isinstance(error.filename, str)):
            return ""
        path = Path(error.filename).absolute()
        if (name := _below(path, self._snapshot)) and (self._home / name).exists():
            return f"\nThe task runs from a snapshot, which lacks {name}. List it under `code:`."
        if (name := _below(path, self._home)) in self._setup.code.files:
            return f"\n{name} was declared under `code:`. Restore it, or {_BY_SNAPSHOT}."
        return ""


def _below(path: Path, folder: Path) -> str:
    return path.relative_to(folder).as_posix() if path.is_relative_to(folder) else ""
