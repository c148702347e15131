"""Two candidates: the settings in which they differ, their metrics, and their curves over seeds."""

import math
from dataclasses import dataclass

from oneread.platform.values import written_settings
from oneread.protocol.events import Accepted
from oneread.protocol.score import summarise, why_left_out
from oneread.reporting.table import Figure, Table, spread
from oneread.reporting.views.study import StudyView

MOST_SEEDS, MOST_CURVES = 12, 4
_MOST_POINTS = 120

Line = list[tuple[int, float]]
"""One seed's steps and values."""


@dataclass(frozen=True)
class Pair:
    names: tuple[str, str]
    seeds: tuple[int, int]
    """How many valid ones each has."""
    settings: dict[str, tuple[str | None, str | None]]
    metrics: dict[str, tuple[Figure | None, Figure | None]]
    curves: dict[str, tuple[list[Line], list[Line]]]
    """By metric, for each candidate's first `MOST_SEEDS` valid seeds."""

    def table(self) -> Table:
        a, b = self.names[0], self.names[1] + " " * (self.names[0] == self.names[1])
        rows = (*self.settings.items(), *self.metrics.items())
        return Table([{"": name, a: left, b: right} for name, (left, right) in rows], ["", a, b])


def of(view: StudyView, first: str, second: str) -> Pair:
    declaration = view.state.declaration
    theirs = (r for r in view.state.accepted() if r.cell.candidate in (first, second))
    valid = [r for r in theirs if why_left_out(r.row, declaration.score) is None]
    results = [[r for r in valid if r.cell.candidate == name] for name in (first, second)]
    a, b = (written_settings(declaration.by_name[name].config) for name in (first, second))
    summaries = [summarise(result.row for result in side) for side in results]
    left, right = ({name: spread(*pair) for name, pair in side.items()} for side in summaries)
    weighted = list(declaration.score.weights)
    metrics = sorted(left | right, key=lambda name: name not in weighted)
    lines = [_lines(view, side[:MOST_SEEDS]) for side in results]
    drawn = sorted(lines[0] | lines[1], key=lambda name: name not in weighted)
    return Pair(
        names=(first, second),
        seeds=(len(results[0]), len(results[1])),
        settings={key: (a.get(key), b.get(key)) for key in a | b if a.get(key) != b.get(key)},
        metrics={name: (left.get(name), right.get(name)) for name in metrics},
        curves={name: (lines[0].get(name, []), lines[1].get(name, [])) for name in drawn},
    )


def _lines(view: StudyView, results: list[Accepted]) -> dict[str, list[Line]]:
    returned = {result.run_id: result.metrics for result in results}
    logged: dict[tuple[str, str], list[tuple[int, float | None]]] = {}
    for run_id, metric, step, value in view.curves(list(returned)) if view.curves else []:
        logged.setdefault((run_id, metric), []).append((step, value))
    found: dict[str, list[Line]] = {}
    for (run_id, metric), points in logged.items():
        if metric in returned[run_id]:  # the result is stored as one more step, which never ran
            points.pop()
        line = [(step, v) for step, v in points if v is not None and math.isfinite(v)]
        if len(line) > 1:
            found.setdefault(metric, []).append(_thinned(line))
    return found


def _thinned(line: Line) -> Line:
    """Both ends, and the lowest and the highest point of each stretch, so that no spike is lost."""
    size, kept = math.ceil(2 * len(line) / _MOST_POINTS), {0, len(line) - 1}
    for start in range(0, len(line), size):
        values = [value for _, value in line[start : start + size]]
        kept |= {start + values.index(min(values)), start + values.index(max(values))}
    return [line[place] for place in sorted(kept)] if len(line) > _MOST_POINTS else line
