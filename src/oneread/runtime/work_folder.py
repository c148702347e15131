"""The folder that a command starts in: a fresh copy of the snapshot, with the data linked in."""

import glob
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from oneread.errors import InputError
from oneread.platform import commands
from oneread.platform.commands import Commands
from oneread.platform.disk import write_files
from oneread.platform.fileset import FileSet
from oneread.platform.words import some
from oneread.runtime.runner import BadResult, Setup
from oneread.task import Evaluation, Trial

_MOST_LINKS = 1000
"""Up to here each data file is linked by itself, so a script can write beside it without harm."""


class WorkFolder:
    def __init__(
        self,
        root: Path,
        setup: Setup,
        task: Commands,
        given: Trial | Evaluation,
        values: dict[str, Any],
    ) -> None:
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
        for name, template in task.place.items():
            (source,) = commands.fill([template], values)
            self._place(self._at(name), self._home / source, given)
        placed = [self._at(name) for name in task.place]
        for name, files in usual:
            link_files(self._at(name), files, unless_below=placed)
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
            link_files(
                path, FileSet(source, [str(file.relative_to(source)) for file in given.files])
            )
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(source)

    def keep(self, out: Path) -> None:
        """Copy the files that `keep:` names into `out`, under the same relative paths."""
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


def link_files(folder: Path, files: FileSet, unless_below: list[Path] | None = None) -> None:
    _link_names(folder, files.root, files.names, unless_below or [], len(files.names) > _MOST_LINKS)


def _link_names(folder: Path, root: Path, names: list[str], skip: list[Path], many: bool) -> None:
    if folder in skip or any(folder.is_relative_to(path) for path in skip) or folder.is_symlink():
        return
    if many and not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        folder.symlink_to(root)
        return
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except FileExistsError:
        raise InputError(f"{folder.name} is both a file and a folder. Correct `place:`.") from None
    inner: dict[str, list[str]] = {}
    for name in names:
        first, _, rest = name.partition("/")
        if rest:
            inner.setdefault(first, []).append(rest)
        elif not os.path.lexists(folder / first):
            (folder / first).symlink_to(root / first)
    for first, rests in inner.items():
        _link_names(folder / first, root / first, rests, skip, many)
