"""Cutting one table into a source and a target, by a rule that is written down beside them."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from oneread.errors import InputError
from oneread.platform import digests, disk
from oneread.platform.disk import write_atomically
from oneread.steps.tables.sides import Rule, assign
from oneread.training.tabular.first_row import is_column_name, is_surely_header
from oneread.training.tabular.header import Wanted
from oneread.training.tabular.origin import Origin
from oneread.training.tabular.table import Table, read_table

__all__ = ["Rule", "split"]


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
    sides = assign(table, rule)
    stem = Path(path.name.removesuffix(".gz")).stem
    note: dict[str, Any] = {
        "rule": rule.given,
        "input": {"file": path.name, "sha256": disk.file_digest(path), "rows": len(sides)},
    }
    if table.units_rows:
        note["input"]["units_rows"] = table.units_rows
    if rule.share:
        note["rule"]["seed"] = rule.seed or 0
    files = {}
    for side in rule.sides:
        kept = [one == side for one in sides]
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
