"""Scoring a trained model on the target, or on the source's test split as a rehearsal."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from oneread.task import Evaluation, InputError

from . import by_session, few_shot
from .baselines.official import Official
from .config import parse_config
from .data.log import read_log
from .data.spec import DataSpec, parse_spec
from .data.splits import split_sessions
from .data.windows import Windows
from .forecaster import forecasts, restore
from .metrics import Errors
from .model.network import Network
from .model.runtime import reproducible
from .outputs import plot_errors, write_csv
from .references import persistence

_BY_SESSION = ("rmse", "mae", "nll", "coverage_90")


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
            "persistence_rmse": self.persistence.at(horizon, channel).rmse,
            "mae": errors.mae,
            "r2": errors.r2,
            "nll": errors.nll,
            "coverage_90": errors.coverage_90,
            "windows": self.windows,
        }


def evaluate(evaluation: Evaluation) -> dict[str, float]:
    config, spec = parse_config(evaluation.config), parse_spec(evaluation.data)
    files, root = evaluation.files, evaluation.root
    if evaluation.rehearsal:
        log = read_log(files, root, spec.reading("source"), evaluation.cache)
        sessions = split_sessions(log.sessions, spec.split).test
    elif evaluation.side == "validation":  # more logs of the source's machine
        log = read_log(files, root, spec.reading("source"), None)
        sessions = log.sessions
    else:
        log = read_log(files, root, spec.reading("target"), None)
        sessions = log.sessions
    with reproducible(evaluation.seed, evaluation.device):
        model, normalizer = restore(evaluation.model, config, spec, evaluation.device)
        if isinstance(model, Official):
            model.secret = evaluation.side == "target"
        windows = Windows(sessions, normalizer, spec)
        # Only shared sensors are shown and scored, so that both sides face one task.
        windows.sensors[:, [name not in spec.shared for name in spec.sensors]] = np.nan
        runs, shuffled = score_runs(model, windows, spec)
        total = sum(runs.values(), Scores())
        if not total.model.count:
            raise InputError(
                "No shared sensor has a reading to score. Check `shared` and `missing`."
            )
        curve = few_shot.curve(model, config, windows, evaluation.seed) if spec.few_shot else []

    metrics = total.metrics()
    if isinstance(model, Official):
        metrics["official"] = 1  # checked again whenever the command starts
    else:
        metrics["action_sensitivity"] = shuffled.rmse - total.model.rmse
    metrics |= {f"few_shot/rmse_{row['support_percent']}": row["rmse"] for row in curve}

    if evaluation.side == "validation":
        groups = {name: scores.model for name, scores in runs.items()}
        by_session.write({n: by_session.shares(groups, n) for n in _BY_SESSION}, evaluation.units)
        return {name: float(value) for name, value in metrics.items()}
    frames = _breakdowns(runs, total, spec)
    of_the_data = ["persistence_rmse", "windows"]  # the same for every arm: nothing to test
    tables = {
        "units": frames["run"].drop(columns=of_the_data),
        "runs": frames["run"][["run", *of_the_data]],
        "per_horizon": frames["horizon"],
        "per_channel": frames["channel"],
        "reading": pd.DataFrame(log.counts.items(), columns=["what", "count"]),
        **({"few_shot": pd.DataFrame(curve)} if curve else {}),
    }
    for name, table in tables.items():
        labelled = table.assign(simulated=True) if spec.simulated else table
        write_csv(labelled, evaluation.out / f"{name}.csv")
    title = "Source test split" if evaluation.rehearsal else "Target"
    plot_errors(frames, title, spec.simulated, evaluation.out / "errors.png")
    return {name: float(value) for name, value in metrics.items()}


def score_runs(
    model: Network, windows: Windows, spec: DataSpec
) -> tuple[dict[str, Scores], Errors]:
    """The scores by group, and the errors with future actions shuffled among all windows."""
    runs = {session.group: Scores() for session in windows.sessions}
    donors = np.random.default_rng(spec.val_masks.seed).permutation(len(windows))
    shuffled = Errors.none()
    for batch in model.batches(windows):
        plans = [batch.actions]
        if not isinstance(model, Official):  # its command would have to run twice as often
            plans.append(windows.future_actions(donors[batch.indices]))
        (mean, log_var), *others = forecasts(model, batch, *plans)
        shuffled = sum((Errors.of(batch.truth, other) for other, _ in others), shuffled)
        last, owners = persistence(batch, windows.horizons), windows.owners[batch.indices]
        for at in np.unique(owners):
            own = owners == at
            runs[windows.sessions[at].group] += Scores(
                Errors.of(batch.truth[own], mean[own], log_var[own]),
                Errors.of(batch.truth[own], last[own]),
                int(own.sum()),
            )
    return runs, shuffled


def _breakdowns(runs: dict[str, Scores], total: Scores, spec: DataSpec) -> dict[str, pd.DataFrame]:
    tables: dict[str, dict[Any, dict[str, float]]] = {
        "run": {name: scores.metrics() for name, scores in runs.items()},
        "horizon": {h: total.metrics(horizon=at) for at, h in enumerate(spec.horizons)},
        "channel": {name: total.metrics(channel=spec.sensors.index(name)) for name in spec.shared},
    }
    return {
        unit: pd.DataFrame([{unit: name, **row} for name, row in rows.items()])
        for unit, rows in tables.items()
    }
