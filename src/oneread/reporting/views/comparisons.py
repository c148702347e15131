"""A comparison's arms against its control: on validation, on the target, and by target unit."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any

from oneread.platform.words import marked
from oneread.protocol.declaration import Comparison
from oneread.protocol.events import Evaluated, ReadFile
from oneread.protocol.score import mean_sd
from oneread.protocol.state import State
from oneread.reporting.table import Figure, Table, show, spread
from oneread.reporting.views import attachments, directions, statistics

UNITS = "units.csv"
"""What `evaluate` may write for paired tests: a name column, then a column for each metric."""
MOST_UNITS = 100_000

Values = dict[str, dict[Any, dict[str, float]]]
"""Metrics by arm, and then by seed or unit."""

NOTE = (
    "A difference is the arm's value less the control's (the first row), on the same seed or unit. "
    "Arrows show which way is better. The interval is a percentile bootstrap, and p is from the "
    "exact sign-flip test, which cannot go below the least p on one side with this many pairs. "
    "Where neither arm varies with the seed, there is no test over seeds; one over the target's "
    f"rows or runs needs `evaluate` to write {UNITS}."
)

_HEADLINES = 2
_TEST = ("low", "high", "wins", "p_one_sided", "p_two_sided", "smallest_p")


def on_validation(state: State, comparison: Comparison) -> Values:
    values: Values = {arm.name: {} for arm in comparison.arms}
    for result in state.valid(comparison.group):
        values[result.cell.candidate][result.cell.seed] = result.metrics
    return values


def on_target(state: State, comparison: Comparison) -> list[tuple[str, int, Evaluated]]:
    concluded = state.concluded.get(comparison.name)
    return [
        (version.cell.candidate, version.cell.seed, state.evaluations[version.key])
        for version in (concluded.versions if concluded else [])
        if version.key in state.evaluations
    ]


def table(
    state: State, comparison: Comparison, read: ReadFile, first_release: bool = False
) -> Table:
    """A row for each setting (`on`), metric and arm. The first release also tested over seeds
    that do not vary, and `verify` recomputes its tables."""
    settings = {"validation": on_validation(state, comparison)}
    evaluated = on_target(state, comparison)
    if evaluated:
        settings["target"] = {arm.name: {} for arm in comparison.arms}
        for arm, seed, result in evaluated:
            settings["target"][arm][seed] = result.metrics
        settings["target units"] = _by_unit(state, evaluated, read)
    late = any(result.post_selection for *_, result in evaluated)
    aim = partial(directions.aim, weights=state.declaration.score.weights, higher=comparison.higher)
    rows = []
    for on, values in settings.items():
        found = contrast(values, aim)
        if on != "target units" and not first_release:
            found = [_without_empty_test(row, values) for row in found]
        rows += [{"on": on, "post_selection": late and on != "validation"} | row for row in found]
    return Table.of(rows)


def _without_empty_test(row: dict[str, Any], values: Values) -> dict[str, Any]:
    """Five seeds of two deterministic models are one observation, and not five wins."""
    if row.get("pairs", 0) < 2:
        return row
    for arm in (next(iter(values)), row["arm"]):
        series = [values[arm][seed][row["metric"]] for seed in row["differences"]]
        if not math.isclose(min(series), max(series), rel_tol=1e-12):
            return row
    # Between equal arms the figures claim nothing, and programs have always found them there.
    dropped = dict.fromkeys(_TEST) if row["difference"] else {}
    return row | dropped | {"seeds_vary": False}


def contrast(
    values: Values, aim: Callable[[str], float] = lambda _: directions.LOWER
) -> list[dict[str, Any]]:
    """Every arm against the first, on the seeds or units where both have a finite value."""
    metrics = dict.fromkeys(m for arm in values.values() for one in arm.values() for m in one)
    rows = []
    for metric in metrics:
        series = {arm: _finite(points, metric) for arm, points in values.items()}
        first, control = next(iter(series.items()))
        for arm, points in series.items():
            mean, sd = mean_sd(list(points.values())) if points else (None, None)
            row = {"metric": metric, "better": directions.word(aim(metric)), "arm": arm}
            full: dict[str, Any] = row | {"n": len(points), "mean": mean, "sd": sd}
            shared = [key for key in points if key in control]
            if arm != first and shared:
                pairs = [points[key] for key in shared], [control[key] for key in shared]
                test = statistics.paired(*pairs, aim(metric))
                low, high = test.interval or (None, None)
                full |= {
                    "differences": dict(zip(shared, test.differences, strict=True)),
                    "difference": test.mean,
                    "low": low,
                    "high": high,
                    "wins": test.wins,
                    "pairs": len(shared),
                    "p_one_sided": test.p_one_sided,
                    "p_two_sided": test.p_two_sided,
                    "smallest_p": test.smallest_p,
                }
            rows.append(full)
    return rows


def headline(state: State, full: Table, every_metric: bool = False) -> dict[str, Table]:
    """The same for a reader, by setting: by default only the metrics that lead each one."""
    groups: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for row in full.rows:
        groups[marked(row["on"], post_selection=row["post_selection"])].append(row)
    found = {}
    for on, rows in groups.items():
        # What is the same for every arm, such as a count of windows, compares nothing.
        moved = [row for row in rows if any((row.get("differences") or {}).values())]
        metrics = list(dict.fromkeys(row["metric"] for row in moved or rows))
        weighted = [name for name in state.declaration.score.weights if name in metrics]
        shown = list(dict.fromkeys(weighted + metrics))[: None if every_metric else _HEADLINES]
        made = Table.of([_readable_row(r) for name in shown for r in rows if r["metric"] == name])
        found[on] = Table(made.rows, sorted(made.columns, key=lambda name: name == "note"))
    return found


def _readable_row(row: dict[str, Any]) -> dict[str, Any]:
    shown = {
        "metric": f"{row['metric']}\xa0{directions.arrow(row['better'])}",
        "arm": row["arm"],
        "mean ± SD": spread(row["mean"], row["sd"]),
    }
    if "pairs" not in row:
        return shown
    if row.get("seeds_vary") is False:
        return shown | {"difference": row["difference"], "note": "no test: seeds do not vary"}
    return shown | {
        "difference": row["difference"],
        "95 % interval": row["low"]
        if row["low"] is None
        else Figure(f"{row['low']:.3g} to {row['high']:.3g}"),
        "wins": Figure(f"{row['wins']} of {row['pairs']}"),
        "p (one, two sides)": Figure(f"{show(row['p_one_sided'])}, {show(row['p_two_sided'])}"),
        "least p": row["smallest_p"],
    }


def units(result: Evaluated, read: ReadFile) -> dict[str, dict[str, float]]:
    if UNITS not in result.files:
        return {}
    try:
        header, *lines = attachments.rows(result, UNITS, read)
    except attachments.Unusable:
        return {}
    # A column's name goes into tables that are written as CSV and read again.
    if len(lines) > MOST_UNITS or any(len(name) > 1000 or "\r" in name for name in header):
        return {}
    return {
        line[0]: {
            name: value
            for name, value in zip(header[1:], map(_number, line[1:]), strict=False)
            if value is not None
        }
        for line in lines
    }


def _by_unit(state: State, evaluated: list[tuple[str, int, Evaluated]], read: ReadFile) -> Values:
    """The locked model is the control here, and each arm is its mean over seeds."""
    assert state.lock and state.result
    seen: dict[str, dict[str, dict[str, list[float]]]] = {}
    for arm, _, result in evaluated:
        for unit, metrics in units(result, read).items():
            for metric, value in metrics.items():
                seen.setdefault(arm, {}).setdefault(unit, {}).setdefault(metric, []).append(value)
    means = {
        arm: {
            unit: {m: mean_sd(v)[0] for m, v in metrics.items()}
            for unit, metrics in by_unit.items()
        }
        for arm, by_unit in seen.items()
    }
    return {f"locked ({state.lock.version.cell})": units(state.result, read)} | means


def _finite(by_key: Mapping[Hashable, dict[str, float]], metric: str) -> dict[Hashable, float]:
    return {k: m[metric] for k, m in by_key.items() if math.isfinite(m.get(metric, math.nan))}


def _number(text: str) -> float | None:
    try:
        # Sums and differences of anything larger could overflow.
        return value if abs(value := float(text)) < 1e300 else None
    except ValueError:
        return None
