"""How much of the gap between two candidates could come from which examples were drawn.

The figures are part of the stored format. NumPy works here only element by element and in running
sums, whose order is fixed, so they have the same bits on every machine.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from oneread.errors import VerificationError
from oneread.platform import digests
from oneread.platform.settings import Score
from oneread.protocol.evidence import Column
from oneread.protocol.score import Row

if TYPE_CHECKING:
    from numpy import ndarray

_MOST_KEPT = 20_000_000
"""Numbers in the cache of `ScoreFiles`."""
_LARGEST = 1e100


class NotRead(Exception):
    """A round needs scores by example, and the caller gave no way to read them."""


class ScoreFiles:
    """Reads columns, and keeps each candidate's sum over seeds, so that a round reads only the
    files of its new seeds."""

    def __init__(
        self,
        read: Callable[[Row, Column], bytes] | None = None,
        sums: "dict[tuple[str, ...], ndarray] | None" = None,
    ) -> None:
        self._read = read
        self._sums = {} if sums is None else sums

    def mean(self, rows: Sequence[Row], metric: str) -> "ndarray":
        """By example, over these runs."""
        key = tuple(row.by_example[metric].digest for row in rows)
        known, total = len(key), None
        while known and (total := self._sums.pop(key[:known], None)) is None:
            known -= 1
        for row in rows[known:]:
            values = self._values(row, row.by_example[metric])
            total = values if total is None else total + values
        assert total is not None
        if known < len(key) and len(self._sums) * len(total) > _MOST_KEPT:
            self._sums.clear()
        self._sums[key] = total
        mean: ndarray = total / len(rows)
        return mean

    def _values(self, row: Row, column: Column) -> "ndarray":
        import numpy as np  # `status` reads no file, and is faster without NumPy

        if self._read is None:
            raise NotRead
        content = self._read(row, column)
        if digests.of_bytes(content) != column.digest or not content or len(content) % 8:
            raise VerificationError(
                f"The scores by example of {row.candidate} seed {row.seed}, in {column.file}, are "
                "not the recorded ones.\nRestore the file from a backup."
            )
        return np.frombuffer(content, "<f8")


NO_FILES = ScoreFiles()


def weighted(score: Score) -> list[str]:
    return [name for name, weight in score.weights.items() if weight]


def problem(rows: Iterable[Row], score: Score) -> str | None:
    """Why these valid runs cannot be compared by example, or None if they can."""
    runs = list(rows)
    for metric in weighted(score):
        first = next((row for row in runs if metric in row.by_example), None)
        if first is None:
            return f"no run has scores by example for `{metric}`"
        due = first.by_example[metric]
        for row in runs:
            if (column := row.by_example.get(metric)) is None:
                return f"{_name(row)} has no scores by example for `{metric}`"
            if _kind(column) != _kind(due):
                return (
                    f"{_name(row)} has `{metric}` for other examples than {_name(first)} "
                    f"({_size(column)} against {_size(due)})"
                )
    return None


def _name(row: Row) -> str:
    return f"{row.candidate} seed {row.seed}"


def _size(column: Column) -> str:
    return f"{column.examples:,}" + (" resampled" if column.resampled else "")


def _kind(column: Column) -> tuple[str, int, bool]:
    return column.pairing, column.examples, column.resampled


@dataclass(frozen=True)
class Paired:
    """Another candidate against the leader, in the composite's units."""

    error: float = 0.0
    """The standard error of the gap over examples, if the two are truly equal."""
    step: float = 0.0
    """What one typical example adds to the gap. A test gives that much away, as the examples on
    which the two differ may be few. For right-or-wrong scores this is McNemar's corrected test."""
    excess: float = 0.0
    """How far the reported metrics, which may be rounded, put the gap above the examples' own."""


def against_leader(
    leader: Sequence[Row],
    others: Mapping[str, Sequence[Row]],
    weights: Mapping[str, float],
    files: ScoreFiles,
) -> dict[str, Paired]:
    """`weights` turn each metric into the composite. The runs must have no `problem`."""
    groups: dict[tuple[str, int, bool], dict[str, float]] = {}
    for metric, weight in weights.items():
        groups.setdefault(_kind(leader[0].by_example[metric]), {})[metric] = weight
    found = dict.fromkeys(others, Paired())
    for (_, size, resampled), group in groups.items():
        own = _combined(leader, group, files)
        for name, rows in others.items():
            differences = _combined(rows, group, files) - own
            gap = _reported(rows, group) - _reported(leader, group)
            if abs(differences).max() <= 1e-12 * abs(own).max():
                part = _never_differing(own, size, resampled, max(map(abs, group.values())))
            elif resampled:
                part = _of_resamples(differences, size, gap)
            else:
                part = _of_examples(differences, gap)
            # How metrics on different examples move together is unknown, so their errors add.
            was = found[name]
            found[name] = Paired(
                was.error + part.error, was.step + part.step, was.excess + part.excess
            )
    return found


def _combined(rows: Sequence[Row], weights: Mapping[str, float], files: ScoreFiles) -> "ndarray":
    import numpy as np

    with np.errstate(over="ignore"):  # a run may diverge after the scales were fixed
        first, *rest = (
            (files.mean(rows, metric) * weight).clip(-_LARGEST, _LARGEST)
            for metric, weight in weights.items()
        )
    combined: ndarray = sum(rest, first)
    return combined


def _reported(rows: Sequence[Row], weights: Mapping[str, float]) -> float:
    terms = (row.metrics[name] * weight for name, weight in weights.items() for row in rows)
    return math.fsum(max(-_LARGEST, min(_LARGEST, term)) for term in terms) / len(rows)


def _total(values: "ndarray") -> float:
    return float(values.cumsum()[-1])


def _of_examples(differences: "ndarray", gap: float) -> Paired:
    size, sizes = len(differences), abs(differences)
    unit = float(sizes.max())
    sizes = sizes / unit
    squares = sizes * sizes
    total = _total(squares)
    return Paired(
        error=unit * math.sqrt(total) / size,
        step=unit * _total(squares * sizes) / total / size,
        excess=max(0.0, gap - _total(differences) / size),
    )


def _of_resamples(differences: "ndarray", size: int, gap: float) -> Paired:
    """The same figures, as far as resamples show them. A metric that counts rows moves in steps."""
    import numpy as np

    deviations = differences - _total(differences) / len(differences)
    error = math.sqrt(_total(deviations * deviations) / len(differences) + gap * gap / size)
    spacings = np.diff(np.sort(differences))
    spacings = spacings[spacings > 1e-6 * error]
    step = float(spacings.min()) if len(spacings) else 0.0
    return Paired(error, max(step, error / math.sqrt(size)))


def _never_differing(own: "ndarray", size: int, resampled: bool, weight: float) -> Paired:
    """Two candidates that agree on every example may still differ on the next one. They are taken
    to differ on one example, by the range of the scores."""
    extent = float(own.max() - own.min())
    if resampled:  # the resampled means span about six standard errors, or three ranges over √n
        extent *= math.sqrt(size) / 3
    step = (extent or float(abs(own).max()) or weight) / size
    return Paired(step, step)
