"""Result tables under the reproducibility contract's rules."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from oneread.errors import InputError
from oneread.platform.values import flatten
from oneread.platform.words import nearest
from oneread.protocol.declaration import REFIT, SEARCH, Cell
from oneread.protocol.score import mean_sd
from oneread.protocol.state import State
from oneread.reporting.table import Table, spread
from oneread.reporting.views import results

MACRO = "macro"
APART = ("cohort", "evaluator")
"""Columns whose values are never pooled, whether or not they were asked for."""
LABEL = "label"
FLAGS = {"post_selection": "post-selection", "pilot": "pilot"}
_ADD_COLUMN = "Add that column to `--by`, or name it with `--eval-seed` or `--unit`."

Rows = Sequence[dict[str, Any]]
Key = tuple[Any, ...]


@dataclass(frozen=True)
class Recipe:
    value: str
    by: Sequence[str]
    train_seed: str
    """Empty where each cell has one model."""
    eval_seed: str | None = None
    macro: str | None = None
    unit: str | None = None
    """A column that tells the rows of one evaluation seed apart, such as the episode."""

    @property
    def keys(self) -> list[str]:
        macro = [self.macro] if self.macro else []
        return list(dict.fromkeys([*self.by, *macro]))

    @property
    def seeds(self) -> list[str]:
        return [name for name in (self.train_seed, self.eval_seed, self.unit) if name]


def aggregate(rows: Rows, recipe: Recipe) -> Table:
    """Units are averaged within an evaluation seed and those within a checkpoint; then come the
    mean and sample SD across training seeds."""
    if clash := {"mean", "sd", "n"} & set(recipe.keys):
        raise InputError(f"The table has a column `{clash.pop()}` of its own. Rename yours.")
    added = [name for name in APART if len({row.get(name) for row in rows}) > 1]
    if any(row.get(LABEL) for row in rows):
        added.append(LABEL)
    columns = [*recipe.keys, *(name for name in added if name not in recipe.keys)]
    cells: dict[Key, dict[Key, float | None]] = defaultdict(dict)
    for row in rows:
        cell = cells[tuple(row.get(name) for name in columns)]
        within = [row[name] for name in (recipe.eval_seed, recipe.unit) if name]
        if (place := (row.get(recipe.train_seed), *within)) in cell:
            same = ", ".join(f"{name} {row.get(name)}" for name in columns + recipe.seeds)
            raise InputError(
                f"Two results have {same}, and pooling them would hide what tells them apart.\n"
                + (
                    _ADD_COLUMN
                    if recipe.train_seed
                    else "Name their seeds with `--train-seed COL`."
                )
            )
        cell[place] = row.get(recipe.value)
    by_seed = {key: _per_training_seed(cell) for key, cell in cells.items()}
    if recipe.macro:
        by_seed = _with_macros(by_seed, columns.index(recipe.macro))
    table = []
    for key, seeds in by_seed.items():
        mean, sd = mean_sd(list(seeds.values())) if seeds else (None, None)
        table.append(
            dict(zip(columns, key, strict=True)) | {"mean": mean, "sd": sd, "n": len(seeds)}
        )
    # What is labelled stands after the controlled results, never among them.
    return Table(sorted(table, key=lambda row: bool(row.get(LABEL))), [*columns, "mean", "sd", "n"])


def _per_training_seed(cell: dict[Key, float | None]) -> dict[Any, float]:
    level = {place: value for place, value in cell.items() if value is not None}
    while level and len(next(iter(level))) > 1:
        groups: dict[Key, list[float]] = defaultdict(list)
        for place, value in level.items():
            groups[place[:-1]].append(value)
        level = {place: mean_sd(values)[0] for place, values in groups.items()}
    return {place[0]: value for place, value in level.items()}


def _with_macros(cells: dict[Key, dict[Any, float]], at: int) -> dict[Key, dict[Any, float]]:
    """A macro needs every task, so a training seed that lacks one is left out of it."""
    tasks = list(dict.fromkeys(key[at] for key in cells))
    if MACRO in tasks:
        raise InputError(f"The data already has rows named `{MACRO}`. Remove them.")
    found: dict[Key, dict[Any, float]] = {}
    for before, after in dict.fromkeys((key[:at], key[at + 1 :]) for key in cells):
        per_task = {
            (*before, task, *after): cells.get((*before, task, *after), {}) for task in tasks
        }
        first, *_ = seeds = list(per_task.values())
        whole = [seed for seed in first if all(seed in task for task in seeds)]
        macro = {seed: mean_sd([task[seed] for task in seeds])[0] for seed in whole}
        found |= per_task | {(*before, MACRO, *after): macro}
    return found


def readable(table: Table, value: str, digits: int | None = None) -> Table:
    """With `mean ± SD` in one column, and one number of decimals down it where that is sensible."""
    largest = max((abs(row["mean"] or 0) for row in table.rows), default=0)
    common = 2 if largest >= 10 else 3 if largest >= 1 else 4

    def decimals(mean: float | None, sd: float | None) -> int | None:
        """None leaves it to the row's own figures."""
        if digits is not None:
            return digits
        lost = 0 < abs(mean or 0) < 10 ** (1 - common) or 0 < (sd or 0) < 10**-common / 2
        return common if 0.01 <= largest < 1e6 and not lost else None

    heading = f"{value} (mean ± SD)"
    rows = [
        row
        | {heading: spread(row["mean"], row["sd"], decimals(row["mean"], row["sd"]))}
        | {LABEL: row.get(LABEL) or ""}
        for row in table.rows
    ]
    return Table(rows, [*table.columns[:-3], heading, "n"])


