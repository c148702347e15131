"""The published rule: add seeds for the finalists until one leader leads two rounds running."""

from dataclasses import dataclass

from oneread.platform.settings import Score, Seeds
from oneread.platform.words import count
from oneread.protocol.events import Verdict
from oneread.protocol.rules.rule import Selection, objection
from oneread.protocol.score import Results, Round, rank


@dataclass(frozen=True)
class Fixed:
    candidates: list[str]
    score: Score
    seeds: Seeds
    top: int

    def select(self, results: Results) -> Selection:
        rounds: list[Round] = []
        pool, wanted = self.candidates, self.seeds.discovery
        while True:
            # Seed by seed, so that an interrupted round has seen something of every candidate.
            cells = [(name, seed) for seed in range(wanted) for name in pool]
            if missing := [cell for cell in cells if cell not in results]:
                return Selection(rounds, missing)
            standings = rank((results[cell] for cell in cells), self.score, pool, min(2, wanted))
            number = len(rounds) + 1
            rounds.append(Round(number=number, seeds=wanted, pool=pool, standings=standings))
            if objection(self, rounds) is None or not standings or wanted == self.seeds.max:
                return Selection(rounds)
            if number == 1:
                finalists = {standing.candidate for standing in standings[: self.top]}
                pool = [name for name in self.candidates if name in finalists]
            wanted = self.seeds.after(wanted)

    def judge(self, rounds: list[Round]) -> list[Verdict]:
        outcomes = {"stable leader": self._stability(rounds), "enough seeds": self._count(rounds)}
        return [
            Verdict(gate=gate, passed=passed, detail=detail, overridable=True)
            for gate, (passed, detail) in outcomes.items()
        ]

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
                f"{last.leader} leads at {last.seeds} seeds, and no round has confirmed it",
            )
        before = rounds[-2]
        if before.leader != last.leader:
            moved = f"{before.leader} led at {before.seeds} seeds, {last.leader} at {last.seeds}"
            return False, moved
        return True, f"{last.leader} led at {before.seeds} seeds and at {last.seeds}"

    def _count(self, rounds: list[Round]) -> tuple[bool, str]:
        if not rounds:
            return False, "no round is complete"
        last, needed = rounds[-1], self.seeds.confirm
        valid = last.standings[0].valid_seeds if last.standings else 0
        if valid < needed:
            leader = last.leader or "no candidate"
            return False, f"{leader} has {valid} valid seeds of the {needed} needed"
        return True, count(valid, "valid seed")
