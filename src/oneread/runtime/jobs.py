"""What a job is, and the jobs of a cell: training it, and rehearsing `evaluate` on its model."""

import contextlib
import json
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import IO, Any, Protocol, TypeVar

from filelock import FileLock

from oneread.errors import OnereadError, TaskError, Unreachable
from oneread.platform import digests, disk
from oneread.platform.commands import as_text
from oneread.platform.disk import empty_folder, write_atomically
from oneread.platform.needed_packages import IMPORTS, Imports
from oneread.platform.removal import not_removed, remove_tree
from oneread.platform.settings import VALIDATION, Score
from oneread.platform.temporary import end_processes
from oneread.platform.values import flatten
from oneread.protocol import evidence
from oneread.protocol.declaration import REFIT, TUNE, Cell
from oneread.protocol.outcome import Outcome, Point, Slot
from oneread.protocol.score import why_left_out
from oneread.runtime import by_example, curves, outputs, printed, reported, score_checks
from oneread.runtime.attempt import Attempt
from oneread.runtime.crash import BadResult, RehearsalFailed, WorkerLost
from oneread.runtime.curves import Curves, Pruner, PruningWatch
from oneread.runtime.environment import interpreter
from oneread.runtime.evaluation import Evaluate, Validating
from oneread.runtime.guest.numbers import as_number
from oneread.runtime.guest.startup import WATCHED
from oneread.runtime.relay import RelayedRun, Reply
from oneread.runtime.runner import Reported, TaskRunner
from oneread.task import InvalidRun, Trial

T_co = TypeVar("T_co", covariant=True)
LOGS = "logs"
"""The folder, among a run's artifacts, with the output of each attempt."""
ATTEMPT, ATTEMPT_LOCK, FINISHED = "attempt-", "attempt.lock", "finished-"
"""In a cell's folder: an attempt's own, the lock on it, and the outcome that waits."""
VALIDATION_LOG = ".validation.log"
"""How the name ends of the log of an attempt's `evaluate`."""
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
    pruner: Pruner | None = None
    rehearses: bool = False
    """For a trial, whose model is never stored: rehearse `evaluate` while the model is at hand."""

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
            if outcome is None or not _still_holds(outcome, folder, task.setup.outside):
                try:
                    outcome = self._train(task, folder)
                    if self.cell.group == TUNE:
                        outcome = self._without_model(task, outcome, folder)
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

    def is_valid(self, outcome: Outcome) -> bool:
        return why_left_out(outcome.row(self.cell), self.score) is None

    def _without_model(self, task: TaskRunner, outcome: Outcome, folder: Path) -> Outcome:
        """A trial keeps its config, metrics, curves and output."""
        if self.rehearses and self.is_valid(outcome):
            outcome = rehearsed(outcome, partial(Rehearse(self, outcome).run, task))
        for name in ("files", "logged"):
            empty_folder(folder / name)
        write_atomically(folder / "files/config.json", self.config_file)
        return outcome.replace(files=disk.folder_digests(folder / "files"), by_example={})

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
            watch = PruningWatch(points.path, self.pruner)
            attempt.should_stop = watch.is_pruned
            try:
                metrics, invalid = self._call(task, attempt, folder, own / "files/model")
            except TaskError:
                if not watch.is_pruned():
                    raise
            finally:
                points.wait_for_the_sender(seconds=2)
            if watch.is_pruned():  # also if it ran on, so that the record does not depend on timing
                metrics, invalid = {}, f"pruned at step {watch.pruned_at}"
                empty_folder(own / "files")
            scores = (
                reported.scores_by_example(task, attempt, "train", metrics)
                if invalid is None
                else by_example.Scores()
            )
            columns = by_example.keep(scores, own / "files", out_of_fold=True)
            attempt.warnings += _settle_logged(folder / "logged", task)
            if attempt.modules and invalid is None:
                used = Imports(used=sorted(attempt.modules), of=interpreter.modules(task.python))
                write_atomically(folder / "logged" / IMPORTS, used.model_dump_json())
            for metric in [metric for metric in attempt.needed if metric in metrics]:
                attempt.doubts += score_checks.of(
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
        outcome = reported.outcome_of(task, attempt, metrics, folder / "files").replace(
            invalid=invalid,
            pruned_at=watch.pruned_at,
            points=unsent or [],
            params=run.params,
            tags=run.tags,
            by_example=columns,
            unusable=next(iter(scores.problems), None),
            doubts=list(dict.fromkeys(attempt.doubts)),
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
            units=attempt.folder / reported.UNITS,
        )
        returned: Reported = {}, {}
        invalid = None
        attempt.variables[WATCHED] = task.undeclared_data.endings
        started = attempt.folder.stat().st_ctime_ns  # by the file system's coarse clock
        try:
            returned = task.call(attempt, "train", trial)
        except InvalidRun as error:
            if trial.final:  # there is no other run to stand in for it
                raise BadResult(
                    f"The refit is invalid, so nothing can be locked: {error}"
                ) from None
            invalid = str(error) or "the task gave no reason"
        metrics, left_out = returned
        attempt.doubts += task.undeclared_data.doubts(attempt.used, started)
        if task.setup.scored_apart and (taken := [n for n in metrics if n.startswith(VALIDATION)]):
            metrics = {name: value for name, value in metrics.items() if name not in taken}
            attempt.warnings.append(
                f"`{taken[0]}` from `train` is left out, as such names belong to `evaluate`."
            )
        if invalid is None and self.score:
            reported.require_score("train", attempt.needed, (metrics, left_out), self.score)
        assert attempt.run
        attempt.warnings += reported.left_out_warnings("train", left_out)
        attempt.warnings += _contradictions(attempt.run.params, trial.config)
        attempt.warnings += outputs.settle(out, task.hidden)
        return metrics, invalid


def _still_holds(outcome: Outcome, folder: Path, outside: digests.Listing) -> bool:
    """Whether an outcome that waits has its files, and ran the outside code that stands now."""
    is_current = all(
        outside.get(name, digest) == digest for name, digest in outcome.outside.items()
    )
    return is_current and outcome.files == disk.folder_digests(folder / "files")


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


def rehearsed(outcome: Outcome, rehearse: Callable[[], Outcome]) -> Outcome:
    """The outside code that the rehearsal loads goes on the record with the cell's."""
    try:
        rehearsal = rehearse()
    except WorkerLost:
        raise
    except TaskError as error:
        raise RehearsalFailed.after(error) from None
    return outcome.replace(
        outside=rehearsal.outside | outcome.outside,
        outside_paths=rehearsal.outside_paths | outcome.outside_paths,
    )


@dataclass(frozen=True)
class Rehearse:
    """Try `evaluate` on a cell's stored files and the source, and keep nothing."""

    train: Train
    outcome: Outcome

    def run(self, task: TaskRunner) -> Outcome:
        folder = empty_folder(task.temporary / "rehearsal")
        if (store := self.train.store) and self.train.cell.group != TUNE:
            store.download(self.train.slot.location, list(self.outcome.files), folder / "model")
        else:
            shutil.copytree(self.train.folder(task) / "files", folder / "model")
        try:
            # A refit need not report what the search's cells do.
            trained = None if self.train.cell.group == REFIT else list(self.outcome.metrics)
            return Evaluate(folder / "model", folder / "out", trained=trained).run(task)
        finally:
            remove_tree(folder)
