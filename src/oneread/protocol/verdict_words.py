"""A recorded verdict as a reader is told it. These words are not stored, and may change."""

import math
from collections.abc import Sequence

from oneread.platform.settings import Score
from oneread.platform.words import count, listing
from oneread.protocol import examples
from oneread.protocol.certainty import LEVEL, Certainty
from oneread.protocol.score import Results, Round, Row, why_left_out


class CorrectedCertainty(Certainty):
    """Of the rules that studies are declared with now."""

    examples: int | None
    limit: str | None
    unusable: str | None
    """Why the scores by example that some runs have were not used."""
    reuse: list[str]
    """The ways in which the examples are not fresh, each of which makes the verdict optimistic."""

    @property
    def word(self) -> str:
        return super().word if self.covers or self.tied else "not tested"

    @property
    def sentence(self) -> str:
        if not self.others:
            return (
                f"{self.leader} was the only ranked candidate, so it was compared with none, and "
                "its lead was not tested."
            )
        said = [self._tested() if self.covers else self._untested()]
        if self.ahead:
            said.append(f"The rule passed over {listing(self.ahead)}, whose mean is better.")
        if self.covers and not self.separated:
            said += [self._bound(), self._advice()]
        if self.unusable:
            said.append(f"The verdict does not cover the examples, as {self.unusable}.")
        if self.covers and self.reuse:
            said.append(f"The verdict is optimistic, as {' and '.join(self.reuse)}.")
        return " ".join(said)

    def _opening(self) -> str:
        if self.tied:
            return (
                f"{listing([self.leader, *self.tied])} tied on validation, and {self.leader} was "
                "taken because it is declared first"
            )
        over = f"over {count(self.seeds, 'seed')}"
        if self.ahead:
            return f"{self.leader} was selected on its mean validation score {over}"
        if self.seeds == 1:
            return f"{self.leader} had the best validation score on one seed"
        return f"{self.leader} had the best mean validation score {over}"

    def _untested(self) -> str:
        cause = "the seed changed neither its score nor the runner-up's"
        if self.seeds == 1:
            cause = "one seed shows no spread"
        return (
            f"{self._opening()}. The order was not tested, as {cause}. Scores by example would "
            "allow a test."
        )

    def _tested(self) -> str:
        assert self.confidence is not None
        scope = "on this validation data, allowing for seeds only"
        if self.examples:
            chances = "seeds and " if "seeds" in self.covers else ""
            scope = f"allowing for {chances}the draw of {count(self.examples, 'example')}"
            scope += ", but not for seeds" if self.seeds == 1 else ""
        # Rounded down, so that a figure below the level never reads as reaching it.
        figure = f"{math.floor(self.confidence * 100) / 100:.2f}"
        if self.separated:
            figure = "above 0.99" if self.confidence > 0.99 else max(figure, str(LEVEL))
            return (
                f"{self._opening()}, and was separated from the "
                f"{count(self.others, 'other candidate')} ({scope}; confidence {figure})."
            )
        link = ", so it" if self.tied else ", but"
        return (
            f"{self._opening()}{link} was not separated from {listing(self.rivals)} ({scope}; "
            f"confidence {min(figure, '0.94')}, and separation takes {LEVEL})."
        )

    def _bound(self) -> str:
        assert self.within is not None
        return (
            f"With 95 % confidence, no candidate is better by more than {_rounded_up(self.within)} "
            f"in {self.unit or 'the composite'}."
        )

    def _advice(self) -> str:
        if not self.needs:
            wanted = f"More {self.limit}" if self.limit in self.covers else "Scores by example"
            return f"{wanted} might decide it."
        amounts = [
            f"{number:,} {chance}" + (" each" if chance == "seeds" else "")
            for chance, number in self.needs.items()
        ]
        return (
            f"More {' and more '.join(self.needs)} would decide it: about {' and '.join(amounts)}, "
            "if the lead is as large as it looks."
        )


def of(rounds: Sequence[Round], results: Results, score: Score) -> CorrectedCertainty | None:
    """Of the last round's leader."""
    if not rounds or (lead := rounds[-1].lead) is None:
        return None
    leader = rounds[-1].standings[0]
    rows = _ranked_rows(rounds, results, score)
    metrics = examples.weighted(score)
    columns = [row.by_example[name] for row in rows for name in metrics if name in row.by_example]
    unusable = next(
        (f"in {r.candidate} seed {r.seed} {r.unusable}" for r in rows if r.unusable), None
    )
    unusable = unusable or (examples.problem(rows, score) if columns else None)
    out_of_fold = lead.examples and any(column.out_of_fold for column in columns)
    return CorrectedCertainty(
        **lead.model_dump(include={"others", "covers", "confidence", "separated", "rivals"}),
        leader=leader.candidate,
        seeds=leader.valid_seeds,
        varies="seeds" in lead.covers,
        tied=lead.tied,
        ahead=lead.ahead,
        within=lead.within,
        needs={str(chance): number for chance, number in lead.needs.items()},
        unit=lead.unit,
        examples=lead.examples,
        limit=lead.limit,
        unusable=None if lead.examples else unusable,
        reuse=["the scores by example come from `train` itself, as those out of fold do"]
        if out_of_fold
        else [],
    )


def _ranked_rows(rounds: Sequence[Round], results: Results, score: Score) -> list[Row]:
    seeds = {name: round_.seeds_of(name) for round_ in rounds for name in round_.pool}
    ranked = {standing.candidate for round_ in rounds for standing in round_.standings}
    rows = (results[name, seed] for name in seeds if name in ranked for seed in seeds[name])
    return [row for row in rows if why_left_out(row, score) is None]


def _rounded_up(bound: float) -> str:
    """To two digits. A bound that was rounded down would claim more than was found."""
    if not 1e-300 < bound < 1e300:
        return f"{bound:g}"
    unit = 10.0 ** (math.floor(math.log10(bound)) - 1)
    return f"{math.ceil(bound / unit - 1e-9) * unit:g}"
