"""The score against each setting that the search varied, those that move it most first.

Each setting is taken alone, over whatever values the others had. Medians are compared, so that a
few runs that diverged do not decide the order.
"""

import json
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from oneread.protocol.state import State
from oneread.reporting.table import Table, show, show_setting
from oneread.reporting.views import standings
from oneread.reporting.views.standings import Place

_LEAST_SCORES = 4
_MOST_NUMBERS = 8
"""A numeric setting with more values than this is cut into ranges."""
_MOST_RANGES, _LEAST_IN_A_RANGE = 4, 4
_MOST_LEVELS = 20
_UNSET = object()


@dataclass(frozen=True)
class Level:
    """One value of a setting, or a range of its values."""

    label: str
    scores: list[float]
    """In ascending order."""

    @property
    def median(self) -> float:
        low, high = statistics.median_low(self.scores), statistics.median_high(self.scores)
        return low / 2 + high / 2


@dataclass(frozen=True)
class Effect:
    setting: str
    levels: list[Level]
    best: Level
    worst: Level
    points: list[tuple[float, float]]
    """Each value with its score, where the levels are ranges."""

    @property
    def size(self) -> float:
        return abs(self.best.median - self.worst.median)


@dataclass(frozen=True)
class Effects:
    metric: str | None
    """None for the composite of the first round, which ranks all candidates on one scale."""
    unit: str
    """What has a score: a candidate or a trial."""
    count: int
    effects: list[Effect]

    def table(self) -> Table:
        rows = [
            {
                "setting": effect.setting,
                f"moves {self.metric or 'the composite'} by": effect.size,
                "best at": effect.best.label if effect.size else None,
                "median there": effect.best.median,
                "worst at": effect.worst.label if effect.size else None,
            }
            for effect in self.effects
        ]
        return Table.of(rows)


def of(state: State, places: Sequence[Place]) -> Effects | None:
    """Of a tuning's complete trials, or else of the ranked candidates. None with too few."""
    declaration, metric = state.declaration, standings.sole_metric(state)
    if declaration.tuning:
        metric, unit = declaration.tuning.metric, "trial"
        scored = [(t.values, t.objective) for t in state.trials if t.objective is not None]
    else:
        first = state.rounds[0].standings if state.rounds and not metric else None
        scores = {s.candidate: s.composite for s in first or []} or {
            place.candidate: place.mean(metric) for place in places if place.standing
        }
        unit = "candidate"
        scored = [(c.settings, scores[c.name]) for c in declaration.candidates if c.name in scores]
    if len(scored) < _LEAST_SCORES:
        return None
    sign = -1 if metric and declaration.score.weights[metric] < 0 else 1
    values = [score for _, score in scored]
    columns = _varied([settings for settings, _ in scored])
    found = filter(None, (_effect(name, column, values, sign) for name, column in columns))
    effects = sorted(found, key=lambda effect: -effect.size)
    return Effects(metric, unit, len(scored), effects) if effects else None


def _varied(configs: list[Any], prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    """By dotted key, each setting that differs among the configs, with its value in each."""
    first, differing = configs[0], dict[str, None]()
    for config in configs:
        # Comparing whole mappings is many times faster than comparing each key.
        if config | differing != first | differing:
            keys = (k for k in first | config if first.get(k, _UNSET) != config.get(k, _UNSET))
            differing |= dict.fromkeys(keys)
    for key in differing:
        column = [config.get(key, _UNSET) for config in configs]
        if all(value is _UNSET or isinstance(value, dict) for value in column):
            yield from _varied([{} if v is _UNSET else v for v in column], f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", column


def _effect(setting: str, values: list[Any], scores: list[float], sign: int) -> Effect | None:
    """None for a setting with too many values to compare, such as a path for each candidate."""
    pairs, points = list(zip(values, scores, strict=True)), []
    numeric = [pair for pair in pairs if type(pair[0]) in (int, float) and abs(pair[0]) < 1e300]
    numeric.sort(key=lambda pair: pair[0])
    if len(numeric) == len(pairs) and _is_scattered(values):
        levels, points = _ranges(numeric), numeric
    else:
        levels = _levels(numeric if len(numeric) == len(pairs) else pairs)
    if not 1 < len(levels) <= _MOST_LEVELS:
        return None
    ordered = sorted(levels, key=lambda level: sign * level.median)
    return Effect(setting, levels, ordered[0], ordered[-1], points)


def _is_scattered(numbers: list[float]) -> bool:
    """Whether there are too many values, or so few scores for some that a median means little.
    A grid has the same number of scores for each value, and is shown as it was declared."""
    counts = Counter(numbers).values()
    is_thin = len(counts) > _MOST_RANGES and min(counts) < min(max(counts), _LEAST_IN_A_RANGE)
    return len(counts) > _MOST_NUMBERS or (is_thin and len(numbers) >= 4 * _LEAST_IN_A_RANGE)


def _levels(pairs: list[tuple[Any, float]]) -> list[Level]:
    groups: dict[str, list[float]] = {}
    for value, score in pairs:
        written = "not set" if value is _UNSET else json.dumps(value, ensure_ascii=False)
        groups.setdefault(written, []).append(score)
    short = [show_setting(written).strip('"') or written for written in groups]
    labels = short if len(set(short)) == len(short) else list(groups)
    return [Level(a, sorted(b)) for a, b in zip(labels, groups.values(), strict=True)]


def _ranges(ascending: list[tuple[float, float]]) -> list[Level]:
    """Of about equal counts. Equal values stay together."""
    size = len(ascending) / min(_MOST_RANGES, len(ascending) // _LEAST_IN_A_RANGE)
    groups: list[list[tuple[float, float]]] = [[]]
    for number, pair in enumerate(ascending):
        if number >= size * len(groups) and pair[0] != ascending[number - 1][0]:
            groups.append([])
        groups[-1].append(pair)
    return [
        Level(
            " to ".join(dict.fromkeys([show(group[0][0]), show(group[-1][0])])),
            sorted(score for _, score in group),
        )
        for group in groups
    ]
