"""Any supported file as chunks of its wanted columns, so that memory doesn't grow with its text."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError

from ..arrays import Ints
from .header import Wanted
from .names import fold
from .origin import Origin, Tally
from .spec import Layout
from .text import HEADER_ROWS, Row, TextFile, open_bytes
from .workbook import MAX_UNZIPPED, sheet_rows

CHUNK_CELLS = 100_000

_BLANK = " \t\u00a0\x00\x1a"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_STARTS_LIKE_DATA = re.compile(r"""\s*["'(+\u2212-]?[.,]?\d(?!/[a-z])""")
_NO_READING = re.compile(r"\s*(unavailable|#?n/?a|nan|null|none)?\s*", re.I)
_REMARK = re.compile(
    r"\s*(#(?![A-Z/]+[!?0A]).*|(grand |sub)?total:?|sum(me)?:?|average:?)\s*", re.I
)


@dataclass(frozen=True)
class Chunk:
    lines: Ints
    """The line, or a sheet's or Parquet file's row, of each entry."""
    columns: dict[str, Any]
    """Arrow arrays: typed from Parquet, text otherwise."""
    separator: str | None = None


def read_chunks(origin: Origin, wanted: Wanted, layout: Layout) -> Generator[Chunk, None, None]:
    try:
        with open_bytes(origin) as file:
            magic = file.read(4)
        if not magic:
            raise origin.error("the file is empty. Export it again, or leave it out.")
        if magic == b"PAR1":
            yield from _parquet(origin, wanted)
        elif magic in _WORKBOOKS:
            with _seekable(origin) as file:
                rows = sheet_rows(file, origin, wanted.score, layout.sheet)
            yield from _body(rows, origin, wanted, None)
        else:
            text = TextFile(origin, wanted.score, layout.encoding, layout.separator)
            yield from _body(text.rows(), origin, wanted, text)
    except (EOFError, zlib.error, gzip.BadGzipFile, pa.ArrowException, UnicodeError):
        raise origin.error("the file is truncated or damaged. Copy or export it again.") from None
    except (CalamineError, zipfile.BadZipFile, RuntimeError):
        raise origin.error(
            "this is an archive, or a truncated or password-protected workbook. "
            "Unpack it or save it again."
        ) from None
    except OSError as error:
        cause = error.strerror or "it is damaged"
        raise origin.error(f"the file cannot be read: {cause}. Copy it again.") from None


def _seekable(origin: Origin) -> Any:
    """Parquet and workbooks are read out of order, so inside gzip they are unzipped whole."""
    file = open_bytes(origin)
    if not isinstance(file, gzip.GzipFile):
        return file
    with file:
        content = file.read(MAX_UNZIPPED)
        if file.read(1):
            raise origin.error("unzipped, it is over the limit of 1 GiB. Unzip it first.")
    return io.BytesIO(content)


def _parquet(origin: Origin, wanted: Wanted) -> Iterator[Chunk]:
    with _seekable(origin) as file:
        table = pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20)
        names = table.schema_arrow.names
        found = {name: names[at] for name, at in wanted.locate(names, origin, None).items()}
        row = 1
        size = CHUNK_CELLS // len(found) + 1
        for batch in table.iter_batches(size, columns=list(set(found.values())), use_threads=False):
            columns = {name: batch.column(stored) for name, stored in found.items()}
            yield Chunk(np.arange(row, row + len(batch)), columns)
            row += len(batch)


def _is_text(cells: list[str]) -> bool:
    return not any(map(_STARTS_LIKE_DATA.match, cells))


def _is_remark(cells: list[str], names: list[str], started: bool) -> bool:
    """Whether a row is a comment, a total, the units, a note or the header again."""
    if _REMARK.fullmatch(cells[0]):
        return True
    if not _is_text(cells) or all(map(_NO_READING.fullmatch, cells)):
        return False
    # Further down, a full row of other words is a time step at which nothing could be read.
    lone = sum(1 for cell in cells if cell.strip()) == 1 < len(names)
    return not started or lone or [fold(cell) for cell in cells[: len(names)]] == names


def _header(top: list[Row], wanted: Wanted) -> int:
    named = bool(wanted.required or wanted.optional)
    scores = []
    for _, cells in top:
        # With no names to go by, a row that holds numbers is data, however many words it has.
        scores.append(wanted.score(cells) if named or _is_text(cells) else 0)
        if scores[-1] == 1:
            break
    return scores.index(max(scores))


def _body(
    rows: Iterator[Row], origin: Origin, wanted: Wanted, text: TextFile | None
) -> Iterator[Chunk]:
    top = list(islice(rows, HEADER_ROWS))
    if not any(cell.strip() for _, cells in top for cell in cells):
        raise origin.error("the file is empty. Export it again, or leave it out.")
    at = _header(top, wanted)
    line, header = top[at]
    found = wanted.locate(header, origin, line)
    width = max(
        position for position, cell in enumerate(header, 1) if cell.strip() or position == 1
    )
    origin.count(Tally.text_rows, at)
    data = _data_rows(chain(top[at + 1 :], rows), header, width, origin, text)
    while batch := list(islice(data, CHUNK_CELLS // len(header) + 1)):
        lines, table = zip(*batch, strict=True)
        cells = list(zip(*table, strict=False))
        columns = {name: pa.array(cells[at], pa.string()) for name, at in found.items()}
        yield Chunk(np.array(lines), columns, text.separator if text else None)


def _data_rows(
    rows: Iterable[Row], header: list[str], width: int, origin: Origin, text: TextFile | None
) -> Iterator[Row]:
    """The rows that hold data, each at least `width` cells long."""
    names = [fold(cell) for cell in header[:width]]
    started = False
    short = None
    for line, cells in rows:
        if started and len(cells) == width and cells[0].lstrip("-")[:1].isdigit():
            short = None
            yield line, cells  # nearly every row, so nothing slower comes before it
            continue
        if not any(cell.strip(_BLANK) for cell in cells):
            origin.count(Tally.empty_rows)
        elif _is_remark(cells, names, started):
            origin.count(Tally.text_rows)
        elif any(cell.strip() for cell in cells[len(header) :]):
            raise origin.error(
                f"{len(cells)} cells under a header of {len(header)}. Quote cells that hold the "
                "separator, such as numbers with a decimal comma, or set `separator`.",
                line,
            )
        else:
            started = True
            short = line if len(cells) < width else None
            origin.count(Tally.short_rows, len(cells) < width)
            yield line, cells + [""] * (width - len(cells))
    if short and text and not text.ends_cleanly:
        raise origin.error(
            "the file ends in the middle of this row, so it is truncated. "
            "Copy it again, or delete the line.",
            short,
        )
