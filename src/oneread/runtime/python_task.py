"""The runner for a task that is a Python module."""

import errno
import json
import logging
import pickle
import re
import sys
from functools import cached_property
from pathlib import Path
from typing import Any

from oneread.errors import InputError, OnereadError, TaskError
from oneread.platform.disk import write_files
from oneread.runtime.attempt import Attempt
from oneread.runtime.crash import BadResult, Raised, WorkerLost
from oneread.runtime.environment import interpreter
from oneread.runtime.guest import codec
from oneread.runtime.guest.calls import LIBRARIES
from oneread.runtime.guest.task_module import ERRORS
from oneread.runtime.runner import TaskRunner
from oneread.runtime.side_reads import SideReads
from oneread.runtime.worker_setup import Setup
from oneread.task import InvalidRun

_log = logging.getLogger(__name__)


class PythonTask(TaskRunner):
    def __init__(self, setup: Setup, slot: str, temporary: Path) -> None:
        super().__init__(setup, slot, temporary)
        self.python = setup.python or sys.executable
        self._home = temporary.resolve() / "code"
        self._folder = setup.folder if setup.folder.is_dir() else self._home
        self._side_reads = SideReads(setup, self._home, self.python)
        self.unlisted = self._side_reads.unlisted
        self._libraries = _named_libraries(setup)
        """What the parent of the calls imports once, so that `train` and `evaluate` need not."""

    def work_for(self, setup: Setup) -> None:
        if setup is not self.setup:
            super().work_for(setup)
            self._side_reads = SideReads(setup, self._home, self.python)
            self.unlisted = self._side_reads.unlisted

    def has(self, hook: str) -> bool:
        return hook in self._functions

    def call(self, attempt: Attempt, name: str, *arguments: object) -> Any:
        if not self.has(name):
            raise InputError(
                f"This needs the task's `{name}` hook, which the declared code does not have.\n"
                "docs/own-model.md lists the hooks."
            )
        result = self._call(name, arguments, attempt)
        if name in ("train", "evaluate") and isinstance(result, str):
            if result == "NoneType" and self.may_report_nothing(arguments[0]):
                return {}, {}
            raise BadResult(
                f"`{name}` returned {result}.\n"
                "Return the metrics by name, as in `return {'val_loss': 0.3}`."
            )
        return result

    def environment(self) -> str:
        return interpreter.packages(self.python)

    @cached_property
    def _functions(self) -> list[str]:
        with self.attempt(echo=True) as attempt:
            functions: list[str] = self._call(None, (), attempt)
        for name in ("train", "evaluate"):
            if name not in functions:
                raise InputError(
                    f"The task {self.setup.code.entry} has no function `{name}`.\n"
                    "To run a script as it is, make `task:` a pair of commands: "
                    "`oneread init DIR --from-script FILE` drafts them."
                )
        return functions

    def _supervisor(self) -> tuple[str, dict[str, Any]]:
        write_files(self._home, self.setup.code.files)
        return self.python, {
            "entry": self.setup.code.entry,
            "home": str(self._home),
            "folder": str(self._folder),
            "code": self._code_variables(self._home),
            "guard": str(self.temporary / "guard.json"),
            "watch": self._side_reads.to_watch(self.temporary.parent),
        }

    def _call(self, name: str | None, arguments: tuple[object, ...], attempt: Attempt) -> Any:
        """Without a name, list the module's functions."""
        written = attempt.folder / "reply.json"
        repeated = name in ("train", "evaluate", "predict", "episodes")
        request = {
            "name": name,
            "arguments": codec.encode(arguments),
            "seed": attempt.seed,
            "curves": str(attempt.curves.path) if attempt.curves else None,
            "libraries": self._libraries if repeated else [],
            "reply": str(written),
        }
        ended = self._run(request, attempt)
        _log.debug("`%s` ended with %s", name or "import", ended)
        if ended["code"] or not written.exists():
            raise WorkerLost.by(ended["code"], attempt.crash, "The worker process")
        reply = json.loads(written.read_bytes())
        if repeated:
            self._libraries = list(dict.fromkeys(self._libraries + reply["libraries"]))
        attempt.warnings += reply["warnings"]
        self._side_reads.judge(reply["read"], reply["written"])
        if "invalid" in reply:
            raise InvalidRun(reply["invalid"])
        if "raised" in reply:
            attempt.raised = Raised(**reply["raised"])
            raise self._error(name, reply["kind"], reply["importing"], attempt)
        self._require_whole(ended["unfinished"])
        try:
            return codec.decode(reply["result"])
        except (ImportError, AttributeError, TypeError, pickle.UnpicklingError) as error:
            raise TaskError(
                f"`{name}` returned something that oneread's interpreter cannot load: {error}\n"
                "Return only text, numbers, flags, lists and dicts."
            ) from None

    def _error(
        self, name: str | None, kind: str | None, importing: bool, attempt: Attempt
    ) -> OnereadError:
        """`kind` names the error of oneread's that the task raised, if it raised one."""
        assert attempt.raised
        what = "Importing the task failed" if importing else f"The task's `{name}` failed"
        crash = attempt.crash(what, with_output=False)
        if kind:
            # `fingerprints` tells the target's own holder what is wrong with its structure.
            is_for_the_sealer = (name, kind) == ("fingerprints", "InputError")
            is_shown = is_for_the_sealer or not crash.is_withheld
            return ERRORS[kind](attempt.raised.message if is_shown else crash.text)
        assert crash.raised
        if (missing := crash.raised.missing_module) and self.setup.code.builtin:
            return InputError(
                f"The `forecast` task needs {missing}, which is not installed.\n"
                "Install oneread with its extra: `pip install '.[forecast]'` in its folder."
            )
        hint = ""
        if crash.raised.errno == errno.ENOENT and crash.raised.paths:
            hint = self._side_reads.hint(self._folder / crash.raised.paths[0])
        if missing and not self.setup.python:
            hint = "If the task has an environment of its own, name it under `python:`."
        return self._failure(crash, self._folder, hint)


def _named_libraries(setup: Setup) -> list[str]:
    """The slow libraries that the task's own module or package imports, even inside a function."""
    code = setup.code
    sources = [code.files[code.entry]] if code.entry in code.files else code.files.values()
    pattern = rb"(?m)^\s*(?:from|import) ((?:%b)\b[\w.]*)" % "|".join(LIBRARIES).encode()
    return sorted({name.decode() for source in sources for name in re.findall(pattern, source)})
