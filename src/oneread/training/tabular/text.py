"""Delimited text as rows of cells, whatever its separator and line ends."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Literal

from oneread.task import InputError

from .encoding import FOR_LOGS, FOR_TABLES, detect, standard_name
from .header import HEADER_ROWS, Fit, Row, Wanted, is_blank, is_text, width
from .origin import NAME_THE_ENCODING, Origin
from .short_header import align_header

MAX_LINE = 1_000_000
MAX_CELL_LINES = 20

_SAMPLE = 1 << 18
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")


class TextFile:
    def __init__(self, origin: Origin, wanted: Wanted) -> None:
        self.origin, self.is_log = origin, wanted.is_log
        self.has_header, self.has_quotes = not wanted.header, wanted.has_quotes
        self.ends_cleanly = True
        """Whether the latest line had a line end."""
        self._is_csv_with: dict[str, bool] = {}
        self.encoding = self._encoding(wanted.encoding)
        self.top = list(islice(self.lines(), HEADER_ROWS))
        text = "".join(self.top)
        if len(_CONTROL.findall(text.rstrip("\x00"))) > len(text) / 50:
            raise self._not_text()
        self.separator = wanted.separator or self._separator(wanted)

    def rows(self) -> Iterator[Row]:
        # The last of the top lines may end inside a cell, so its row comes from the whole file.
        aligned = dict(self._top_rows(self.separator)[:-1])
        for line, cells in self._rows(self.lines(), self.separator):
            yield line, aligned.get(line, cells)

    def _top_rows(self, separator: str) -> list[Row]:
        rows: list[Row] = []
        with suppress(InputError):
            rows.extend(self._rows(self.top, separator))
        return align_header(rows, self.top, separator) if self.has_header else rows

    def _rows(self, lines: Iterable[str], separator: str) -> Iterator[Row]:
        # `split` copies cells, and between tabs a leading space is part of one.
        trim = self.is_log or separator != "\t"
        lines = (self._as_csv(line, separator) if '\\"' in line else line for line in lines)
        quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if self.has_quotes else csv.QUOTE_NONE
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=trim, quoting=quoting)
        line = 1
        try:
            for cells in reader:
                if self.is_log and reader.line_num - line > MAX_CELL_LINES:
                    raise csv.Error
                yield line, cells
                line = reader.line_num + 1
        except csv.Error:
            raise self.origin.error(
                "a cell runs on for too long, as when a quote is never closed. Mend the line.", line
            ) from None

    def _as_csv(self, line: str, separator: str) -> str:
        """R's `write.table` puts a backslash before a quote in a cell, where CSV doubles it."""
        doubled = line.replace('\\"', '""')
        if not self.has_quotes or _is_csv([line], separator) or not _is_csv([doubled], separator):
            return line
        # In a table, the line may be only a part of a record.
        if separator not in self._is_csv_with:
            self._is_csv_with[separator] = not self.is_log and _is_csv(self.lines(), separator)
        return line if self._is_csv_with[separator] else doubled

    def _encoding(self, named: str | None) -> str:
        if named:
            try:
                return standard_name(named)
            except ValueError as error:
                raise self.origin.error(str(error)) from None
        with self.origin.open() as file:
            sample = file.read(_SAMPLE if self.is_log else -1)
            rest = file.readline(MAX_LINE)
        # Whole lines, padded to whole UTF-32 units, so that the sample cuts no character in two.
        sample += rest + bytes(-len(rest) % 4)
        if (match := detect(sample, FOR_LOGS if self.is_log else FOR_TABLES)) is None:
            raise self._not_text()
        return match.encoding

    def lines(self) -> Iterator[str]:
        # A stray byte in a log's comment must not stop the read; in a number, it fails as that.
        errors, limit = ("replace", MAX_LINE) if self.is_log else ("strict", -1)
        last = "\n"
        with io.TextIOWrapper(self.origin.open(), self.encoding, errors, newline="") as file:
            try:
                while line := file.readline(limit):
                    if len(line) == limit:
                        raise self.origin.error(
                            f"a line is over the limit of {MAX_LINE:,} characters. "
                            "Export the log with one row per time step."
                        )
                    if not self.is_log and "\0" in line:
                        raise self._not_text()
                    last = line
                    yield line.strip("\ufeff\x1a")
            except UnicodeError:
                raise self.origin.error(
                    f"it is not text in {self.encoding}. If it is a table, {NAME_THE_ENCODING}"
                ) from None
        self.ends_cleanly = last.endswith(("\n", "\r"))

    def _separator(self, wanted: Wanted) -> str:
        """The one under which the header fits best. Spaces come last: titles have them too."""
        marks = [mark for mark in "\t;|" if any(mark in line for line in self.top)] + [","]
        rows = {mark: self._top_rows(mark) for mark in marks}
        fits = {mark: wanted.find_header(rows[mark]).fit for mark in marks}
        best = max(fits.values(), default=Fit())
        if not best.complete:
            rows[" "] = self._top_rows(" ")
            if wanted.names:
                may_be_spaced = True
            elif wanted.header or self.is_log:
                may_be_spaced = not any(best)
            else:
                # With no names to go by, a column of sentences must stay one column.
                may_be_spaced = _is_grid(rows[" "])
            if may_be_spaced and wanted.find_header(rows[" "]).fit > best:
                return " "
        if any(best):
            return max(fits, key=fits.__getitem__)
        # No row is a header, so the numbers alone must show it.
        return next((mark for mark in rows if self.is_log and _is_grid(rows[mark][-9:])), ",")

    def _not_text(self) -> Exception:
        return self.origin.error(
            "this is a binary file, or text in another encoding than UTF-8, Windows-1252 or UTF-16 "
            f"with a byte-order mark. Save it as CSV in UTF-8, or {NAME_THE_ENCODING}"
        )


def _is_grid(rows: list[Row]) -> bool:
    """Whether the rows have one number of cells, over one, and there are numbers among them."""
    filled = [cells for _, cells in rows if not is_blank(cells)]
    widths = set(map(width, filled))
    return len(widths) == 1 and min(widths) > 1 and not all(map(is_text, filled))


def _is_csv(lines: Iterable[str], separator: str) -> bool:
    try:
        for _ in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True):
            pass
    except csv.Error:
        return False
    return True
