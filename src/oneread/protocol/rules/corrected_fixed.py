"""`fixed` as it is declared now: the published rounds, each with the corrected verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from oneread.protocol import margins, scales, verdict, verdict_words
from oneread.protocol.certainty import Certainty
from oneread.protocol.evidence import Lead
from oneread.protocol.examples import NO_FILES, ScoreFiles
from oneread.protocol.margins import Entrant
from oneread.protocol.rules.fixed import Fixed
from oneread.protocol.rules.rule import Selection
from oneread.protocol.score import Results, Round


@dataclass(frozen=True)
class CorrectedFixed(Fixed):
    def play(
        self, results: Results, recorded: Sequence[Round] = (), files: ScoreFiles = NO_FILES
    ) -> Iterator[Selection]:
        rounds = list(recorded)
        for step in super().play(results):
            for round_ in step.rounds[len(rounds) :]:
                ended = round_ is step.rounds[-1] and not step.missing
                lead = self._lead([*rounds, round_], results, files, ended)
                rounds.append(round_.replace(lead=lead))
            yield Selection(list(rounds), step.missing)

    def certainty(self, rounds: list[Round], results: Results) -> Certainty | None:
        return verdict_words.of(rounds, results, self.score)

    def _lead(
        self, rounds: list[Round], results: Results, files: ScoreFiles, ended: bool
    ) -> Lead | None:
        """The leader against every ranked candidate, finalist or not, each with all its seeds."""
        if (name := rounds[-1].leader) is None:
            return None
        scaled = self.scales(rounds, results)
        seeds = {n: round_.seeds_of(n) for round_ in rounds for n in round_.pool}
        ranked = {standing.candidate for round_ in rounds for standing in round_.standings}
        entrants = {
            n: Entrant.of(standing, results)
            for n in seeds
            if n in ranked
            and (
                standing := scales.standing(
                    n, [results[n, s] for s in seeds[n]], self.score, scaled
                )
            )
        }
        leader = entrants.pop(name)
        others = sorted(entrants.values(), key=lambda entrant: entrant.standing.composite)
        leader, *others = margins.among([leader, *others])
        field = margins.field(leader, others, self.score, scaled, files)
        return verdict.of(field, self.score, scaled, ended)
