"""The first race: seeds go to the leader and its closest rivals, until it is separated from all."""

import math
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

from oneread.platform.settings import Score, Seeds
from oneread.protocol import certainty, scales
from oneread.protocol.certainty import Certainty
from oneread.protocol.events import Verdict
from oneread.protocol.examples import NO_FILES, ScoreFiles
from oneread.protocol.rules.rule import Selection, enough_seeds
from oneread.protocol.score import Results, Round, Standing

RIVALS = 2
"""How many train beside the leader."""
RANKED_FROM = 2
"""Valid seeds."""
_SECOND_CHANCES = 2
"""How many more seeds a candidate gets to make up for invalid runs at the start."""

Counts = dict[str, int]
"""How many seeds each candidate has."""


@dataclass(frozen=True)
class Race:
    candidates: list[str]
    score: Score
    seeds: Seeds
    top: int

    def play(
        self, results: Results, recorded: Sequence[Round] = (), files: ScoreFiles = NO_FILES
    ) -> Iterator[Selection]:
        rounds = list(recorded[:-1])
        counts, frozen = self._after(rounds, results)
        ranked: dict[str, Standing] = {}
        wanted = dict.fromkeys(self.candidates, self.seeds.discovery)
        if rounds:  # the last recorded round is played again, which gives the one after it
            wanted = {n: count for n, count in recorded[-1].counts.items() if count > counts[n]}
        while wanted:
            cells = self._cells(wanted)
            while missing := [cell for cell in cells if cell not in results]:
                yield Selection(list(rounds), missing)
            counts |= wanted
            before, frozen = frozen, self._freeze(frozen, counts, results)
            changed = wanted if ranked and frozen == before else counts
            for standing in self._standings(changed, counts, results, frozen):
                ranked[standing.candidate] = standing
            standings = best_first([ranked[name] for name in counts if name in ranked])
            trained, wanted = wanted, self._make_up(counts, ranked) or self._next(counts, standings)
            rounds.append(self._round(len(rounds) + 1, counts, standings, trained, not wanted))
        yield Selection(rounds)

    def judge(self, rounds: list[Round]) -> list[Verdict]:
        return [enough_seeds(rounds, self.seeds.confirm)]

    def certainty(self, rounds: list[Round], results: Results) -> Certainty | None:
        _, frozen = self._after(rounds, results)
        return certainty.of(rounds, results, self.score, frozen, self.seeds.confirm)

    def _standings(
        self, names: Counts, counts: Counts, results: Results, frozen: scales.Scales
    ) -> Iterator[Standing]:
        """Of those among `names` that have enough valid seeds to be ranked."""
        for name in names:
            rows = [results[name, seed] for seed in self.seeds.numbers(counts[name])]
            standing = scales.standing(name, rows, self.score, frozen)
            if standing and standing.valid_seeds >= RANKED_FROM:
                yield standing

    def _after(self, rounds: list[Round], results: Results) -> tuple[Counts, scales.Scales]:
        frozen: scales.Scales = {}
        counts: Counts = {}
        for round_ in rounds:
            counts |= round_.counts
            frozen = self._freeze(frozen, counts, results)
        return counts, frozen

    def _freeze(self, frozen: scales.Scales, counts: Counts, results: Results) -> scales.Scales:
        """A metric keeps the scale that it has in the first round in which it varies."""
        if len(frozen) == len(self.score.weights):
            return frozen
        return scales.extended(frozen, [results[cell] for cell in self._cells(counts)], self.score)

    def _cells(self, counts: Counts) -> list[tuple[str, int]]:
        """Seed by seed, so that an interrupted round has seen something of every candidate."""
        return [
            (name, seed)
            for seed in self.seeds.numbers(max(counts.values()))
            for name, count in counts.items()
            if seed < self.seeds.first + count
        ]

    def _make_up(self, counts: Counts, ranked: Container[str]) -> Counts:
        most = min(self.seeds.discovery + _SECOND_CHANCES, self.seeds.max)
        return {n: count + 1 for n, count in counts.items() if n not in ranked and count < most}

    def _next(self, counts: Counts, standings: list[Standing]) -> Counts:
        """Those that train next, with the seeds that they will then have. Empty at the end."""
        return self._share(counts, self._contenders(counts, standings) if standings else [])

    def _share(self, counts: Counts, contenders: list[str]) -> Counts:
        left = self.seeds.race_budget(len(counts)) - sum(counts.values())
        if not contenders or left < len(contenders):
            return {}
        step = min(self.seeds.step, left // len(contenders))
        return {name: min(counts[name] + step, self.seeds.max) for name in contenders}

    def _contenders(self, counts: Counts, standings: list[Standing]) -> list[str]:
        leader, *others = standings
        chances = certainty.chances(leader, others)
        twins = {other.candidate for other in others if self._is_twin(leader, other)}
        distinct = {name: chance for name, chance in chances.items() if name not in twins}
        if self._is_confirmed(leader) and math.prod(distinct.values()) >= certainty.LEVEL:
            return []
        # More seeds are of no use to a candidate whose score they do not change.
        gaining = {
            s.candidate
            for s in standings
            if counts[s.candidate] < self.seeds.max
            and not (certainty.is_constant(s) and self._is_confirmed(s))
        }
        if leader.candidate in gaining:
            return [leader.candidate, *[name for name in chances if name in gaining][:RIVALS]]
        return [name for name in certainty.rivals(distinct) if name in gaining][:RIVALS]

    def _is_confirmed(self, standing: Standing) -> bool:
        return standing.valid_seeds >= self.seeds.confirm

    def _is_twin(self, leader: Standing, other: Standing) -> bool:
        """No number of seeds would separate two candidates that score alike on each."""
        shared = leader.by_seed.keys() & other.by_seed.keys()
        alike = all(leader.by_seed[seed] == other.by_seed[seed] for seed in shared)
        return alike and len(shared) >= self.seeds.confirm

    def _round(
        self, number: int, counts: Counts, standings: list[Standing], trained: Counts, last: bool
    ) -> Round:
        if last:  # a lucky start on few seeds must not win because the runs were spent
            standings = _led_by(standings, [s for s in standings if self._is_confirmed(s)])
        return self._listed(number, counts, standings, trained, last)

    def _listed(
        self, number: int, counts: Counts, standings: list[Standing], trained: Counts, last: bool
    ) -> Round:
        """The first and the last round rank everyone. Those between keep the ledger small."""
        interim = number > 1 and not last
        leading = {standing.candidate for standing in standings[:1]}
        pool = [name for name in counts if not interim or name in trained or name in leading]
        kept = {name: counts[name] for name in pool}
        return Round(
            number=number,
            seeds=counts[standings[0].candidate] if standings else max(counts.values()),
            pool=pool,
            standings=[standing for standing in standings if standing.candidate in kept],
            first=self.seeds.first,
            counts=kept,
            interim=interim,
        )


def best_first(declared: list[Standing]) -> list[Standing]:
    """Of those that tie for the lead, the one that is declared first leads."""
    ordered = sorted(declared, key=lambda standing: standing.composite)
    return _led_by(ordered, [standing for standing in declared if standing.ties(ordered[0])])


def _led_by(standings: list[Standing], preferred: list[Standing]) -> list[Standing]:
    """With the first of `preferred`, if there is one, moved to the front."""
    return sorted(standings, key=lambda standing: not (preferred and standing is preferred[0]))
