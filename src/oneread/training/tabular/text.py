"""Delimited text as rows of cells, whatever its separator and line ends."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from .encoding import FOR_LOGS, FOR_TABLES, detect, standard_name
from .header import HEADER_ROWS, Fit, Row, Wanted
from .origin import NAME_THE_ENCODING, Origin

MAX_LINE = 1_000_000
MAX_CELL_LINES = 20

_SAMPLE = 1 << 18
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")


class TextFile:
    def __init__(self, origin: Origin, wanted: Wanted) -> None:
        self.origin, self.is_log = origin, wanted.is_log
        self.ends_cleanly = True
        """Whether the latest line had a line end."""
        self.encoding = self._encoding(wanted.encoding)
        top = list(islice(self._lines(), HEADER_ROWS))
        text = "".join(top)
        if len(_CONTROL.findall(text.rstrip("\x00"))) > len(text) / 50:
            raise self._not_text()
        self.separator = wanted.separator or self._separator(top, wanted)

    def rows(self) -> Iterator[Row]:
        reader = self._reader(self._lines(), self.separator)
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

    def _lines(self) -> Iterator[str]:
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

    def _separator(self, top: list[str], wanted: Wanted) -> str:
        """The one under which the header fits best. Spaces come last: titles have them too."""

        def fit(separator: str) -> Fit:
            rows: list[Row] = []
            with suppress(csv.Error):
                rows.extend(enumerate(self._reader(top, separator)))
            return wanted.find_header(rows).fit

        fits = {mark: fit(mark) for mark in "\t;|," if any(mark in line for line in top)}
        best = max(fits.values(), default=Fit())
        # With no names to go by, a column of sentences must stay one column.
        may_be_spaced = wanted.names or wanted.header or self.is_log
        settled = best.complete if wanted.names else any(best)
        if may_be_spaced and not settled and fit(" ") > best:
            return " "
        return max(fits, key=fits.__getitem__) if any(best) else ","

    def _reader(self, lines: Iterable[str], separator: str) -> Any:
        # `split` copies cells, and between tabs a leading space is part of one.
        trim = self.is_log or separator != "\t"
        return csv.reader(lines, delimiter=separator, skipinitialspace=trim)

    def _not_text(self) -> Exception:
        return self.origin.error(
            "this is a binary file, or text in another encoding than UTF-8, Windows-1252 or UTF-16 "
            f"with a byte-order mark. Save it as CSV in UTF-8, or {NAME_THE_ENCODING}"
        )
