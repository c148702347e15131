"""The jobs that score a saved model: on the target, the validation data or the source."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from oneread.errors import Refused
from oneread.platform import disk
from oneread.platform.disk import empty_folder
from oneread.platform.fileset import FileSet
from oneread.platform.settings import Score
from oneread.platform.words import some
from oneread.protocol import bootstrap
from oneread.protocol.outcome import Outcome
from oneread.runtime import by_example, outputs, reported
from oneread.runtime.attempt import Attempt
from oneread.runtime.crash import BadResult
from oneread.runtime.curves import Curves
from oneread.runtime.guest.numbers import as_metrics
from oneread.runtime.relay import RelayedRun
from oneread.runtime.runner import TaskRunner
from oneread.task import Evaluation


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
            attempt.warnings += reported.left_out_warnings("evaluate", left_out)
            attempt.warnings += outputs.settle(self.out, task.hidden, refuse=False)
            scores = reported.scores_by_example(task, attempt, "evaluate", metrics)
        if self.target:
            file = self.out / bootstrap.FILE
            attempt.warnings += by_example.add_resamples(scores, self.target.paths, file)
        metrics, entries, remarks = _with_bootstrap(metrics, self.out, self.target is not None)
        attempt.warnings += remarks
        if self.validation and self.validation.score:
            reported.require_score(
                "evaluate", attempt.needed, (metrics, left_out), self.validation.score
            )
        if self.target is None and not metrics:
            problem = "`evaluate` returned no metrics. Return at least one."
            raise BadResult(" ".join([problem, *attempt.warnings]))
        outputs.make_walkable(self.model)
        if self.target is None and disk.folder_digests(self.model) != before:
            raise Refused(
                "`evaluate` changed the files in `evaluation.model`, so the target would meet "
                "another model than the locked one.\nWrite to `evaluation.out` instead."
            )
        if odd := [f"`{k}` is {v}" for k, v in metrics.items() if not math.isfinite(v)]:
            attempt.warnings.append(f"{some(odd, 5)}.")
        if self.validation is None:
            return reported.outcome_of(task, attempt, metrics, self.out)
        rest = {name: entry for name, entry in entries.items() if name not in scores.columns}
        columns, problems = by_example.keep_resamples(rest, self.model)
        attempt.warnings += [f"{problem}." for problem in problems]
        return reported.outcome_of(task, attempt, metrics, self.out).replace(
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
            units=scratch.with_name(reported.UNITS),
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
