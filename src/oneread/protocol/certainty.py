"""How sure a leader is, and the verdict of the first two rules, which was too sure. Studies that
were declared with those rules keep it; `verdict` has the corrected one.

`verify` replays races and recomputes these figures, so they are part of the stored format. They
use only arithmetic and square roots, which round alike on every machine; `math.erf` does not.
"""

import math
from collections.abc import Iterable, Mapping, Sequence

from oneread.platform.settings import Score
from oneread.platform.values import Value, added
from oneread.platform.words import count, listing
from oneread.protocol import scales
from oneread.protocol.score import Results, Round, Standing

LEVEL = 0.95
_POOLED = 5
"""How many of the best candidates lend their spread to all."""
_PRIOR_SEEDS = 4
"""The pooled spread counts as this many degrees of freedom in each candidate's own."""
_CONSTANT_AFTER = 5
"""Fewer equal scores than this are common where a metric counts rows."""


class Certainty(Value):
    leader: str
    seeds: int
    """The leader's valid ones."""
    others: int
    """How many ranked candidates the leader was held against."""
    confidence: float | None
    """That the leader has the best true mean. None where one seed shows no spread."""
    separated: bool
    rivals: list[str]
    """Those that the leader could not be told from, closest first."""
    tied: list[str]
    """Those with the leader's own mean."""
    ahead: list[str]
    """Those with a better mean, which missed the final or have too few seeds to lead."""
    varies: bool
    """Whether the seed changes the score of any candidate."""
    covers: list[str] = added([])
    """The chances that the verdict allows for: seeds, examples, both or neither."""
    within: float | None = added(None)
    """With 95 % confidence, no candidate is better than the leader by more than this."""
    unit: str | None = added(None)
    """The metric in whose units `within` is. None for those of the composite."""
    needs: dict[str, int] = added({})
    """About how many seeds or examples would separate the leader."""

    @property
    def word(self) -> str:
        if self.tied:
            return "tied"
        return "separated" if self.separated else "not separated"

    @property
    def sentence(self) -> str:
        """The verdict, in words that a paper can use."""
        leader, seeds = self.leader, count(self.seeds, "seed")
        if not self.others:
            return f"{leader} was the only ranked candidate, so it was compared with none."
        if self.tied:
            return (
                f"{listing([leader, *self.tied])} tied on validation, so {leader} was not "
                "separated: it was taken because it is declared first."
            )
        if self.confidence is None:
            return (
                f"{leader} had the best validation score on one seed, so it was not separated: "
                "one seed says nothing about how sure that is."
            )
        if self.separated and not self.varies:
            return (
                f"{leader} had the best validation score. No candidate's score varied with the "
                "seed, so it was separated without a test, and other validation data could "
                "change the order."
            )
        figure = f"confidence {_figure(self.confidence)} that its true mean over seeds is the best"
        if self.separated:
            others = count(self.others, "other candidate")
            return (
                f"{leader} had the best mean validation score over {seeds}, and was separated "
                f"from the {others} ({figure})."
            )
        if self.ahead:
            return (
                f"{leader} was selected on its mean validation score over {seeds}, and was not "
                f"separated from {listing(self.rivals)} ({figure}). The rule passed over "
                f"{listing(self.ahead)}, whose mean is better."
            )
        lead = f"{leader} had the best mean validation score over {seeds}, but was not separated"
        if not self.rivals:
            return f"{lead}: that takes more seeds ({figure})."
        return f"{lead} from {listing(self.rivals)} ({figure}; separation takes {LEVEL})."


