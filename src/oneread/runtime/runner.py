"""What a task runner is: the one thing through which jobs reach a task's code."""

import copy
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from oneread.errors import InputError, OnereadError, Refused, TaskError
from oneread.platform import digests
from oneread.platform.fileset import FileSet
from oneread.platform.inputs import Input
from oneread.platform.settings import Resources
from oneread.platform.snapshot import Code
from oneread.platform.words import some
from oneread.protocol.outcome import Isolation
from oneread.runtime.attempt import Attempt
from oneread.runtime.environment import devices, interpreter
from oneread.runtime.isolation.hiding import Hidden
from oneread.runtime.relay import Relay
from oneread.runtime.supervised import Supervised, WorkerLost
from oneread.task import Trial

_DENIED = re.compile(r"Permission denied|EACCES|Errno 13|errno 13|cross-device link")


@dataclass(frozen=True)
class Setup:
    """What a worker is told once, before its first job."""

    code: Code
    folder: Path
    """The study's folder, where a Python task starts. Where there is none, the snapshot is."""
    data: dict[str, Any] = field(default_factory=dict)
    source: FileSet | None = None
    source_digests: digests.Listing = field(default_factory=dict)
    rehearsal: list[str] | None = None
    """The part of the source that `evaluate` is rehearsed on; by default all of it."""
    inputs: list[Input] = field(default_factory=list)
    target_name: str = ""
    """Of the first target, for a rehearsal that names none."""
    forbidden: list[str] = field(default_factory=list)
    """Files and folders that the task may not read."""
    local: Path | None = None
    """Where caches and unfinished cells are kept between commands."""
    code_folder: Path | None = None
    """Where the snapshot was taken from, if not from `folder`."""
    python: str | None = None
    """The interpreter that the study names."""
    outside: digests.Listing = field(default_factory=dict)
    """Outside code as earlier results loaded it. A call that loads another version is refused."""
    resources: Resources = field(default_factory=Resources)
    timeout: float | None = None
    clean: bool = False
    """Start the task without this process's environment variables or home folder."""
    foreground: bool = False
    """The task has the keyboard, and its output is shown."""
    debug: bool = False
    """An uncaught exception in Python opens the debugger."""


