"""Scores by example, from the CSV that a task writes to the columns and resamples that are kept.

A message gives line numbers, and never a name or a value from the file: it may be the target's.
"""

import csv
import functools
import hashlib
import io
import itertools
import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oneread.platform import digests
from oneread.platform.disk import chunks_of, write_files
from oneread.platform.words import count, some
from oneread.protocol import bootstrap
from oneread.protocol.bootstrap import Resampled
from oneread.protocol.evidence import Column

if TYPE_CHECKING:  # `status` imports this module, and is faster without NumPy
    from numpy import ndarray

RESAMPLES = 1000
_FEWEST_RESAMPLES = 200
_MOST_FAILED = 0.02
"""The share of resamples that may lack a value. Each such one counts as the estimate."""
_LARGEST = 1e150
_TRUTH = {"true": "1", "false": "0"}


class _Unusable(Exception):
    """Its text follows "the file of scores by example"."""


@dataclass(frozen=True)
class Scores:
    columns: dict[str, "ndarray"] = field(default_factory=dict)
    """By metric, in the order of the examples' names."""
    pairing: str = ""
    """A digest of those names."""
    problems: list[str] = field(default_factory=list)

    @property
    def warnings(self) -> list[str]:
        return [f"{problem[0].upper()}{problem[1:]}." for problem in self.problems]


def read(file: Path, metrics: Mapping[str, float]) -> Scores:
    """The columns that are named for a reported metric, and whose mean is that metric."""
    if file.is_symlink() or not file.is_file():
        return Scores(problems=[_about("was not written")])
    try:
        table = _Table(file.read_bytes().decode("utf-8-sig"), metrics)
    except UnicodeDecodeError:
        return Scores(problems=[_about("is not UTF-8 text")])
    except OSError:
        return Scores(problems=[_about("cannot be read")])
    except _Unusable as error:
        return Scores(problems=[_about(error)])
    columns, problems = {}, []
    for metric in table.metrics:
        try:
            if math.isfinite(metrics[metric]):
                columns[metric] = table.column(metric, metrics[metric])
        except _Unusable as error:
            problems.append(_about(error))
    return Scores(columns, table.pairing, problems)


def _about(problem: object) -> str:
    return f"the file of scores by example {problem}"


class _Table:
    def __init__(self, text: str, metrics: Mapping[str, float]) -> None:
        import pyarrow as pa
        from pyarrow import compute

        if "\0" in text:
            raise _Unusable("is not UTF-8 text")
        try:
            self._text, (self._delimiter, self._header) = text, _layout(text, metrics)
            self._columns = self._read()
        except (csv.Error, pa.ArrowException):
            raise _Unusable("is no CSV table") from None
        self.metrics = [name for name in self._header if name in metrics]
        if twice := [name for name, times in Counter(self.metrics).items() if times > 1]:
            raise _Unusable(f"has two columns named `{twice[0]}`")
        if self._header[0] in metrics:
            raise _Unusable("needs the examples' names in its first column")
        # pandas and R put row numbers, without a heading, before the names.
        numbered = not self._header[0] and self._header[1] not in metrics
        names = self._columns[int(numbered)]
        if len(names) < 2:
            raise _Unusable("has fewer than two examples")
        if (unnamed := compute.index(names, "").as_py()) >= 0:
            raise _Unusable(f"has no name on line {self._line(unnamed)}")
        joined = compute.binary_join(pa.ListArray.from_arrays([0, len(names)], names), "\0")
        self._order, self.pairing, repeated = _sorted(joined[0].as_py())
        if repeated:
            first, second = map(self._line, repeated)
            raise _Unusable(f"repeats the name of line {first} on line {second}")

    def _read(self) -> list[Any]:
        """Each column as Arrow's text, without the heading and the blank rows. Python's own
        reader would take several times as long."""
        import pyarrow as pa
        from pyarrow import compute
        from pyarrow import csv as arrow

        def skip_if_blank(row: Any) -> str:
            return "error" if row.text.strip(self._delimiter + " \t\r\n") else "skip"

        content, keys = self._text.encode(), [str(n) for n in range(len(self._header))]
        try:
            table = arrow.read_csv(
                pa.BufferReader(content),
                arrow.ReadOptions(use_threads=False, column_names=keys),
                arrow.ParseOptions(
                    delimiter=self._delimiter,
                    newlines_in_values=True,
                    invalid_row_handler=skip_if_blank,
                ),
                arrow.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
            )
        except pa.ArrowInvalid:
            for line, row in _rows(self._text, self._delimiter):
                if len(row) != len(keys):
                    cells = count(len(row), "cell")
                    raise _Unusable(
                        f"has {cells} on line {line}, and {len(keys)} headings"
                    ) from None
            raise
        columns = [compute.utf8_trim_whitespace(c.combine_chunks()) for c in table.columns]
        filled = functools.reduce(compute.or_, [compute.not_equal(c, "") for c in columns])
        return [column.filter(filled)[1:] for column in columns]

    def _line(self, example: int) -> int:
        """Counted only for a message."""
        rows = itertools.islice(_rows(self._text, self._delimiter), example + 1, None)
        try:
            return next(rows)[0]
        except (csv.Error, StopIteration):
            raise _Unusable("is no CSV table") from None

    def column(self, metric: str, reported: float) -> "ndarray":
        import numpy as np
        import pyarrow as pa

        cells = self._columns[self._header.index(metric)]
        try:
            values: ndarray = cells.cast(pa.float64()).to_numpy().astype("<f8")
        except pa.ArrowInvalid:
            distinct = cells.dictionary_encode()
            numbers = np.array(list(map(_number, distinct.dictionary.to_pylist())), "<f8")
            values = numbers[distinct.indices.to_numpy()]
        if not (usable := np.abs(values) < _LARGEST).all():
            line = self._line(int(usable.argmin()))
            raise _Unusable(f"has no finite number for `{metric}` on line {line}")
        mean, error = float(values.mean()), float(values.std()) / math.sqrt(len(values))
        if not _agree(mean, error, reported):
            raise _Unusable(
                f"gives `{metric}` a mean of {mean:.4g}, and the task reported {reported:.4g} "
                "(a metric that is no mean needs `bootstrap`)"
            )
        return values.take(self._order)


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with its line."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    stripped = ([cell.strip() for cell in row] for row in reader)
    return ((reader.line_num, row) for row in stripped if any(row))


