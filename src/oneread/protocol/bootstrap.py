"""A metric's values on resamples of a target's rows, and the intervals that follow from them."""

import math
import statistics
from collections.abc import Sequence

from pydantic import FiniteFloat, TypeAdapter

from oneread.platform.values import Value

FILE = "oneread-bootstrap.json"
"""`oneread.task`, which must stand alone, has this name too."""
Interval = tuple[float, float]
_LEAST_USABLE = 0.9
"""The share of resamples that must have given a value. The others are not missing at random."""
_NORMAL = statistics.NormalDist()


class Resampled(Value):
    """One metric's entry in the file that `oneread.task.bootstrap` writes."""

    metric: str
    rows: int
    draws: str
    """Equal for two entries only if they saw the same resamples."""
    estimate: FiniteFloat | None
    values: list[FiniteFloat | None]


def parse(content: bytes) -> list[Resampled]:
    return TypeAdapter(list[Resampled]).validate_json(content)


def attribute(
    entries: list[Resampled], metrics: dict[str, float]
) -> tuple[dict[str, Resampled], list[str]]:
    """By the metric that each entry stands for, and why any other stands for none."""
    found: dict[str, Resampled] = {}
    notes, repeated = [], set()
    for entry in entries:
        name, estimate = entry.metric, math.nan if entry.estimate is None else entry.estimate
        if not name:
            equal = [n for n, v in metrics.items() if math.isclose(v, estimate, rel_tol=1e-6)]
            if len(equal) != 1:
                notes.append(
                    "A `bootstrap` of one number gives no interval, as that is not the value of "
                    "exactly one metric. Have `measure` return it by name, as in {'auc': value}."
                )
                continue
            name = equal[0]
        if name in found and found[name] != entry.replace(metric=name):
            repeated.add(name)
        elif math.isclose(metrics.get(name, estimate), estimate, rel_tol=0.01, abs_tol=0.001):
            found[name] = entry.replace(metric=name)
        else:
            notes.append(
                f"`{name}` has no interval, as `measure` gives {estimate:.4g} on all rows, and "
                f"`evaluate` {metrics.get(name, estimate):.4g}."
            )
    notes += [
        f"`{name}` has no interval, as two calls of `bootstrap` gave it." for name in repeated
    ]
    return {name: entry for name, entry in found.items() if name not in repeated}, notes


def mean(entries: Sequence[Resampled]) -> Resampled | None:
    """Over several models, resample by resample."""
    return _weighted(entries, [1 / len(entries)] * len(entries))


def difference(one: Resampled, other: Resampled) -> Resampled | None:
    return _weighted([one, other], [1, -1])


def _weighted(entries: Sequence[Resampled], weights: Sequence[float]) -> Resampled | None:
    """None unless all of them saw the same resamples."""
    if len({(entry.rows, entry.draws, len(entry.values)) for entry in entries}) != 1:
        return None

    def total(values: Sequence[float | None]) -> float | None:
        terms = [math.nan if v is None else v * w for v, w in zip(values, weights, strict=True)]
        if not math.isfinite(found := sum(terms)):
            return None
        return 0.0 if abs(found) < 1e-12 * max(map(abs, terms)) else found  # rounding's leftovers

    return entries[0].replace(
        estimate=total([entry.estimate for entry in entries]),
        values=[total(draw) for draw in zip(*(entry.values for entry in entries), strict=True)],
    )


def interval(entry: Resampled) -> Interval | None:
    """The 95 % BCa interval. Its acceleration comes from the resamples' skewness, which spares
    the `rows` calls of a jackknife."""
    values = sorted(value for value in entry.values if value is not None)
    if entry.estimate is None or len(values) < max(2, _LEAST_USABLE * len(entry.values)):
        return None
    if math.isclose(values[0], values[-1], rel_tol=1e-12, abs_tol=1e-15):
        return None  # a point would claim a certainty that no sample gives
    below = statistics.fmean((v < entry.estimate) + (v == entry.estimate) / 2 for v in values)
    bias = _NORMAL.inv_cdf(min(max(below, 0.1), 0.9))
    centre, sd = statistics.mean(values), statistics.pstdev(values)
    skewness = statistics.fmean(((value - centre) / sd) ** 3 for value in values)
    acceleration = min(max(skewness / 6, -0.2), 0.2)

    def bound(share: float) -> float:
        z = bias + _NORMAL.inv_cdf(share)
        return values[round(_NORMAL.cdf(bias + z / (1 - acceleration * z)) * (len(values) - 1))]

    return bound(0.025), bound(0.975)


def why_no_interval(entry: Resampled) -> str | None:
    if interval(entry):
        return None
    failed = entry.values.count(None)
    if len(entry.values) - failed < _LEAST_USABLE * len(entry.values):
        cause = f"`measure` gave no number on {failed} of {len(entry.values)} resamples"
    else:
        cause = "it is the same on every resample"
    return f"`{entry.metric}` has no interval, as {cause}."
