"""Counting the rows of one set of files that other sets have too, in bounded memory.

Run as a program, it reads the sets from its standard input and prints the count.
"""

import contextlib
import io
import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from oneread.platform.fileset import TABLE_ENDINGS, FileSet
from oneread.protocol.outcome import Overlap
from oneread.steps.tables import row_hashes
from oneread.steps.tables.row_hashes import Hashes, Head
from oneread.training.tabular.encoding import FOR_LOGS, detect
from oneread.training.tabular.files import explain_failures
from oneread.training.tabular.first_row import is_surely_header
from oneread.training.tabular.header import HEADER_ROWS
from oneread.training.tabular.origin import Origin

BLOCK = 1 << 21
"""The rows of each side that are held at once, at eight bytes each."""
_RECORDS = (".jsonl", ".ndjson")
_LINES = (".txt", ".text", ".dat", ".data", ".svm", ".libsvm")
_SAMPLE = 1 << 18
_LONGEST_LINE = 1 << 24
_FEW_LINES = 16
_JSON = json.JSONDecoder(parse_float=str, parse_int=str)  # since hash(-1) == hash(-2)


@dataclass(frozen=True)
class _Layout:
    """Files of one layout are read in one way."""

    kind: str
    """table, records or lines"""
    has_header: bool = False
    columns: tuple[tuple[str, int], ...] = ()
    """Names and positions. A table without a header has empty names. For records, the first one's
    keys."""
    is_numbered: bool = False


@dataclass(frozen=True, slots=True)
class _File:
    origin: Origin
    encoding: str
    kind: str
    head: Head | None = None
    keys: tuple[str, ...] = ()
    hashed: Hashes | None = None
    """Of a text of few lines, so that a folder of many such files is read only once."""

    def layout(self, heads: set[Head]) -> _Layout:
        """`heads` are those of the other side."""
        if self.head is None:
            return _Layout(self.kind, False, tuple((key, at) for at, key in enumerate(self.keys)))
        names = self.head.named.keys()
        if self.head.is_header or (
            self.head.may_be_header
            and any(names <= h.named.keys() or h.named.keys() <= names for h in heads)
        ):
            return _Layout(self.kind, True, tuple(self.head.named.items()), self.head.is_numbered)
        return _Layout(self.kind, False, tuple(("", at) for at in range(len(self.head.first))))

    def hashes(self, layout: _Layout, positions: Sequence[int]) -> Iterator[Hashes]:
        if self.hashed is not None:
            yield self.hashed
            return
        if self.head:
            yield from row_hashes.hashes(
                self.origin, self.encoding, self.head, layout.has_header, positions
            )
            return
        lines = _lines(self.origin, self.encoding)
        keys = [self.keys[at] for at in positions]
        rows = _records(lines, keys) if self.kind == "records" else lines
        while len(batch := _hashes(islice(rows, 1 << 16))):
            yield batch


def _hashes(rows: Iterable[object]) -> Hashes:
    return np.array(list(map(hash, rows)), np.int64).view(np.uint64)


def count(target: FileSet, others: Sequence[FileSet]) -> Overlap | None:
    """None if no file of the target can be compared with one of the others. A row that the target
    has twice counts twice. Raises `InputError` for a file that cannot be read."""
    if not (held := _files([target])):
        return None
    seen = _files(others)
    ours, theirs = _by_layout(held, seen), _by_layout(seen, held)
    if not any(_align(one, other) for one in ours for other in theirs):
        return None
    shared = rows = 0
    for layout, files in ours.items():
        for found in _found(layout, files, theirs):
            shared, rows = shared + int(found.sum()), rows + len(found)
    return Overlap(shared=shared, rows=rows)


def _found(
    layout: _Layout, files: list[_File], others: dict[_Layout, list[_File]]
) -> Iterator[np.typing.NDArray[np.bool_]]:
    """For each block of the files' rows, which of them the others have."""
    aligned = {other: both for other in others if (both := _align(layout, other))}
    for other, both in aligned.items():
        _require_dates_alike(files[0], others[other][0], zip(*both, strict=True))
    ways = list(dict.fromkeys(ours for ours, _ in aligned.values())) or [()]
    for blocks in zip(*(_blocks(files, layout, way) for way in ways), strict=True):
        found = np.zeros(len(blocks[0]), bool)
        for other, (ours, theirs) in aligned.items():
            block = blocks[ways.index(ours)]
            for known in map(np.sort, _blocks(others[other], other, theirs)):
                found |= known[np.searchsorted(known, block) % len(known)] == block
        yield found


def _require_dates_alike(one: _File, other: _File, columns: Iterable[tuple[int, int]]) -> None:
    """01/02/2024 may be either of two days, and to take it as text would hide every shared row."""
    if not (one.head and other.head):
        return
    for ours, theirs in columns:
        if len({one.head.dates[ours], other.head.dates[theirs]} - {""}) > 1:
            raise one.origin.error(
                f"its dates are spelled otherwise than in {other.origin.name}. Write both as "
                "YYYY-MM-DD."
            )


def _blocks(files: list[_File], layout: _Layout, positions: Sequence[int]) -> Iterator[Hashes]:
    waiting: list[Hashes] = []
    size = 0
    for batch in chain.from_iterable(file.hashes(layout, positions) for file in files):
        waiting.append(batch)
        size += len(batch)
        if size >= BLOCK:
            yield np.concatenate(waiting)
            waiting, size = [], 0
    if size:
        yield np.concatenate(waiting)


