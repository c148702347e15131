"""The runner for a task that is a pair of commands."""

import json
import os
import platform
import re
import shlex
import shutil
import sys
import time
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any

from oneread.errors import InputError, OnereadError
from oneread.platform import commands
from oneread.platform.commands import Commands
from oneread.platform.disk import disk_full, empty_folder
from oneread.platform.words import some
from oneread.runtime import outputs
from oneread.runtime.attempt import Attempt, Follower
from oneread.runtime.environment import interpreter
from oneread.runtime.guest.numbers import as_metrics, as_number
from oneread.runtime.runner import BadResult, Reported, Setup, TaskRunner, is_refit
from oneread.runtime.supervised import WorkerLost
from oneread.runtime.work_folder import WorkFolder
from oneread.task import Evaluation, Trial

_PYTHON = ("python", "python3")
_NOT_FOUND = re.compile(r"(?i)no such file|not ?found|cannot (find|open)|does not exist|no module")


class CommandTask(TaskRunner):
    def __init__(self, setup: Setup, slot: str, temporary: Path) -> None:
        super().__init__(setup, slot, temporary)
        self.python = setup.python or interpreter.active()
        self._commands = Commands.model_validate_json(setup.code.files[setup.code.entry])

    def has(self, hook: str) -> bool:
        return hook in ("train", "evaluate")

    def _narrows_gpus(self) -> bool:
        return True  # a script takes "the" GPU, whichever its cell was given

    def _supervisor(self) -> tuple[str, None]:
        return sys.executable, None

    def environment(self) -> str:
        programs = {self._commands.words(name)[0] for name in ("train", "evaluate")}
        beside_python = [
            program
            for program in programs
            if program in _PYTHON or Path(self.python).with_name(Path(program).name).exists()
        ]
        if self.setup.python or beside_python:
            return interpreter.packages(self.python)
        names = " and ".join(sorted(Path(program).name for program in programs))
        return f"# {names} on {platform.system()} {platform.machine()}; no packages are recorded\n"

    def call(self, name: str, *arguments: object, attempt: Attempt | None = None) -> Reported:
        if not self.has(name) or attempt is None:
            raise InputError(
                f"This needs the task's `{name}` hook, and commands have no hooks.\n"
                "Run your own script on the model's files, which MLflow and a release both give."
            )
        (given,) = arguments
        assert isinstance(given, Trial | Evaluation)
        folder = empty_folder(self.temporary / "call")
        (config_file := folder / "config.json").write_text(
            commands.config_file_text(given.config), "utf-8"
        )
        metrics_file = folder / "metrics.json"
        values = vars(given) | {"config_file": config_file, "metrics": metrics_file}
        try:
            work = WorkFolder(folder / "work", self.setup, self._commands, given, values)
            matches = _Matches({n: p.pattern for n, p in self._commands.patterns.items()}, attempt)
            self._execute(
                name,
                self._commands.fill(self._commands.words(name), values, self.setup.code.files),
                work,
                matches,
            )
            if isinstance(given, Trial):
                work.keep(given.out)
            # Now, while links into the working folder still lead somewhere.
            attempt.warnings += outputs.settle(given.out, self.hidden, isinstance(given, Trial))
            logged = attempt.run.metrics if attempt.run else {}
            written = {}
            if metrics_file.exists() or not is_refit(given):
                written = self._read_metrics(name, metrics_file, attempt)
            metrics, left_out = as_metrics(logged | matches.last | written)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
        self._require_matches([n for n in attempt.needed if n not in metrics], attempt)
        if not (metrics or (attempt.on_target and left_out) or is_refit(given)):
            self._require_matches(self._commands.metrics, attempt)
            raise BadResult(
                f"`{name}` gave no metric. Add a pattern under `metrics:`, have it write JSON to "
                f"`{{metrics}}`, or log to MLflow.\n{attempt.tail()}"
            )
        return metrics, left_out

    def require_reported(self, names: Collection[str], attempt: Attempt) -> None:
        self._require_matches([n for n in self._commands.metrics if n not in names], attempt)

    def _require_matches(self, absent: Collection[str], attempt: Attempt) -> None:
        for name, pattern in self._commands.metrics.items():
            if name in absent:
                raise BadResult(
                    f"The pattern of `{name}`, {pattern}, never matched a number. Correct it under "
                    f"`metrics:`.\n{attempt.tail()}"
                )

    def _execute(self, name: str, argv: list[str], work: WorkFolder, matches: "_Matches") -> None:
        attempt, shown = matches.attempt, shlex.join(argv)
        path = os.environ.get("PATH", os.defpath)
        if self.setup.python or Path(self.python).parents[1] != Path("/usr"):
            path = f"{Path(self.python).parent}{os.pathsep}{path}"
        request = {
            "argv": [self.python, *argv[1:]] if argv[0] in _PYTHON else argv,
            "folder": str(work.path),
            "environment": {
                "PATH": path,
                "PWD": str(work.path),
                "ONEREAD_COMMAND": "1",
            },
        }
        if self.setup.foreground:
            print(f"$ {shown:.2000}", file=sys.stderr, flush=True)
        ended = self._run(request, attempt, matches.tick)
        matches.tick(to_the_end=True)
        if "not_started" in ended:
            raise InputError(
                f"`{name}` cannot start `{argv[0]}`: {ended['not_started']}.\n"
                "Install it, correct the command, or list the file under `code:`. No shell runs: "
                "for pipes or `VAR=value`, use a script or `env`."
            )
        if ended["code"] < 0:
            raise WorkerLost(f"{WorkerLost.by(ended['code'], f'`{name}`')}\n{attempt.tail()}")
        if ended["code"]:
            raise self._failure(name, ended["code"], work, attempt)

    def _failure(self, name: str, code: int, work: WorkFolder, attempt: Attempt) -> OnereadError:
        output = "\n".join(attempt.last_lines())
        if full := disk_full(OSError(output)):
            return full
        text = f"`{name}` ended with exit code {code}. {attempt.tail()}"
        if _NOT_FOUND.search(output) and not attempt.on_target:
            lacking = [file for file in work.left_behind() if Path(file).name in output]
            text += (
                "\nIt runs in a copy of the snapshot"
                + (f", which lacks {some(lacking)}" if lacking else "")
                + ". List files under `code:` or `inputs:`, and its environment under `python:`."
            )
        return self._crash(text, attempt, work.path)

    def _read_metrics(self, name: str, file: Path, attempt: Attempt) -> dict[str, Any]:
        if not file.exists():
            if "metrics" in self._commands.placeholders(name):
                raise BadResult(f"`{name}` did not write its `{{metrics}}` file. {attempt.tail()}")
            return {}
        try:
            written = json.loads(file.read_bytes())
        except ValueError:
            written = None
        if not isinstance(written, dict):
            content = "" if attempt.on_target else f" It starts {file.read_bytes()[:80]!r}."
            raise BadResult(
                f"What `{name}` wrote to `{{metrics}}` is no JSON object.{content}\n"
                'Write one such as {"val_loss": 0.3}.'
            )
        return written


class _Matches:
    """The numbers that the patterns find in the output, as it is printed."""

    def __init__(self, patterns: dict[str, str], attempt: Attempt) -> None:
        self._patterns = {name: re.compile(pattern) for name, pattern in patterns.items()}
        self._output, self._counts = Follower(attempt.log), Counter[str]()
        self.attempt = attempt
        self.last: dict[str, float] = {}

    def tick(self, to_the_end: bool = False) -> None:
        points, now = [], int(time.time() * 1000)
        for line in self._output.lines(to_the_end) if self._patterns else []:
            for name, pattern in self._patterns.items():
                for match in pattern.finditer(line):
                    if (value := _number_in(match[1] or "")) is not None:
                        points.append((name, value, now, self._counts[name]))
                        self._counts[name] += 1
                        self.last[name] = value
        if points and self.attempt.curves:
            self.attempt.curves.add(points)
        self.attempt.tick()


def _number_in(text: str) -> float | None:
    r"""`(\S+)` also takes in the punctuation around a number, as in `loss: 0.04, accuracy: 98%`."""
    return as_number(text.removeprefix("tensor(").lstrip("([").rstrip(",;:.%)]"))
