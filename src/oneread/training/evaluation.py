"""Scoring a trained model on the target, or on the source's test split as a rehearsal."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from oneread.task import Evaluation, InputError

from .config import parse_config
from .data.log import read_log
from .data.spec import DataSpec, parse_spec
from .data.splits import split_sessions
from .data.windows import Windows
from .metrics import Errors
from .model.forecaster import forecast, restore
from .model.jepa import Jepa
from .model.runtime import reproducible
from .outputs import plot_errors, write_csv
from .references import persistence


@dataclass(frozen=True)
class Scores:
    model: Errors = field(default_factory=Errors.none)
    persistence: Errors = field(default_factory=Errors.none)
    windows: int = 0

    def __add__(self, other: "Scores") -> "Scores":
        return Scores(
            self.model + other.model,
            self.persistence + other.persistence,
            self.windows + other.windows,
        )

    def metrics(self, horizon: int | None = None, channel: int | None = None) -> dict[str, float]:
        errors = self.model.at(horizon, channel)
        return {
            "rmse": errors.rmse,
            "mae": errors.mae,
            "r2": errors.r2,
            "nll": errors.nll,
            "coverage_90": errors.coverage_90,
            "persistence_rmse": self.persistence.at(horizon, channel).rmse,
            "windows": self.windows,
        }


def evaluate(evaluation: Evaluation) -> dict[str, float]:
    config, spec = parse_config(evaluation.config), parse_spec(evaluation.data)
    files, root = evaluation.files, evaluation.root
    if evaluation.rehearsal:
        log = read_log(files, root, spec.reading("source"), evaluation.cache)
        sessions = split_sessions(log.sessions, spec.split).test
    else:
        log = read_log(files, root, spec.reading("target"), None)
        sessions = log.sessions
    with reproducible(evaluation.seed, evaluation.device):
        model, normalizer = restore(evaluation.model, config, spec, evaluation.device)
        runs = score_runs(model, Windows(sessions, normalizer, spec), spec)
    total = sum(runs.values(), Scores())
    if not total.model.count:
        raise InputError("No shared sensor has a reading to score. Check `shared` and `missing`.")

    tables: dict[str, dict[Any, dict[str, float]]] = {
        "run": {name: scores.metrics() for name, scores in runs.items()},
        "horizon": {h: total.metrics(horizon=at) for at, h in enumerate(spec.horizons)},
        "channel": {name: total.metrics(channel=spec.sensors.index(name)) for name in spec.shared},
    }
    frames = {}
    for unit, rows in tables.items():
        frames[unit] = pd.DataFrame([{unit: name, **row} for name, row in rows.items()])
        labelled = frames[unit].assign(simulated=True) if spec.simulated else frames[unit]
        write_csv(labelled, evaluation.out / f"per_{unit}.csv")
    counts = pd.DataFrame(log.counts.items(), columns=["what", "count"])
    write_csv(counts, evaluation.out / "reading.csv")
    title = "Source test split" if evaluation.rehearsal else "Target"
    plot_errors(frames, title, spec.simulated, evaluation.out / "errors.png")
    return {name: float(value) for name, value in total.metrics().items()}


def score_runs(model: Jepa, windows: Windows, spec: DataSpec) -> dict[str, Scores]:
    """By group. Only shared sensors are shown and scored, so that both sides face one task."""
    unshared = np.array([name not in spec.shared for name in spec.sensors])
    runs: defaultdict[str, Scores] = defaultdict(Scores)
    for at, session in enumerate(windows.sessions):
        for whole in windows.batches(np.flatnonzero(windows.owners == at)):
            batch = replace(whole.hiding(unshared), truth=np.where(unshared, np.nan, whole.truth))
            runs[session.group] += Scores(
                Errors.of(batch.truth, *forecast(model, batch)),
                Errors.of(batch.truth, persistence(batch, windows.horizons)),
                len(batch.indices),
            )
    return dict(runs)
