"""The selection rule: which rounds a set of results amounts to, and what is still to train."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from oneread.platform.declaration import Score, Seeds
from oneread.platform.values import Value
from oneread.search.score import Row, Standing, rank

Results = Mapping[tuple[str, int], Row]
"""By candidate and seed."""


class Round(Value):
    number: int
    seeds: int
    """The round covers seeds 0 to `seeds - 1`."""
    pool: list[str]
    standings: list[Standing]

    @property
    def leader(self) -> str | None:
        return self.standings[0].candidate if self.standings else None

    def rows(self, results: Results) -> list[Row]:
        return [results[name, seed] for name in self.pool for seed in range(self.seeds)]


@dataclass(frozen=True)
class Selection:
    rounds: list[Round]
    """Those that are complete."""
    missing: list[tuple[str, int]] = field(default_factory=list)
    """The cells that the open round lacks. Empty once the search has ended."""


def select(names: list[str], score: Score, seeds: Seeds, top: int, results: Results) -> Selection:
    rounds: list[Round] = []
    pool, wanted = names, seeds.discovery
    while True:
        # Seed by seed, so that an interrupted round has seen something of every candidate.
        cells = [(name, seed) for seed in range(wanted) for name in pool]
        if missing := [cell for cell in cells if cell not in results]:
            return Selection(rounds, missing)
        standings = rank((results[cell] for cell in cells), score, pool, min(2, wanted))
        rounds.append(Round(number=len(rounds) + 1, seeds=wanted, pool=pool, standings=standings))
        if unsettled(rounds, seeds) is None or not standings or wanted == seeds.max:
            return Selection(rounds)
        if len(rounds) == 1:
            finalists = {standing.candidate for standing in standings[:top]}
            pool = [name for name in names if name in finalists]
        wanted = seeds.after(wanted)


def unsettled(rounds: list[Round], seeds: Seeds) -> str | None:
    """Why the search cannot end on the latest leader, or None if it can."""
    return instability(rounds, seeds) or shortfall(rounds[-1], seeds)


def instability(rounds: list[Round], seeds: Seeds) -> str | None:
    """Why the latest leader cannot be called stable, or None if it can."""
    last = rounds[-1]
    if last.leader is None:
        return "no candidate has enough valid seeds to be ranked"
    if len(rounds) == 1:
        # A study that declares no further seeds has no second round to agree with.
        unconfirmed = f"{last.leader} leads at {last.seeds} seeds, and no round has confirmed it"
        return None if last.seeds == seeds.max else unconfirmed
    before = rounds[-2]
    if before.leader != last.leader:
        return f"{before.leader} led at {before.seeds} seeds, {last.leader} at {last.seeds}"
    return None


def shortfall(last: Round, seeds: Seeds) -> str | None:
    """Why the leader has too few valid seeds, or None if it has enough."""
    valid = last.standings[0].valid_seeds if last.standings else 0
    if valid >= seeds.confirm:
        return None
    return f"{last.leader or 'no candidate'} has {valid} valid seeds of the {seeds.confirm} needed"
