"""Any supported file as chunks of its wanted columns, so that memory doesn't grow with its text."""

import gzip
import io
import re
import zlib
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineWorkbook

from ..arrays import Ints
from ..settings import nearest
from .header import Wanted
from .names import fold
from .origin import Origin, Tally
from .spec import Layout
from .text import HEADER_ROWS, Row, TextFile, open_bytes

CHUNK_CELLS = 250_000
MAX_UNZIPPED = 1 << 30
"""For Parquet and workbooks inside gzip, which must be unzipped whole."""

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_STARTS_LIKE_DATA = re.compile(r"""\s*["'(+\u2212-]?[.,]?\d(?!/[a-z])""")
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
            yield from _body(iter(_sheet(origin, wanted, layout.sheet)), origin, wanted, None)
        else:
            text = TextFile(origin, wanted.score, layout.encoding, layout.separator)
            yield from _body(text.rows(), origin, wanted, text)
    except (EOFError, zlib.error, gzip.BadGzipFile, pa.ArrowException, UnicodeError):
        raise origin.error("the file is truncated or damaged. Copy or export it again.") from None
    except CalamineError:
        raise origin.error(
            "this is an archive, or a truncated or password-protected workbook. "
            "Unpack it or save it again."
        ) from None
    except OSError as error:
        cause = error.strerror or "it is damaged"
        raise origin.error(f"the file cannot be read: {cause}. Copy it again.") from None


def _seekable(origin: Origin) -> Any:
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


def _sheet(origin: Origin, wanted: Wanted, name: str | None) -> Iterable[Row]:
    with _seekable(origin) as file:
        book = CalamineWorkbook.from_filelike(file)
    if name and name not in book.sheet_names:
        hint = nearest(name, book.sheet_names)
        raise origin.error(f"no sheet {name!r}.{hint} Correct `sheet`.")

    def rows(title: str) -> Iterator[Row]:
        sheet = book.get_sheet_by_name(title)
        for number, cells in enumerate(sheet.iter_rows() if sheet.height else (), 1):
            yield number, [str(cell) for cell in cells]

    scores = {
        title: max(
            (wanted.score(cells) for _, cells in islice(rows(title), HEADER_ROWS)), default=0
        )
        for title in ([name] if name else book.sheet_names)
    }
    best = [title for title, score in scores.items() if score == max(scores.values())]
    if len(best) > 1 and scores[best[0]]:
        raise origin.error(
            f"the sheets {best[0]!r} and {best[1]!r} both have the columns. Choose with `sheet`."
        )
    return rows(best[0])


def _is_text(cells: list[str]) -> bool:
    return not any(map(_STARTS_LIKE_DATA.match, cells))


def _header(top: list[Row], wanted: Wanted) -> int:
    scores = [wanted.score(cells) for _, cells in top]
    if not (wanted.required or wanted.optional):
        # With no names to go by, a row that holds numbers is data, however many words it has.
        scores = [score * _is_text(cells) for score, (_, cells) in zip(scores, top, strict=True)]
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
        if started and len(cells) == width and cells[0][-1:].isdigit() and cells[0][0] != "#":
            short = None
            yield line, cells  # nearly every row, so nothing slower comes before it
            continue
        filled = sum(1 for cell in cells if cell.strip(" \t\x00\x1a"))
        if not filled:
            origin.count(Tally.empty_rows)
        elif _REMARK.fullmatch(cells[0]) or (
            # Further down, a full row of words is a time step at which nothing was available.
            _is_text(cells)
            and (
                (not started and len({cell.strip() for cell in cells} - {""}) > 1)
                or filled == 1 < width
                or [fold(cell) for cell in cells[:width]] == names
            )
        ):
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
