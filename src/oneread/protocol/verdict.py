"""The verdict on a leader: whether it is separated, which candidates may be as good, by how much
one may be better, and what would decide it. docs/selection.md gives the method."""

import math

from oneread.platform.settings import Score
from oneread.protocol import examples, margins, tails
from oneread.protocol.certainty import LEVEL, normal_cdf
from oneread.protocol.evidence import Chance, Lead
from oneread.protocol.margins import Field, Margin
from oneread.protocol.scales import Scales

EARLY = 3.5
"""The z that separates a leader while the search could still go on."""
AT_THE_END = 2.24
"""The z that separates a leader once the search has ended. Either of two equals may lead, so the
test is two-sided. On normal noise this spends half of the 5 %, and leaves the rest to the earlier
looks and to noise that is not normal."""
_FOR_POWER = 0.84
"""A true z this far above the bar reaches the bar four times in five."""
_MOST_NEEDED = 1e9


def of(field: Field, score: Score, scaled: Scales, ended: bool) -> Lead:
    leader = field.leader
    # Two scores that no seed changes, with no examples behind them, were never put to a test.
    tested = field.examples is not None or leader.varies
    z = {m.other.name: m.z if tested or m.other.varies else min(m.z, 0.0) for m in field.margins}
    found = sorted(field.margins, key=lambda margin: (z[margin.other.name], margin.gap))
    covers = _covers(field)
    lead = Lead(
        others=len(found),
        covers=covers,
        confidence=None,
        separated=False,
        rivals=[margin.other.name for margin in found],
        within=None,
        tied=[margin.other.name for margin in found if not margin.gap],
        ahead=[margin.other.name for margin in found if margin.gap < 0],
        examples=field.examples,
        seedless=leader.seedless,
    )
    if not covers:
        return lead
    bar = AT_THE_END if ended else EARLY
    unit, size = _unit(field, score, scaled)
    confidence = _confidence(min(z.values()), bar)
    if confidence >= LEVEL:
        return lead.replace(confidence=confidence, separated=True, rivals=[], within=0.0, unit=unit)
    # The best candidate must survive a comparison with each other one, hence Bonferroni's bound.
    wide = max(bar, tails.z_above((1 - LEVEL) / len(found)))
    close = [margin for margin in found if z[margin.other.name] <= wide]
    closest = close[0]
    advised = tested or closest.other.varies
    return lead.replace(
        confidence=confidence,
        rivals=[margin.other.name for margin in close],
        within=max(0.0, *(margin.shortfall(wide) for margin in close)) / size,
        unit=unit,
        limit="seeds" if advised and closest.seed_error > closest.example_error else "examples",
        needs=_needs(field, closest) if advised else {},
    )


def _covers(field: Field) -> list[Chance]:
    if not field.margins:
        return []
    entrants = [margin.other for margin in sorted(field.margins, key=lambda margin: margin.gap)]
    # Without examples, the spread of a candidate far behind is no evidence on the first two.
    asked = [field.leader, *(entrants if field.examples else entrants[:1])]
    covers: list[Chance] = ["seeds"] if any(entrant.varies for entrant in asked) else []
    return [*covers, "examples"] if field.examples else covers


def _confidence(z: float, bar: float) -> float:
    """One less the two-sided p of the closest comparison, on a scale that has the bar at 1.96."""
    figure = max(0.0, 2 * normal_cdf(z / bar * tails.z_above((1 - LEVEL) / 2)) - 1)
    return min(1.0, max(figure, LEVEL)) if z >= bar else min(figure, math.nextafter(LEVEL, 0))


def _unit(field: Field, score: Score, scaled: Scales) -> tuple[str | None, float]:
    """The metric that alone makes the composite, if one does, and one unit of it there."""
    entrants = [field.leader, *(margin.other for margin in field.margins)]
    flags = (row.metrics[f] for f in score.penalties for e in entrants for row in e.rows)
    if len(examples.weighted(score)) > 1 or any(flags):
        return None, 1.0
    ((metric, weight),) = margins.in_composite(score, scaled).items()
    return metric, abs(weight)


def _needs(field: Field, closest: Margin) -> dict[Chance, int]:
    if closest.gap * _MOST_NEEDED <= closest.error or closest.gap <= 0:
        return {}

    def share(error: float) -> float:
        """Of the variance at which the present gap would be enough."""
        ratio = error * (AT_THE_END + _FOR_POWER) / closest.gap
        return ratio * ratio

    seeds = len(field.leader.rows), len(closest.other.rows)
    of_seeds, of_examples = share(closest.seed_error), share(closest.example_error)
    needs: dict[Chance, float] = {}
    # A chance that takes under half of that variance stays, and the other one gets the rest.
    if of_seeds > min(0.5, of_examples):
        spread = math.fsum(share(e) * n for e, n in zip(closest.seed_errors, seeds, strict=True))
        needs["seeds"] = max(spread / (1 - min(0.5, of_examples)), min(seeds) + 1)
    if field.examples and of_examples >= min(0.5, of_seeds):
        factor = of_examples / (1 - min(0.5, of_seeds))
        needs["examples"] = max(field.examples * factor, field.examples + 1)
    return {chance: _rounded_up(number) for chance, number in needs.items()}


def _rounded_up(number: float) -> int:
    """To two digits."""
    whole = math.ceil(number)
    unit: int = 10 ** max(0, len(str(whole)) - 2)
    return -(-whole // unit) * unit
