"""Reading a table so that it can be split: its header is no row, and no cell will change."""

import csv
import re
from collections.abc import Sequence
from dataclasses import replace
from statistics import mode

from oneread.errors import InputError
from oneread.steps.tables.file_rows import FileRows
from oneread.training.tabular.files import explain_failures, is_parquet, is_workbook
from oneread.training.tabular.first_row import is_column_name, is_surely_header
from oneread.training.tabular.header import Wanted
from oneread.training.tabular.origin import Origin
from oneread.training.tabular.table import Table, read_table
from oneread.training.tabular.text import TextFile

_LINE_END = re.compile(r"\r\n|\r|\n")
_OFTEN_UNQUOTED = "\t|"
"""Separators that people choose because their text has none, so that they need no quotes."""


def read(origin: Origin, wanted: Wanted, has_header: bool, has_quotes: bool | None) -> FileRows:
    if wanted.header and has_header:
        raise InputError("`--names` is for a file without a header. Leave out `--header`.")
    wanted = replace(wanted, has_quotes=has_quotes is not False)
    with explain_failures(origin):
        text = None if is_parquet(origin) or is_workbook(origin) else TextFile(origin, wanted)
        lines = list(text.lines()) if text else []
    if text and has_quotes is None:
        _require_clear_quotes(text, lines)
    table = read_table(origin, wanted)
    # A hint may quote the header, but from here on a cell may be the target's.
    table = replace(table, origin=replace(origin, secret=True))
    if wanted.header and table.parquet is not None:
        raise origin.error("Parquet has its own column names. Leave out `--names`.")
    if not wanted.header and table.parquet is None:
        _check_header(table, wanted.required, has_header)
    if table.ends_in_total():
        raise origin.error(
            "this row sums up the others, those of both sides. Remove it.", table.lines[-1]
        )
    rows = FileRows(table, table.extension)
    if text is None or text.separator == " ":
        return rows
    texts = _texts(table, lines, table.lines, table.records)
    header_text = table.separator.join(table.header)
    if table.header_line:
        [header_text] = _texts(table, lines, [table.header_line], [table.header])
    first = header_text if table.header_line else texts[0]
    if has_quotes is False or _would_change(table, first, texts):
        return replace(rows, texts=texts, header_text=header_text)
    return rows


def _check_header(table: Table, columns: Sequence[str], has_header: bool) -> None:
    """The header goes to both sides, so it must not be a row of data."""
    is_named = any(
        is_column_name(table.header[table.position(column)], table.texts(column))
        for column in columns
    )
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


def _require_clear_quotes(text: TextFile, lines: list[str]) -> None:
    """In a file that quotes nothing, a stray quote would join the rows that follow it into one."""
    if not any('"' in line for line in lines):
        return
    separator, starts, widths = text.separator, [], []
    try:
        for line, cells in text.rows():
            starts.append(line)
            widths += [len(cells)] if cells else []
    except InputError:  # a cell that runs on, which the loop below meets as the last row
        starts.append(starts[-1] + 1 if starts else 1)
    width = mode(widths or [1])

    def are_rows(some: list[str]) -> bool:
        return all(line.count(separator) + 1 == width for line in some if line.strip())

    if width == 1:
        is_grid = ".csv" not in text.origin.path.name.lower()
    else:
        is_grid = are_rows(lines[[*widths, width].index(width) :])
    for start, following in zip(starts, [*starts[1:], len(lines) + 1], strict=True):
        joined = lines[start - 1 : following - 1]
        if len(joined) > 1 and (
            is_grid
            or (separator in _OFTEN_UNQUOTED and are_rows(joined))
            or _strict_cells("".join(joined), separator) is None
        ):
            raise text.origin.error(
                "a quote joins this line to the next, though each may be a row. Pass `--no-quotes` "
                "if every line is a row, or `--quotes` if cells in quotes hold line breaks.",
                start,
            )


def _texts(
    table: Table, lines: list[str], starts: Sequence[int], records: Sequence[Sequence[str]]
) -> list[str]:
    """The records as the file spells them."""
    texts = []
    for start, cells in zip(starts, records, strict=True):
        breaks = len(_LINE_END.findall(table.separator.join(cells)))
        texts.append("".join(lines[start - 1 : start + breaks]).rstrip("\r\n"))
    return texts


def _would_change(table: Table, first: str, texts: list[str]) -> bool:
    """Whether some reader would find other cells in the records, once they are written as CSV.

    The first row shows the writer's habits: a space after each separator, or quotes around text.
    """
    separator = table.separator
    is_padded = first.count(f"{separator} ") == first.count(separator) > 0
    is_quoted = first.startswith('"') and first.count('"') >= len(table.header)
    for text, cells in zip(texts, table.records, strict=True):
        if "\r" in text or ('"' in text and separator in _OFTEN_UNQUOTED and not is_quoted):
            return True
        if '"' in text or " " in text:
            strict = _strict_cells(text, separator)
            is_lost = strict is None or strict[: len(cells)] != list(cells)
            if is_lost and not is_padded and not (is_quoted and '\\"' in text):
                return True
    return False


def _strict_cells(text: str, separator: str) -> list[str] | None:
    """None if no CSV writer would have written the record's quotes like that."""
    try:
        return next(csv.reader([text], delimiter=separator, strict=True))
    except csv.Error:
        return None
