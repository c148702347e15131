"""JSON Lines as rows to split. A line is a row, and its keys are its columns."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from oneread.platform.spelling import as_text
from oneread.platform.values import flatten
from oneread.steps.tables.file_rows import FileRows
from oneread.steps.tables.sides import label
from oneread.training.tabular.files import explain_failures
from oneread.training.tabular.header import Wanted
from oneread.training.tabular.origin import Origin
from oneread.training.tabular.table import Table
from oneread.training.tabular.text import TextFile

_SUFFIXES = (".jsonl", ".ndjson", ".json")
_ONE_TO_A_LINE = (
    'Write one record on each line, as `to_json(orient="records", lines=True)` does in pandas.'
)


def is_json(origin: Origin) -> bool:
    """By its name, or because it starts as an object does, in any of Unicode's encodings."""
    with explain_failures(origin), origin.open() as file:
        start = file.read(64).translate(None, b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")
    name = origin.path.name.lower().removesuffix(".gz")
    return name.endswith(_SUFFIXES) or start.startswith((b'{"', b'[{"'))


def read(origin: Origin, columns: Sequence[str], encoding: str | None) -> FileRows:
    with explain_failures(origin):
        text = TextFile(origin, Wanted(is_log=False, encoding=encoding, separator=","))
        lines = {n: line.rstrip("\r\n") for n, line in enumerate(text.lines(), 1) if line.strip()}
    if len(lines) < 2:
        raise origin.error(f"it has fewer than two lines, so nothing to split. {_ONE_TO_A_LINE}")
    fields, contents = [], []
    for number, line in lines.items():
        try:
            record = json.loads(line, strict=False)
            contents.append(json.dumps(_comparable(record), sort_keys=True))
            fields.append(flatten(record) if columns and isinstance(record, dict) else {})
        except (ValueError, RecursionError):
            raise origin.error(f"this is not one JSON value. {_ONE_TO_A_LINE}", number) from None
    keys = list(dict.fromkeys(key for found in fields for key in found))
    positions = Wanted(columns, is_log=False).locate(keys, origin, None)
    header = [keys[at] for at in sorted(set(positions.values()))]
    records = [
        ["" if found.get(key) is None else as_text(found[key]) for key in header]
        for found in fields
    ]
    table = Table(replace(origin, secret=True), header, list(lines), records)
    return FileRows(table, "jsonl", {"the same content": contents}, list(lines.values()))


def _comparable(value: Any) -> Any:
    """The same for two records that would be equal rows of a table."""
    if isinstance(value, dict):
        return {key: _comparable(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return list(map(_comparable, value))
    return label(as_text(value))
