"""Putting a session's rows on an even grid of time steps."""

import numpy as np

from ..arrays import Floats, Ints


def grid_steps(seconds: Floats, rate: float, usual_step: float) -> Ints:
    """The grid step of each of these sorted times, counted from the first.

    Step edges lie half a sample before the grid's times, where jitter is least likely to carry a
    row across one.
    """
    margin = min(usual_step, 1 / rate) / 2
    steps = np.floor((seconds - seconds[0] + margin) * rate + 1e-6)
    return np.asarray(steps, np.int64)


def average(values: Floats, steps: Ints) -> Floats:
    """Each step's mean reading; NaN where it has none."""
    known = np.isfinite(values)
    length = int(steps[-1]) + 1
    totals = np.bincount(steps, np.where(known, values, 0), length)
    counts = np.bincount(steps, known, length)
    means: Floats = totals / np.where(counts > 0, counts, np.nan)
    return means


def latest(values: Floats, steps: Ints) -> Floats:
    """Each step's last reading; NaN where it has none."""
    known = np.isfinite(values)
    values, at = values[known], steps[known]
    last = np.diff(at, append=-1) != 0
    result = np.full(int(steps[-1]) + 1, np.nan)
    result[at[last]] = values[last]
    return result


def hold(values: Floats) -> Floats:
    """Each NaN replaced by the reading before it on the axis before the last, if there is one."""
    steps = np.arange(values.shape[-2])[:, None]
    source = np.maximum.accumulate(np.where(np.isnan(values), 0, steps), axis=-2)
    return np.take_along_axis(values, source, axis=-2)
