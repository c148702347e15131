"""Cutting one table into a source and a target, by a rule that is written down beside them."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from oneread.errors import InputError
from oneread.platform import digests, disk
from oneread.platform.disk import write_atomically
from oneread.platform.words import folded
from oneread.training.tabular.dates import parse_stamps
from oneread.training.tabular.first_row import is_column_name, is_surely_header
from oneread.training.tabular.header import Wanted
from oneread.training.tabular.origin import Origin
from oneread.training.tabular.table import Table, read_table

_ROW_NAMES = ("", "Unnamed: 0")
_NO_FRACTION = re.compile(r"(?<=\d)[.,]00?$")


@dataclass(frozen=True)
class Rule:
    """Which rows are held out: those with one of `values` in `column`, those from `after` on in
    `time`, or a seeded `share` of the values of `group` (or of the rows)."""

    column: str | None = None
    values: list[str] | None = None
    time: str | None = None
    after: str | None = None
    group: str | None = None
    share: float | None = None
    seed: int | None = None
    day_first: bool | None = None

    def __post_init__(self) -> None:
        given = {name for name, value in asdict(self).items() if value not in (None, [])}
        shared = "share" in given and given <= {"share", "group", "seed"}
        timed = given - {"day_first"} == {"time", "after"}
        if not (shared or timed or given == {"column", "values"}):
            raise InputError(
                "Give one rule: `--column COL --value V`, `--time COL --after T`, or "
                "`--share 0.2` with or without `--group COL` and `--seed N`."
            )
        if self.share is not None and not 0 < self.share < 1:
            raise InputError(f"`--share` is a fraction between 0 and 1, not {self.share}.")


def split(
    path: Path,
    rule: Rule,
    folder: Path,
    *,
    encoding: str | None = None,
    names: Sequence[str] = (),
    has_header: bool = False,
) -> dict[str, Any]:
    """Write NAME.source.EXT, NAME.target.EXT and NAME.split.json; return the last one's content.

    `names` are the columns of a file without a header. `has_header` settles a doubtful first row.
    """
    if names and has_header:
        raise InputError("`--names` is for a file without a header. Leave out `--header`.")
    column = rule.column or rule.time or rule.group
    wanted = Wanted([column] if column else [], is_log=False, header=names, encoding=encoding)
    table = read_table(Origin(path, str(path)), wanted)
    # A hint may quote the header, but from here on a cell may be the target's.
    table = replace(table, origin=replace(table.origin, secret=True))
    if names and table.parquet is not None:
        raise table.origin.error("Parquet has its own column names. Leave out `--names`.")
    if not names and table.parquet is None:
        _check_header(table, column, has_header)
    if table.ends_in_total():
        raise table.origin.error(
            "this row sums up the others, those of both sides. Remove it.", table.lines[-1]
        )
    held = (
        _by_value(table, rule)
        if rule.column
        else _by_time(table, rule)
        if rule.time
        else _by_share(table, rule)
    )
    if all(held) or not any(held):
        side = "source" if all(held) else "target"
        raise InputError(f"That rule leaves the {side} without rows. Nothing was written.")
    stem = Path(path.name.removesuffix(".gz")).stem
    note: dict[str, Any] = {
        "rule": {key: value for key, value in asdict(rule).items() if value not in (None, [])},
        "input": {"file": path.name, "sha256": disk.file_digest(path), "rows": len(held)},
    }
    if table.units_rows:
        note["input"]["units_rows"] = table.units_rows
    if rule.share:
        note["rule"]["seed"] = rule.seed or 0
    files = {}
    for side, kept in [("source", [not flag for flag in held]), ("target", held)]:
        name = f"{stem}.{side}.{table.extension}"
        files[name] = table.to_bytes(kept)
        note[side] = {"file": name, "sha256": digests.of_bytes(files[name]), "rows": sum(kept)}
    files[f"{stem}.split.json"] = (json.dumps(note, indent=2) + "\n").encode()
    for name, content in files.items():
        if (folder / name).exists() and (folder / name).read_bytes() != content:
            raise InputError(
                f"{folder / name} is there from another split, and trying splits until one suits "
                "is a way of tuning on the target.\n"
                "If you mean to, name another folder with `--out`."
            )
    for name, content in files.items():
        write_atomically(folder / name, content)
    return note


def _check_header(table: Table, column: str | None, has_header: bool) -> None:
    """The header goes to both sides, so it must not be a row of data."""
    is_named = column and is_column_name(table.header[table.position(column)], table.texts(column))
    if (has_header or is_named) and not table.has_rows_above:
        return
    if is_surely_header(table.header, table.records):
        return
    if table.has_rows_above:
        raise table.origin.error(
            "it is not clear which row is the header, and a row of data might be copied to both "
            "sides. Make it the first row, with a heading for every column (row names too), or "
            "if there is no header, name the columns with `--names A,B,C`."
        )
    raise table.origin.error(
        "it may have no header, and its first row would be copied to both sides. Pass "
        "`--header` if that row names the columns, or name them with `--names A,B,C`."
    )


def _by_value(table: Table, rule: Rule) -> list[bool]:
    assert rule.column and rule.values
    cells, wanted = list(map(_label, table.texts(rule.column))), set(map(_label, rule.values))
    if absent := [value for value in rule.values if _label(value) not in set(cells)]:
        raise InputError(
            f"No row has `{absent[0]}` in the column `{rule.column}`. Check the spelling."
        )
    return [cell in wanted for cell in cells]


def _by_time(table: Table, rule: Rule) -> list[bool]:
    assert rule.time and rule.after
    try:
        start = float(rule.after)
    except ValueError:
        return _by_date(table, rule.time, rule.after, rule.day_first)
    times = np.array(table.numbers(rule.time), float)
    if np.isnan(times).any():
        line = table.lines[np.isnan(times).argmax()]
        raise table.origin.error("the time is missing. Fill it in.", line, rule.time)
    return list(map(bool, times >= start))


def _by_date(table: Table, column: str, after: str, day_first: bool | None) -> list[bool]:
    start, stamps = (parse_stamps(pa.array(t), day_first) for t in ([after], table.texts(column)))
    if not start.dated[0] or np.isnan([*start.seconds.values()]).all():
        raise InputError(f"`--after {after}` is neither a number nor a date like 2024-03-31.")
    comparable = stamps.dated & (stamps.zoned == start.zoned[0])
    outcomes, first_faults = [], []
    for order, seconds in stamps.seconds.items():
        if (faults := np.isnan(seconds - start.seconds[order]) | ~comparable).any():
            first_faults.append(faults.argmax())
        else:
            outcomes.append(seconds >= start.seconds[order][0])
    if not outcomes:
        raise table.origin.error(
            f"the time cannot be compared with {after}. Write all times as dates like 2024-03-31 "
            "18:00, all with a zone or all without.",
            table.lines[max(first_faults)],
            column,
        )
    if (differs := outcomes[0] != outcomes[-1]).any():
        raise table.origin.error(
            "the dates can be read in two orders. Pass `--day-first` or `--month-first`.",
            table.lines[differs.argmax()],
            column,
        )
    return list(map(bool, outcomes[0]))


def _by_share(table: Table, rule: Rule) -> list[bool]:
    """Groups are ordered by a seeded hash, so the order of the rows and the Python do not matter.
    Without a group column, equal rows go together."""
    assert rule.share
    if rule.group:
        names = table.texts(rule.group)
        keys = list(map(_label, names))
    else:
        # R and pandas number the rows in a column without a heading. That makes no row another.
        start = 1 if table.header[0] in _ROW_NAMES and len(table.header) > 1 else 0
        names = ["\t".join(row) for row in table.rows()]
        keys = ["\t".join(map(_label, row[start:])) for row in table.rows()]
    if "" in names:
        line = table.lines[names.index("")]
        raise table.origin.error(f"`{rule.group}` is empty. Give it a group.", line)
    # A recorded rule must give the same split again, so what is hashed stays as it is.
    hashed: dict[str, str] = {}
    for key, name in zip(keys, names, strict=True):
        spelling = folded(name).removesuffix(".0")
        hashed[key] = min(hashed.get(key, spelling), spelling)
    groups = sorted(hashed, key=lambda key: digests.of_bytes(f"{rule.seed or 0}/{hashed[key]}"))
    held = set(groups[: max(1, round(rule.share * len(groups)))])
    return [key in held for key in keys]


def _label(text: str) -> str:
    """`Site A` and `site a`, or `7`, `7.0` and `7,00`, must not end up on different sides."""
    return _NO_FRACTION.sub("", folded(text))
