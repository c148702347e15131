"""`race` as it is declared now. It stops early only on strong evidence, and gives no seed that
cannot decide anything."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from oneread.platform.words import count
from oneread.protocol import margins, scales, verdict, verdict_words
from oneread.protocol.certainty import Certainty
from oneread.protocol.events import Verdict
from oneread.protocol.examples import NO_FILES, ScoreFiles
from oneread.protocol.margins import Entrant, Field, Margin
from oneread.protocol.rules.race import RIVALS, Counts, Race, best_first
from oneread.protocol.rules.rule import Selection, enough_seeds
from oneread.protocol.score import Results, Round

_SMALL_SEED_ERROR = 0.5
"""Of the examples' error. Below it, no number of seeds takes over a ninth off the whole error."""


@dataclass(frozen=True)
class CorrectedRace(Race):
    def play(
        self, results: Results, recorded: Sequence[Round] = (), files: ScoreFiles = NO_FILES
    ) -> Iterator[Selection]:
        rounds = list(recorded)
        counts, frozen = self._after(rounds, results)
        ranked: dict[str, Entrant] = {}
        wanted = rounds[-1].then if rounds else dict.fromkeys(self.candidates, self.seeds.discovery)
        while wanted:
            cells = self._cells(wanted)
            while missing := [cell for cell in cells if cell not in results]:
                yield Selection(list(rounds), missing)
            counts |= wanted
            before, frozen = frozen, self._freeze(frozen, counts, results)
            changed = wanted if ranked and frozen == before else counts
            for standing in self._standings(changed, counts, results, frozen):
                ranked[standing.candidate] = Entrant.of(standing, results)
            rounds.append(self._close(len(rounds) + 1, counts, wanted, ranked, frozen, files))
            wanted = rounds[-1].then
        yield Selection(rounds)

    def judge(self, rounds: list[Round]) -> list[Verdict]:
        gate = enough_seeds(rounds, self.seeds.confirm)
        if gate.passed or not (rounds and rounds[-1].lead and rounds[-1].lead.seedless):
            return [gate]
        seeds = count(rounds[-1].standings[0].valid_seeds, "seed")
        return [gate.replace(passed=True, detail=f"{seeds} gave the same model and score")]

    def certainty(self, rounds: list[Round], results: Results) -> Certainty | None:
        return verdict_words.of(rounds, results, self.score)

    def _close(
        self,
        number: int,
        counts: Counts,
        trained: Counts,
        ranked: dict[str, Entrant],
        frozen: scales.Scales,
        files: ScoreFiles,
    ) -> Round:
        standings = best_first([ranked[name].standing for name in counts if name in ranked])
        then = self._make_up(counts, ranked)
        if not standings:
            return self._listed(number, counts, [], trained, not then).replace(then=then)
        leader, *others = order = margins.among([ranked[s.candidate] for s in standings])
        field = margins.field(leader, others, self.score, frozen, files)
        then = then or self._share(counts, self._in_contention(counts, field))
        # A lucky start on few seeds must not win because the runs were spent.
        if not then and (winner := next(filter(self._is_settled, order), leader)) is not leader:
            order = [winner, *(entrant for entrant in order if entrant is not winner)]
            field = margins.field(winner, order[1:], self.score, frozen, files)
        round_ = self._listed(number, counts, [e.standing for e in order], trained, not then)
        return round_.replace(then=then, lead=verdict.of(field, self.score, frozen, not then))

    def _in_contention(self, counts: Counts, field: Field) -> list[str]:
        def gains(entrant: Entrant) -> bool:
            fixed = entrant.constant and self._is_settled(entrant)
            return counts[entrant.name] < self.seeds.max and not fixed

        leader, close = field.leader, field.margins
        if self._is_settled(leader) or not gains(leader):
            close = [margin for margin in close if self._is_open(leader, margin)]
            if not close:
                return []
        rivals = [margin.other.name for margin in close if gains(margin.other)][:RIVALS]
        return [leader.name, *rivals] if gains(leader) else rivals

    def _is_open(self, leader: Entrant, margin: Margin) -> bool:
        """Whether more seeds could still change what is said of these two."""
        return (
            margin.z < verdict.EARLY
            and margin.seed_error > _SMALL_SEED_ERROR * margin.example_error
            and not self._is_twin(leader.standing, margin.other.standing)
        )

    def _is_settled(self, entrant: Entrant) -> bool:
        return entrant.seedless or self._is_confirmed(entrant.standing)
