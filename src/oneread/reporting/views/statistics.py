"""Paired statistics for few seeds or runs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oneread.protocol.score import mean_sd

RESAMPLES = 10_000
EXACT_UP_TO = 20
"""Pairs. Beyond this the sign-flip test draws `2 ** 20` of the sign patterns."""


@dataclass(frozen=True)
class Paired:
    """An arm against its control. A difference is the arm's value less the control's."""

    differences: list[float]
    mean: float
    interval: tuple[float, float] | None
    wins: int
    p_one_sided: float
    """That the arm is better."""
    p_two_sided: float
    smallest_p: float
    """The least one-sided p that this many pairs can give."""


def paired(arm: Sequence[float], control: Sequence[float], aim: float) -> Paired:
    """The better value is the one nearer to `aim`, which may be either infinity."""
    # Rounding alone must not count as a win.
    pairs = zip(arm, control, strict=True)
    differences = [0.0 if math.isclose(a, c, rel_tol=1e-12) else a - c for a, c in pairs]
    if math.isinf(aim):
        gains = np.array(differences) * np.sign(aim)
    else:
        gains = np.round(np.abs(np.subtract(control, aim)) - np.abs(np.subtract(arm, aim)), 12)
    totals = _flipped_totals(gains)
    observed, slack = gains.sum(), 1e-12 * np.abs(gains).sum()
    return Paired(
        differences=differences,
        mean=mean_sd(differences)[0],
        interval=bootstrap(differences),
        wins=int((gains > 0).sum()),
        p_one_sided=float((totals >= observed - slack).mean()),
        p_two_sided=float((np.abs(totals) >= abs(observed) - slack).mean()),
        smallest_p=0.5 ** min(len(differences), EXACT_UP_TO),
    )


def _flipped_totals(gains: "np.ndarray") -> "np.ndarray":
    """The sum under every choice of signs; the last is the sum as observed."""
    totals, generator = np.zeros(1), np.random.default_rng(0)
    for index, gain in enumerate(gains):
        if index < EXACT_UP_TO:
            totals = np.concatenate([totals - gain, totals + gain])
        else:
            signs = generator.choice([-1.0, 1.0], len(totals))
            signs[-1] = 1.0
            totals += signs * gain
    return totals


def bootstrap(values: Sequence[float]) -> tuple[float, float] | None:
    """The 95 % percentile interval of the mean. With few values it is too narrow."""
    if len(values) < 2:
        return None
    generator, data = np.random.default_rng(0), np.array(values)
    means = [generator.choice(data, (100, len(data))).mean(axis=1) for _ in range(RESAMPLES // 100)]
    low, high = np.quantile(means, [0.025, 0.975])
    return float(low), float(high)
