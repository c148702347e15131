"""Which side of a split each row goes to, whatever the format that the rows came in."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from oneread.errors import InputError
from oneread.platform.words import folded
from oneread.steps.tables import drawing
from oneread.training.tabular.dates import parse_stamps
from oneread.training.tabular.origin import Origin
from oneread.training.tabular.table import Table

_ROW_NAMES = ("", "Unnamed: 0")
_PARQUET_INDEX = re.compile(r"__index_level_\d+__")
_NO_FRACTION = re.compile(r"(?<=\d)[.,]00?$")


@dataclass(frozen=True)
class Rule:
    """Which rows are held out: those with one of `values` in `column`, those from `after` on in
    `time`, or a seeded `share` of the values of `group` (or of the rows).

    `validation` is a further share, taken from the rows that remain. `stratify` names a column of
    classes, and a random share then has the same mix of classes as the rows it is drawn from.
    """

    column: str | None = None
    values: list[str] | None = None
    time: str | None = None
    after: str | None = None
    group: str | None = None
    share: float | None = None
    seed: int | None = None
    day_first: bool | None = None
    stratify: str | None = None
    validation: float | None = None

    def __post_init__(self) -> None:
        given = set(self.given) - {"validation"}
        without_draw = given - {"group", "stratify", "seed"}
        by_value = (without_draw if self.validation else given) == {"column", "values"}
        by_time = given - {"day_first"} == {"time", "after"}
        if not (by_value or by_time or without_draw == {"share"}):
            raise InputError(
                "Give one rule: `--column COL --value V`, `--time COL --after T`, or "
                "`--share 0.2`.\n`--group`, `--stratify` and `--seed` are for rows that are drawn "
                "at random: by `--share`, or by `--validation` beside `--column`."
            )
        for name, share in [("share", self.share), ("validation", self.validation)]:
            if share is not None and not 0 < share < 1:
                raise InputError(f"`{name}` is a fraction between 0 and 1, not {share}.")
        if (self.share or 0) + (self.validation or 0) >= 1:
            raise InputError(
                f"`share` {self.share} and `validation` {self.validation} leave nothing to train "
                "on. Both are fractions of the whole."
            )

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value not in (None, [])}

    @property
    def columns(self) -> list[str]:
        names = (self.column, self.time, self.group, self.stratify)
        return list(dict.fromkeys(name for name in names if name))

    @property
    def sides(self) -> list[str]:
        return ["source", "validation", "target"] if self.validation else ["source", "target"]

    @property
    def is_random(self) -> bool:
        return bool(self.share or (self.column and self.validation))


@dataclass(frozen=True)
class NamedRows(Origin):
    """An origin whose rows have names in place of line numbers."""

    rows: Sequence[object] = ()

    def error(self, problem: str, line: int | None = None, column: str | None = None) -> InputError:
        place = f"{self.name}, {self.rows[line - 1]}" if line else self.name
        return Origin(self.path, place).error(problem, None, column)


Ties = Mapping[str, Sequence[str]]
"""By the reason for it, a key for each row. Rows that share a key must stay on one side."""


def assign(table: Table, rule: Rule, ties: Ties | None = None) -> list[str]:
    """The side of each row. Without `ties`, the rows that must stay together are the equal ones."""
    keys = dict(ties or {})
    # A recorded rule must give the same split again, so the names that are hashed stay as they are.
    names = next(iter(keys.values()), ())
    if rule.group:
        names = table.texts(rule.group)
        if "" in names:
            line = table.lines[names.index("")]
            raise table.origin.error(f"`{rule.group}` is empty. Give it a group.", line)
        keys[f"the same `{rule.group}`"] = list(map(label, names))
    elif rule.is_random and not keys:
        names, keys["the same cells"] = _contents(table)

    sides = np.full(len(table.lines), "source", object)
    if rule.column:
        sides[_by_value(table, rule)] = "target"
    elif rule.time:
        _cut_by_time(table, rule, sides)
    _require_together(table, keys, sides)
    if rule.is_random:
        spellings = [folded(name).removesuffix(".0") for name in names]
        units = drawing.units(spellings, list(keys.values()), rule.seed or 0)
        classes = np.array(_classes(table, rule)) if rule.stratify else None
        for side, share in [("target", rule.share), ("validation", rule.validation)]:
            if share:
                _draw(table, rule, units, classes, sides, side, share)
    if empty := [side for side in rule.sides if side not in sides]:
        raise InputError(f"That rule leaves the {empty[-1]} without rows. Nothing was written.")
    return list(sides)


def lacking_classes(table: Table, rule: Rule, sides: Sequence[str]) -> list[str]:
    """A warning for each side of a stratified split that some class did not reach."""
    if not rule.stratify:
        return []
    classes = _classes(table, rule)
    total = len(set(classes))
    found = {side: len(set(compress(classes, (s == side for s in sides)))) for side in rule.sides}
    return [
        f"The {side} has only {number} of the {total} classes in `{rule.stratify}`."
        for side, number in found.items()
        if number < total
    ]


def label(text: str) -> str:
    """`Site A` and `site a`, or `7`, `7.0` and `7,00`, must not end up on different sides."""
    return _NO_FRACTION.sub("", folded(text))


def _classes(table: Table, rule: Rule) -> list[str]:
    assert rule.stratify
    return list(map(label, table.texts(rule.stratify)))


def _contents(table: Table) -> tuple[list[str], list[str]]:
    """Each row as it is written, and as it is compared. R and pandas number the rows in a column
    of their own, which does not make two equal rows different."""
    counts = [not _PARQUET_INDEX.fullmatch(name) for name in table.header]
    counts[0] = table.header[0] not in _ROW_NAMES or len(counts) == 1
    written, compared = [], []
    for row in table.rows():
        written.append("\t".join(row))
        compared.append("\t".join(map(label, compress(row, counts))))
    return written, compared


def _require_together(table: Table, ties: Ties, sides: NDArray[Any]) -> None:
    for reason, keys in ties.items():
        held = set(compress(keys, sides == "target"))
        for line, key, side in zip(table.lines, keys, sides, strict=True):
            if side != "target" and key in held:
                raise table.origin.error(
                    f"it would stay in the source, and the target has one with {reason}. Remove "
                    "one of the two, or use `--share`, which keeps them on one side.",
                    line,
                )


def _draw(
    table: Table,
    rule: Rule,
    units: NDArray[np.int64],
    classes: NDArray[Any] | None,
    sides: NDArray[Any],
    side: str,
    share: float,
) -> None:
    """Move `share` of all the units from the source to `side`."""
    free = np.flatnonzero(sides == "source")
    left = np.unique(units[free])
    wanted = max(1, round(share * len(np.unique(units))))
    if classes is None or wanted >= len(left):
        drawn = left[:wanted]
    else:
        what = "group" if rule.group else "distinct row"
        if (alone := drawing.lone_row(units[free], classes[free])) is not None:
            raise table.origin.error(
                f"its class is in only one {what} of those left for the {side}, so it cannot be "
                "on every side. Merge rare classes, put a measurement into bins, or do not "
                "stratify.",
                table.lines[free[alone]],
                rule.stratify,
            )
        if min(wanted, len(left) - wanted) < (least := drawing.fewest(units[free], classes[free])):
            raise table.origin.error(
                f"{wanted} of {len(left)} {what}s would go to the {side}, and each side needs "
                f"{least}, one for each class. Change the share, or do not stratify.",
                column=rule.stratify,
            )
        drawn = drawing.stratified(units[free], classes[free], wanted, rule.seed or 0)
    sides[np.isin(units, drawn)] = side


def _by_value(table: Table, rule: Rule) -> list[bool]:
    assert rule.column and rule.values
    cells, wanted = list(map(label, table.texts(rule.column))), set(map(label, rule.values))
    if absent := [value for value in rule.values if label(value) not in set(cells)]:
        raise InputError(
            f"No row has `{absent[0]}` in the column `{rule.column}`. Check the spelling."
        )
    return [cell in wanted for cell in cells]


def _cut_by_time(table: Table, rule: Rule, sides: NDArray[Any]) -> None:
    """The validation rows are the last before the target's, so that no model trains on a time
    after one that it is scored on."""
    cuts = []
    for times, start in _times(table, rule):
        cut = np.where(times >= start, "target", sides)
        if rule.validation and len(earlier := np.sort(times[times < start])):
            first = earlier[-max(1, round(rule.validation * len(times))) :][0]
            cut[(first <= times) & (times < start)] = "validation"
        cuts.append(cut)
    if (differs := cuts[0] != cuts[-1]).any():
        raise table.origin.error(
            "the dates can be read in two orders. Pass `--day-first` or `--month-first`.",
            table.lines[differs.argmax()],
            rule.time,
        )
    sides[:] = cuts[0]


def _times(table: Table, rule: Rule) -> list[tuple[NDArray[np.float64], float]]:
    """The rows' times and the first one to hold out, for each way in which they can be read."""
    assert rule.time and rule.after
    try:
        start = float(rule.after)
    except ValueError:
        return _dates(table, rule.time, rule.after, rule.day_first)
    times = np.array(table.numbers(rule.time), float)
    if np.isnan(times).any():
        line = table.lines[np.isnan(times).argmax()]
        raise table.origin.error("the time is missing. Fill it in.", line, rule.time)
    return [(times, start)]


def _dates(
    table: Table, column: str, after: str, day_first: bool | None
) -> list[tuple[NDArray[np.float64], float]]:
    start, stamps = (parse_stamps(pa.array(t), day_first) for t in ([after], table.texts(column)))
    if not start.dated[0] or np.isnan([*start.seconds.values()]).all():
        raise InputError(f"`--after {after}` is neither a number nor a date like 2024-03-31.")
    comparable = stamps.dated & (stamps.zoned == start.zoned[0])
    readings, first_faults = [], []
    for order, seconds in stamps.seconds.items():
        if (faults := np.isnan(seconds - start.seconds[order]) | ~comparable).any():
            first_faults.append(faults.argmax())
        else:
            readings.append((seconds, start.seconds[order][0]))
    if not readings:
        raise table.origin.error(
            f"the time cannot be compared with {after}. Write all times as dates like 2024-03-31 "
            "18:00, all with a zone or all without.",
            table.lines[max(first_faults)],
            column,
        )
    return readings
