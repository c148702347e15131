"""One file as typed columns, filtered by `keep` and `drop`, still in the file's order."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pyarrow.compute as pc

from ..arrays import Flags, Floats, Growing, Ints
from ..tabular.chunks import Chunk, read_chunks
from ..tabular.header import Wanted
from ..tabular.names import label
from ..tabular.numbers import Numbers, as_text
from ..tabular.origin import Origin, Tally
from .spec import Layout, Reading
from .times import Times, with_date

MAX_CELLS = 1_000_000_000
"""Readings taken from one file, at four bytes each."""
MAX_OTHER_CELLS = 20_000_000
"""Undeclared columns are read from the top of a file only."""


class Labels:
    """A column of names, as one code per row."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._known: dict[str, int] = {}

    def encode(self, column: Any) -> Ints:
        encoded = pc.dictionary_encode(as_text(column))
        codes = []
        for name in map(label, encoded.dictionary.to_pylist()):
            code = self._known.setdefault(name.casefold(), len(self.names))
            if code == len(self.names):
                self.names.append(name)
            codes.append(code)
        return np.asarray(np.array(codes, np.int32)[np.asarray(encoded.indices)])


@dataclass(frozen=True)
class Rows:
    lines: Ints
    follows_removed: Flags
    """Whether a filter removed the row before."""
    seconds: Floats | None
    channels: dict[str, Floats]
    """float32, before `scale`; only the columns that the file has."""
    codes: dict[str, Ints]
    names: dict[str, list[str]]
    """For each column in `codes`, what its codes stand for."""
    others: dict[str, Floats]
    """With `sketch_others`, the first rows of each undeclared column; NaN where not a number."""


def label_columns(layout: Layout) -> list[str]:
    named = [name for name in (layout.session, layout.group) if isinstance(name, str)]
    return list(dict.fromkeys([*named, *layout.breaks]))


def wanted_columns(reading: Reading) -> Wanted:
    layout = reading.layout
    sensors = [name for name in reading.sensors if name not in reading.unread]
    names = [*sensors, *reading.actions, *label_columns(layout), *layout.keep, *layout.drop]
    names = list(dict.fromkeys([*names, *filter(None, [layout.date, layout.time])]))
    return Wanted(
        required=[name for name in names if name not in layout.optional],
        optional=[name for name in names if name in layout.optional],
        rename=layout.rename,
        others=reading.sketch_others,
        header=layout.columns,
        encoding=layout.encoding,
        separator=layout.separator,
        sheet=layout.sheet,
    )


def read_rows(origin: Origin, reading: Reading) -> Rows:
    layout = reading.layout
    numbers = Numbers(origin, layout.decimal, layout.missing)
    times = Times(origin, layout, layout.time, numbers) if layout.time else None
    labels = {name: Labels() for name in label_columns(layout)}
    measured = [name for name in reading.sensors + reading.actions if name not in reading.unread]
    channels: defaultdict[str, Growing] = defaultdict(lambda: Growing(np.float32))
    others: defaultdict[str, Growing] = defaultdict(lambda: Growing(np.float64))
    codes: defaultdict[str, Growing] = defaultdict(lambda: Growing(np.int32))
    lines, kept = Growing(np.uint32), Growing(bool)
    cells = other_cells = 0
    wanted = wanted_columns(reading)
    for whole in read_chunks(origin, wanted):
        passes = _passes(whole, layout)
        origin.count(Tally.rows_read, len(passes))
        origin.count(Tally.filtered_rows, int((~passes).sum()))
        columns = {name: column.filter(passes) for name, column in whole.columns.items()}
        chunk = Chunk(whole.lines[passes], columns, whole.separator)
        kept.add(passes)
        lines.add(chunk.lines)

        names = [name for name in measured if name in columns]
        if (cells := cells + len(names) * len(chunk.lines)) > MAX_CELLS:
            raise origin.error(f"over the limit of {MAX_CELLS:,} readings a file. Divide it.")
        if times and times.name not in columns:
            times = None
        if times and layout.date and layout.date in columns:
            columns[times.name] = with_date(columns[layout.date], columns[times.name])
        counter = [times.name] if times and times.is_counter(columns[times.name]) else []
        numbers.settle(chunk, names + counter)
        for name in names:
            channels[name].add(numbers.read(columns[name], chunk.lines, name))
        for name in filter(columns.__contains__, labels):
            codes[name].add(labels[name].encode(columns[name]))
        if times:
            times.add(chunk)

        undeclared = columns.keys() - {*wanted.required, *wanted.optional}
        if (other_cells := other_cells + len(undeclared) * len(chunk.lines)) < MAX_OTHER_CELLS:
            for name in undeclared:
                others[name].add(numbers.attempt(columns[name]))
    passed, all_lines = kept.finish(), lines.finish()
    if not len(passed):
        raise origin.error("there is a header but no rows. Export it again, or leave it out.")
    return Rows(
        lines=all_lines,
        follows_removed=np.append(False, ~passed[:-1])[passed],
        seconds=times.finish(all_lines) if times and len(all_lines) else None,
        channels={name: column.finish() for name, column in channels.items()},
        codes={name: column.finish() for name, column in codes.items()},
        names={name: labels[name].names for name in codes},
        others={name: column.finish() for name, column in others.items()},
    )


def _passes(chunk: Chunk, layout: Layout) -> Flags:
    passes = np.ones(len(chunk.lines), bool)
    for rules, wanted in ((layout.keep, True), (layout.drop, False)):
        for name in filter(chunk.columns.__contains__, rules):
            passes &= _matches(chunk.columns[name], rules[name]) == wanted
    return passes


def _matches(column: Any, patterns: Sequence[str]) -> Flags:
    labels = Labels()
    codes = labels.encode(column)
    # Only * and ? are wildcards: brackets are common in the names of programs and states.
    globs = [label(pattern).casefold().replace("[", "[[]") for pattern in patterns]
    numbers = set(map(_number, patterns)) - {None}
    hits = [
        _number(name) in numbers or any(fnmatchcase(name.casefold(), glob) for glob in globs)
        for name in labels.names
    ]
    return np.array(hits, bool)[codes]


def _number(text: str) -> float | None:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return None
