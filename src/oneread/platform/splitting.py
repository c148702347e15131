"""Cutting one table into a source and a target, by a rule that is written down beside them."""

import csv
import io
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import datetime
from itertools import compress
from pathlib import Path
from typing import Any

from oneread.errors import InputError
from oneread.platform import csv_file, digests, disk
from oneread.platform.csv_file import Sheet
from oneread.platform.disk import write_atomically
from oneread.platform.words import folded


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

    def __post_init__(self) -> None:
        given = {name for name, value in asdict(self).items() if value not in (None, [])}
        shared = "share" in given and given <= {"share", "group", "seed"}
        if not shared and given not in ({"column", "values"}, {"time", "after"}):
            raise InputError(
                "Give one rule: `--column COL --value V`, `--time COL --after T`, or "
                "`--share 0.2` with or without `--group COL` and `--seed N`."
            )
        if self.share is not None and not 0 < self.share < 1:
            raise InputError(f"`--share` is a fraction between 0 and 1, not {self.share}.")


def split(path: Path, rule: Rule, folder: Path) -> dict[str, Any]:
    """Write NAME.source.EXT, NAME.target.EXT and NAME.split.json; return the last one's content."""
    sheet, extension, part = _read(path, rule.column or rule.time or rule.group)
    held = (
        _by_value(sheet, rule)
        if rule.column
        else _by_time(sheet, rule)
        if rule.time
        else _by_share(sheet, rule)
    )
    if all(held) or not any(held):
        side = "source" if all(held) else "target"
        raise InputError(f"That rule leaves the {side} without rows. Nothing was written.")
    stem = Path(path.name.removesuffix(".gz")).stem
    note: dict[str, Any] = {
        "rule": {key: value for key, value in asdict(rule).items() if value not in (None, [])},
        "input": {"file": path.name, "sha256": disk.file_digest(path), "rows": len(held)},
    }
    if rule.share:
        note["rule"]["seed"] = rule.seed or 0
    files = {}
    for side, kept in [("source", [not flag for flag in held]), ("target", held)]:
        name = f"{stem}.{side}.{extension}"
        files[name] = part(kept)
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


def _read(path: Path, column: str | None) -> tuple[Sheet, str, Callable[[list[bool]], bytes]]:
    """The cells, the parts' extension, and a function that writes the flagged rows."""
    if _is_parquet(path):
        from oneread.platform.parquet_file import ParquetFile  # a CSV need not wait for pyarrow

        file = ParquetFile(path)
        return file.sheet(column), "parquet", file.part
    sheet = csv_file.read(path, [column] if column else [])

    def part(kept: list[bool]) -> bytes:
        buffer = io.StringIO()
        writer = csv.writer(buffer, delimiter=sheet.delimiter, lineterminator="\n")
        writer.writerows([sheet.header, *compress(sheet.rows, kept)])
        return buffer.getvalue().encode()

    return sheet, "tsv" if sheet.delimiter == "\t" else "csv", part


def _is_parquet(path: Path) -> bool:
    """`PAR1` could be a column's name too, but no text goes on with the first page's 0x15."""
    try:
        with path.open("rb") as file:
            return file.read(5) == b"PAR1\x15"
    except OSError:
        return False


def _by_value(sheet: Sheet, rule: Rule) -> list[bool]:
    assert rule.column and rule.values
    cells, wanted = list(map(_label, sheet.texts(rule.column))), set(map(_label, rule.values))
    if absent := [value for value in rule.values if _label(value) not in set(cells)]:
        raise InputError(
            f"No row has `{absent[0]}` in the column `{rule.column}`. Check the spelling."
        )
    return [cell in wanted for cell in cells]


def _by_time(sheet: Sheet, rule: Rule) -> list[bool]:
    assert rule.time and rule.after
    times: list[Any]
    try:
        start: Any = float(rule.after)
        times = sheet.numbers(rule.time, secret=True)
    except ValueError:
        start, times = _moment(rule.after), list(map(_moment, sheet.texts(rule.time)))
    if start is None:
        raise InputError(f"`--after {rule.after}` is neither a number nor a date like 2024-03-31.")
    for time, line in zip(times, sheet.lines, strict=True):
        if time is None or (isinstance(time, datetime) and bool(time.tzinfo) != bool(start.tzinfo)):
            raise InputError(
                f"{sheet.path}, line {line}: `{rule.time}` cannot be compared with {rule.after}.\n"
                "Write times as numbers or as YYYY-MM-DD [HH:MM:SS], all with a zone or all "
                "without."
            )
    return [time >= start for time in times]


def _by_share(sheet: Sheet, rule: Rule) -> list[bool]:
    """Groups are ordered by a seeded hash, so the order of the rows and the Python do not matter.
    Without a group column, equal rows go together."""
    assert rule.share
    names = sheet.texts(rule.group) if rule.group else ["\t".join(row) for row in sheet.rows]
    if "" in names:
        line = sheet.lines[names.index("")]
        raise InputError(f"{sheet.path}, line {line}: `{rule.group}` is empty. Give it a group.")
    labels = list(map(_label, names))
    groups = sorted(set(labels), key=lambda label: digests.of_bytes(f"{rule.seed or 0}/{label}"))
    held = set(groups[: max(1, round(rule.share * len(groups)))])
    return [label in held for label in labels]


def _label(text: str) -> str:
    """`Site A` and `site a`, or `7` and `7.0`, must not end up on different sides."""
    return folded(text).removesuffix(".0")


def _moment(text: str) -> datetime | None:
    try:
        return datetime.fromisoformat(text.replace("/", "-"))
    except ValueError:
        return None