class BadResult(TaskError):
    """The task ran to its end, and what it gave is of no use. Another attempt would do the same."""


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
        self._supervised: Supervised | None = None
        self._relay: Relay | None = None
        self._stopped = False

    @abstractmethod
    def has(self, hook: str) -> bool: ...

    @abstractmethod
    def call(self, name: str, *arguments: object, attempt: Attempt | None = None) -> Any:
        """Run `train`, `evaluate` or a hook."""

    @abstractmethod
    def environment(self) -> str:
        """What a result records of the software that made it."""

    @abstractmethod
    def _supervisor(self) -> tuple[str, dict[str, Any] | None]:
        """The interpreter for the supervisor, and what it needs to load a Python task."""

    def require_reported(self, names: Collection[str], attempt: Attempt) -> None:  # noqa: B027
        """Raise if `train` and `evaluate` together should have reported more than `names`."""

    def _narrows_gpus(self) -> bool:
        """Whether the task sees only its own GPUs, numbered from 0."""
        return self.setup.resources.gpus is not None

    def attempt(self, seed: int = 0) -> Attempt:
        """For a hook, whose output is shown and not kept."""
        return Attempt(self.temporary / "hook.log", seed, echo=True)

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

    def _checked_source(self) -> FileSet:
        source, local = self.setup.source, self.setup.local
        assert source is not None
        memo = local / "digests" if local else None
        if changed := digests.differences(self.setup.source_digests, source.inventory(memo).files):
            raise InputError(
                f"The source in {source.root} is not the declared one: {some(changed)}.\n"
                "Restore it, or record the change with `oneread amend --reason TEXT`."
            )
        for given in self.setup.inputs:
            given.require_unchanged(memo)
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
        pins = [given.pin for given in setup.inputs]
        return digests.of_json([setup.code.listing, setup.data, setup.source_digests, *pins])[:16]

    @property
    def hidden(self) -> Hidden:
        return self._supervised.hidden if self._supervised else Hidden.find(self.setup.forbidden)

    def _run(
        self, request: dict[str, Any], attempt: Attempt, on_tick: Callable[[], None]
    ) -> dict[str, Any]:
        """Have the supervisor run one request."""
        supervised = self._start()
        assert self._relay is not None
        variables = dict(attempt.variables)
        if run := attempt.run:
            variables["MLFLOW_RUN_ID"] = variables["ONEREAD_RUN_ID"] = run.run_id
            variables["MLFLOW_EXPERIMENT_ID"] = str(run.experiment)
        request["environment"] = variables | request.get("environment", {})
        self._relay.run = run
        try:
            reply = supervised.run(request | {"log": str(attempt.log)}, on_tick, attempt.timeout)
        finally:
            self._relay.run = None
        self.isolation = supervised.isolation
        if denied := supervised.denied():
            raise target_refusal(denied)
        return reply

    def _start(self) -> Supervised:
        if self._supervised and not self._supervised.is_usable:
            self._supervised.close()
            self._supervised = None
        if self._supervised is None and not self._stopped:
            library = self.temporary / "library"
            if self._relay is None:
                interpreter.install_guest(library, self.python)
                self._relay = Relay()
            if self.setup.local:
                self.setup.local.mkdir(parents=True, exist_ok=True)
            python, task = self._supervisor()
            hidden, keyboard = Hidden.find(self.setup.forbidden), self.setup.foreground
            self._supervised = Supervised(
                python, library, self.temporary, hidden, self._variables, task, keyboard
            )
        if self._stopped or self._supervised is None:
            raise WorkerLost("The worker was stopped.")
        return self._supervised

    def _variables(self, method: str) -> dict[str, str]:
        assert self._relay is not None
        setup, library = self.setup, self.temporary / "library"
        home = self.temporary if setup.clean else None
        found = interpreter.variables(library, self._relay.uri, setup.resources.cpus, home)
        if self._visible is not None:
            found["CUDA_VISIBLE_DEVICES"] = self._visible
        if method == "python":  # then Python in the task's subprocesses is guarded too
            found["ONEREAD_GUARD"] = str(self.temporary / "guard.json")
        if method == "landlock":  # a new file in /tmp itself may be unreadable
            (self.temporary / "tmp").mkdir(exist_ok=True)
            found["TMPDIR"] = str(self.temporary / "tmp")
        if setup.debug:
            found |= {"ONEREAD_PDB": "1", "HYDRA_FULL_ERROR": "1"}
        return found

    def _crash(self, text: str, attempt: Attempt, folder: Path) -> OnereadError:
        """The error for a call that failed in `folder`, with the cause if isolation is it."""
        assert self._supervised is not None
        lines = [
            line for line in text.splitlines() + attempt.last_lines(50) if _DENIED.search(line)
        ]
        if not lines or self._supervised.method == "python":
            return TaskError(text)
        quoted = (word for line in lines for word in re.findall(r"""['"‘]([^'"’]+)""", line))
        between = (word.strip() for line in lines for word in line.split(":"))
        for word in [*quoted, *between]:
            if word and self.hidden.holds(folder / word):
                return target_refusal(word)
        cause = "oneread keeps the held-out target and the vault's key from the task."
        if self._supervised.method == "landlock":
            self._supervised.stop()  # the next attempt may read the files that exist by then
            cause += (
                " Landlock, which does that here, also keeps it from new files in the folders above"
                " them: write those to the scratch folder."
            )
        return TaskError(f"If a file could not be opened: {cause}\n{text}")

    def stop(self) -> None:
        """End the call that is running, from another thread."""
        self._stopped = True
        if supervised := self._supervised:
            supervised.stop()

    def close(self) -> None:
        if self._supervised:
            self._supervised.close()
        if self._relay:
            self._relay.close()


def target_refusal(path: str) -> Refused:
    return Refused(
        f"The task opened {path}, which belongs to the held-out target or its vault.\n"
        "Only the evaluator may read the target, once, after the lock. Read the files that each "
        "call is given: `trial.files` and `evaluation.files`, or `{root}` in a command."
    )
