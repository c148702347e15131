"""The composite score, as pure functions over results."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from oneread.platform import words
from oneread.platform.settings import Score
from oneread.platform.values import Value, added
from oneread.protocol.evidence import Column, Lead


class Row(Value):
    """One cell's result."""

    candidate: str
    seed: int
    metrics: dict[str, float]
    invalid: str | None = None
    """The task's reason, if it declared the run invalid."""
    model: str | None = added(None)
    """The digests of what `train` saved. None if it saved nothing."""
    by_example: dict[str, Column] = added({})
    unusable: str | None = added(None)
    """What is wrong with the scores by example that the task wrote."""

    @property
    def output(self) -> tuple[str | None, ...] | None:
        """All that shows whether two runs did the same, beyond their metrics."""
        columns = sorted(column.digest for column in self.by_example.values())
        return (self.model, *columns) if self.model or columns else None


class Standing(Value):
    candidate: str
    composite: float
    composite_sd: float | None
    by_seed: dict[int, float]
    """The composite of each valid seed."""

    @property
    def valid_seeds(self) -> int:
        return len(self.by_seed)

    @property
    def best_seed(self) -> int:
        return min(self.by_seed, key=lambda seed: (self.by_seed[seed], seed))

    @cached_property
    def size(self) -> float:
        return max(map(abs, self.by_seed.values()))

    def ties(self, other: "Standing") -> bool:
        """Whether the two means are equal, but for rounding."""
        return abs(self.composite - other.composite) <= 1e-10 * max(self.size, other.size)


Results = Mapping[tuple[str, int], Row]
"""By candidate and seed."""


class Round(Value):
    """A ranking of the candidates in `pool`."""

    number: int
    seeds: int
    """How many the leader has, and all others that `counts` does not list."""
    pool: list[str]
    standings: list[Standing]
    first: int = added(0)
    """The seed that all start from."""
    counts: dict[str, int] = added({})
    interim: bool = added(False)
    """A step of a race, whose pool is only the leader and those that were trained."""
    lead: Lead | None = added(None)
    """None without a leader, and under the first two rules."""
    then: dict[str, int] = added({})
    """In a corrected race: those that train next, with the seeds that they will then have."""

    @property
    def leader(self) -> str | None:
        return self.standings[0].candidate if self.standings else None

    @property
    def leaders(self) -> list[str]:
        """The leader, and those that tie with it."""
        return [s.candidate for s in self.standings if s.ties(self.standings[0])]

    @property
    def headline(self) -> str:
        return words.lead(self.leaders)

    @property
    def seeds_each(self) -> str:
        counts = self.counts.values() or [self.seeds]
        most = words.count(max(counts), "seed")
        return most if min(counts) == max(counts) else f"{min(counts)} to {most}"

    def seeds_of(self, candidate: str) -> range:
        return range(self.first, self.first + self.counts.get(candidate, self.seeds))

    @property
    def cells(self) -> list[tuple[str, int]]:
        """The candidates and seeds whose results were ranked."""
        return [(name, seed) for name in self.pool for seed in self.seeds_of(name)]

    def rows(self, results: Results) -> list[Row]:
        return [results[cell] for cell in self.cells]


def why_left_out(row: Row, score: Score | None) -> str | None:
    """Without a score, as in a comparison, only the task can leave a run out."""
    if row.invalid is not None or score is None:
        return row.invalid
    for name in score.metrics:
        if name not in row.metrics:
            return f"{name} was not reported"
        if not math.isfinite(row.metrics[name]):
            return f"{name} is {row.metrics[name]}"
    return None


def composites(pool: Sequence[Row], score: Score) -> list[float]:
    """The composite of each row of a pool of valid rows."""
    terms = [
        [weight * z for z in _z_scores([row.metrics[name] for row in pool])]
        for name, weight in score.weights.items()
    ]
    terms += [
        [penalty if row.metrics[name] else 0.0 for row in pool]
        for name, penalty in score.penalties.items()
    ]
    return [math.fsum(row) for row in zip(*terms, strict=True)]


def rank(rows: Iterable[Row], score: Score, order: Sequence[str], least: int) -> list[Standing]:
    """The candidates with at least `least` valid seeds, best first; `order` settles ties."""
    pool = [row for row in rows if why_left_out(row, score) is None]
    by_seed: dict[str, dict[int, float]] = defaultdict(dict)
    for row, composite in zip(pool, composites(pool, score), strict=True):
        by_seed[row.candidate][row.seed] = composite
    standings = []
    for name in order:
        if len(by_seed[name]) >= least:
            mean, sd = mean_sd(list(by_seed[name].values()))
            standings.append(
                Standing(candidate=name, composite=mean, composite_sd=sd, by_seed=by_seed[name])
            )
    # Rounded, so that a tie in exact arithmetic is not decided by the last bit.
    return sorted(standings, key=lambda standing: round(standing.composite, 12))


def summarise(rows: Iterable[Row]) -> dict[str, tuple[float, float | None]]:
    """Mean and sample SD of every metric, over its finite values."""
    values: dict[str, list[float]] = defaultdict(list)
    for row in rows:
        for name, value in row.metrics.items():
            if math.isfinite(value):
                values[name].append(value)
    return {name: mean_sd(column) for name, column in values.items()}


def mean_sd(values: Sequence[float]) -> tuple[float, float | None]:
    """Mean and sample SD, to the same bits on every machine and in any order."""
    if min(values) == max(values):
        return values[0], 0.0 if len(values) > 1 else None
    unit, scaled = _scaled(values)
    mean, squares = _moments(scaled)
    return mean * unit, math.sqrt(squares / (len(values) - 1)) * unit


def _z_scores(values: Sequence[float]) -> list[float]:
    if not values or min(values) == max(values):
        return [0.0] * len(values)
    _, scaled = _scaled(values)
    mean, squares = _moments(scaled)
    sd = math.sqrt(squares / len(values))
    return [(value - mean) / sd for value in scaled]


def _scaled(values: Sequence[float]) -> tuple[float, list[float]]:
    """Divided, exactly, by a power of two, so that a diverged loss cannot overflow its square."""
    unit = math.ldexp(1.0, math.frexp(max(map(abs, values)))[1] - 1)
    return unit, [value / unit for value in values]


def _moments(values: Sequence[float]) -> tuple[float, float]:
    mean = math.fsum(values) / len(values)
    return mean, math.fsum((value - mean) * (value - mean) for value in values)
