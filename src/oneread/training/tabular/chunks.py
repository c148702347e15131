"""A log as chunks of its wanted columns, so that memory doesn't grow with its text."""

import re
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from .files import Body, explain_failures, is_parquet, open_body, open_seekable
from .header import Row, Wanted, is_blank, is_text, width
from .names import fold
from .origin import Origin, Tally

CHUNK_CELLS = 100_000

_NO_READING = re.compile(r"\s*(unavailable|#?n/?a|nan|null|none)?\s*", re.I)
_REMARK = re.compile(
    r"\s*(#(?![A-Z/]+[!?0A]).*|(grand |sub)?total:?|sum(me)?:?|average:?)\s*", re.I
)


@dataclass(frozen=True)
class Chunk:
    lines: NDArray[np.integer[Any]]
    """The line, or a sheet's or Parquet file's row, of each entry."""
    columns: dict[str, Any]
    """Arrow arrays: typed from Parquet, text otherwise."""
    separator: str | None = None


def read_chunks(origin: Origin, wanted: Wanted) -> Generator[Chunk, None, None]:
    with explain_failures(origin):
        if is_parquet(origin):
            yield from _parquet(origin, wanted)
            return
        body = open_body(origin, wanted)
        data = _data_rows(body, origin)
        while batch := list(islice(data, CHUNK_CELLS // len(body.header) + 1)):
            lines, table = zip(*batch, strict=True)
            cells = list(zip(*table, strict=False))
            columns = {n: pa.array(cells[at], pa.string()) for n, at in body.positions.items()}
            yield Chunk(np.array(lines), columns, body.text.separator if body.text else None)


def _parquet(origin: Origin, wanted: Wanted) -> Iterator[Chunk]:
    with open_seekable(origin) as file:
        table = pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20)
        names = table.schema_arrow.names
        found = {name: names[at] for name, at in wanted.locate(names, origin, None).items()}
        row = 1
        size = CHUNK_CELLS // len(found) + 1
        for batch in table.iter_batches(size, columns=list(set(found.values())), use_threads=False):
            columns = {name: batch.column(stored) for name, stored in found.items()}
            yield Chunk(np.arange(row, row + len(batch)), columns)
            row += len(batch)


def _is_remark(cells: list[str], names: list[str], started: bool) -> bool:
    """Whether a row is a comment, a total, the units, a note or the header again."""
    if _REMARK.fullmatch(cells[0]):
        return True
    if not is_text(cells) or all(map(_NO_READING.fullmatch, cells)):
        return False
    # Further down, a full row of other words is a time step at which nothing could be read.
    lone = sum(1 for cell in cells if cell.strip()) == 1 < len(names)
    return not started or lone or [fold(cell) for cell in cells[: len(names)]] == names


def _data_rows(body: Body, origin: Origin) -> Iterator[Row]:
    """The rows that hold data, each with a cell for every name."""
    header, text, named = body.header, body.text, width(body.header)
    names = [fold(cell) for cell in header[:named]]
    started = False
    short = None
    for line, cells in body.rows:
        if started and len(cells) == named and cells[0].lstrip("-")[:1].isdigit():
            short = None
            yield line, cells  # nearly every row, so nothing slower comes before it
            continue
        if is_blank(cells):
            origin.count(Tally.empty_rows)
        elif _is_remark(cells, names, started):
            origin.count(Tally.text_rows)
        elif any(cell.strip() for cell in cells[len(header) :]):
            raise origin.error(
                f"{len(cells)} cells under a header of {len(header)}. Quote cells that hold the "
                "separator, such as numbers with a decimal comma, give every column a heading "
                "(row names too), or set `separator`.",
                line,
            )
        else:
            started = True
            short = line if len(cells) < named else None
            origin.count(Tally.short_rows, len(cells) < named)
            yield line, cells + [""] * (named - len(cells))
    if short and text and not text.ends_cleanly:
        raise origin.error(
            "the file ends in the middle of this row, so it is truncated. "
            "Copy it again, or delete the line.",
            short,
        )
