"""The metrics that a candidate is ranked by, all from the val split."""

import copy
import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch

from .arrays import Floats
from .by_session import GroupErrors, shares, write
from .data.spec import DataSpec
from .data.windows import BATCH, Batch, Windows
from .forecaster import encode, forecast, forecasts, tensor
from .model.health import Health, latent_health
from .model.jepa import Jepa
from .model.network import Network
from .phases import study_masks

WEAK_ACTION_RATIO = 1.02
PROBE_WINDOWS = 768
"""Latents are judged on this many evenly spaced windows."""
_BY_SESSION = {
    "clean_rmse": ("clean", "rmse"),
    "schema_drop_rmse": ("schema_drop", "rmse"),
    "masked_rmse": ("masked", "rmse"),
    "shift_rmse": ("shift", "rmse"),
    "shift_coverage_90": ("shift", "coverage_90"),
    "shuffled_action_rmse": ("shuffled", "rmse"),
    "coverage_90": ("clean", "coverage_90"),
    "nll": ("clean", "nll"),
}
"""Each metric's view of the windows, and its figure."""


@dataclass(frozen=True)
class Latents:
    error: float
    """The predictions' mean squared error over the targets' variance."""
    predicted: Health
    target: Health

    @property
    def collapsed(self) -> bool:
        return self.predicted.collapsed or self.target.collapsed

    def metrics(self, prefix: str) -> dict[str, float]:
        sides = {"predicted": self.predicted, "target": self.target}
        return {
            f"{prefix}/{side}_{name}": value
            for side, health in sides.items()
            for name, value in asdict(health).items()
        }


@torch.no_grad()
def probe_latents(model: Jepa, val: Windows) -> Latents:
    predictions, targets = [], []
    for batch in val.batches(val.spread(PROBE_WINDOWS)):
        encoded = encode(model, batch)
        predictions.append(model.predict(encoded, tensor(batch.actions, model)))
        outcomes = tensor(val.outcomes(batch.indices, model.encoder.patch), model)
        targets.append(model.targets(outcomes, encoded.context))
    predicted, target = torch.cat(predictions), torch.cat(targets)
    error = (predicted - target).square().mean() / target.var(0, correction=0).mean()
    return Latents(float(error), latent_health(predicted), latent_health(target))


@torch.no_grad()
def forecast_metrics(
    model: Network,
    val: Windows,
    spec: DataSpec,
    views: Iterable[tuple[str, Batch, Floats | None]],
    units: Path | None = None,
) -> dict[str, float]:
    """`views` has each batch of a view of val, with its anchor's outlook if that is known.

    `units` gets, by session, those metrics that are smooth in each session's errors.
    """
    donors = np.random.default_rng(spec.val_masks.seed).permutation(len(val))
    grouped: defaultdict[str, GroupErrors] = defaultdict(lambda: GroupErrors(val))
    for view, batch, outlook in views:
        borrowed = [val.future_actions(donors[batch.indices])] if view == "clean" else []
        (mean, log_var), *others = forecasts(
            model, batch, batch.actions, *borrowed, outlook=outlook
        )
        grouped[view].add(batch, mean, log_var if view in ("clean", "shift") else None)
        for shuffled, _ in others:
            grouped["shuffled"].add(batch, shuffled)
    grouped.setdefault("schema_drop", grouped["clean"])  # if all sensors are shared
    errors = {view: one.total for view, one in grouped.items()}
    table = {name: shares(grouped[view].groups, kind) for name, (view, kind) in _BY_SESSION.items()}
    write(table, units)
    rmse, shuffled_rmse = errors["clean"].rmse, errors["shuffled"].rmse
    return {
        "clean_rmse": rmse,
        "schema_drop_rmse": errors["schema_drop"].rmse,
        "masked_rmse": errors["masked"].rmse,
        "long_horizon_rmse": errors["clean"].worst_horizon_rmse,
        "calibration_penalty": abs(errors["clean"].coverage_90 - 0.9),
        "weak_action_flag": float(shuffled_rmse < WEAK_ACTION_RATIO * rmse),
        "shift_rmse": errors["shift"].rmse,
        "shift_coverage_90": errors["shift"].coverage_90,
        "shuffled_action_rmse": shuffled_rmse,
        "coverage_90": errors["clean"].coverage_90,
        "nll": errors["clean"].nll,
    }


@torch.no_grad()
def mean_spread(model: Jepa, val: Windows) -> float:
    """The forecasts' SD across windows over the truth's: near 0 for a head that emits a constant.

    Both are taken around the forecast of a head of zeros, which owes nothing to training.
    """
    unlearned = copy.deepcopy(model)
    for parameter in unlearned.head.parameters():
        parameter.zero_()
    means, truths = [], []
    for batch in val.batches(val.spread(PROBE_WINDOWS)):
        level = forecast(unlearned, batch)[0]
        means.append(forecast(model, batch)[0] - level)
        truths.append(batch.truth - level)
    truth = np.ma.masked_invalid(np.concatenate(truths))
    mean = np.ma.masked_array(np.concatenate(means), truth.mask)
    variance = float(truth.var(0).sum())
    return math.sqrt(float(mean.var(0).sum()) / variance) if variance else 0.0


def replays(model: Network, restored: Network, val: Windows, spec: DataSpec) -> bool:
    """Whether the saved model, under masks drawn anew, repeats the trained one bit for bit."""

    def masked_forecast(model: Network) -> bytes:
        batch = val.take(val.spread(BATCH))
        return np.stack(forecast(model, batch.hiding(study_masks(batch, spec)))).tobytes()

    return masked_forecast(model) == masked_forecast(restored)
