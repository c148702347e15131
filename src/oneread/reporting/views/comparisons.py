"""A comparison's arms against its control: on validation, on the target, and by target unit."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from typing import Any

from oneread.platform.settings import FIRST
from oneread.platform.words import listing, marked
from oneread.protocol import bootstrap, final
from oneread.protocol.declaration import Comparison
from oneread.protocol.events import Evaluated, ReadFile
from oneread.protocol.score import mean_sd
from oneread.protocol.state import State
from oneread.reporting.table import Figure, Table, show, spread
from oneread.reporting.views import attachments, directions, statistics
from oneread.reporting.views.target import resampled

UNITS = "units.csv"
"""What `evaluate` may write for paired tests: a name column, then a column for each metric."""
MOST_UNITS = 100_000

Values = dict[str, dict[Any, dict[str, float]]]
"""Metrics by arm, and then by seed or unit."""

DIFFERENCE = (
    "A difference is the arm's value less the control's (the first row), on the same seed or unit."
)
NOTE = (
    f"{DIFFERENCE} Arrows show which way is better. The interval is a bootstrap, and p is from the "
    "exact sign-flip test, which cannot go below the least p on one side with this many pairs. "
    "Where neither arm varies with the seed, there is no test over seeds; one over the target's "
    f"rows or runs needs `evaluate` to give scores by example, call `bootstrap` or write {UNITS}."
)

_TEST = ("low", "high", "wins", "p_one_sided", "p_two_sided", "smallest_p")


def on_validation(state: State, comparison: Comparison) -> Values:
    values: Values = {arm.name: {} for arm in comparison.arms}
    for result in state.valid(comparison.group):
        values[result.cell.candidate][result.cell.seed] = result.metrics
    return values


def on_target(
    state: State, comparison: Comparison, target: str = FIRST
) -> list[tuple[str, int, Evaluated]]:
    concluded = state.concluded.get(comparison.name)
    return [
        (version.cell.candidate, version.cell.seed, state.evaluations[version.key_on(target)])
        for version in (concluded.versions if concluded else [])
        if version.key_on(target) in state.evaluations
    ]


def table(
    state: State, comparison: Comparison, read: ReadFile, first_release: bool = False
) -> Table:
    """A row for each setting (`on`), metric and arm. The first release also tested over seeds
    that do not vary, and `verify` recomputes its tables."""
    weights = state.declaration.score.weights
    if state.declaration.rule:  # the tables of older studies' releases go by the exact names
        read_metrics = dict.fromkeys(m for r in state.evaluations.values() for m in r.metrics)
        weights = directions.scored(read_metrics, weights) | weights
    aim = partial(directions.aim, weights=weights, higher=comparison.higher)

    def over_seeds(values: Values) -> list[dict[str, Any]]:
        found = contrast(values, aim)
        return found if first_release else [_without_empty_test(row, values) for row in found]

    first = {"on": "validation", "post_selection": False}
    rows = [first | row for row in over_seeds(on_validation(state, comparison))]
    for target in state.declaration.targets:
        if not (evaluated := on_target(state, comparison, target)):
            continue
        by_seed: Values = {arm.name: {} for arm in comparison.arms}
        by_arm = {final.label(state): state.results_on(target)}
        for arm, seed, result in evaluated:
            by_seed[arm][seed] = result.metrics
            by_arm.setdefault(arm, []).append(result)
        settings = {"": over_seeds(by_seed), " units": contrast(_by_unit(by_arm, read), aim)}
        if not first_release:
            settings[" rows"] = _by_row(by_arm, read, aim)
        late = any(result.post_selection for *_, result in evaluated)
        for level, found in settings.items():
            on = f"target{level}" + (f" of {target}" if target else "")
            rows += [{"on": on, "post_selection": late} | row for row in found]
    return Table.of(rows)


def _by_row(
    by_arm: dict[str, list[Evaluated]], read: ReadFile, aim: Callable[[str], float]
) -> list[dict[str, Any]]:
    """From `evaluation.bootstrap`: each arm against the locked model, on the same resamples."""
    (locked, control), *arms = [(arm, resampled(found, read)) for arm, found in by_arm.items()]
    rows: list[dict[str, Any]] = []
    for metric, base in control.items():
        row = {"metric": metric, "better": directions.word(aim(metric))}
        rows.append(row | {"arm": locked, "n": base.rows, "mean": base.estimate, "sd": None})
        for arm, entries in arms:
            if metric in entries and (gap := bootstrap.difference(entries[metric], base)):
                low, high = bootstrap.interval(gap) or (None, None)
                figures = {"n": gap.rows, "mean": entries[metric].estimate, "sd": None}
                paired = {"difference": gap.estimate, "low": low, "high": high}
                rows.append(row | {"arm": arm} | figures | paired)
    return rows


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


def headline(state: State, full: Table, least: int | None = 1) -> dict[str, Table]:
    """The same for a reader, by setting: the scored metrics, and then others that tell the arms
    apart until there are `least`. None takes all of those."""
    groups: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for row in full.rows:
        groups[marked(row["on"], post_selection=row["post_selection"])].append(row)
    found = {}
    for on, rows in groups.items():
        # What is the same for every arm, such as a count of windows, compares nothing.
        moved = [r for r in rows if r.get("difference") or any(r.get("differences", {}).values())]
        metrics = list(dict.fromkeys(row["metric"] for row in moved or rows))
        weights, every = state.declaration.score.weights, [row["metric"] for row in rows]
        scored = list(directions.scored(dict.fromkeys(every), weights))
        ordered = directions.scored_first([*scored, *metrics], weights)
        shown = ordered[: least and max(least, len(scored))]
        made = Table.of([_readable_row(r) for name in shown for r in rows if r["metric"] == name])
        found[on] = Table(made.rows, sorted(made.columns, key=lambda name: name == "note"))
    return found


def assumptions(state: State, comparison: Comparison, shown: Iterable[Table]) -> list[str]:
    """A warning, if the direction of a metric in the tables from `headline` is only assumed."""
    weights = state.declaration.score.penalties | state.declaration.score.weights
    labels = dict.fromkeys(row["metric"] for table in shown for row in table.rows)
    assumed = [
        metric
        for label in labels
        for metric, _, arrow in [label.rpartition("\xa0")]
        if arrow in "↓↑" and not directions.sign(metric, weights, comparison.higher)
    ]
    if not assumed:
        return []
    return [
        f"Nothing says for certain which way {listing(assumed, 5)} is better. Check the arrow, as "
        "the wins and the one-sided p follow it."
    ]


def _readable_row(row: dict[str, Any]) -> dict[str, Any]:
    shown = {
        "metric": f"{row['metric']}\xa0{directions.arrow(row['better'])}",
        "arm": row["arm"],
        "mean ± SD": spread(row["mean"], row["sd"]),
    }
    if "difference" not in row:
        return shown
    if row.get("seeds_vary") is False:
        return shown | {"difference": row["difference"], "note": "no test: seeds do not vary"}
    interval = None if row["low"] is None else Figure(f"{row['low']:.3g} to {row['high']:.3g}")
    shown |= {"difference": row["difference"], "95 % interval": interval}
    if "pairs" not in row:
        return shown
    return shown | {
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


def _by_unit(by_arm: dict[str, list[Evaluated]], read: ReadFile) -> Values:
    """The locked model is the control here, and each arm is its mean over seeds."""
    found: Values = {}
    for arm, results in by_arm.items():
        seen: dict[str, dict[str, list[float]]] = {}
        for result in results:
            for unit, metrics in units(result, read).items():
                for metric, value in metrics.items():
                    seen.setdefault(unit, {}).setdefault(metric, []).append(value)
        if seen or not found:
            found[arm] = {
                unit: {metric: mean_sd(values)[0] for metric, values in metrics.items()}
                for unit, metrics in seen.items()
            }
    return found


def _finite(by_key: Mapping[Hashable, dict[str, float]], metric: str) -> dict[Hashable, float]:
    return {k: m[metric] for k, m in by_key.items() if math.isfinite(m.get(metric, math.nan))}


def _number(text: str) -> float | None:
    try:
        # Sums and differences of anything larger could overflow.
        return value if abs(value := float(text)) < 1e300 else None
    except ValueError:
        return None
