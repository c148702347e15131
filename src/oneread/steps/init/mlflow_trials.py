"""An MLflow experiment as an exploration: which runs are trials, and what their text stands for."""

import json
import re
from collections.abc import Iterator
from typing import Any

from oneread.errors import InputError
from oneread.platform import syntax
from oneread.platform.words import nearest, some
from oneread.registry.mlflow import foreign_runs
from oneread.registry.mlflow.foreign_runs import Run
from oneread.steps.init import roles
from oneread.steps.init.exploration import Exploration, PastTrial

_WORDS = {"true": True, "false": False, "none": None, "null": None}
# `007` and `3.10` stay text, since no program prints a number like that.
_INT = re.compile(r"-?(0|[1-9][0-9]{0,18})")
_FLOAT = re.compile(r"-?(0|[1-9][0-9]*)(\.0|\.[0-9]*[1-9]|(\.[0-9]+)?[eE][-+]?[0-9]{1,2})")


def read(address: str, name: str | None, metric: str | None) -> Exploration:
    name, runs = foreign_runs.read(address, name)
    metrics = sorted({key for run in runs for key in run.metrics})
    if not metrics:
        raise InputError(f"No run of `{name}` has a metric. Choose another with `--name`.")
    if metric is None and len(metrics) > 1:
        raise InputError(f"Choose what ranks the runs with `--metric`: {some(metrics, 20)}.")
    metric = metric or metrics[0]
    if metric not in metrics:
        raise InputError(
            f"No run of `{name}` has the metric `{metric}`. {nearest(metric, metrics)}"
        )
    children: dict[str | None, list[Run]] = {}
    ids = {run.id for run in runs}
    for run in runs:
        children.setdefault(run.parent if run.parent in ids else None, []).append(run)
    tried = [t for run in children.get(None, []) for t in _trials(run, {}, children, metric)]
    return Exploration(name, metric, None, tried, [_typed(run.params) for run in runs])


def _trials(
    run: Run, inherited: dict[str, str], children: dict[str | None, list[Run]], metric: str
) -> Iterator[PastTrial]:
    """A parent is a trial if it sums up its seeds or folds. Otherwise it only groups trials."""
    params, nested = inherited | run.params, children.get(run.id, [])
    has_config = any(
        roles.of(key) not in ("seed", "fold", "out") and params.get(key) != value
        for child in nested
        for key, value in child.params.items()
    )
    if not nested or (metric in run.metrics and not has_config):
        yield PastTrial(
            run.name, _typed(params), run.metrics.get(metric) if run.is_finished else None
        )
        return
    shared = {key: value for key, value in params.items() if not key.startswith("best_")}
    for child in nested:
        yield from _trials(child, shared, children, metric)


def _typed(params: dict[str, str]) -> dict[str, Any]:
    return {key: from_text(text) for key, text in sorted(params.items())}


def from_text(text: str) -> Any:
    """MLflow stores `str(value)`."""
    if text in ("True", "False", "None", "true", "false", "null"):
        return _WORDS[text.lower()]
    if _INT.fullmatch(text):
        return int(text)
    if _FLOAT.fullmatch(text):
        return float(text)
    if text.startswith(("[", "(", "{")):
        try:
            return json.loads(json.dumps(syntax.literal(text)))
        except (ValueError, SyntaxError, TypeError, RecursionError):
            return text
    return text
