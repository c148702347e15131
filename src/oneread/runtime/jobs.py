"""What a worker can be asked to do: train a cell, and evaluate a model."""

import contextlib
import json
import math
import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import IO, Any, Protocol, TypeVar

from filelock import FileLock

from oneread.errors import OnereadError, Refused, TaskError, Unreachable
from oneread.platform import digests, disk
from oneread.platform.commands import as_text
from oneread.platform.disk import empty_folder, write_atomically
from oneread.platform.fileset import FileSet
from oneread.platform.removal import not_removed, remove_tree
from oneread.platform.settings import VALIDATION, Score
from oneread.platform.temporary import end_processes
from oneread.platform.values import flatten
from oneread.platform.words import nearest
from oneread.protocol import bootstrap, evidence
from oneread.protocol.declaration import REFIT, Cell
from oneread.protocol.outcome import Outcome, Point, Slot
from oneread.runtime import by_example, curves, outputs, printed, score_checks
from oneread.runtime.attempt import Attempt
from oneread.runtime.crash import BadResult
from oneread.runtime.curves import Curves
from oneread.runtime.guest.numbers import as_metrics, as_number
from oneread.runtime.relay import RelayedRun, Reply
from oneread.runtime.runner import Reported, TaskRunner
from oneread.task import Evaluation, InvalidRun, Trial

T_co = TypeVar("T_co", covariant=True)
LOGS = "logs"
"""The folder, among a run's artifacts, with the output of each attempt."""
ATTEMPT, ATTEMPT_LOCK, FINISHED = "attempt-", "attempt.lock", "finished-"
"""In a cell's folder: an attempt's own, the lock on it, and the outcome that waits."""
VALIDATION_LOG = ".validation.log"
"""How the name ends of the log of an attempt's `evaluate`."""
_UNITS = "units.csv"
_WHOLE_CURVES = "whole-curves"
"""In a cell's folder, the points that take the place of all that its attempts have sent."""


class Job(Protocol[T_co]):
    def run(self, task: TaskRunner) -> T_co: ...


class RunStore(Protocol):
    """What a worker needs of the workspace. It is pickled for a worker on another machine."""

    def log(self, slot: Slot, points: list[Point], replace: bool = False) -> None:
        """With `replace`, the run first loses the points that it has."""

    def upload(self, slot: Slot, folder: Path, names: Sequence[str]) -> None: ...

    def download(self, location: str, names: Sequence[str], folder: Path) -> None: ...

    def forward(self, method: str, path: str, headers: Mapping[str, str], body: IO[bytes]) -> Reply:
        """Pass a request to the workspace's MLflow. Raise `Unreachable` if it should wait."""


def cell_folder(local: Path, run_id: str) -> Path:
    """Where a cell's scratch, output and files wait until its result is accepted."""
    return local / "cells" / run_id


