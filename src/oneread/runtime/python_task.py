"""A snapshot, unpacked and imported inside a worker, and the calls into it."""

import contextlib
import importlib
import importlib.util
import random
import sys
import traceback
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from oneread.errors import InputError, OnereadError, TaskError
from oneread.platform.disk import disk_full, write_files
from oneread.runtime import tracking
from oneread.runtime.runner import Setup, TaskRunner
from oneread.runtime.side_reads import SideReads
from oneread.runtime.target_guard import TargetGuard
from oneread.task import InvalidRun


class PythonTask(TaskRunner):
    def __init__(self, setup: Setup, device: str, temporary: Path) -> None:
        super().__init__(setup, device, temporary)
        self._guard = TargetGuard(setup.forbidden)
        apart = [temporary.parent, *([setup.local.parent] if setup.local else [])]
        self.side_reads = SideReads(setup, self.home, apart)
        self.unlisted = self.side_reads.unlisted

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

    @contextlib.contextmanager
    def _running(self, what: str, may_be_invalid: bool = False) -> Iterator[None]:
        try:
            with self.side_reads.watched(), self._guard.deny_reads():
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
