"""How much a model gains from the first windows of each target run."""

import copy

import numpy as np

from .arrays import Ints
from .baselines.fixed import Ridge
from .config import Config
from .data.windows import Windows
from .forecaster import forecast
from .metrics import Errors
from .model.jepa import Jepa
from .model.loop import Phase, optimise
from .model.network import Network
from .phases import supervised_losses

PERCENTS = (0, 5, 10, 20)
STEPS = 30
RATE_SHARE = 0.1
"""Of the model's own `lr`. Both are fixed: choosing them would be tuning on the target."""


def partition(windows: Windows) -> tuple[dict[int, Ints], Ints]:
    """The support at each percentage, and the later windows, which share no row with any."""
    span = windows.context + windows.horizons[-1]
    groups = np.array([session.group for session in windows.sessions])[windows.owners]
    runs = [np.flatnonzero(groups == group) for group in dict.fromkeys(groups)]
    supports = {p: np.concatenate([run[: len(run) * p // 100] for run in runs]) for p in PERCENTS}
    later = []
    for run in runs:
        used = windows.starts[run[: len(run) * PERCENTS[-1] // 100]]
        later.append(run[windows.starts[run] >= used[-1] + span] if len(used) else run)
    return supports, np.concatenate(later)


def curve(model: Network, config: Config, windows: Windows, seed: int) -> list[dict[str, float]]:
    """No rows for a model without weights of ours to adapt. Too few windows give NaN, not an error:
    that would cost an opening of the target its main result."""
    if not model.size:
        return []
    supports, later = partition(windows)
    rows = []
    for percent, support in supports.items():
        errors = Errors.none()
        if len(support) or not percent:
            adapted = _adapted(model, config, windows, support, seed) if percent else model
            for batch in windows.batches(later):
                errors += Errors.of(batch.truth, *forecast(adapted, batch))
        rows.append(
            {
                "support_percent": percent,
                "rmse": errors.rmse,
                "mae": errors.mae,
                "coverage_90": errors.coverage_90,
                "support_windows": len(support),
                "scored_windows": len(later),
            }
        )
    return rows


def _adapted(model: Network, config: Config, windows: Windows, support: Ints, seed: int) -> Network:
    adapted = copy.deepcopy(model)
    if isinstance(adapted, Ridge):
        adapted.fit(windows, support)
        return adapted
    if isinstance(adapted, Jepa) and adapted.inputs.anchor:
        adapted.inputs.anchor.judge.requires_grad_(True)
    # One validation, of a constant score, keeps the last step: nothing is chosen on the target.
    budget = {"lr": RATE_SHARE * config.lr, "epochs": STEPS, "validate_every": STEPS}
    phase = Phase(
        "few_shot",
        STEPS,
        losses=lambda at: supervised_losses(adapted, windows.take(support[at])),
        score=lambda: 0.0,
    )
    generator = np.random.default_rng(seed)
    settings = config.model_copy(update=budget)
    optimise(adapted, phase, settings, len(support), generator, lambda step, **_: None)
    return adapted
