"""What a Python task reads from the study's folder, past its snapshot, source and inputs.

It starts in that folder, so `open("params.json")` meets the file as it is now. No digest would show
that it had changed.
"""

import contextlib
import os
import sys
from importlib.util import source_from_cache
from pathlib import Path

from oneread.errors import Refused
from oneread.platform.snapshot import same_meaning
from oneread.runtime.worker_setup import Setup

_MOST_NAMES = 20
_BY_SNAPSHOT = "open it through `Path(__file__).parent`, which is the snapshot"


class SideReads:
    def __init__(self, setup: Setup, snapshot: Path, python: str) -> None:
        self._setup, self._snapshot, self._python = setup, snapshot, Path(python)
        self._folder = setup.folder.resolve()
        self._home = (setup.code_folder or setup.folder).resolve()
        self.unlisted: set[str] = set()

    def to_watch(self, temporary: Path) -> dict[str, list[str]]:
        """The arguments of `guest.opens.Opened`."""
        setup = self._setup
        installed = [Path(sys.base_prefix), self._python.parents[1], Path(__file__).parents[1]]
        ours = [temporary, *([setup.local.parent] if setup.local else [])]
        apart = [folder.resolve() for folder in installed + ours]
        return {
            "near": [f"{self._folder}{os.sep}", f"{self._home}{os.sep}"],
            "apart": [f"{f}{os.sep}" for f in apart if not self._folder.is_relative_to(f)],
        }

    def judge(self, read: list[str], written: list[str]) -> None:
        """Refuse what a call gave, if it read an edited copy of a file that the snapshot has."""
        outputs = set(written)
        for path in read:
            if path not in self._setup.data_paths:
                self._judge(Path(path), is_output=path in outputs)

    def _judge(self, path: Path, is_output: bool) -> None:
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
                )
        elif (name := _below(path, self._folder)) and len(self.unlisted) < _MOST_NAMES:
            tools = any(p.startswith(".") or p.endswith("-info") for p in name.split("/"))
            if not (tools or is_output):
                self.unlisted.add(name)

    def hint(self, missing: Path) -> str:
        """For a file that was looked for in the one place, and is in the other."""
        if (name := _below(missing, self._snapshot)) and (self._home / name).exists():
            return f"\nThe task runs from a snapshot, which lacks {name}. List it under `code:`."
        if (name := _below(missing, self._home)) in self._setup.code.files:
            return f"\n{name} was declared under `code:`. Restore it, or {_BY_SNAPSHOT}."
        if self._setup.code.builtin:
            return ""
        return "\nIf that file is part of the project, list it under `code:` or `inputs:`."


def _below(path: Path, folder: Path) -> str:
    return path.relative_to(folder).as_posix() if path.is_relative_to(folder) else ""
