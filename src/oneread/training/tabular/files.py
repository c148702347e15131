"""Opening a file by its content, as Parquet or as rows under a header."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO

import pyarrow as pa
from python_calamine import CalamineError

from .header import HEADER_ROWS, Row, Wanted
from .names import fold
from .origin import Origin, Tally
from .text import TextFile
from .workbook import MAX_UNZIPPED, sheet_rows

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class Body:
    header: list[str]
    positions: dict[str, int]
    """Of the wanted columns."""
    rows: Iterator[Row]
    """All that follow the header."""
    text: TextFile | None
    """None for a workbook."""
    above: list[Row]
    """The rows above the header."""
    header_line: int
    """0 where the user named the columns."""


@contextmanager
def explain_failures(origin: Origin) -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile, pa.ArrowException, UnicodeError):
        raise origin.error("the file is truncated or damaged. Copy or export it again.") from None
    except (CalamineError, zipfile.BadZipFile, RuntimeError):
        raise origin.error(
            "this is an archive, or a truncated or password-protected workbook. "
            "Unpack it or save it again."
        ) from None
    except OSError as error:
        cause = error.strerror or "it is damaged"
        raise origin.error(f"the file cannot be read: {cause}. Check it and its path.") from None


def is_parquet(origin: Origin) -> bool:
    """`PAR1` could be a column's name too, but no text goes on with the first page's 0x15."""
    with origin.open() as file:
        return file.read(5) == b"PAR1\x15"


def is_workbook(origin: Origin) -> bool:
    with origin.open() as file:
        return file.read(4) in _WORKBOOKS


def open_seekable(origin: Origin) -> IO[bytes]:
    """Parquet and workbooks are read out of order, so inside gzip they are unzipped whole."""
    file = origin.open()
    if not isinstance(file, gzip.GzipFile):
        return file
    with file:
        content = file.read(MAX_UNZIPPED)
        if file.read(1):
            raise origin.error("unzipped, it is over the limit of 1 GiB. Unzip it first.")
    return io.BytesIO(content)


def open_body(origin: Origin, wanted: Wanted) -> Body:
    """Of a text file or a workbook."""
    text = None if is_workbook(origin) else TextFile(origin, wanted)
    if text:
        rows = text.rows()
    else:
        with open_seekable(origin) as file:
            rows = sheet_rows(file, origin, wanted)
    top = list(islice(rows, HEADER_ROWS))
    if not any(cell.strip() for _, cells in top for cell in cells):
        raise origin.error("the file is empty. Export it again, or leave it out.")
    at = 0
    if not wanted.header:
        at = wanted.find_header(top).at
    elif sorted(map(fold, top[0][1])) != sorted(map(fold, wanted.header)):
        top.insert(0, (0, list(wanted.header)))  # a file that has these names keeps its own order
    line, header = top[at]
    origin.count(Tally.text_rows, at)
    positions = wanted.locate(header, origin, line)
    return Body(header, positions, chain(top[at + 1 :], rows), text, top[:at], line)
