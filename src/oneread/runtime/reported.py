"""From what `train` or `evaluate` reported to an outcome, checked against the score."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

from oneread.platform import disk
from oneread.platform.settings import VALIDATION, Score
from oneread.platform.words import nearest
from oneread.protocol.outcome import Outcome
from oneread.runtime import by_example
from oneread.runtime.attempt import Attempt
from oneread.runtime.crash import BadResult
from oneread.runtime.runner import Reported, TaskRunner

UNITS = "units.csv"
"""In an attempt's folder, the task's scores by example."""


def require_score(origin: str, needed: Sequence[str], reported: Reported, score: Score) -> None:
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


def scores_by_example(
    task: TaskRunner, attempt: Attempt, origin: str, metrics: dict[str, float]
) -> by_example.Scores:
    file = attempt.folder / UNITS
    if not (metrics and (os.path.lexists(file) or task.promises_units(origin))):
        return by_example.Scores()
    scores = by_example.read(file, metrics)
    attempt.warnings += scores.warnings
    return scores


def left_out_warnings(origin: str, left_out: dict[str, str]) -> list[str]:
    return [
        f"`{name}` is missing: what `{origin}` gave for it is {what}, not a number."
        for name, what in left_out.items()
    ]


def outcome_of(
    task: TaskRunner, attempt: Attempt, metrics: dict[str, float], folder: Path
) -> Outcome:
    return Outcome(
        metrics=metrics,
        files=disk.folder_digests(folder),
        environment=task.environment(),
        unlisted=sorted(task.unlisted),
        device=task.slot,
        isolation=task.isolation,
        notes=list(dict.fromkeys(attempt.warnings + attempt.doubts)),
        outside={name: digest for name, (_, digest) in attempt.outside.items()},
        outside_paths={name: path for name, (path, _) in attempt.outside.items()},
        resources=task.setup.resources,
    )