def of(
    rounds: list[Round], results: Results, score: Score, scaled: scales.Scales, needed: int
) -> Certainty | None:
    """The last round's leader against every ranked candidate, each with all its seeds so far.
    To be separated, the leader needs `needed` valid seeds."""
    if not rounds or (name := rounds[-1].leader) is None:
        return None
    seeds = {n: round_.seeds_of(n) for round_ in rounds for n in round_.pool}
    ranked = {s.candidate for round_ in rounds for s in round_.standings}
    standings = {
        n: found
        for n in seeds
        if n in ranked
        and (found := scales.standing(n, [results[n, s] for s in seeds[n]], score, scaled))
    }
    leader = standings.pop(name)
    others = sorted(standings.values(), key=lambda standing: standing.composite)
    tied = [other.candidate for other in others if other.ties(leader)]
    confidence, close = None, [other.candidate for other in others]
    if leader.valid_seeds > 1:
        against = chances(leader, others)
        confidence, close = math.prod(against.values()), rivals(against)
    return Certainty(
        leader=name,
        seeds=leader.valid_seeds,
        others=len(others),
        confidence=confidence,
        separated=confidence is not None and confidence >= LEVEL and leader.valid_seeds >= needed,
        rivals=close,
        tied=[n for n in seeds if n in tied],
        ahead=[
            o.candidate for o in others if o.composite < leader.composite and not o.ties(leader)
        ],
        varies=any(standing.composite_sd for standing in [leader, *others]),
        covers=[] if confidence is None else ["seeds"],
    )


def chances(leader: Standing, others: Sequence[Standing]) -> dict[str, float]:
    """For each of the others, closest first, the chance that the leader's true mean is better.
    `others` come best first, and every standing has two valid seeds or more."""
    # A deterministic baseline says nothing about the spread of a model that is not.
    pool = [s for s in (leader, *others) if s.composite_sd][:_POOLED]
    freedom = sum(s.valid_seeds - 1 for s in pool)
    pooled = _norm(_deviation(s) for s in pool) / math.sqrt(freedom) if pool else 0.0
    own, margins = _standard_error(leader, pooled), {}
    for other in others:
        error = _norm([own, _standard_error(other, pooled)])
        margins[other.candidate] = _margin(leader, other, error)
    return {name: normal_cdf(margins[name]) for name in sorted(margins, key=margins.__getitem__)}


def rivals(found: Mapping[str, float]) -> list[str]:
    """The fewest of the closest candidates without which the confidence would reach the level."""
    names = list(found)
    for size in range(len(names)):
        if math.prod(found[name] for name in names[size:]) >= LEVEL:
            return names[:size]
    return names


def is_constant(standing: Standing) -> bool:
    return standing.valid_seeds >= _CONSTANT_AFTER and not standing.composite_sd


def normal_cdf(z: float) -> float:
    """Φ(z), as 1/2 + (z + z³/3 + z⁵/15 + …) / (√(2π) exp(z²/2)), with both series summed."""
    if abs(z) > 7:
        return 1.0 if z > 0 else 0.0
    square, step = z * z, 0
    odd = odd_term = z
    exponential = even_term = 1.0
    while even_term > 1e-17 * exponential:
        step += 2
        even_term *= square / step
        odd_term *= square / (step + 1)
        exponential += even_term
        odd += odd_term
    return 0.5 + odd / (math.sqrt(2 * math.pi) * exponential)


def _margin(leader: Standing, other: Standing, error: float) -> float:
    """How far the leader is ahead, in standard errors."""
    if other.ties(leader):
        return 0.0
    gap = other.composite - leader.composite
    return gap / error if error else math.copysign(math.inf, gap)


def _standard_error(standing: Standing, pooled_sd: float) -> float:
    if is_constant(standing):
        return 0.0
    seeds = standing.valid_seeds
    deviation = _norm([math.sqrt(_PRIOR_SEEDS) * pooled_sd, _deviation(standing)])
    return deviation / math.sqrt((_PRIOR_SEEDS + seeds - 1) * seeds)


def _deviation(standing: Standing) -> float:
    """The root of the sum of squared deviations."""
    return (standing.composite_sd or 0.0) * math.sqrt(standing.valid_seeds - 1)


def _norm(sizes: Iterable[float]) -> float:
    """The root of the sum of squares, even of sizes whose squares would underflow."""
    values = list(sizes)
    if not (unit := max(values)):
        return 0.0
    return unit * math.sqrt(math.fsum([(value / unit) * (value / unit) for value in values]))


def _figure(confidence: float) -> str:
    """Rounded down, so that a figure below the level never reads as reaching it."""
    return "above 0.99" if confidence > 0.99 else f"{math.floor(confidence * 100 + 1e-9) / 100:.2f}"
