"""Forecast errors, kept as sums so that any pooling is exact whatever the batches were."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .arrays import Floats

Z_90 = 1.6448536269514722
"""Half the width of a normal distribution's central 90 %, in SDs."""


@dataclass(frozen=True)
class Errors:
    sums: Floats
    """(7, H, C): count, squared error, absolute error, NLL, covered, truth, squared truth."""

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros((7, 1, 1)))

    @classmethod
    def of(cls, truth: Floats, mean: Floats, log_var: Floats | None = None) -> Self:
        """All (N, H, C). An absent truth is not scored; a non-finite forecast spoils the sums."""
        known = np.isfinite(truth)
        count, truth = known.sum(0), np.where(known, truth, 0).astype(np.float64)
        error = np.where(known, mean, 0) - truth
        squared = error**2
        if log_var is None:
            nll = covered = np.where(count, np.nan, 0)
        else:
            log_var = np.where(known, log_var, 0).astype(np.float64)
            surprise = squared * np.exp(-log_var)
            nll = 0.5 * (math.log(2 * math.pi) * count + (log_var + surprise).sum(0))
            covered = (known & (surprise <= Z_90**2)).sum(0)
        errors = squared.sum(0), np.abs(error).sum(0)
        return cls(np.stack([count, *errors, nll, covered, truth.sum(0), (truth**2).sum(0)]))

    def __add__(self, other: Self) -> Self:
        return type(self)(self.sums + other.sums)

    def at(self, horizon: int | None = None, channel: int | None = None) -> Self:
        """The errors at one horizon's or channel's position."""
        index: list[Any] = [slice(None) if i is None else [i] for i in (horizon, channel)]
        return type(self)(self.sums[:, index[0]][:, :, index[1]])

    def _mean(self, term: int) -> float:
        return float(self.sums[term].sum()) / self.count if self.count else math.nan

    @property
    def count(self) -> int:
        return int(self.sums[0].sum())

    @property
    def squared(self) -> float:
        return float(self.sums[1].sum())

    @property
    def rmse(self) -> float:
        return math.sqrt(self._mean(1))

    @property
    def mean_squares(self) -> Floats:
        """(H, C) each horizon's and channel's; 1, the train variance, where nothing was scored."""
        return np.where(self.sums[0] > 0, self.sums[1] / np.maximum(self.sums[0], 1), 1.0)

    @property
    def mae(self) -> float:
        return self._mean(2)

    @property
    def nll(self) -> float:
        return self._mean(3)

    @property
    def coverage_90(self) -> float:
        return self._mean(4)

    @property
    def r2(self) -> float:
        """Against each channel's own mean on the scored rows, so that offsets earn nothing."""
        count, total, squares = self.sums[[0, 5, 6]].sum(1)
        variation = float((squares - total**2 / np.maximum(count, 1)).sum())
        return 1 - self.squared / variation if variation > 1e-12 * squares.sum() else math.nan

    @property
    def worst_horizon_rmse(self) -> float:
        horizons = [self.at(horizon=at) for at in range(self.sums.shape[1])]
        return float(np.max([errors.rmse for errors in horizons if errors.count] or [math.nan]))
