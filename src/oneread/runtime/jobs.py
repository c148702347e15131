"""What a worker can be asked to do. Each job is sent to it, and `run` is called there."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

from filelock import FileLock

from oneread.errors import Refused, TaskError
from oneread.platform import digests, disk, identity
from oneread.platform.disk import empty_folder, write_atomically
from oneread.platform.fileset import FileSet
from oneread.platform.settings import Score
from oneread.protocol.declaration import Cell
from oneread.protocol.outcome import Outcome, Slot
from oneread.runtime.metrics import as_metrics, require_score
from oneread.runtime.runner import TaskRunner
from oneread.runtime.tracking import Access, Curves, active_run
from oneread.task import Evaluation, InvalidRun, Trial

T_co = TypeVar("T_co", covariant=True)


class Job(Protocol[T_co]):
    def run(self, task: TaskRunner) -> T_co: ...


@dataclass(frozen=True)
class Train:
    cell: Cell
    config_file: str
    score: Score | None
    slot: Slot
    access: Access

    def folder(self, local: Path) -> Path:
        return local / "cells" / self.slot.run_id

    def run(self, task: TaskRunner) -> Outcome:
        folder = self.folder(task.setup.local or task.temporary)
        # A cluster's worker can outlive its coordinator, and still be at this cell.
        with FileLock(folder / "attempt.lock"), (folder / "curves").open("a+", 1) as journal:
            # Kept until acceptance, so that a lost server or coordinator costs no training.
            inputs = digests.of_json([task.setup.code.listing, self.config_file])
            note = folder / f"finished-{inputs[:16]}.json"
            outcome = Outcome.model_validate_json(note.read_bytes()) if note.exists() else None
            if outcome is None or outcome.files != disk.folder_digests(folder / "files"):
                outcome = self._train(task, folder, Curves(self.access, self.slot.run_id, journal))
                write_atomically(note, outcome.model_dump_json())
            self.access.upload(folder / "files", self.slot.location)
        return outcome

    def _train(self, task: TaskRunner, folder: Path, curves: Curves) -> Outcome:
        out = empty_folder(folder / "files") / "model"
        out.mkdir()
        (folder / "scratch").mkdir(exist_ok=True)
        trial = Trial(
            **task.files(),
            candidate=self.cell.candidate,
            seed=self.cell.seed,
            config=json.loads(self.config_file)["config"],
            out=out,
            scratch=folder / "scratch",
            device=task.device,
            on_log=lambda step, values: curves.add(int(step), as_metrics(values, "trial.log")),
        )
        metrics, invalid = {}, None
        with active_run(self.access, self.slot.experiment, self.slot.run_id):
            try:
                metrics = as_metrics(task.call("train", trial, seed=trial.seed), "train")
            except InvalidRun as error:
                invalid = str(error) or "the task gave no reason"
        if invalid is None and self.score:
            require_score(metrics, self.score)
        write_atomically(out.parent / "config.json", self.config_file)
        return _outcome(task, metrics, out.parent, invalid).replace(points=curves.unsent)


@dataclass(frozen=True)
class Fetch:
    """Download a model into the worker's temporary folder, and hash what arrived."""

    location: str
    access: Access
    into: Path

    def run(self, task: TaskRunner) -> digests.Listing:
        self.access.download(self.location, empty_folder(self.into))
        return disk.folder_digests(self.into)


@dataclass(frozen=True)
class Evaluate:
    """Score a downloaded model on `target`, or rehearse that on the source."""

    model: Path
    out: Path
    target: FileSet | None = None

    def run(self, task: TaskRunner) -> Outcome:
        stored = json.loads((self.model / "config.json").read_bytes())
        (self.model / "model").mkdir(exist_ok=True)
        before = disk.folder_digests(self.model)
        evaluation = Evaluation(
            **task.files(self.target, rehearsal=True),
            model=self.model / "model",
            config=stored["config"],
            seed=stored["seed"],
            out=empty_folder(self.out),
            rehearsal=self.target is None,
            device=task.device,
        )
        metrics = as_metrics(task.call("evaluate", evaluation, seed=evaluation.seed), "evaluate")
        if not metrics:
            raise TaskError("`evaluate` returned no metrics. Return at least one.")
        if self.target is None and disk.folder_digests(self.model) != before:
            raise Refused(
                "`evaluate` changed the files in `evaluation.model`, so the target would meet "
                "another model than the locked one.\nWrite to `evaluation.out` instead."
            )
        return _outcome(task, metrics, self.out)


@dataclass(frozen=True)
class Rehearse:
    """Try `evaluate` on a cell's stored files and the source, and keep nothing."""

    location: str
    access: Access

    def run(self, task: TaskRunner) -> None:
        folder = task.temporary / "rehearsal"
        Fetch(self.location, self.access, folder / "model").run(task)
        Evaluate(folder / "model", folder / "out").run(task)
        shutil.rmtree(folder)


@dataclass(frozen=True)
class Upload:
    folder: Path
    location: str
    access: Access

    def run(self, task: TaskRunner) -> None:
        self.access.upload(self.folder, self.location)


def _outcome(
    task: TaskRunner, metrics: dict[str, float], folder: Path, invalid: str | None = None
) -> Outcome:
    return Outcome(
        metrics=metrics,
        invalid=invalid,
        files=disk.folder_digests(folder),
        environment=identity.environment(),
        unlisted=sorted(task.unlisted),
        device=task.device,
    )
