"""A table's rows as hashes, which are equal for equal cells however the file spells them.

The hashes hold only within one process.
"""

import codecs
import gzip
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pcsv
import pyarrow.parquet as pq
from numpy.typing import NDArray

from oneread.training.tabular.files import (
    Body,
    explain_failures,
    is_parquet,
    open_body,
    open_seekable,
)
from oneread.training.tabular.first_row import is_surely_header
from oneread.training.tabular.header import HEADER_ROWS, Wanted, is_blank, is_text, width
from oneread.training.tabular.names import fold, label
from oneread.training.tabular.numbers import matches, parse_numbers
from oneread.training.tabular.origin import Origin
from oneread.training.tabular.table import MISSING

Hashes = NDArray[np.uint64]

_BATCH_BYTES = 16 << 20
_BYTES_OF_A_CELL = 80
_INDEX = re.compile(r"|unnamed:_\d+|_index_level_\d+_")
_COUNTERS = ("id", "idx", "row", "row_id")
_STAMP = re.compile(r"(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d:\d\d)(?:\.(\d*?)0*)?(Z|[+-]\d\d:?\d\d)?")
_PLAIN = r"^[!-~]+( [!-~]+)*$"
_NOT_PLAIN = r"^[^A-DF-Za-df-z:]*$|^\d{4}-.*([TZ.+]|00:00:00|:\d\d-)"
_VALUES = (
    *MISSING,
    "true",
    "false",
    *(s + w for s in ("", "+", "-") for w in ("nan", "inf", "infinity")),
)
"""Text that `_value` would leave as it is can skip that slow function."""
_DATE = re.compile(
    r"\s*(\d{1,2}([./-])\d{1,2}\2\d{2,4}|\d{4}([./-])\d\d?\3\d\d?|\d\d? \w{3} \d{4})\b"
)
_ROWS_IN_ONE = r"\n.*\t"
_EXACT = 2.0**53
"""From here on a float cannot tell whole numbers apart, so they are compared as text."""


@dataclass(frozen=True)
class Head:
    """What the top of a table says of its columns."""

    first: tuple[str, ...]
    """The first row's cells, folded as names."""
    is_header: bool
    may_be_header: bool
    """It has words, and none is a value of its column. It is a header if another file has it."""
    dates: tuple[str, ...] = field(default=(), compare=False)
    """How each column of dates spells them, as 0-0-0, and nothing for another column."""
    cells: tuple[str, ...] = field(default=(), compare=False)
    """The first row as it is written."""
    separator: str | None = field(default=None, compare=False)
    """Only for text in which Arrow finds the same top rows as the table reader does."""
    is_numbered: bool = False
    """The first column is an id that counts the rows of this file, from 0 or 1."""

    @property
    def named(self) -> dict[str, int]:
        """The position of each column but the index that pandas or R wrote."""
        found: dict[str, int] = {}
        for at, name in enumerate(self.first):
            is_index = _INDEX.fullmatch(name) or (at == 0 and name in ("index", "level_0"))
            if not is_index or len(self.first) == 1:
                found[f"{name} {at}" if name in found else name] = at
        return found


def head(origin: Origin, encoding: str) -> Head:
    with explain_failures(origin):
        if is_parquet(origin):
            with open_seekable(origin) as file:
                schema = pq.ParquetFile(file).schema_arrow
            dates = tuple("0-0-0" * pa.types.is_temporal(kind) for kind in schema.types)
            return Head(tuple(map(fold, schema.names)), True, True, dates)
        body = open_body(origin, Wanted(is_log=False, encoding=encoding))
        rows = list(islice(body.rows, HEADER_ROWS))
        size = max(width(cells[: len(body.header)]) for _, cells in [(0, body.header), *rows])
        top = list(_records(replace(body, rows=iter(rows)), size))
        separator = None
        if body.text and codecs.lookup(encoding).name == "utf-8":
            agrees = _arrow_agrees(origin, body.text.separator, top)
            separator = body.text.separator if agrees else None
    first, below = [cell.strip() for cell in top[0]], top[1:]
    words = [(at, cell) for at, cell in enumerate(first) if cell and is_text([cell])]
    recurs = any(row[at].strip() == cell for at, cell in words for row in below)
    has_index = len(first) > 1 and not first[0] and all(first[1:]) and all(row[0] for row in below)
    is_header = is_surely_header(first, below) or (has_index and not recurs)
    dates = tuple(map(_spelling_of_date, (below or [first])[-1]))
    return Head(
        tuple(map(fold, first)),
        is_header,
        bool(words) and not recurs,
        dates,
        tuple(top[0]),
        separator,
        len(first) > 2 and fold(first[0]) in _COUNTERS and _counts([row[0] for row in below]),
    )


