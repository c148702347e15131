"""The folder that a command starts in: a fresh copy of the snapshot, with the data linked in."""

import glob
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from oneread.platform import commands
from oneread.platform.commands import Commands
from oneread.platform.disk import write_files
from oneread.platform.fileset import FileSet
from oneread.platform.words import some
from oneread.runtime import outputs
from oneread.runtime.crash import BadResult
from oneread.runtime.links import SharedLinks, link_files
from oneread.runtime.worker_setup import Setup
from oneread.task import Evaluation, Trial


class WorkFolder:
    def __init__(
        self,
        root: Path,
        setup: Setup,
        task: Commands,
        command: str,
        given: Trial | Evaluation,
        values: dict[str, Any],
        shared: SharedLinks,
    ) -> None:
        self._shared = shared
        self._home, self._task, self._code = setup.code_folder or setup.folder, task, setup.code
        sets = [files for files in (setup.source, *(i.files for i in setup.inputs)) if files]
        usual = [(os.path.relpath(files.root, self._home), files) for files in sets]
        # Deep enough that every `../data` stays inside `root`.
        names = [*task.place, *(name for name, _ in usual)]
        depth = max((Path(os.path.normpath(name)).parts.count("..") for name in names), default=0)
        above = ["_"] * depth + list(self._home.parts[1:])
        self.path = root.joinpath(*above[-depth - 1 :])
        write_files(self.path, setup.code.files)
        for name, content in setup.code.files.items():
            if content.startswith(b"#!"):
                (self.path / name).chmod(0o755)
        places = task.places(command)
        self.placed_from: list[Path] = []
        for name, template in places.items():
            (source,) = commands.fill([template], values)
            self.placed_from.append(self._home / source)
            self._place(self._at(name), self._home / source, given)
        placed = [self._at(name) for name in places]
        for name, files in usual:
            link_files(self._at(name), files, placed, shared)
        if isinstance(given, Evaluation) and task.keep:  # where `train` left them
            found = (path for path in given.model.rglob("*") if path.is_file())
            model = FileSet(given.model, [str(path.relative_to(given.model)) for path in found])
            link_files(self.path, model, unless_below=placed)

    def _at(self, name: str) -> Path:
        return Path(os.path.normpath(self.path / name))

    def _place(self, path: Path, source: Path, given: Trial | Evaluation) -> None:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
        if source == given.root:
            names = [str(file.relative_to(source)) for file in given.files]
            link_files(path, FileSet(source, names), shared=self._shared)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(source)

    def keep(self, out: Path) -> None:
        """Copy the files that `keep:` names into `out`, under the same relative paths."""
        if self._task.keep:
            outputs.make_walkable(self.path)
            outputs.make_walkable(out)
        for pattern in self._task.keep:
            found = glob.glob(pattern, root_dir=self.path, recursive=True)  # noqa: PTH207
            if not found:
                written = sorted(self._written())
                there = f"It wrote {some(written, 20)}." if written else "It wrote no file there."
                raise BadResult(
                    f"`keep:` names {pattern}, and `train` left no such file in its folder. "
                    f"{there}\nCorrect `keep:`, or give the script the option that saves its model."
                )
            for name in found:
                (out / name).parent.mkdir(parents=True, exist_ok=True)
                if not os.path.lexists(out / name):
                    (out / name).symlink_to(self.path / name)

    def is_kept(self, file: Path, out: Path) -> bool:
        """After `keep`: whether a file, given by its real path, is part of the model."""
        here = self.path.resolve()
        return not file.is_relative_to(here) or (out / file.relative_to(here)).exists()

    def _written(self) -> Iterator[str]:
        for path in self.path.rglob("*"):
            name = path.relative_to(self.path).as_posix()
            ours = path.is_symlink() or name in self._code.files or "__pycache__" in path.parts
            if path.is_file() and not ours:
                yield name

    def left_behind(self) -> list[str]:
        """What the project's folder has at its top, and the copy has not."""
        present = self._home.iterdir() if self._home.is_dir() else []
        return sorted(path.name for path in present if not (self.path / path.name).exists())
