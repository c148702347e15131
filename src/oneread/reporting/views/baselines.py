"""The locked model against the compared arms on a target: their table, and who won."""

import math
import statistics
from typing import Any

from oneread.platform.settings import FIRST
from oneread.platform.words import count, marked
from oneread.protocol import bootstrap, final, tails
from oneread.protocol.events import Evaluated, ReadFile
from oneread.protocol.score import mean_sd
from oneread.protocol.state import State
from oneread.reporting.table import Figure, Table, show, spread
from oneread.reporting.views import directions, target

_MOST_METRICS = 3
Arms = dict[str, list[Evaluated]]
"""Each arm's results on one target, by its label."""


def table(state: State) -> Table:
    """The locked model on the first target, and then each compared arm as mean ± SD over its seeds.
    Empty unless an arm has been read there."""
    arms = _arms(state, FIRST)
    if not (arms and (own := final.headline(state.results_on(FIRST)))):
        return Table([], [])
    declaration = state.declaration
    model = f"model, on {declaration.target_name}" if declaration.more_targets else "model"
    ordered = directions.scored_first(own.metrics, declaration.score.weights)
    metrics = [name for name in ordered if name != model][:_MOST_METRICS]
    figures = {m: spread(own.metrics[m], own.sd[m]) if own.sd else own.metrics[m] for m in metrics}
    rows: list[dict[str, Any]] = [{model: final.label(state)} | figures]
    rows += [
        {model: label} | {metric: _figure(state, results, metric) for metric in metrics}
        for label, results in arms.items()
    ]
    return Table.of(rows)


def figures(state: State) -> Table:
    """`table` for a program: a row for each model and metric, with a number in each cell."""
    rows = []
    for label, results in (
        {final.label(state): state.results_on(FIRST)} | _arms(state, FIRST)
    ).items():
        for metric in dict.fromkeys(name for result in results for name in result.metrics):
            values = _finite(results, metric)
            mean, sd = mean_sd(values) if values else (None, None)
            rows.append(
                {"model": label, "metric": metric, "mean": mean, "sd": sd, "n": len(values)}
            )
    return Table.of(rows)


def better_than_locked(state: State) -> str | None:
    """The best arm on the first target, if it beat the locked model there."""
    if contest := _contest(state, FIRST):
        _, sign, own, means = contest
        best = min(means, key=lambda label: sign * means[label])
        if sign * means[best] < sign * own and not math.isclose(means[best], own):
            return best
    return None


def sentence(state: State, key: str, read: ReadFile) -> str | None:
    """Who won on one target, by the metric that leads there. None without a baseline."""
    if not (contest := _contest(state, key)):
        return None
    metric, sign, own, means = contest
    arms, locked = _arms(state, key), state.results_on(key)
    ordered = sorted(means, key=lambda label: (sign or 1) * means[label])
    ends = [
        f"{label} at {_figure(state, arms[label], metric)}"
        for label in dict.fromkeys([ordered[0], ordered[-1]])
    ]
    if not sign:
        return (
            f"On {metric} the baselines have {' up to '.join(ends)}. No winner is named, as "
            f"neither the score nor a comparison's `higher:` says which way {metric} is better."
        )
    best = ordered[0]
    which = f"the best of {count(len(means), 'baseline')}" if len(means) > 1 else "the baseline"
    if math.isclose(means[best], own):
        return f"On {metric} the locked model is level with {which}, {ends[0]}."
    outcome = "beats" if sign * own < sign * means[best] else "loses to"
    gap = abs(own - means[best])
    bounds = _interval(locked, arms[best], metric, read, own > means[best])
    doubt = _doubt(gap, bounds, _finite(locked, metric), _finite(arms[best], metric))
    said = f"On {metric} the locked model {outcome} {which}, {ends[0]}, by {gap:.3g} ({doubt})."
    if state.declaration.final == "best" and len(set(_finite(arms[best], metric))) > 1:
        said += " That sets the winner's best seed against a mean over seeds."
        if twin := next((arm for arm in arms if _is_the_winner(state, arms[arm])), None):
            mean = _figure(state, arms[twin], metric)
            said += f" The winner's own mean is that of {twin}, {mean}."
    return said


