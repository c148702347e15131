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
from oneread.protocol.score import Row, mean_sd

if TYPE_CHECKING:
    from numpy import ndarray

_MOST_KEPT = 20_000_000
"""Numbers in the cache of `ScoreFiles`."""
_LARGEST = 1e100


class NotRead(Exception):
    """A round needs scores by example, and the caller gave no way to read them."""


@dataclass(frozen=True)
class Summary:
    """One candidate's runs, in the composite's units."""

    means: "ndarray"
    """By example, over the seeds."""
    squares: float
    """The sum of all squared deviations from those."""


Cache = dict[tuple[object, ...], Summary]


class ScoreFiles:
    """Reads columns, and keeps a summary of each candidate, so that a round reads only the files
    of its new seeds."""

    def __init__(
        self, read: Callable[[Row, Column], bytes] | None = None, cache: Cache | None = None
    ) -> None:
        self._read = read
        self._cache = {} if cache is None else cache

    def summary(self, rows: Sequence[Row], weights: Mapping[str, float]) -> Summary:
        """By Welford's updates, which give the same bits however many of them were cached."""
        runs = [tuple(row.by_example[metric].digest for metric in weights) for row in rows]
        key, known, found = (tuple(weights.values()), *runs), len(rows), None
        while known and (found := self._cache.pop(key[: known + 1], None)) is None:
            known -= 1
        for number, row in enumerate(rows[known:], known + 1):
            values = self._combined(row, weights)
            found = found or Summary(values, 0.0)
            means = found.means + (change := values - found.means) / number
            found = Summary(means, found.squares + _total(change * (values - means)))
        assert found
        if len(self._cache) * len(found.means) > _MOST_KEPT:
            self._cache.clear()
        self._cache[key] = found
        return found

    def _combined(self, row: Row, weights: Mapping[str, float]) -> "ndarray":
        import numpy as np  # `status` reads no file, and is faster without NumPy

        with np.errstate(over="ignore"):  # a run may diverge after the scales were fixed
            first, *rest = (
                (np.frombuffer(self._content(row, metric), "<f8") * weight).clip(
                    -_LARGEST, _LARGEST
                )
                for metric, weight in weights.items()
            )
        combined: ndarray = sum(rest, first)
        return combined

    def _content(self, row: Row, metric: str) -> bytes:
        if self._read is None:
            raise NotRead
        column = row.by_example[metric]
        content = self._read(row, column)
        if digests.of_bytes(content) != column.digest or not content or len(content) % 8:
            raise VerificationError(
                f"The scores by example of {row.candidate} seed {row.seed}, in {column.file}, are "
                "not the recorded ones.\nRestore the file from a backup."
            )
        return content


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
    freedom: float = math.inf
    noise: tuple[float, float] = (0.0, 0.0)
    """The leader's and the other's part in the squared error that more seeds would remove: a seed
    moves each example's score in a way of its own. The spread over seeds has this part too."""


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
        own = files.summary(leader, group)
        level, own_noise = _level_and_noise(leader, group, own, 1 if resampled else size)
        rounding = 1e-12 * abs(own.means).max()
        for name, rows in others.items():
            other = files.summary(rows, group)
            differences = other.means - own.means
            mean, noise = _level_and_noise(rows, group, other, 1 if resampled else size)
            if abs(differences).max() <= rounding:
                part = _never_differing(own.means, size, resampled, max(map(abs, group.values())))
            elif resampled:
                part = _of_resamples(differences, size, mean - level)
            else:
                part = _of_examples(differences, mean - level)
            # How metrics on different examples move together is unknown, so their errors add.
            was = found[name]
            found[name] = Paired(
                error=was.error + part.error,
                step=was.step + part.step,
                excess=was.excess + part.excess,
                freedom=min(was.freedom, size - 1),
                noise=(own_noise, noise) if len(groups) == 1 else was.noise,
            )
    return found


def _level_and_noise(
    rows: Sequence[Row], weights: Mapping[str, float], summary: Summary, averaged: int
) -> tuple[float, float]:
    """The mean of the reported metrics, and `Paired.noise`. A metric is the mean of `averaged`
    independent values of its column."""
    levels = [
        math.fsum(max(-_LARGEST, min(_LARGEST, row.metrics[m] * w)) for m, w in weights.items())
        for row in rows
    ]
    mean, sd = mean_sd(levels)
    if sd is None:
        return mean, 0.0
    variance = summary.squares / len(summary.means) / (len(rows) - 1) - sd * sd
    return mean, max(0.0, variance) / averaged / len(rows)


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