def from_state(state: State, as_released: bool = True) -> Table:
    """Every result of a study, a row for each model and evaluator."""
    rows = []
    groups = {SEARCH: SEARCH, REFIT: REFIT} | {c.group: c.name for c in state.all_comparisons}
    for group, cohort in groups.items():
        late = state.labelled_late.get(cohort, False) if as_released else cohort in state.after_read
        for result, run in zip(state.accepted(group), results.runs(state, group).rows, strict=True):
            place = _result(cohort, "validation", result.cell, result.digests, late)
            rows.append(place | (result.metrics if run["valid"] else {}))
    for key, read in state.evaluations.items():
        version = state.version_read(key)
        cohort = groups[version.cell.group]
        evaluator = f"target {state.declaration.name_of(read.target)}".strip()
        rows.append(
            _result(cohort, evaluator, version.cell, version.digests, read.post_selection)
            | read.metrics
        )
    return Table.of(rows)


def _result(
    cohort: str, evaluator: str, cell: Cell, parts: dict[str, str], late: bool
) -> dict[str, Any]:
    row = {"cohort": cohort, "evaluator": evaluator, "candidate": cell.candidate, "seed": cell.seed}
    return row | {
        LABEL: FLAGS["post_selection"] if late else None,
        "sha256.checkpoint": parts["checkpoint"],
    }


def _with_settings(state: State, results: Table, by: Sequence[str]) -> tuple[Table, list[str]]:
    """A name in `by` that is no column may be a setting. Candidates that share its value keep
    their own rows, since a race gives the better ones more seeds."""
    cohorts = {c.group: c.name for c in state.all_comparisons}
    configs = {
        (cohorts.get(group, group), name): flatten(arm.config)
        for (group, name, _), arm in state.arms.items()
    }
    keys = {name: name.removeprefix("config.") for name in by if name not in results.columns}
    keys = {name: key for name, key in keys.items() if any(key in c for c in configs.values())}
    if not keys:
        return results, list(by)
    values = {
        arm: {name: _hashable(config.get(key)) for name, key in keys.items()}
        for arm, config in configs.items()
    }
    rows = [row | values[row["cohort"], row["candidate"]] for row in results.rows]
    are_apart = len({(arm[0], *map(repr, v.values())) for arm, v in values.items()}) == len(values)
    return Table.of(rows), list(dict.fromkeys(by if are_apart else [*by, "candidate"]))


def _hashable(setting: Any) -> Any:
    return json.dumps(setting) if isinstance(setting, list | dict | bool) else setting


def of_study(state: State, value: str | None, by: Sequence[str] = ()) -> tuple[Table, str]:
    """By default, the score's first metric for each candidate and arm."""
    results = from_state(state, as_released=False)
    value = value or next(iter(state.declaration.score.weights))
    results, by = _with_settings(state, results, by)
    for name in (value, *by):
        if results.rows and name not in results.columns:
            raise InputError(f"The results have no `{name}`. {nearest(name, results.columns)}")
    reported = {(row["cohort"], row["evaluator"]) for row in results.rows if value in row}
    rows = [
        row | {value: row[value] if abs(row.get(value, float("nan"))) < float("inf") else None}
        for row in results.rows
        if (row["cohort"], row["evaluator"]) in reported
    ]
    return aggregate(rows, Recipe(value, by or ["cohort", "evaluator", "candidate"], "seed")), value