def _contest(state: State, key: str) -> tuple[str, int, float, dict[str, float]] | None:
    """The metric; 1 if lower is better, -1 if higher is, and else 0; the locked model's figure;
    and each baseline's mean."""
    arms = {a: found for a, found in _arms(state, key).items() if not _is_the_winner(state, found)}
    own = final.headline(state.results_on(key))
    if not (arms and own):
        return None
    weights = state.declaration.score.weights
    higher = [name for comparison in state.comparisons.values() for name in comparison.higher]
    for metric in directions.scored_first(own.metrics, weights, higher):
        values = {label: _finite(results, metric) for label, results in arms.items()}
        means = {label: mean_sd(found)[0] for label, found in values.items() if found}
        if means and math.isfinite(own.metrics[metric]):
            return metric, directions.sign(metric, weights, higher), own.metrics[metric], means
    return None


def _is_the_winner(state: State, results: list[Evaluated]) -> bool:
    """An arm with the winner's own config, such as an ablation's control, is no baseline."""
    assert state.lock
    winner = state.declaration.by_name[state.lock.version.cell.candidate]
    return state.version_read(results[0].version).cell.inputs == state.declaration.inputs(winner)


def _interval(
    own: list[Evaluated], other: list[Evaluated], metric: str, read: ReadFile, is_larger: bool
) -> bootstrap.Interval | None:
    """That of the gap, where both sides were measured on the same resamples."""
    sides = [target.resampled(results, read).get(metric) for results in (own, other)]
    larger, smaller = sides if is_larger else reversed(sides)
    gap = bootstrap.difference(larger, smaller) if larger and smaller else None
    return bootstrap.interval(gap) if gap else None


def _doubt(
    gap: float, bounds: bootstrap.Interval | None, own: list[float], other: list[float]
) -> str:
    """`own` and `other` are each side's figures by seed."""
    said = "the gap has no interval"
    if bounds:
        said = f"95 % interval {show(bounds[0])} to {show(bounds[1])}, allowing for examples only"
        if bounds[0] <= 0:
            return f"{said}, so the gap may be chance"
    return f"{said}; other seeds could undo the gap" if gap < _seed_margin(own, other) else said


def _seed_margin(own: list[float], other: list[float]) -> float:
    """Half of the 95 % t interval of the gap over seeds, or 0 if no side has two. A side with one
    seed is taken to vary as the other does."""
    varied = [side for side in (own, other) if len(side) > 1]
    if not varied:
        return 0
    variance = sum(
        statistics.variance(side if len(side) > 1 else varied[0]) / len(side)
        for side in (own, other)
    )
    return tails.z_to_t(1.96, min(map(len, varied)) - 1) * math.sqrt(variance)


def _arms(state: State, key: str) -> Arms:
    arms: Arms = {}
    for name, concluded in state.concluded.items():
        for version in concluded.versions:
            if result := state.evaluations.get(version.key_on(key)):
                label = version.cell.candidate
                label = f"{name}: {label}" if len(state.concluded) > 1 else label
                label = marked(label, post_selection=result.post_selection)
                arms.setdefault(label, []).append(result)
    return arms


def _finite(results: list[Evaluated], metric: str) -> list[float]:
    values = (result.metrics.get(metric, math.nan) for result in results)
    return [value for value in values if math.isfinite(value)]


def _figure(state: State, results: list[Evaluated], metric: str) -> Figure | None:
    """It says so where a seed was invalid, gave no number, or has not been read."""
    if not (values := _finite(results, metric)):
        return None
    group = state.version_read(results[0].version).cell.group
    [seeds] = [c.seeds for c in state.comparisons.values() if c.group == group]
    some_only = f" ({len(values)} of {seeds} seeds)" * (len(values) < seeds)
    return Figure(f"{spread(*mean_sd(values))}{some_only}")
