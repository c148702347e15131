"""A snapshot, unpacked and imported inside a worker, and the calls into it."""

import contextlib
import copy
import importlib
import importlib.util
import random
import sys
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from oneread.errors import InputError, OnereadError, TaskError
from oneread.platform import digests, tracking
from oneread.platform.disk import disk_full, write_files
from oneread.platform.fileset import FileSet
from oneread.platform.snapshot import Code
from oneread.platform.words import some
from oneread.search.blindfold import Blindfold
from oneread.search.side_reads import SideReads
from oneread.task import InvalidRun


@dataclass(frozen=True)
class Setup:
    """What a worker is told once, before its first job."""

    code: Code
    folder: Path
    """The working directory: the study's folder. Where there is none, the snapshot is."""
    data: dict[str, Any] = field(default_factory=dict)
    source: FileSet | None = None
    source_digests: digests.Listing = field(default_factory=dict)
    rehearsal: list[str] | None = None
    """The part of the source that `evaluate` is rehearsed on; by default all of it."""
    forbidden: list[str] = field(default_factory=list)
    """Files that the task may not open."""
    local: Path | None = None
    """Where caches and unfinished cells are kept between commands."""
    code_folder: Path | None = None
    """Where the snapshot was taken from, if not from `folder`."""
    clean: bool = False
    """Start the worker without this process's environment variables or home folder."""


class LoadedTask:
    def __init__(self, setup: Setup, device: str, temporary: Path) -> None:
        self.setup, self.device, self.temporary = setup, device, temporary
        self.home = temporary / "code"
        self._blindfold = Blindfold(setup.forbidden)
        own = [temporary.parent, *([setup.local.parent] if setup.local else [])]
        self.side_reads = SideReads(setup, self.home, own)

    @cached_property
    def module(self) -> ModuleType:
        code = self.setup.code
        write_files(self.home, code.files)
        sys.path.insert(0, str(self.home))
        if any(b"mlflow" in text for text in code.files.values()):
            tracking.adopt_scripts()  # before `from mlflow import start_run` binds the name
        with self._running("Importing the task"):
            module = _import(code.entry, self.home)
        for name in ("train", "evaluate"):
            if not callable(getattr(module, name, None)):
                raise InputError(
                    f"The task {code.entry} has no function `{name}`.\n"
                    "`oneread init DIR --template custom` writes a task to start from."
                )
        return module

    def has(self, hook: str) -> bool:
        return callable(getattr(self.module, hook, None))

    def call(self, name: str, *arguments: object, seed: int = 0) -> Any:
        if not self.has(name):
            raise InputError(
                f"This needs the task's `{name}` hook, which the declared code does not have.\n"
                "docs/own-model.md lists the hooks."
            )
        function = getattr(self.module, name)
        _seed_globals(seed)
        with self._running(f"The task's `{name}`", may_be_invalid=name == "train"):
            return function(*arguments)

    def files(self, files: FileSet | None = None, rehearsal: bool = False) -> dict[str, Any]:
        """The arguments that name a job's data: `files`, or else the source."""
        cache = None
        if files is None:
            files, cache = self._checked_source(), self._cache()
            if rehearsal and self.setup.rehearsal:
                files = FileSet(files.root, self.setup.rehearsal)
        data = copy.deepcopy(self.setup.data)
        return {"files": files.paths, "root": files.root, "data": data, "cache": cache}

    def _checked_source(self) -> FileSet:
        source, local = self.setup.source, self.setup.local
        assert source is not None
        actual = source.inventory(local / "digests" if local else None).files
        if changed := digests.differences(self.setup.source_digests, actual):
            raise InputError(
                f"The source in {source.root} is not the declared one: {some(changed)}.\n"
                "Restore it, or record the change with `oneread amend --reason TEXT`."
            )
        return source

    def _cache(self) -> Path | None:
        if self.setup.local is None:
            return None
        cache = self.setup.local / "cache" / self._cache_key
        cache.mkdir(parents=True, exist_ok=True)
        return cache

    @cached_property
    def _cache_key(self) -> str:
        setup = self.setup
        return digests.of_json([setup.code.listing, setup.data, setup.source_digests])[:16]

    @contextlib.contextmanager
    def _running(self, what: str, may_be_invalid: bool = False) -> Iterator[None]:
        try:
            with self.side_reads.watched(), self._blindfold.worn():
                yield
        except OnereadError:
            raise
        except (Exception, SystemExit) as error:
            if may_be_invalid and isinstance(error, InvalidRun):
                raise
            if isinstance(error, ModuleNotFoundError) and self.setup.code.builtin:
                raise InputError(
                    f"The `forecast` task needs {error.name}, which is not installed.\n"
                    "Install oneread with its extra: `pip install '.[forecast]'` in its folder."
                ) from None
            text = f"{what} failed:\n{self._own(error)}{self.side_reads.hint(error)}"
            raise disk_full(error) or TaskError(text) from None

    def _own(self, error: BaseException) -> str:
        """The traceback from the task's first frame on, with the paths that its author knows."""
        frames = error.__traceback__
        while frames and not frames.tb_frame.f_code.co_filename.startswith(str(self.home)):
            frames = frames.tb_next
        text = "".join(traceback.format_exception(type(error), error, frames))
        return text.replace(str(self.home / "_")[:-1], "").rstrip()


def _import(entry: str, home: Path) -> ModuleType:
    if not entry.endswith(".py"):
        return importlib.import_module(entry)
    name = entry.removesuffix(".py")
    if name in sys.modules or name in sys.stdlib_module_names or not name.isidentifier():
        name = "oneread_task"
    spec = importlib.util.spec_from_file_location(name, home / entry)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _seed_globals(seed: int) -> None:
    """So that a task which leans on a global generator does not depend on the cells before."""
    import numpy

    random.seed(seed)
    numpy.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)