@dataclass(frozen=True)
class Train:
    cell: Cell
    config_file: str
    score: Score | None
    slot: Slot
    store: RunStore | None
    """None off the record."""

    def folder(self, task: TaskRunner) -> Path:
        kept = task.setup.local if self.store else None
        return cell_folder(kept or task.temporary, self.slot.run_id)

    def run(self, task: TaskRunner) -> Outcome:
        """After `Unreachable` the cell is trained, and running this again only hands it in."""
        folder = self.folder(task)
        # A cluster's worker can outlive its coordinator, and still be at this cell.
        with FileLock(folder / ATTEMPT_LOCK):
            # Kept until acceptance, so that a lost server or coordinator costs no training.
            inputs = digests.of_json([task.setup.code.listing, self.config_file])
            note = folder / f"{FINISHED}{inputs[:16]}.json"
            outcome = Outcome.model_validate_json(note.read_bytes()) if note.exists() else None
            if outcome is None or outcome.files != disk.folder_digests(folder / "files"):
                try:
                    outcome = self._train(task, folder)
                except OnereadError as error:
                    self._upload_logs(folder, must=False)
                    if isinstance(error, Unreachable):  # the task's own, so a failure as any other
                        raise TaskError(str(error)) from None
                    raise
                write_atomically(note, outcome.model_dump_json())
            if self.store:
                if (folder / _WHOLE_CURVES).exists():
                    self.store.log(self.slot, [], replace=True)
                    for batch in curves.batches(curves.read(folder / _WHOLE_CURVES)):
                        self.store.log(self.slot, batch)
                self.store.upload(self.slot, folder / "files", list(outcome.files))
                logged = [name for name in _names(folder / "logged") if name != "config.json"]
                self.store.upload(self.slot, folder / "logged", logged)
                self._upload_logs(folder, must=True)
        return outcome

    def _upload_logs(self, folder: Path, must: bool) -> None:
        logs = [f"{LOGS}/{log.name}" for log in (folder / LOGS).glob("*.log") if log.stat().st_size]
        try:
            if self.store:
                self.store.upload(self.slot, folder, logs)
        except OnereadError:
            if must:  # otherwise they wait here, and the failure itself matters more
                raise

    def _train(self, task: TaskRunner, folder: Path) -> Outcome:
        _clear_earlier_attempts(folder)
        name, earlier = f"{datetime.now(UTC):%Y%m%d-%H%M%S.%f}", sorted(folder.glob("curves*"))
        with task.attempt(
            self.cell.seed,
            log=folder / LOGS / f"{name}.log",
            timeout=task.setup.timeout,
            echo=task.setup.foreground,
            needed=self._needed(task, "train"),
        ) as attempt:
            # A process that outlives an earlier attempt does not know this folder.
            own = attempt.own(folder / f"{ATTEMPT}{name}")
            (own / "worker").write_bytes(os.fsencode(task.temporary))
            points, run = self._connect(attempt, folder, name)
            try:
                metrics, invalid = self._call(task, attempt, folder, own / "files/model")
            finally:
                points.wait_for_the_sender(seconds=2)
            scores = (
                _scores(task, attempt, "train", metrics) if invalid is None else by_example.Scores()
            )
            columns = by_example.keep(scores, own / "files", out_of_fold=True)
            attempt.warnings += _settle_logged(folder / "logged", task)
            for metric in [metric for metric in attempt.needed if metric in metrics]:
                attempt.warnings += score_checks.of(
                    metric,
                    metrics[metric],
                    task.takes_best(metric),
                    own / "files/model",
                    [*earlier, points.path],
                )
            write_atomically(own / "files/config.json", self.config_file)
            (own / "files").rename(folder / "files")
        if (unsent := None if earlier else points.unsent()) is None:
            whole = Curves(folder / _WHOLE_CURVES)
            for batch in curves.batches(curves.of_the_run([*earlier, points.path])):
                whole.add(batch)
        outcome = _outcome(task, attempt, metrics, folder / "files").replace(
            invalid=invalid,
            points=unsent or [],
            params=run.params,
            tags=run.tags,
            by_example=columns,
            unusable=next(iter(scores.problems), None),
        )
        if invalid is None and task.setup.validation:
            return self._validated(task, outcome, folder, folder / LOGS / (name + VALIDATION_LOG))
        return outcome

    def _needed(self, task: TaskRunner, origin: str) -> list[str]:
        """The score's metrics that `train` or `evaluate` must give, by its own names for them."""
        names = self.score.metrics if self.score else []
        apart = [name for name in names if task.setup.scored_apart and name.startswith(VALIDATION)]
        if origin == "evaluate":
            return [name.removeprefix(VALIDATION) for name in apart]
        return [name for name in names if name not in apart]

    def _validated(self, task: TaskRunner, trained: Outcome, folder: Path, log: Path) -> Outcome:
        """With what `evaluate` gives the saved model on the validation data."""
        out, needed = task.temporary / "validation-out", self._needed(task, "evaluate")
        job = Evaluate(folder / "files", out, validation=Validating(log, needed, self.score))
        try:
            scored = job.run(task)
        except InvalidRun as error:
            if self.cell.group == REFIT:
                raise BadResult(
                    f"The refit is invalid, so nothing can be locked: {error}"
                ) from None
            return trained.replace(invalid=str(error) or "the task gave no reason")
        finally:
            remove_tree(out)
        columns = {VALIDATION + name: column for name, column in scored.by_example.items()}
        return trained.replace(
            metrics=trained.metrics | {VALIDATION + k: v for k, v in scored.metrics.items()},
            files=trained.files | {column.file: column.digest for column in columns.values()},
            by_example=trained.by_example | columns,
            unusable=scored.unusable or trained.unusable,
            unlisted=scored.unlisted,
            notes=list(dict.fromkeys(trained.notes + scored.notes)),
            outside=trained.outside | scored.outside,
            outside_paths=trained.outside_paths | scored.outside_paths,
        )

    def _connect(self, attempt: Attempt, folder: Path, name: str) -> tuple[Curves, RelayedRun]:
        """Give the attempt its way to the cell's run."""
        store, slot = self.store, self.slot
        points = Curves(folder / f"curves-{name}", partial(store.log, slot) if store else None)
        (logged := folder / "logged").mkdir(exist_ok=True)
        forward = store.forward if store else None
        run = RelayedRun(slot.experiment, slot.run_id, str(self.cell), logged, points, forward)
        attempt.curves, attempt.run = points, run
        return points, run

    def _call(
        self, task: TaskRunner, attempt: Attempt, folder: Path, out: Path
    ) -> tuple[dict[str, float], str | None]:
        """The metrics, and why the run is invalid, if it is."""
        stored = json.loads(self.config_file)
        out.mkdir(parents=True)
        attempt.saves_in.append(out)
        (folder / "scratch").mkdir(exist_ok=True)
        validation = task.validation()
        trial = Trial(
            **task.files(),
            candidate=self.cell.candidate,
            seed=self.cell.seed,
            config=stored["config"],
            out=out,
            scratch=folder / "scratch",
            device=task.device,
            final=stored.get("final", False),
            selected=stored.get("selected", {}),
            validation=validation.paths if validation else [],
            validation_root=validation.root if validation else None,
            units=attempt.folder / _UNITS,
        )
        reported: Reported = {}, {}
        invalid = None
        try:
            reported = task.call(attempt, "train", trial)
        except InvalidRun as error:
            if trial.final:  # there is no other run to stand in for it
                raise BadResult(
                    f"The refit is invalid, so nothing can be locked: {error}"
                ) from None
            invalid = str(error) or "the task gave no reason"
        metrics, left_out = reported
        if task.setup.scored_apart and (taken := [n for n in metrics if n.startswith(VALIDATION)]):
            metrics = {name: value for name, value in metrics.items() if name not in taken}
            attempt.warnings.append(
                f"`{taken[0]}` from `train` is left out, as such names belong to `evaluate`."
            )
        if invalid is None and self.score:
            _require_score("train", attempt.needed, (metrics, left_out), self.score)
        assert attempt.run
        attempt.warnings += _left_out("train", left_out)
        attempt.warnings += _contradictions(attempt.run.params, trial.config)
        attempt.warnings += outputs.settle(out, task.hidden)
        return metrics, invalid


