"""How far a leader is ahead of each other candidate, against the chance in seeds and examples."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from oneread.platform.settings import Score
from oneread.protocol import certainty, examples, tails
from oneread.protocol.examples import Paired, ScoreFiles
from oneread.protocol.scales import Scales
from oneread.protocol.score import Results, Row, Standing

_POOLED = 5
"""How many of the best candidates lend their spread to all."""
_PRIOR_SEEDS = 4
"""The pooled spread counts as this many degrees of freedom in each candidate's own."""


@dataclass(frozen=True)
class Entrant:
    """A ranked candidate, with its valid runs."""

    standing: Standing
    rows: list[Row]
    seedless: bool
    """Two seeds or more gave one model, and one score."""

    @classmethod
    def of(cls, standing: Standing, results: Results) -> "Entrant":
        rows = [results[standing.candidate, seed] for seed in standing.by_seed]
        outputs = {row.output for row in rows}
        same = len(rows) > 1 and len(outputs) == 1 and None not in outputs
        return cls(standing, rows, same and not standing.composite_sd)

    @property
    def name(self) -> str:
        return self.standing.candidate

    @property
    def varies(self) -> bool:
        return bool(self.standing.composite_sd)

    @property
    def constant(self) -> bool:
        return self.seedless or certainty.is_constant(self.standing)


def among(entrants: Sequence[Entrant]) -> list[Entrant]:
    """Where the seed changes any candidate's score, only a saved model shows that it does not
    change another's. Equal scores alone may then be chance. So they may beside a saved model, if
    the seed is seen to change a score without changing the model."""
    if not (varying := [entrant for entrant in entrants if entrant.varies]):
        return list(entrants)
    saved = [{row.model for row in entrant.rows} for entrant in varying]
    model_decides = all(len(models) > 1 or None in models for models in saved)

    def is_shown(row: Row) -> bool:
        return bool(row.model and (model_decides or row.by_example))

    return [
        replace(e, seedless=False) if e.seedless and not is_shown(e.rows[0]) else e
        for e in entrants
    ]


@dataclass(frozen=True, slots=True)
class Margin:
    """The leader against one other candidate, in the composite's units."""

    other: Entrant
    gap: float
    """Positive where the leader is ahead."""
    seed_errors: tuple[float, float]
    """The standard errors of the leader's mean and of the other's."""
    example_error: float
    """What no number of seeds would remove."""
    allowance: float
    """The part of the gap that is not counted."""
    error: float
    freedom: float
    z: float

    @property
    def seed_error(self) -> float:
        return _norm(*self.seed_errors)

    def shortfall(self, z: float) -> float:
        """The most that the other candidate may be better by, at this many standard errors."""
        reach = tails.z_to_t(z, self.freedom) * self.error
        return reach + self.allowance - self.gap


@dataclass(frozen=True)
class Field:
    """A leader and all that it is held against."""

    leader: Entrant
    margins: list[Margin]
    """Closest first."""
    examples: int | None
    """How many the margins allow for. None if they allow only for seeds."""


def field(
    leader: Entrant, others: Sequence[Entrant], score: Score, scaled: Scales, files: ScoreFiles
) -> Field:
    """`others` come best first."""
    paired, size = _by_example(leader, others, score, scaled, files)
    # A deterministic baseline says nothing about the spread of a model that is not.
    pool = [entrant for entrant in (leader, *others) if entrant.varies][:_POOLED]
    freedom = sum(len(entrant.rows) - 1 for entrant in pool)
    pooled = _norm(*map(_deviation, pool)) / math.sqrt(freedom) if pool else 0.0
    own, margins, unpaired = _seed_error(leader, pooled), [], Paired()
    for other in others:
        errors = own, _seed_error(other, pooled)
        margins.append(_margin(leader, other, errors, freedom, paired.get(other.name, unpaired)))
    return Field(leader, sorted(margins, key=lambda margin: margin.z), size)


def _by_example(
    leader: Entrant, others: Sequence[Entrant], score: Score, scaled: Scales, files: ScoreFiles
) -> tuple[Mapping[str, Paired], int | None]:
    rows = (row for entrant in (leader, *others) for row in entrant.rows)
    if not (others and leader.rows[0].by_example) or examples.problem(rows, score):
        return {}, None
    weights = in_composite(score, scaled)
    size = min(leader.rows[0].by_example[metric].examples for metric in weights)
    return examples.against_leader(
        leader.rows, {o.name: o.rows for o in others}, weights, files
    ), size


def in_composite(score: Score, scaled: Scales) -> dict[str, float]:
    """What one unit of each metric adds to the composite. Where no metric has varied there is no
    scale, and the weights stand as they are."""
    names = examples.weighted(score)
    found = {name: score.weights[name] / scaled[name].sd for name in names if name in scaled}
    return found or {name: score.weights[name] for name in names}


def _margin(
    leader: Entrant, other: Entrant, errors: tuple[float, float], pooled: int, paired: Paired
) -> Margin:
    tie = other.standing.ties(leader.standing)
    gap = 0.0 if tie else other.standing.composite - leader.standing.composite
    example_error, allowance = paired.error, paired.step + paired.excess
    if any(paired.noise):  # both errors have it, and it counts once, with the seeds
        errors = (
            max(errors[0], math.sqrt(paired.noise[0])),
            max(errors[1], math.sqrt(paired.noise[1])),
        )
        example_error = math.sqrt(max(0.0, paired.error * paired.error - math.fsum(paired.noise)))
    seed_error = _norm(*errors)
    error, freedom = _norm(seed_error, example_error), math.inf
    if error:  # Satterthwaite's rule
        share = (seed_error / error) * (seed_error / error)
        of_seeds = share * share / (pooled or paired.freedom)
        freedom = 1 / (of_seeds + (1 - share) * (1 - share) / paired.freedom)
    lead = gap if gap < 0 else max(0.0, gap - allowance)
    z = tails.t_to_z(lead / error, freedom) if error else lead and math.copysign(math.inf, lead)
    return Margin(other, gap, errors, example_error, allowance, error, freedom, z)


def _seed_error(entrant: Entrant, pooled_sd: float) -> float:
    if entrant.constant:
        return 0.0
    seeds = len(entrant.rows)
    deviation = _norm(math.sqrt(_PRIOR_SEEDS) * pooled_sd, _deviation(entrant))
    return deviation / math.sqrt((_PRIOR_SEEDS + seeds - 1) * seeds)


def _deviation(entrant: Entrant) -> float:
    """The root of the sum of squared deviations."""
    return (entrant.standing.composite_sd or 0.0) * math.sqrt(len(entrant.rows) - 1)


def _norm(*sizes: float) -> float:
    """The root of the sum of squares, even of sizes whose squares would underflow."""
    if not (unit := max(sizes)):
        return 0.0
    return unit * math.sqrt(math.fsum([(size / unit) * (size / unit) for size in sizes]))
