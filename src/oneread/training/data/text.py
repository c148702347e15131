"""Delimited text as rows of cells, whatever its encoding, separator and line ends."""

import codecs
import csv
import gzip
import io
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import IO, cast

from charset_normalizer import from_bytes

from .origin import Origin

MAX_LINE = 1_000_000
HEADER_ROWS = 200
"""How far down a header may be."""

Row = tuple[int, list[str]]
"""A line number and its cells."""

_SEPARATORS = (",", ";", "\t", "|", " ")
_SAMPLE = 1 << 18
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CODE_PAGES = ("cp1252", "cp1250", "cp1251", "cp1254", "cp850", "mac_roman", "cp932", "gbk")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")


def open_bytes(origin: Origin) -> IO[bytes]:
    """The file's content, unzipped if it is gzip under any name."""
    with origin.path.open("rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
    return cast(IO[bytes], gzip.open(origin.path)) if zipped else origin.path.open("rb")


class TextFile:
    """Settles on the encoding and separator under which some top row scores best as a header.

    No score is over 1.
    """

    def __init__(
        self,
        origin: Origin,
        score: Callable[[list[str]], float],
        encoding: str | None,
        separator: str | None,
    ) -> None:
        self.origin = origin
        self.ends_cleanly = True
        """Whether the latest line had a line end."""
        with open_bytes(origin) as file:
            sample = file.read(_SAMPLE)
        best = -1.0
        for candidate in [encoding] if encoding else _encodings(sample):
            text = sample.decode(candidate, "replace")
            if len(_CONTROL.findall(text.rstrip("\x00"))) > len(text) / 50:
                raise origin.error(
                    "this is a binary file, not a table. Export it as CSV, TSV, Parquet or xlsx, "
                    "or leave it out of the study's files."
                )
            for line in islice(io.StringIO(text, newline=""), HEADER_ROWS):
                for mark in [separator] if separator else _SEPARATORS:
                    if (found := score(_cells(line, mark))) > best:
                        best, self.encoding, self.separator = found, candidate, mark
                    if best == 1:
                        return

    def rows(self) -> Iterator[Row]:
        # A stray byte in a comment must not stop the read; one in a number fails as that number.
        raw = open_bytes(self.origin)
        with io.TextIOWrapper(raw, self.encoding, errors="replace", newline="") as file:
            reader = csv.reader(self._lines(file), delimiter=self.separator, skipinitialspace=True)
            line = 1
            try:
                for cells in reader:
                    if reader.line_num - line > 20:
                        raise csv.Error
                    yield line, cells
                    line = reader.line_num + 1
            except csv.Error:
                raise self.origin.error(
                    "a cell runs on for too long, as when a quote is never closed. Mend the line.",
                    line,
                ) from None

    def _lines(self, file: IO[str]) -> Iterator[str]:
        last = "\n"
        while line := file.readline(MAX_LINE):
            if len(line) == MAX_LINE:
                raise self.origin.error(
                    f"a line is over the limit of {MAX_LINE:,} characters. "
                    "Export the log with one row per time step."
                )
            last = line
            yield line
        self.ends_cleanly = last.endswith(("\n", "\r"))


def _cells(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []


def _encodings(sample: bytes) -> Iterable[str]:
    for mark, name in _MARKS:
        if sample.startswith(mark):
            return [name]
    for name, high_bytes in (("utf-16-le", sample[1::2]), ("utf-16-be", sample[::2])):
        if high_bytes.count(0) > 0.7 * len(high_bytes):
            return [name]
    try:
        codecs.getincrementaldecoder("utf-8")().decode(sample)
    except UnicodeDecodeError:
        # Digits say little about a code page, so the declared column names decide among these.
        guess = from_bytes(sample[: 1 << 14]).best()
        return [*_CODE_PAGES, guess.encoding] if guess else _CODE_PAGES
    return ["utf-8"]