def _layout(text: str, metrics: Mapping[str, float]) -> tuple[str, list[str]]:
    """The delimiter under which the first row names a metric, and that row."""
    for delimiter in ",;\t":
        _, header = next(_rows(text[:100_000], delimiter), (0, []))
        if any(name in metrics for name in header):
            return delimiter, header
    if not text.strip():
        raise _Unusable("is empty")
    raise _Unusable(f"has no column named for a reported metric ({some(metrics)}) in its first row")


@functools.lru_cache(maxsize=2)
def _sorted(joined: str) -> tuple["ndarray", str, tuple[int, int] | None]:
    """The order of the names, their digest, and the places of one that repeats. Every cell of a
    study tends to have the same names."""
    import numpy as np

    names, seen = joined.split("\0"), dict[str, int]()
    repeated = next(((seen[n], i) for i, n in enumerate(names) if seen.setdefault(n, i) != i), None)
    order = sorted(range(len(names)), key=names.__getitem__)
    listed = "\0".join([names[place] for place in order]).encode()
    return np.array(order), digests.of_bytes(listed)[:16], repeated


def _number(text: str) -> float:
    try:
        return float(_TRUTH.get(text.strip().lower(), text))
    except ValueError:
        return math.nan


def _agree(mean: float, standard_error: float, reported: float) -> bool:
    """A script may round what it reports, or average over folds or batches of unequal size. A
    figure that is a standard error away is another statistic than the interval's."""
    rounded = reported != 0 and any(reported == round(mean, digits) for digits in range(2, 7))
    allowed = min(0.01 * abs(reported), standard_error)
    return math.isclose(mean, reported, rel_tol=1e-5, abs_tol=allowed + 1e-12) or rounded


def keep(scores: Scores, folder: Path, out_of_fold: bool) -> dict[str, Column]:
    """Write each column among a cell's files."""
    return {
        metric: _write(
            values, folder, examples=len(values), pairing=scores.pairing, out_of_fold=out_of_fold
        )
        for metric, values in scores.columns.items()
    }


def keep_resamples(
    entries: Mapping[str, Resampled], folder: Path
) -> tuple[dict[str, Column], list[str]]:
    """The same for what `bootstrap` measured, and why any of it cannot be used."""
    import numpy as np

    columns, problems = {}, []
    for metric, entry in entries.items():
        usable = [value for value in entry.values if value is not None and abs(value) < _LARGEST]
        if len(usable) < max(_FEWEST_RESAMPLES, (1 - _MOST_FAILED) * len(entry.values)):
            problems.append(
                f"`bootstrap` gave `{metric}` on {len(usable)} of {len(entry.values)} resamples, "
                f"and needs {_FEWEST_RESAMPLES} or more, and {1 - _MOST_FAILED:.0%} of them"
            )
        elif entry.rows > 1 and entry.estimate is not None:
            filled = [entry.estimate if value is None else value for value in entry.values]
            pairing = digests.of_json([entry.draws, len(filled)])[:16]
            columns[metric] = _write(
                np.array(filled, "<f8"),
                folder,
                examples=entry.rows,
                pairing=pairing,
                resampled=True,
            )
    return columns, problems


def _write(values: "ndarray", folder: Path, **facts: object) -> Column:
    content = values.tobytes()
    column = Column.model_validate({"digest": digests.of_bytes(content), **facts})
    write_files(folder, {column.file: content})
    return column


def resample(scores: Scores, target: Sequence[Path]) -> list[Resampled]:
    """Each metric's mean on resamples of the examples.

    Whoever knows the draws can solve a small target's means back to each example's score. So the
    draws follow from the target's content, by a digest that is stored nowhere. Every model still
    meets the same ones.
    """
    if not scores.columns:
        return []
    import numpy as np

    secret = hashlib.sha256(b"resamples of scores by example")
    for path in target:
        for chunk in chunks_of(path):
            secret.update(chunk)
    # Unlike NumPy's newer generators, this one gives the same numbers in every version.
    generator = np.random.RandomState(np.frombuffer(secret.digest(), "<u4"))
    table = np.stack(list(scores.columns.values()))
    size = table.shape[1]
    means = [table.take(generator.randint(size, size=size), 1).mean(1) for _ in range(RESAMPLES)]
    draws = digests.of_json([secret.hexdigest(), scores.pairing])[:16]
    return [
        Resampled(metric=name, rows=size, draws=draws, estimate=own.mean(), values=series.tolist())
        for name, own, series in zip(scores.columns, table, np.transpose(means), strict=True)
    ]


def add_resamples(scores: Scores, target: Sequence[Path], file: Path) -> list[str]:
    """Add to what `bootstrap` wrote, which goes first. Nothing here may cost the read."""
    try:
        own = bootstrap.parse(file.read_bytes()) if file.exists() else []
        taken = {entry.metric for entry in own}
        if more := [entry for entry in resample(scores, target) if entry.metric not in taken]:
            file.write_text(json.dumps([entry.model_dump() for entry in [*own, *more]]))
    except (OSError, MemoryError, ValueError) as error:
        return [f"The scores by example give no interval ({type(error).__name__})."]
    return []