def _clear_earlier_attempts(folder: Path) -> None:
    """Scratch, logs and curves stay. An attempt's own folder is still there only after a kill."""
    for own in folder.glob(f"{ATTEMPT}*"):
        with contextlib.suppress(FileNotFoundError):
            if worker := (own / "worker").read_bytes():
                end_processes(Path(os.fsdecode(worker)))
        remove_tree(own)
    for name in ("files", _WHOLE_CURVES):
        if not remove_tree(folder / name):
            raise OnereadError(not_removed(folder / name))
    printed.complete_logs(folder / LOGS)


def _require_score(origin: str, needed: Sequence[str], reported: Reported, score: Score) -> None:
    metrics, left_out = reported
    for name in needed:
        used = VALIDATION + name if origin == "evaluate" else name
        if name in left_out:
            raise BadResult(
                f"The score uses `{used}`, and what `{origin}` gave for it is {left_out[name]}.\n"
                "Give a number, or NaN for a run that must not be ranked."
            )
        if name not in metrics:
            hint = nearest(name, metrics) if metrics else "Return it."
            if origin == "train" and (name.startswith(VALIDATION) or not metrics):
                hint += (
                    " A metric of `evaluate` needs `validation:`, and the name `validation.NAME`."
                )
            raise BadResult(f"The score uses `{used}`, which `{origin}` did not return. {hint}")
        if used in score.penalties and metrics[name] not in (0, 1) and math.isfinite(metrics[name]):
            raise BadResult(
                f"The penalty `{used}` needs a flag, 0 or 1, but `{origin}` returned "
                f"{metrics[name]}.\nReturn a flag, or move the metric to the score's `weights`."
            )


