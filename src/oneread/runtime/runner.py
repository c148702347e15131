"""What a task runner is: the one thing through which jobs reach a task's code."""

import copy
import errno
import itertools
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Any

from oneread.errors import InputError, OnereadError, Refused
from oneread.platform import digests
from oneread.platform.fileset import FileSet
from oneread.platform.temporary import WORKER, short_name
from oneread.platform.words import some
from oneread.protocol.outcome import Isolation
from oneread.runtime.attempt import Attempt
from oneread.runtime.crash import BadResult, Crash, Failed, Raised, WorkerLost
from oneread.runtime.environment import devices, interpreter
from oneread.runtime.guest import ending, imports, report
from oneread.runtime.isolation.hiding import Hidden
from oneread.runtime.links import SharedLinks
from oneread.runtime.outside_code import OutsideCode
from oneread.runtime.relay import Relay
from oneread.runtime.supervised import Supervised
from oneread.runtime.undeclared_data import UndeclaredData
from oneread.runtime.worker_setup import Setup
from oneread.task import Evaluation, Prediction, Trial

Reported = tuple[dict[str, float], dict[str, str]]
"""What `train` and `evaluate` give: the metrics and, by name, what the other values were."""


def is_refit(given: object) -> bool:
    """A refit has no rows left to validate on, so it need report nothing."""
    return isinstance(given, Trial) and given.final