def _align(one: _Layout, other: _Layout) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
    """The positions of the columns to compare on each side: by name where most names are common
    to both, as when the target lacks its labels, and otherwise by order. None are given for
    lines and records that are compared whole."""
    if one.kind != other.kind:
        return None
    ours, theirs = dict(one.columns), dict(other.columns)
    common = sorted((ours.keys() & theirs.keys()) - {""})
    is_within = len(common) == min(len(one.columns), len(other.columns))
    by_name = common and 2 * len(common) + is_within > max(len(one.columns), len(other.columns))
    if one.kind != "table" and (not by_name or ours == theirs):
        return (), ()
    if by_name:
        if one.is_numbered and other.is_numbered:  # a row has another number in each file
            common = [name for name in common if ours[name]] or common
        return tuple(ours[name] for name in common), tuple(theirs[name] for name in common)
    if len(one.columns) == len(other.columns):
        return tuple(at for _, at in one.columns), tuple(at for _, at in other.columns)
    return None


def _by_layout(files: list[_File], others: list[_File]) -> dict[_Layout, list[_File]]:
    heads = {file.head for file in others if file.head and file.head.may_be_header}
    found: dict[_Layout, list[_File]] = {}
    for file in files:
        found.setdefault(file.layout(heads), []).append(file)
    return found


def _files(sets: Iterable[FileSet]) -> list[_File]:
    found = []
    heads: dict[tuple[str, bytes], Head] = {}
    for files in sets:
        for name in files.names:
            plain = name.lower().removesuffix(".gz")
            if plain.endswith((*TABLE_ENDINGS, *_LINES)):
                found.append(_file(Origin(files.root / name, name, secret=True), plain, heads))
    return found


def _file(origin: Origin, name: str, heads: dict[tuple[str, bytes], Head]) -> _File:
    """Finding a header is slow, so `heads` keeps each for the files that start with it too."""
    with explain_failures(origin), origin.open() as file:
        sample, rest = file.read(_SAMPLE), file.readline(_SAMPLE)
    sample += rest + bytes(-len(rest) % 4)  # so that it cuts no character in two
    match = None if sample.isascii() else detect(sample, FOR_LOGS)
    encoding = match.encoding if match else "utf-8"
    lines = _lines(origin, encoding, sample if len(sample) < _SAMPLE else None)
    if name.endswith(_RECORDS):
        first = next(iter(_parsed(list(islice(lines, 1)))), None)
        keys = sorted(first) if isinstance(first, dict) else []
        return _File(origin, encoding, "records", keys=tuple(keys))
    if name.endswith(_LINES) and not _is_table(top := list(islice(lines, HEADER_ROWS))):
        hashed = _hashes(top) if len(top) <= _FEW_LINES else None
        return _File(origin, encoding, "lines", hashed=hashed)
    start = encoding, sample.partition(b"\n")[0]
    head = heads.get(start) or row_hashes.head(origin, encoding)
    if head.is_header and head.separator:
        heads[start] = head
    return _File(origin, encoding, "table", head)


def _is_table(lines: list[str]) -> bool:
    """Whether lines of text are cells under a header."""
    for separator in ("\t", ";", ",", None):
        rows = [line.split(separator) for line in lines]
        if len(rows) > 1 and len(rows[0]) > 1 and len(set(map(len, rows))) == 1:
            return is_surely_header(rows[0], rows[1:])
    return False


def _lines(origin: Origin, encoding: str, content: bytes | None = None) -> Iterator[str]:
    """`content` is all of the file, where that has been read already."""
    with (
        explain_failures(origin),
        origin.open() if content is None else io.BytesIO(content) as raw,
        io.TextIOWrapper(raw, encoding, "surrogateescape") as f,
    ):
        while line := f.readline(_LONGEST_LINE):
            if len(line) == _LONGEST_LINE or "\0" in line:
                raise origin.error("this is no text in lines.")
            if text := line.lstrip("\ufeff").strip():
                yield text


def _records(lines: Iterator[str], keys: list[str]) -> Iterator[object]:
    """Without the order of their keys, their spacing and their escapes. If `keys` are given, only
    those count."""
    while batch := list(islice(lines, 64)):
        for record in _parsed(batch):
            if keys and isinstance(record, dict):
                record = {key: record[key] for key in keys if key in record} or record
            try:
                yield frozenset(record.items())
            except (AttributeError, TypeError):  # it is no record, or holds a list or another
                yield json.dumps(record, sort_keys=True)


def _parsed(lines: list[str]) -> list[Any]:
    """Together, which is faster. A line that is no JSON stays as it is."""
    with contextlib.suppress(ValueError, RecursionError):
        if len(values := _JSON.decode(f"[{','.join(lines)}]")) == len(lines):
            return list(values)
    return [_parsed([line])[0] for line in lines] if len(lines) > 1 else list(lines)


if __name__ == "__main__":
    first, *rest = (FileSet(Path(root), names) for root, names in json.load(sys.stdin))
    counted = count(first, rest)
    print(counted.model_dump_json() if counted else "")