def _scores(
    task: TaskRunner, attempt: Attempt, origin: str, metrics: dict[str, float]
) -> by_example.Scores:
    file = attempt.folder / _UNITS
    if not (metrics and (os.path.lexists(file) or task.promises_units(origin))):
        return by_example.Scores()
    scores = by_example.read(file, metrics)
    attempt.warnings += scores.warnings
    return scores


def _left_out(origin: str, left_out: dict[str, str]) -> list[str]:
    return [
        f"`{name}` is missing: what `{origin}` gave for it is {what}, not a number."
        for name, what in left_out.items()
    ]


def _contradictions(params: dict[str, str], config: dict[str, Any]) -> list[str]:
    """A script that logs another value than it was given has probably ignored the config."""
    found = []
    for key, value in flatten(config).items():
        logged = params.get(key, params.get(key.replace("-", "_")))
        if logged is None or logged in (str(value), as_text(value)) or isinstance(value, list):
            continue
        if as_number(logged) is None or as_number(logged) != as_number(value):
            found.append(
                f"The task logged the param `{key}` as {logged:.60}, and its config says "
                f"{as_text(value):.60}. The run shows the config's; check that the task uses it."
            )
    return found


def _settle_logged(folder: Path, task: TaskRunner) -> list[str]:
    """The files that the task logged through MLflow must leave oneread's own names alone."""
    notes = outputs.settle(folder, task.hidden)
    for name in ("model", "config.json", evidence.FOLDER):
        if (folder / name).exists():
            remove_tree(folder / f"logged-{name}")
            (folder / name).replace(folder / f"logged-{name}")
    return notes


def _names(folder: Path) -> list[str]:
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]


@dataclass(frozen=True)
class Validating:
    """What `Evaluate` needs to score a cell's model on the validation data."""

    log: Path
    needed: Sequence[str]
    score: Score | None


@dataclass(frozen=True)
class Evaluate:
    """Score a saved model on `target` or the validation data, or rehearse that on the source."""

    model: Path
    out: Path
    target: FileSet | None = None
    trained: Sequence[str] | None = None
    """The names of what `train` reported, if the two together are to be checked."""
    note_imports: Path | None = None
    """A file that gets the pins of the packages that Python imports."""
    target_name: str | None = None
    shows_target_output: bool = False
    """For a custodian, who holds the target anyway."""
    validation: Validating | None = None
    """The scores by example then go into `model`, beside the cell's other files."""

    def run(self, task: TaskRunner) -> Outcome:
        (self.model / "model").mkdir(exist_ok=True)
        before = disk.folder_digests(self.model) if self.target is None else None
        with self._attempt(task) as attempt:
            empty_folder(self.out)
            evaluation = self.evaluation(task, attempt.own(attempt.folder / "scratch"))
            attempt.seed = evaluation.seed
            if task.setup.code.is_commands:  # what a script logs counts as its metrics
                logged, points = attempt.folder / "logged", Curves(attempt.folder / "curves")
                attempt.run = RelayedRun(0, "0" * 32, "evaluate", attempt.own(logged), points)
            metrics, left_out = task.call(attempt, "evaluate", evaluation)
            if self.trained is not None:
                task.require_reported([*self.trained, *metrics], attempt)
            attempt.warnings += _left_out("evaluate", left_out)
            attempt.warnings += outputs.settle(self.out, task.hidden, refuse=False)
            scores = _scores(task, attempt, "evaluate", metrics)
        if self.target:
            file = self.out / bootstrap.FILE
            attempt.warnings += by_example.add_resamples(scores, self.target.paths, file)
        metrics, entries, remarks = _with_bootstrap(metrics, self.out, self.target is not None)
        attempt.warnings += remarks
        if self.validation and self.validation.score:
            _require_score("evaluate", attempt.needed, (metrics, left_out), self.validation.score)
        if self.target is None and not metrics:
            problem = "`evaluate` returned no metrics. Return at least one."
            raise BadResult(" ".join([problem, *attempt.warnings]))
        outputs.make_walkable(self.model)
        if self.target is None and disk.folder_digests(self.model) != before:
            raise Refused(
                "`evaluate` changed the files in `evaluation.model`, so the target would meet "
                "another model than the locked one.\nWrite to `evaluation.out` instead."
            )
        attempt.warnings += [f"`{k}` is {v}." for k, v in metrics.items() if not math.isfinite(v)]
        if self.validation is None:
            return _outcome(task, attempt, metrics, self.out)
        rest = {name: entry for name, entry in entries.items() if name not in scores.columns}
        columns, problems = by_example.keep_resamples(rest, self.model)
        attempt.warnings += [f"{problem}." for problem in problems]
        return _outcome(task, attempt, metrics, self.out).replace(
            by_example=columns | by_example.keep(scores, self.model, out_of_fold=False),
            unusable=next(iter(scores.problems + problems), None),
        )

    def evaluation(self, task: TaskRunner, scratch: Path) -> Evaluation:
        stored = json.loads((self.model / "config.json").read_bytes())
        side = "target" if self.target else "validation" if self.validation else "source"
        name = task.setup.target_name if self.target_name is None else self.target_name
        return Evaluation(
            **task.files(task.validation() if self.validation else self.target, rehearsal=True),
            model=self.model / "model",
            config=stored["config"],
            candidate=stored["candidate"],
            seed=stored["seed"],
            out=self.out,
            scratch=scratch,
            rehearsal=side == "source",
            target=name,
            side=side,
            units=scratch.with_name(_UNITS),
            device=task.device,
        )

    def _attempt(self, task: TaskRunner) -> Attempt:
        variables = {"ONEREAD_NOTE_IMPORTS": str(self.note_imports)} if self.note_imports else {}
        if self.target is None:
            setup = task.setup
            own = {"log": on.log, "needed": on.needed} if (on := self.validation) else {}
            return task.attempt(
                0, timeout=setup.timeout, echo=setup.foreground, variables=variables, **own
            )
        # It has no timeout, which could waste the read.
        return task.attempt(on_target=not self.shows_target_output, echo=True, variables=variables)


