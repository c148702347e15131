"""Composites on scales that are held fixed, so that candidates of different rounds compare."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from oneread.platform.settings import Score
from oneread.protocol.score import Row, Standing, mean_sd, why_left_out

_LARGEST_Z = 1e100
"""A run that diverges after the scales were fixed still gets a finite composite."""


@dataclass(frozen=True)
class Scale:
    centre: float
    """The median. Around a mean, one diverged run would round all the others to one value."""
    sd: float

    def z(self, value: float) -> float:
        return max(-_LARGEST_Z, min(_LARGEST_Z, (value - self.centre) / self.sd))


Scales = dict[str, Scale]
"""By metric. One that has not varied has no scale, and adds nothing to a composite."""


def extended(scales: Scales, rows: Iterable[Row], score: Score) -> Scales:
    """With a scale from these rows for each metric that lacks one."""
    valid = [row for row in rows if why_left_out(row, score) is None]
    found = dict(scales)
    for name in score.weights:
        values = [row.metrics[name] for row in valid]
        if name not in scales and values and (sample_sd := mean_sd(values)[1]):
            population_sd = sample_sd * math.sqrt(1 - 1 / len(values))
            found[name] = Scale(statistics.median_low(values), population_sd)
    return found


def standing(name: str, rows: Sequence[Row], score: Score, scales: Scales) -> Standing | None:
    """One candidate's rows as a standing; None if none of them is valid."""
    by_seed = {
        row.seed: _composite(row, score, scales) for row in rows if why_left_out(row, score) is None
    }
    if not by_seed:
        return None
    mean, sd = mean_sd(list(by_seed.values()))
    return Standing(candidate=name, composite=mean, composite_sd=sd, by_seed=by_seed)


def _composite(row: Row, score: Score, scales: Scales) -> float:
    terms = [score.weights[name] * scale.z(row.metrics[name]) for name, scale in scales.items()]
    terms += [penalty for name, penalty in score.penalties.items() if row.metrics[name]]
    return math.fsum(terms)
