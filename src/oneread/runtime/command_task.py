"""The runner for a task that is made of commands."""

import contextlib
import errno
import json
import os
import platform
import shlex
import subprocess
import sys
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from oneread.errors import InputError, OnereadError, Refused
from oneread.platform.commands import Commands, config_file_text
from oneread.platform.placeholders import PLACEHOLDERS
from oneread.platform.words import count, some
from oneread.runtime import outputs, predictions
from oneread.runtime.attempt import Attempt
from oneread.runtime.crash import BadResult, WorkerLost
from oneread.runtime.environment import interpreter
from oneread.runtime.guest.numbers import as_metrics
from oneread.runtime.guest.startup import COMMAND
from oneread.runtime.links import SharedLinks
from oneread.runtime.matches import Matches
from oneread.runtime.runner import Reported, TaskRunner, is_refit
from oneread.runtime.work_folder import WorkFolder
from oneread.runtime.worker_setup import Setup
from oneread.task import Evaluation, Prediction, Trial

_PYTHON = ("python", "python3")


class CommandTask(TaskRunner):
    def __init__(self, setup: Setup, slot: str, temporary: Path) -> None:
        super().__init__(setup, slot, temporary)
        self.python = setup.python or interpreter.active()
        self._commands = Commands.model_validate_json(setup.code.files[setup.code.entry])
        self._links = SharedLinks(temporary / "links")

    def has(self, hook: str) -> bool:
        return hook in PLACEHOLDERS and bool(self._commands.words(hook))

    def takes_best(self, metric: str) -> bool:
        return metric in self._commands.patterns and self._commands.patterns[metric].take != "last"

    def promises_units(self, name: str) -> bool:
        return "units" in self._commands.placeholders(name)

    def _narrows_gpus(self) -> bool:
        return True  # a script takes "the" GPU, whichever its cell was given

    def _supervisor(self) -> tuple[str, None]:
        interpreter.write_starters(self.temporary / "bin", self.temporary / "library", self._path())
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

    def predict(self, attempt: Attempt, prediction: Prediction, table_format: str) -> Any:
        if not self.has("predict"):
            raise InputError(
                "The declared task has no `predict:` command.\nBefore the read, add one under "
                "`task:` and run `oneread run`. After it, run your own script on the model's "
                "files, which MLflow and a release both give."
            )
        folder = attempt.folder
        files, rows = predictions.as_files(prediction.inputs, folder / "input", table_format)
        given = Evaluation(
            files=files.paths,
            root=files.root,
            data=prediction.data,
            model=prediction.model,
            config=prediction.config,
            seed=attempt.seed,
            out=prediction.out or attempt.own(folder / "out"),
            scratch=attempt.own(folder / "scratch"),
            rehearsal=False,
            device=prediction.device,
        )
        values = _placeholders(given, folder) | {"predictions": folder / "predictions.csv"}
        with self._working_folder("predict", given, values, attempt) as work:
            self._execute("predict", self._argv("predict", values), work, attempt)
        return predictions.read(values["predictions"], rows)

    @contextlib.contextmanager
    def _working_folder(
        self, name: str, given: Trial | Evaluation, values: dict[str, Any], attempt: Attempt
    ) -> Iterator[WorkFolder]:
        root = attempt.folder / "work"
        values["config_file"].write_text(config_file_text(given.config), "utf-8")
        try:
            yield WorkFolder(root, self.setup, self._commands, name, given, values, self._links)
        finally:
            self._links.drop_changed()

    def call(self, attempt: Attempt, name: str, *arguments: object) -> Reported:
        if not self.has(name):
            raise InputError(
                f"This needs the task's `{name}` hook, and commands have no hooks.\n"
                "Run your own script on the model's files, which MLflow and a release both give."
            )
        (given,) = arguments
        assert isinstance(given, Trial | Evaluation)
        values = _placeholders(given, attempt.folder)
        matches = Matches(self._commands.patterns, training=isinstance(given, Trial))

        def match(lines: list[str]) -> None:
            if (points := matches.add(lines)) and attempt.curves:
                attempt.curves.add(points)

        attempt.printed.on_lines = match if self._commands.patterns else None
        with self._working_folder(name, given, values, attempt) as work:
            if isinstance(given, Trial) and self._commands.keep:
                attempt.saves_in.append(work.path)
            unfinished = self._execute(name, self._argv(name, values), work, attempt)
            if isinstance(given, Trial):
                work.keep(given.out)
                self._require_whole([p for p in unfinished if work.is_kept(p, given.out)])
            # Now, while links into the working folder still lead somewhere.
            attempt.warnings += outputs.settle(given.out, self.hidden, isinstance(given, Trial))
        written = {}
        if values["metrics"].exists() or not is_refit(given):
            written = self._read_metrics(name, values["metrics"], attempt)
        return self._result(name, written, matches, attempt, self.may_report_nothing(given))

    def _result(
        self, name: str, written: dict[str, Any], matches: Matches, attempt: Attempt, optional: bool
    ) -> Reported:
        logged = attempt.run.metrics if attempt.run else {}
        printed = matches.values | dict.fromkeys(matches.unreadable)
        metrics, left_out = as_metrics(logged | printed | written)
        for metric, text in matches.unreadable.items():
            if metric in left_out and metric not in written:
                quoted = "" if attempt.on_target else f" `{text:.60}`,"
                problem = f"The pattern of `{metric}` matched{quoted} text that is no number"
                remedy = "Narrow the pattern under `metrics:`, so that it takes only the number."
                if metric in attempt.needed:
                    raise BadResult.of(attempt.crash(problem), remedy)
                attempt.warnings.append(f"{problem}, so `{metric}` is missing. {remedy}")
                del left_out[metric]
        attempt.warnings += [
            f"`{name}` printed several values of `{metric}`, and the last one counts: `take:` "
            "holds only for `train`. If that is not the result, narrow the pattern."
            for metric in matches.not_taken
            if metric not in written
        ]
        self._require_matches([n for n in attempt.needed if n not in metrics], attempt)
        is_partial_read = attempt.on_target and (left_out or matches.unreadable)
        if not (metrics or is_partial_read or optional):
            self._require_matches(self._commands.metrics, attempt)
            raise BadResult.of(
                attempt.crash(f"`{name}` gave no metric"),
                "Add a pattern under `metrics:`, have it write JSON to `{metrics}`, or log to "
                "MLflow.",
            )
        return metrics, left_out

    def require_reported(self, names: Collection[str], attempt: Attempt) -> None:
        self._require_matches([n for n in self._commands.metrics if n not in names], attempt)

    def _require_matches(self, absent: Collection[str], attempt: Attempt) -> None:
        for name, given in self._commands.patterns.items():
            if name in absent:
                problem = f"The pattern of `{name}`, {given.pattern}, never matched a number"
                raise BadResult.of(attempt.crash(problem), "Correct it under `metrics:`.")

    def require_startable(self, evaluation: Evaluation) -> None:
        """The system's limit on a command line is found by starting a shell with this one."""
        argv = self._argv("evaluate", _placeholders(evaluation, self.temporary / "0000"))
        margin = {"ONEREAD_MARGIN": "x" * 16_000}  # for the variables that the real call adds
        try:
            subprocess.run(["/bin/sh", "-c", ":", *argv], env=os.environ | margin)
        except OSError as error:
            if error.errno != errno.E2BIG:
                raise
            raise Refused(
                f"Nothing was opened: `{{files}}` gives {count(len(evaluation.files), 'path')} on "
                "the target, which is more than a command line can hold.\nGive `evaluate` their "
                "folder, `{root}`. After the lock, record that with `oneread amend --keep-results "
                "--reason TEXT`."
            ) from None

    def _argv(self, name: str, values: dict[str, Any]) -> list[str]:
        return self._commands.fill(self._commands.words(name), values, self.setup.code.files)

    def _path(self) -> str:
        path = os.environ.get("PATH", os.defpath)
        if self.setup.python or Path(self.python).parents[1] != Path("/usr"):
            path = f"{Path(self.python).parent}{os.pathsep}{path}"
        return path

    def _execute(
        self, name: str, argv: list[str], work: WorkFolder, attempt: Attempt
    ) -> list[Path]:
        """Returns the files that were still being written when the command's processes ended."""
        variables = self._code_variables(work.path) | {
            "PATH": f"{self.temporary / 'bin'}{os.pathsep}{self._path()}",
            "PWD": str(work.path),
            COMMAND: "1",
        }
        if Path(argv[0]).name == "srun":
            variables |= interpreter.rank_variables()
        if self.setup.foreground:
            print(f"$ {shlex.join(argv):.2000}", file=sys.stderr, flush=True)
        values = (word.rpartition("=")[2].strip("'\"") for word in argv)
        paths = [*argv, *values, *map(str, work.placed_from)]
        attempt.used.update(path for path in paths if path.startswith(os.sep))
        started = [self.python, *argv[1:]] if argv[0] in _PYTHON else argv
        request = {"argv": started, "folder": str(work.path), "environment": variables}
        ended = self._run(request, attempt)
        if "not_started" in ended:
            raise InputError(
                f"`{name}` cannot start `{argv[0]}`: {ended['not_started']}.\n"
                "Install it, correct the command, or list the file under `code:`. No shell runs: "
                "for pipes or `VAR=value`, use a script or `env`."
            )
        if ended["code"] < 0:
            raise WorkerLost.by(ended["code"], attempt.crash, f"`{name}`")
        if ended["code"]:
            raise self._exited(name, ended["code"], work, attempt)
        if Path(argv[0]).name.startswith("python") and not ended["observed"]:
            attempt.doubts.append(
                f"`{name}` starts Python with -I, -E or -S, so oneread cannot see which code it "
                "imports, or keep that to the snapshot. Leave the option out."
            )
        unfinished: list[Path] = ended["unfinished"]
        return unfinished

    def _exited(self, name: str, code: int, work: WorkFolder, attempt: Attempt) -> OnereadError:
        crash = attempt.crash(f"`{name}` ended with exit code {code}")
        lacking = [file for file in work.left_behind() if file in "\n".join(crash.output)]
        raised, hint = crash.raised, ""
        if lacking or (raised and (raised.missing_module or raised.errno == errno.ENOENT)):
            hint = (
                "It runs in a copy of the snapshot"
                + (f", which lacks {some(lacking)}" if lacking else "")
                + ". List files under `code:` or `inputs:`, and its environment under `python:`."
            )
        return self._failure(crash, work.path, hint)

    def _read_metrics(self, name: str, file: Path, attempt: Attempt) -> dict[str, Any]:
        if not file.is_file():
            if "metrics" in self._commands.placeholders(name):
                raise BadResult.of(attempt.crash(f"`{name}` did not write its `{{metrics}}` file"))
            return {}
        try:
            written = json.loads(file.read_bytes())
        except (RecursionError, ValueError):
            written = None
        if not isinstance(written, dict):
            content = "" if attempt.on_target else f" It starts {file.read_bytes()[:80]!r}."
            raise BadResult(
                f"What `{name}` wrote to `{{metrics}}` is no JSON object.{content}\n"
                'Write one such as {"val_loss": 0.3}.'
            )
        return written


def _placeholders(given: Trial | Evaluation, folder: Path) -> dict[str, Any]:
    return vars(given) | {"config_file": folder / "config.json", "metrics": folder / "metrics.json"}