def _counts(cells: list[str]) -> bool:
    return any(all(c.strip() == str(n) for n, c in enumerate(cells, start)) for start in (0, 1))


def _spelling_of_date(cell: str) -> str:
    return re.sub(r"[^\W_]+", "0", date[1]) if (date := _DATE.match(cell)) else ""


def hashes(
    origin: Origin, encoding: str, head: Head, has_header: bool, positions: Sequence[int]
) -> Iterator[Hashes]:
    """Of the cells at `positions`, in that order, a batch of rows at a time."""
    with explain_failures(origin):
        batches = (
            _parquet(origin) if is_parquet(origin) else _text(origin, encoding, head, has_header)
        )
        for columns in batches:
            if not len(found := np.zeros(len(columns[0]), np.uint64)):
                continue
            if ".tsv" in origin.name.lower() and any(
                matches(c, _ROWS_IN_ONE).any() for c in columns
            ):
                raise origin.error(
                    "a quote opens in one row and closes in another, so its rows cannot be told "
                    "apart. Save it with quoting, or as Parquet."
                )
            for at in positions:
                found = _mix(found ^ _cells(columns[at]))
            yield found


def _records(body: Body, size: int) -> Iterator[list[str]]:
    """The first row too. Each has `size` cells, and the last takes any more."""
    for cells in chain([body.header], (cells for _, cells in body.rows)):
        if not (cells and cells[0].strip()) and is_blank(cells):
            continue
        if len(cells) > size:
            yield [*cells[: size - 1], ",".join(cells[size - 1 : max(size, width(cells))])]
        else:
            yield cells + [""] * (size - len(cells))


def _text(origin: Origin, encoding: str, head: Head, has_header: bool) -> Iterator[list[Any]]:
    """Arrow reads many times as fast, and the table reader takes over where Arrow cannot."""
    header, done = list(head.cells) if has_header else None, 0
    if head.separator:
        with suppress(pa.ArrowInvalid):
            for batch in _by_arrow(origin, head.separator, len(head.cells)):
                columns = _without(header, batch)
                done += len(columns[0])
                yield columns
            return
    records = _records(open_body(origin, Wanted(is_log=False, encoding=encoding)), len(head.cells))
    rest = islice((row for row in records if row != header), done, None)
    size = HEADER_ROWS
    while rows := list(islice(rest, size)):
        columns = [pa.array(cells, pa.string()) for cells in zip(*rows, strict=True)]
        taken = sum(column.nbytes + _BYTES_OF_A_CELL * len(rows) for column in columns)
        size = _BATCH_BYTES * len(rows) // taken + 1
        yield columns


