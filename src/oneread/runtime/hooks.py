"""Jobs that call a task's optional hooks."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from oneread.errors import InputError, TaskError
from oneread.platform.fileset import FileSet
from oneread.protocol.declaration import Candidate
from oneread.runtime import predictions
from oneread.runtime.runner import TaskRunner
from oneread.task import Audit, Dataset, Planning, Prediction

HOOKS = (
    *("resolve", "identity", "check", "fingerprints", "odd_units", "resolution"),
    *("gate_arms", "gate_verdicts", "predict", "plan", "episodes"),
)


@dataclass(frozen=True)
class ListHooks:
    def run(self, task: TaskRunner) -> list[str]:
        return [name for name in HOOKS if task.has(name)]


@dataclass(frozen=True)
class Hook:
    """Call a hook that takes and returns JSON values."""

    name: str
    arguments: tuple[object, ...]

    def run(self, task: TaskRunner) -> Any:
        result = task.hook(self.name, *json.loads(json.dumps(self.arguments)))
        try:
            return json.loads(json.dumps(result, default=lambda number: number.item()))
        except (AttributeError, TypeError, ValueError):
            raise TaskError(
                f"`{self.name}` returned {result!r:.80}.\n"
                "Return only text, numbers, flags, lists and dicts."
            ) from None


@dataclass(frozen=True)
class Resolve:
    """Complete each candidate's settings with the `resolve` and `identity` hooks."""

    settings: dict[str, dict[str, Any]]

    def run(self, task: TaskRunner) -> list[Candidate]:
        def ask(hook: str, config: dict[str, Any], otherwise: dict[str, Any]) -> dict[str, Any]:
            answer = (
                Hook(hook, (config, task.setup.data)).run(task) if task.has(hook) else otherwise
            )
            if not isinstance(answer, dict):
                raise TaskError(f"`{hook}` returned {answer!r:.80}. Return a dict.")
            return answer

        candidates = []
        for name, settings in self.settings.items():
            try:
                config = ask("resolve", settings, settings)
            except InputError as error:
                raise InputError(f"While resolving {name}: {error}") from None
            identity = ask("identity", config, {})
            candidates.append(
                Candidate(name=name, settings=settings, config=config, identity=identity)
            )
        return candidates


@dataclass(frozen=True)
class Check:
    def run(self, task: TaskRunner) -> Audit:
        audit = task.hook("check", Dataset(**task.files())) if task.has("check") else None
        if not isinstance(audit, Audit | None):
            raise TaskError("`check` must return a oneread.Audit, or nothing.")
        return audit or Audit()


@dataclass(frozen=True)
class Fingerprint:
    """The fingerprints of each session of `target`, or else of the source."""

    target: FileSet | None = None
    of_validation: bool = False
    """The validation data is read as the source is."""

    def run(self, task: TaskRunner) -> list[list[str]] | None:
        if not task.has("fingerprints"):
            return None
        side: Literal["source", "target"] = "target" if self.target else "source"
        dataset = Dataset(
            **task.files(task.validation() if self.of_validation else self.target), side=side
        )
        sessions: list[list[str]] = task.hook("fingerprints", dataset, on_target=side == "target")
        return sessions


@dataclass(frozen=True)
class OddUnits:
    target: FileSet

    def run(self, task: TaskRunner) -> list[str]:
        sides = Dataset(**task.files()), Dataset(**task.files(self.target), side="target")
        return [str(name) for name in task.hook("odd_units", *sides, on_target=True)]


@dataclass(frozen=True)
class Predict:
    model: Path
    inputs: Any
    out: Path | None = None
    table_format: str = predictions.CSV
    """The ending under which a command gets a table: that of the source's files."""
    rehearsal_seconds: float | None = None
    """For a rehearsal, which shows no output, how long it may take."""

    def run(self, task: TaskRunner) -> Any:
        arguments, seed = _trained(self.model, task)
        prediction = Prediction(**arguments, inputs=self.inputs, out=self.out)
        limit = self.rehearsal_seconds
        with task.attempt(seed, echo=limit is None, timeout=limit) as attempt:
            return task.predict(attempt, prediction, self.table_format)


@dataclass(frozen=True)
class Plan:
    hook: Literal["plan", "episodes"]
    model: Path
    request: dict[str, Any]

    def run(self, task: TaskRunner) -> Any:
        arguments, seed = _trained(self.model, task)
        return task.hook(self.hook, Planning(**arguments, **self.request), seed=seed)


def _trained(model: Path, task: TaskRunner) -> tuple[dict[str, Any], int]:
    stored = json.loads((model / "config.json").read_bytes())
    arguments = {key: stored[key] for key in ("config", "data")}
    return arguments | {"model": model / "model", "device": task.device}, stored["seed"]
