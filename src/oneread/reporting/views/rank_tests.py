"""Ranks of methods over data sets, and the tests of Demšar (2006) and Benavoli et al. (2016):
Friedman's over all methods, and Wilcoxon's for each pair, with Holm's correction."""

import itertools
import math
from collections.abc import Mapping, Sequence

from oneread.platform.values import Value

ALPHA = 0.05
_DIGITS = 12
"""Means that agree to this many digits differ only by rounding, and tie."""


class Pair(Value):
    a: str
    b: str
    """`a` has the better mean rank."""
    wins: int
    ties: int
    losses: int
    """Of `a`, in data sets."""
    p: float
    """Two-sided."""
    p_holm: float
    significant: bool


class RankTests(Value):
    mean_rank: dict[str, float] = {}  # noqa: RUF012
    """Best first. Rank 1 is the best, and tied methods share the mean of their ranks."""
    friedman_p: float | None = None
    pairs: list[Pair] = []  # noqa: RUF012


def level(value: float) -> float:
    return float(f"{value:.{_DIGITS}g}")


def datasets_needed(methods: int) -> int:
    """With fewer, no pair can pass Holm's correction, even if one method wins on all."""
    return math.floor(math.log2(max(1, math.comb(methods, 2)) / ALPHA)) + 2


def of(scores: Mapping[str, Sequence[float]]) -> RankTests:
    """`scores` has each method's figure on every data set, in one order. Higher is better."""
    if len(scores) < 2 or not next(iter(scores.values())):
        return RankTests()
    from scipy import stats

    levelled = {method: list(map(level, values)) for method, values in scores.items()}
    rows = list(zip(*levelled.values(), strict=True))
    ranks = stats.rankdata([[-value for value in row] for row in rows], axis=1).mean(axis=0)
    mean_rank = dict(sorted(zip(scores, map(float, ranks), strict=True), key=lambda r: r[1]))
    friedman_p = None
    if len(scores) > 2 and len(rows) > 1 and any(len(set(row)) > 1 for row in rows):
        friedman_p = float(stats.friedmanchisquare(*levelled.values()).pvalue)
    names = list(itertools.combinations(mean_rank, 2))
    gaps = [_gaps(scores[a], scores[b]) for a, b in names]
    raw = [_wilcoxon(gap) for gap in gaps]
    pairs = [
        Pair(
            a=a,
            b=b,
            wins=sum(d > 0 for d in gap),
            ties=gap.count(0),
            losses=sum(d < 0 for d in gap),
            p=p,
            p_holm=corrected,
            significant=corrected < ALPHA,
        )
        for (a, b), gap, p, corrected in zip(names, gaps, raw, holm(raw), strict=True)
    ]
    return RankTests(mean_rank=mean_rank, friedman_p=friedman_p, pairs=pairs)


def _gaps(one: Sequence[float], other: Sequence[float]) -> list[float]:
    """The differences, smallest first. Those that are equal but for rounding get one size, since
    Wilcoxon's test ranks them."""
    gaps: list[float] = []
    size = error = 0.0
    for a, b in sorted(zip(one, other, strict=True), key=lambda pair: abs(pair[0] - pair[1])):
        own_error = 10**-_DIGITS * max(abs(a), abs(b))
        if level(a) == level(b):
            gaps.append(0.0)
            continue
        if not size or abs(a - b) - size > max(error, own_error):
            size, error = abs(a - b), own_error
        gaps.append(math.copysign(size, a - b))
    return gaps


def _wilcoxon(gaps: list[float]) -> float:
    from scipy import stats

    # SciPy leaves ties out, and cannot test what is left if that is fewer than two.
    return float(stats.wilcoxon(gaps).pvalue) if len(gaps) - gaps.count(0) > 1 else 1.0


def holm(p_values: Sequence[float]) -> list[float]:
    corrected, highest = list(p_values), 0.0
    for place, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        corrected[index] = highest = max(
            highest, min(1.0, (len(p_values) - place) * p_values[index])
        )
    return corrected


def groups(tests: RankTests) -> list[tuple[str, str]]:
    """The first and last method of each bar in the diagram. Every pair that the test does not tell
    apart shares a bar, so two methods without a common bar do differ."""
    order = list(tests.mean_rank)
    reach = list(range(len(order)))
    for pair in (pair for pair in tests.pairs if not pair.significant):
        start = order.index(pair.a)
        reach[start] = max(reach[start], order.index(pair.b))
    return [
        (order[start], order[end])
        for start, end in enumerate(reach)
        if end > start and end > max(reach[:start], default=0)
    ]