@dataclass(frozen=True)
class RequireStartable:
    """Refuse an evaluation that could not be started, while its target is still sealed."""

    job: Evaluate

    def run(self, task: TaskRunner) -> None:
        task.require_startable(self.job.evaluation(task, task.temporary / "0000/scratch"))


@dataclass(frozen=True)
class Rehearse:
    """Try `evaluate` on a cell's stored files and the source, and keep nothing."""

    train: Train
    outcome: Outcome

    def run(self, task: TaskRunner) -> Outcome:
        folder = empty_folder(task.temporary / "rehearsal")
        if store := self.train.store:
            store.download(self.train.slot.location, list(self.outcome.files), folder / "model")
        else:
            shutil.copytree(self.train.folder(task) / "files", folder / "model")
        try:
            # A refit need not report what the search's cells do.
            trained = None if self.train.cell.group == REFIT else list(self.outcome.metrics)
            return Evaluate(folder / "model", folder / "out", trained=trained).run(task)
        finally:
            remove_tree(folder)


def _with_bootstrap(
    metrics: dict[str, float], out: Path, on_target: bool
) -> tuple[dict[str, float], dict[str, bootstrap.Resampled], list[str]]:
    """Add what only `bootstrap` measured, and say which metric gets no interval."""
    if not (file := out / bootstrap.FILE).is_file():
        return metrics, {}, []
    try:
        entries, notes = bootstrap.attribute(bootstrap.parse(file.read_bytes()), metrics)
    except ValueError:
        return metrics, {}, [f"{bootstrap.FILE} gives no interval, as it is not in oneread's form."]
    if on_target:  # a rehearsal scores the training set, where a metric is often perfect
        notes += filter(None, map(bootstrap.why_no_interval, entries.values()))
    estimates = {name: e.estimate for name, e in entries.items() if name not in metrics}
    return metrics | as_metrics(estimates)[0], entries, notes


def _outcome(
    task: TaskRunner, attempt: Attempt, metrics: dict[str, float], folder: Path
) -> Outcome:
    return Outcome(
        metrics=metrics,
        files=disk.folder_digests(folder),
        environment=task.environment(),
        unlisted=sorted(task.unlisted),
        device=task.slot,
        isolation=task.isolation,
        notes=list(dict.fromkeys(attempt.warnings)),
        outside={name: digest for name, (_, digest) in attempt.outside.items()},
        outside_paths={name: path for name, (path, _) in attempt.outside.items()},
        resources=task.setup.resources,
    )