class TaskRunner(ABC):
    """One worker's way into the task. Its calls run in isolation, each in a process of its own."""

    python: str
    """The interpreter that the task's Python runs in."""

    def __init__(self, setup: Setup, slot: str, temporary: Path) -> None:
        self.setup, self.slot, self.temporary = setup, slot, temporary
        self.device, self._visible = devices.for_task(slot, narrow=self._narrows_gpus())
        self.unlisted: set[str] = set()
        """Files that the task has read, and that are neither code nor source."""
        self.isolation: Isolation = "python"
        """What held in the last call."""
        project = setup.code_folder or setup.folder
        self._project = project.resolve() if project.is_dir() and not setup.code.builtin else None
        self._outside = OutsideCode(setup.outside, setup.code, self._project)
        self._validation_links = SharedLinks(temporary / "validation")
        self._numbers = itertools.count()
        self._supervised: Supervised | None = None
        self._relay: Relay | None = None
        self.is_stopped = False

    def work_for(self, setup: Setup) -> None:
        """Serve another study from here on. Its `Setup.process` must be the same."""
        if setup is not self.setup:
            self.setup, self.unlisted = setup, set()
            self._outside.hold_to(setup.outside)
            vars(self).pop("undeclared_data", None)

    @cached_property
    def undeclared_data(self) -> UndeclaredData:
        return UndeclaredData(self.setup, self.temporary.parent)

    @abstractmethod
    def has(self, hook: str) -> bool: ...

    @abstractmethod
    def call(self, attempt: Attempt, name: str, *arguments: object) -> Any:
        """Run `train`, `evaluate` or a hook."""

    @abstractmethod
    def environment(self) -> str:
        """What a result records of the software that made it."""

    @abstractmethod
    def _supervisor(self) -> tuple[str, dict[str, Any] | None]:
        """The interpreter for the supervisor, and what it needs to load a Python task."""

    def predict(self, attempt: Attempt, prediction: Prediction, table_format: str) -> Any:
        """`table_format` is the ending under which a command gets a table."""
        return self.call(attempt, "predict", prediction)

    def require_reported(self, names: Collection[str], attempt: Attempt) -> None:  # noqa: B027
        """Raise if `train` and `evaluate` together should have reported more than `names`."""

    def require_startable(self, evaluation: Evaluation) -> None:  # noqa: B027
        """Raise if `evaluate` could not even be started on these files, which need not exist."""

    def takes_best(self, metric: str) -> bool:
        """Whether the metric's result is the best of its curve, and not the last value."""
        return False

    def _narrows_gpus(self) -> bool:
        """Whether the task sees only its own GPUs, numbered from 0."""
        return self.setup.resources.gpus is not None

    def attempt(self, seed: int = 0, **options: Any) -> Attempt:
        """A new attempt, in a folder that no earlier one knows. `options` are its fields."""
        return Attempt(self.temporary / str(next(self._numbers)), seed, **options)

    def hook(self, name: str, *arguments: object, seed: int = 0, on_target: bool = False) -> Any:
        """Call a hook. Its output is shown and not kept."""
        with self.attempt(seed, echo=True, on_target=on_target) as attempt:
            return self.call(attempt, name, *arguments)

    def files(self, files: FileSet | None = None, rehearsal: bool = False) -> dict[str, Any]:
        """The arguments that name a job's data: `files`, or else the source."""
        cache = None
        if files is None:
            files, cache = self._checked_source(), self._cache()
            if rehearsal and self.setup.rehearsal:
                files = FileSet(files.root, self.setup.rehearsal)
        return {
            "files": files.paths,
            "root": files.root,
            "data": copy.deepcopy(self.setup.data),
            "cache": cache,
            "inputs": {given.name: given.for_task for given in self.setup.inputs},
        }

    def validation(self) -> FileSet | None:
        """Linked into a folder of their own. The real one may also hold the source, and a task
        that scores a whole folder would then score that too."""
        if (files := self.setup.validation) is None:
            return None
        self._require_declared("validation data", files, self.setup.validation_digests)
        self._validation_links.drop_changed()
        return FileSet(self._validation_links.folder_for(files.root, files.names), files.names)

    def may_report_nothing(self, given: object) -> bool:
        """`train` need not report where `evaluate` gives the score, nor in a refit."""
        return is_refit(given) or (isinstance(given, Trial) and self.setup.scored_apart)

    def promises_units(self, name: str) -> bool:
        """Whether `train` or `evaluate` is known to write scores by example."""
        return False

    def _checked_source(self) -> FileSet:
        source = self.setup.source
        assert source is not None
        self._require_declared("source", source, self.setup.source_digests)
        for given in self.setup.inputs:
            given.require_unchanged(self._memo)
        return source

    def _require_declared(self, what: str, files: FileSet, declared: digests.Listing) -> None:
        if changed := digests.differences(declared, files.inventory(self._memo).files):
            raise InputError(
                f"The {what} in {files.root} is not the declared one: {some(changed)}.\n"
                "Restore it, or record the change with `oneread amend --reason TEXT`."
            )

    @property
    def _memo(self) -> Path | None:
        return self.setup.local / "digests" if self.setup.local else None

    def _cache(self) -> Path | None:
        if self.setup.local is None:
            return None
        cache = self.setup.local / "cache" / self.setup.cache_key
        cache.mkdir(parents=True, exist_ok=True)
        return cache

    @property
    def hidden(self) -> Hidden:
        return self._supervised.hidden if self._supervised else Hidden.find(self.setup.forbidden)

    def _run(self, request: dict[str, Any], attempt: Attempt) -> dict[str, Any]:
        """Have the supervisor run one request, and take in what the task's Python reported."""
        self._outside.require_unchanged()
        supervised = self._start()
        assert self._relay is not None
        request["environment"] = self._variables_of(attempt) | request.get("environment", {})
        self._relay.run = attempt.run
        try:
            reply = supervised.run(request, attempt)
        finally:
            self._relay.run = None
        self.isolation = supervised.isolation
        if denied := supervised.denied():
            raise target_refusal("a file" if attempt.on_target else denied)
        if attempt.run:
            attempt.run.require_no_fault()
            attempt.warnings += attempt.run.warnings
        reported = attempt.reported()
        attempt.doubts += [text for kind, text in reported if kind == "warning"]
        attempt.raised = next((Raised(**of) for kind, of in reported if kind == "raised"), None)
        attempt.modules.update(*(names for kind, names in reported if kind == "modules"))
        attempt.used.update(path for kind, path in reported if kind == "read")
        attempt.outside = self._outside.accept(file for kind, file in reported if kind == "code")
        return reply | {"observed": any(kind == "started" for kind, _ in reported)}

    def _variables_of(self, attempt: Attempt) -> dict[str, str]:
        found = {report.FILE: str(attempt.report_file), "TMPDIR": self._tmpdir(attempt.folder)}
        if attempt.saves_in:
            found[ending.MODEL] = os.path.realpath(attempt.saves_in[0])
        if run := attempt.run:
            found["MLFLOW_RUN_ID"] = found["ONEREAD_RUN_ID"] = run.run_id
            found["MLFLOW_EXPERIMENT_ID"] = str(run.experiment)
        return found | attempt.variables

    def _tmpdir(self, folder: Path) -> str:
        pool = self.temporary.parent
        return str(short_name(pool) / folder.relative_to(pool) / "tmp")

    def _code_variables(self, snapshot: Path) -> dict[str, str]:
        """What `guest.imports` needs to tell the project's code from other code."""
        setup = self.setup
        covered = [self.temporary.parent, Path(__file__).parents[1], setup.local]
        covered += [Path(given.for_task) for given in setup.inputs if given.files]
        return {
            imports.PROJECT: str(self._project or ""),
            imports.SNAPSHOT: os.path.realpath(snapshot),
            imports.COVERED: "\n".join(os.path.realpath(path) for path in covered if path),
        }

    def _require_whole(self, unfinished: list[Path]) -> None:
        if unfinished:
            raise BadResult(
                f"`train` ended while another process was still writing "
                f"{some(path.name for path in unfinished)}, so the model may not be whole.\n"
                "Have `train` wait for that process, or end it, or let it write somewhere else."
            )

    def _start(self) -> Supervised:
        if self._supervised and not self._supervised.is_usable:
            self._supervised.close()
            self._supervised = None
        if self._supervised is None and not self.is_stopped:
            library = self.temporary / "library"
            if self._relay is None:
                interpreter.install_guest(library, self.python)
                (self.temporary / "tmp").mkdir()
                self._relay = Relay()
            if self.setup.local:
                self.setup.local.mkdir(parents=True, exist_ok=True)
            python, task = self._supervisor()
            hidden, keyboard = Hidden.find(self.setup.forbidden), self.setup.foreground
            self._supervised = Supervised(
                python,
                library,
                self.temporary,
                hidden,
                self._variables,
                task,
                keyboard,
                self._needed(),
            )
        if self.is_stopped or self._supervised is None:
            raise WorkerLost("The worker was stopped.")
        return self._supervised

    def _needed(self) -> list[Path]:
        setup = self.setup
        data = [files.root for files in setup.data_sets]
        own = [setup.folder, setup.code_folder, setup.local, self.temporary, Path(__file__)]
        return [*filter(None, own), *data, *interpreter.places(self.python)]

    def _variables(self, method: str) -> dict[str, str]:
        assert self._relay is not None
        setup, library = self.setup, self.temporary / "library"
        home = self.temporary if setup.clean else None
        found = interpreter.variables(library, self._relay.uri, setup.resources.cpus, home)
        if self._visible is not None:
            found["CUDA_VISIBLE_DEVICES"] = self._visible
        if method == "python":  # then Python in the task's subprocesses is guarded too
            found["ONEREAD_GUARD"] = str(self.temporary / "guard.json")
        found |= {WORKER: str(self.temporary), "TMPDIR": self._tmpdir(self.temporary)}
        if setup.debug:
            found |= {"ONEREAD_PDB": "1", "HYDRA_FULL_ERROR": "1"}
        return found

    def _failure(self, crash: Crash, folder: Path, hint: str) -> OnereadError:
        """The error for a call that failed in `folder`. Only the exception's own values can make
        it a refusal. The output is searched for the user's sake, and decides nothing."""
        assert self._supervised is not None
        raised, method = crash.raised, self._supervised.method
        is_denied = bool(raised and raised.errno == errno.EACCES)
        paths = (raised.paths or (_words([raised.message]) if is_denied else [])) if raised else []
        if opened := self._hidden_among(paths, folder):
            return target_refusal(opened)
        if named := self._hidden_among(_words(crash.output), folder):
            hint += (
                f"\nThe output names {named}, which belongs to the held-out target or its vault. "
                "oneread keeps both from the task."
            )
        if method == "landlock":
            self._supervised.stop()  # the next attempt may read the files that exist by then
            if is_denied or not raised:
                hint += (
                    "\nLandlock keeps the task from the target here, and also from new files in "
                    "the folders above it. Write such files to the scratch folder."
                )
        return Failed.of(crash, hint.strip())

    def _hidden_among(self, words: list[str], folder: Path) -> str | None:
        usable = (word for word in words if word and "\0" not in word)
        return next((word for word in usable if self.hidden.holds(folder / word)), None)

    def stop(self) -> None:
        """End the call that is running, from another thread."""
        self.is_stopped = True
        if supervised := self._supervised:
            supervised.stop()

    def close(self) -> None:
        if self._supervised:
            self._supervised.close()
        if self._relay:
            self._relay.close()


def _words(lines: list[str]) -> list[str]:
    """Whatever could be a path in a message."""
    quoted = (word for line in lines for word in re.findall(r"""['"‘]([^'"’]+)""", line))
    return [*quoted, *(word.strip() for line in lines for word in line.split(":"))]


def target_refusal(path: str) -> Refused:
    return Refused(
        f"The task opened {path}, which belongs to the held-out target or its vault.\n"
        "Only the evaluator may read the target, once, after the lock. Read the files that each "
        "call is given: `trial.files` and `evaluation.files`, or `{root}` in a command."
    )
