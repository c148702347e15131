"""Forecasts that need no training. Each maps a batch to means (N, H, C) in z units."""

import numpy as np

from .arrays import Floats, Ints
from .data.grid import hold
from .data.windows import Batch


def persistence(batch: Batch, horizons: Ints) -> Floats:
    """The last reading; the train mean where the context has none."""
    return np.repeat(np.nan_to_num(hold(batch.values)[:, -1:]), len(horizons), axis=1)


def drift(batch: Batch, horizons: Ints) -> Floats:
    """The line through the context's first and last readings, continued."""
    known = np.isfinite(batch.values)
    steps = known.shape[1]
    first = known.argmax(1, keepdims=True)
    last = steps - 1 - known[:, ::-1].argmax(1, keepdims=True)
    start, end = (np.take_along_axis(batch.values, at, 1) for at in (first, last))
    slope = (end - start) / np.maximum(last - first, 1)
    return np.asarray(np.nan_to_num(end + slope * (steps - 1 - last + horizons[:, None])))


def mean(batch: Batch, horizons: Ints) -> Floats:
    """The train mean."""
    return np.zeros_like(batch.truth)


def context_mean(batch: Batch, horizons: Ints) -> Floats:
    """The mean of the context's readings; the train mean where it has none."""
    count = np.isfinite(batch.values).sum(1, keepdims=True)
    level = np.nansum(batch.values, 1, keepdims=True) / np.maximum(count, 1)
    return np.repeat(level, len(horizons), axis=1)


REFERENCES = {"persistence": persistence, "drift": drift, "mean": mean}
TRIVIAL = {**REFERENCES, "context_mean": context_mean}
"""What the gate asks a model to beat. On noise, either mean beats persistence and drift."""
