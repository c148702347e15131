"""A whole table in memory, for `split` and `table`. Unlike in a log, every row is a record."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress, product, takewhile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .files import Body, explain_failures, is_parquet, open_body, open_seekable
from .header import HEADER_ROWS, Wanted, is_blank, is_text, width
from .names import fold
from .numbers import parse_numbers
from .origin import Origin

MISSING = ("", "--", "-", "na", "n/a", "nan", "null", "none", "#n/a", "<na>")
NO_READING = re.compile(
    rf"{'|'.join(MISSING)}|\?|#[A-Z/]+[!?0]+|[+-]?inf(inity)?|true|false|err(or)?|missing"
    r"|unknown|unavailable",
    re.IGNORECASE,
)
"""Words that programs write in a column of numbers."""
_MOST_UNITS_ROWS = 3
_TOTAL = re.compile(r"\s*((grand )?total|sum(me)?|average|mean):?\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    origin: Origin
    header: list[str]
    lines: Sequence[int]
    """The line, or a sheet's or Parquet file's row, of each record."""
    records: Sequence[Sequence[str]] = ()
    separator: str = ","
    """The one to write it with."""
    parquet: Any = None
    """In place of `records`, an Arrow table, which keeps the file's types."""
    has_rows_above: bool = False
    """Whether a row of several cells was passed over on the way to the header."""
    units_rows: int = 0
    """How many rows of units under the header were skipped."""
    header_line: int = 0

    def has(self, name: str) -> bool:
        return fold(name) in map(fold, self.header)

    def position(self, name: str) -> int:
        return Wanted([name], is_log=False).locate(self.header, self.origin, None)[name]

    def texts(self, name: str) -> list[str]:
        at = self.position(name)
        if self.parquet is None:
            return [record[at].strip() for record in self.records]
        return [cell.strip() for cell in _texts(self.parquet.column(at))]

    def rows(self) -> Iterable[Sequence[str]]:
        if self.parquet is None:
            return self.records
        return zip(*map(_texts, self.parquet.columns), strict=True)

    def numbers(self, name: str) -> list[float | None]:
        """None where a cell is missing. A cell of 1,234 needs another that shows what it means."""
        cells = [re.sub(r"[\s_]", "", text) for text in self.texts(name)]
        given = np.array([cell.lower() not in MISSING for cell in cells])
        if all(cell.endswith("%") for cell in np.compress(given, cells)):
            cells = [cell.removesuffix("%") for cell in cells]
        point, comma = (parse_numbers(pa.array(cells), mark) for mark in ".,")
        if (np.isnan(point) & ~np.isnan(comma)).any():
            values, other, thousands = comma, point, "."
        else:
            values, other, thousands = point, comma, ","
        doubtful = np.isfinite(values + other) & np.array([thousands in cell for cell in cells])
        if any("." in cell and "," in cell for cell in cells):
            doubtful[:] = False
        values = np.where(np.isnan(values), other, values)
        if (bad := given & (doubtful | ~np.isfinite(values))).any():
            raise self.origin.error(
                f"{self.origin.show(cells[bad.argmax()])} is not one clear number. Write it with a "
                "decimal point and no thousands separator, or leave it empty.",
                self.lines[bad.argmax()],
                name,
            )
        return [None if np.isnan(value) else value for value in values.tolist()]

    def ends_in_total(self) -> bool:
        """Whether the last row calls itself a total or a mean, and is that of some column."""
        if not (self.records and any(_TOTAL.fullmatch(cell) for cell in self.records[-1])):
            return False
        for cells, mark in product(zip(*self.records, strict=True), ".,"):
            *above, last = parse_numbers(pa.array(cells), mark)
            known = [value for value in above if np.isfinite(value)]
            if len(known) > 1 and np.isclose([sum(known), np.mean(known)], last, 1e-3).any():
                return True
        return False

    @property
    def extension(self) -> str:
        if self.parquet is not None:
            return "parquet"
        return "tsv" if self.separator == "\t" else "csv"

    def to_bytes(self, kept: Sequence[bool]) -> bytes:
        """A file with the flagged records: Parquet with its types, or else UTF-8 text."""
        if self.parquet is not None:
            pq.write_table(self.parquet.filter(pa.array(kept)), buffer := io.BytesIO())
            return buffer.getvalue()
        writer = csv.writer(text := io.StringIO(), delimiter=self.separator, lineterminator="\n")
        writer.writerows([self.header, *compress(self.records, kept)])
        return text.getvalue().encode()


def read_table(origin: Origin, wanted: Wanted) -> Table:
    with explain_failures(origin):
        if is_parquet(origin):
            with open_seekable(origin) as file:
                cells = pq.ParquetFile(file).read()
            wanted.locate(cells.column_names, origin, None)
            table = Table(origin, cells.column_names, range(1, len(cells) + 1), parquet=cells)
        else:
            table = _records(open_body(origin, wanted), origin)
            if not wanted.header:
                table = _without_units(table)
    if not table.lines:
        raise origin.error("there is a header but no rows. Export it again.")
    return table


def _records(body: Body, origin: Origin) -> Table:
    header = [cell.strip() for cell in body.header[: width(body.header)]]
    records, lines = [], []
    for line, cells in body.rows:
        record = cells[: len(header)]
        if is_blank(cells) or [cell.strip() for cell in record] == header:
            continue
        if len(record) < len(header) or not is_blank(cells[len(header) :]):
            raise origin.error(
                f"{len(cells)} cells under a header of {len(header)}. Complete or remove the line, "
                "quote text that holds the separator, and give every column a heading "
                "(row names too).",
                line,
            )
        records.append(record)
        lines.append(line)
    # An empty cell between spaces could not be read back.
    separator = body.text.separator if body.text and body.text.separator != " " else ","
    has_rows_above = any(width(cells) > 1 for _, cells in body.above)
    table = Table(origin, header, lines, records, separator)
    return replace(table, has_rows_above=has_rows_above, header_line=body.header_line)


def _without_units(table: Table) -> Table:
    """Loggers write rows of units, or of `Avg` and `Max`, above their columns of numbers."""
    top = list(takewhile(is_text, table.records[:_MOST_UNITS_ROWS]))
    below = table.records[len(top) : HEADER_ROWS]
    if not (top and below and is_text(table.header)):
        return table
    numeric = [
        at for at in range(len(table.header)) if not any(is_text([row[at]]) for row in below)
    ]

    def has_units(record: Sequence[str]) -> bool:
        words = [record[at].strip() for at in numeric]
        units = [word for word in words if word == "-" or not NO_READING.fullmatch(word)]
        # A record that has remarks in place of its numbers still has its name.
        others = {cell.strip() for at, cell in enumerate(record) if at not in numeric}
        enough = 1 if "" in map(str.strip, record) else 2
        return len(units) >= enough and others <= {"", *units}

    count = len(list(takewhile(has_units, top)))
    return replace(
        table, lines=table.lines[count:], records=table.records[count:], units_rows=count
    )


def _texts(column: Any) -> list[str]:
    return ["" if cell is None or cell != cell else str(cell) for cell in column.to_pylist()]