def _by_arrow(origin: Origin, separator: str, size: int) -> Iterator[Any]:
    with origin.open() as file:
        compression = "gzip" if isinstance(file, gzip.GzipFile) else None
    names = [str(at) for at in range(size)]
    with pcsv.open_csv(
        pa.input_stream(str(origin.path), compression),
        pcsv.ReadOptions(use_threads=False, block_size=_BATCH_BYTES // 8, column_names=names),
        pcsv.ParseOptions(delimiter=separator, newlines_in_values=True),
        pcsv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    ) as reader:
        yield from reader


def _arrow_agrees(origin: Origin, separator: str, top: list[list[str]]) -> bool:
    try:
        start = next(_by_arrow(origin, separator, len(top[0])))[: len(top)].to_pylist()
    except (pa.ArrowInvalid, StopIteration):
        return False
    return [list(row.values()) for row in start] == top[: len(start)]


def _without(header: list[str] | None, batch: Any) -> list[Any]:
    """The columns, without blank rows and the header, which joined files repeat."""
    first = batch.column(0)
    doubtful = pc.equal(pc.utf8_trim_whitespace(first), "")
    if header:
        doubtful = pc.or_(doubtful, pc.equal(first, header[0]))
    kept = ~np.asarray(doubtful, bool)
    rows = (list(row.values()) for row in batch.filter(doubtful).to_pylist())
    kept[~kept] = [row != header and not is_blank(row) for row in rows]
    return list((batch if kept.all() else batch.filter(kept)).columns)


def _parquet(origin: Origin) -> Iterator[list[Any]]:
    with open_seekable(origin) as file:
        table = pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20)
        about = table.metadata
        taken = sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups))
        per_row = taken // max(about.num_rows, 1) + _BYTES_OF_A_CELL * about.num_columns
        for batch in table.iter_batches(_BATCH_BYTES // per_row + 1, use_threads=False):
            yield batch.columns


def _cells(column: Any) -> Hashes:
    """A column of plain numbers is converted at once, and any other value by value."""
    if pa.types.is_float64(column.type):
        texts = None
    else:
        texts = _as_text(column)
        column = pc.if_else(pc.equal(texts, ""), None, texts)
    try:
        numbers = column.cast(pa.float64()).to_numpy(zero_copy_only=False)
        if not (np.abs(numbers) >= _EXACT).any():
            return _of_numbers(numbers)
    except pa.ArrowInvalid:
        pass
    coded = (_as_text(column) if texts is None else texts).dictionary_encode()
    found: Hashes = _of_texts(coded.dictionary)[coded.indices.to_numpy()]
    return found


def _of_texts(texts: Any) -> Hashes:
    found = np.fromiter(map(hash, texts.to_numpy(zero_copy_only=False)), np.int64, len(texts))
    is_plain = matches(texts, _PLAIN) & ~matches(texts, _NOT_PLAIN)
    is_plain &= ~np.asarray(pc.is_in(pc.ascii_lower(texts), pa.array(_VALUES)), bool)
    if is_plain.all():
        return found.view(np.uint64)
    values = list(map(_value, texts.filter(~is_plain).to_pylist()))
    are_words = np.array([isinstance(value, str) for value in values])
    words = [value for value in values if isinstance(value, str)]
    hashed = _of_numbers(np.array([0.0 if isinstance(v, str) else v for v in values]))
    if words:  # some are numbers with a thousands separator or a typographic minus
        point, comma = (parse_numbers(pa.array(words), mark) for mark in ".,")
        numbers = np.where(np.isnan(point), comma, point)
        as_words = np.array([*map(hash, words)], np.int64).view(np.uint64)
        hashed[are_words] = np.where(np.abs(numbers) < _EXACT, _of_numbers(numbers), as_words)
    found.view(np.uint64)[~is_plain] = hashed
    return found.view(np.uint64)


def _as_text(column: Any) -> Any:
    """As a CSV file would have it. Single precision gets the few digits that pandas writes."""
    try:
        return column.cast(pa.string()).fill_null("")
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # lists, records and bytes
        return pa.array(["" if cell is None else str(cell) for cell in column.to_pylist()])


def _value(cell: str) -> str | float:
    text = cell.strip()
    if (lower := text.lower()) in MISSING:
        return np.nan
    if lower in ("true", "false"):
        return lower
    try:
        number = float(text.replace(",", "."))
        return number if not abs(number) >= _EXACT else lower
    except ValueError:
        pass
    if stamp := _STAMP.fullmatch(text):
        day, time, fraction, zone = stamp.groups("")
        offset = zone.replace(":", "").replace("Z", "").replace("+0000", "")
        return f"{day} {time}{'.' * bool(fraction)}{fraction}{offset}".removesuffix(" 00:00:00")
    return " ".join(text.split()) if text.isascii() else label(text)


def _of_numbers(numbers: NDArray[np.float64]) -> Hashes:
    """Reading and saving a table can change a fraction's last digits, so about ten count. Large
    numbers, such as times, keep all of theirs."""
    bits = (numbers + 0.0).view(np.uint64)  # adding zero drops the sign of -0.0
    rounded = (bits + np.uint64(1 << 19)) >> np.uint64(20) << np.uint64(20)
    bits = np.where(np.abs(numbers) < 1e6, rounded, bits)
    return _mix(np.where(np.isnan(numbers), np.uint64(1), bits))


def _mix(bits: Hashes) -> Hashes:
    """SplitMix64's step, which spreads each bit over all the others."""
    bits = bits + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
