"""The published rule: add seeds for the finalists until one leader leads two rounds running."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from oneread.platform.settings import Score, Seeds
from oneread.protocol import certainty, scales
from oneread.protocol.certainty import Certainty
from oneread.protocol.events import Verdict
from oneread.protocol.examples import NO_FILES, ScoreFiles
from oneread.protocol.rules.rule import Selection, enough_seeds, objection
from oneread.protocol.scales import Scales
from oneread.protocol.score import Results, Round, rank

STABLE_LEADER = "stable leader"


@dataclass(frozen=True)
class Fixed:
    candidates: list[str]
    score: Score
    seeds: Seeds
    top: int

    def play(
        self, results: Results, recorded: Sequence[Round] = (), files: ScoreFiles = NO_FILES
    ) -> Iterator[Selection]:
        rounds: list[Round] = []
        pool, wanted = self.candidates, self.seeds.discovery
        while True:
            # Seed by seed, so that an interrupted round has seen something of every candidate.
            cells = [(name, seed) for seed in self.seeds.numbers(wanted) for name in pool]
            while missing := [cell for cell in cells if cell not in results]:
                yield Selection(list(rounds), missing)
            standings = rank((results[cell] for cell in cells), self.score, pool, min(2, wanted))
            number = len(rounds) + 1
            rounds.append(
                Round(
                    number=number,
                    seeds=wanted,
                    pool=pool,
                    standings=standings,
                    first=self.seeds.first,
                )
            )
            if objection(self, rounds) is None or not standings or wanted == self.seeds.max:
                yield Selection(rounds)
                return
            if number == 1:
                finalists = {standing.candidate for standing in standings[: self.top]}
                pool = [name for name in self.candidates if name in finalists]
            wanted = self.seeds.after(wanted)

    def judge(self, rounds: list[Round]) -> list[Verdict]:
        passed, detail = self._stability(rounds)
        stable = Verdict(gate=STABLE_LEADER, passed=passed, detail=detail, overridable=True)
        return [stable, enough_seeds(rounds, self.seeds.confirm)]

    def certainty(self, rounds: list[Round], results: Results) -> Certainty | None:
        scaled = self.scales(rounds, results)
        return certainty.of(rounds, results, self.score, scaled, self.seeds.confirm)

    def scales(self, rounds: list[Round], results: Results) -> Scales:
        """The last round's, which chose the leader. A metric that is the same for all finalists
        still tells them from the others, on the first round's."""
        scaled: Scales = {}
        for round_ in rounds[-1:] + rounds[:1]:
            scaled = scales.extended(scaled, round_.rows(results), self.score)
        return scaled

    def _stability(self, rounds: list[Round]) -> tuple[bool, str]:
        if not rounds:
            return False, "no round is complete"
        last = rounds[-1]
        if last.leader is None:
            return False, "no candidate has enough valid seeds to be ranked"
        if len(rounds) == 1:
            if last.seeds == self.seeds.max:
                return True, "the study adds no seeds, so stability was not tested"
            return (
                False,
                f"{last.headline} at {last.seeds} seeds, and no round has confirmed it",
            )
        before = rounds[-2]
        if len(before.leaders) > 1 or len(last.leaders) > 1:
            tied = f"{before.headline} at {before.seeds} seeds, and {last.headline} at {last.seeds}"
            return before.leader == last.leader, tied
        if before.leader != last.leader:
            moved = f"{before.leader} led at {before.seeds} seeds, {last.leader} at {last.seeds}"
            return False, moved
        return True, f"{last.leader} led at {before.seeds} seeds and at {last.seeds}"
