"""Every candidate in rank order, with each of its seeds, as far as the search has come."""

from dataclasses import dataclass

from oneread.platform.words import count
from oneread.protocol.score import Round, Row, Standing, mean_sd, rank
from oneread.protocol.state import State


@dataclass(frozen=True)
class Place:
    candidate: str
    rank: int | None
    """None with too few valid seeds."""
    group: str
    """A heading. Composites can be compared only within one group."""
    standing: Standing | None
    rows: list[Row]
    """The valid seeds that the standing rests on."""

    def mean(self, metric: str | None) -> float:
        """Quicker than `mean_sd`, and equal to its mean but for rounding."""
        values = by_seed(self, metric).values()
        return sum([value / len(values) for value in values])

    def mean_sd(self, metric: str | None) -> tuple[float, float | None]:
        """Of a metric of the score, or with None of the composite."""
        if metric is not None:
            return mean_sd([row.metrics[metric] for row in self.rows])
        assert self.standing
        # The middle of a pool is zero but for rounding, and should read as zero.
        return round(self.standing.composite, 12) + 0.0, self.standing.composite_sd


def of(state: State) -> list[Place]:
    rows, places = state.rows(), list[Place]()
    for group, standings in _groups(state):
        for standing in standings:
            seeds = [rows[standing.candidate, seed] for seed in standing.by_seed]
            places.append(Place(standing.candidate, len(places) + 1, group, standing, seeds))
    ranked = {place.candidate for place in places}
    group = "Too few valid seeds to be ranked" if state.rounds else "No valid result yet"
    unranked = (name for name in state.declaration.by_name if name not in ranked)
    return places + [Place(name, None, group, None, []) for name in unranked]


def leaders(places: list[Place]) -> list[str]:
    """The first, and those that tie with it. Empty while none is ranked."""
    return [
        place.candidate
        for first in places[:1]
        for place in places
        if place.standing and first.standing and place.group == first.group
        if place.standing.ties(first.standing)
    ]


def sole_metric(state: State) -> str | None:
    """The metric that alone decides the order, if there is one. A penalty that no run has
    incurred decides nothing."""
    score = state.declaration.score
    metric, *others = (name for name, weight in score.weights.items() if weight)
    flags = (run.metrics.get(flag) for flag in score.penalties for run in state.accepted())
    return None if others or any(flags) else metric


def first_metric(state: State) -> str:
    """The score's heaviest."""
    weights = state.declaration.score.weights
    return max(weights, key=lambda name: abs(weights[name]))


def by_seed(place: Place, metric: str | None) -> dict[int, float]:
    """Of a metric of the score, or with None of the composite."""
    if metric:
        return {row.seed: row.metrics[metric] for row in place.rows}
    return place.standing.by_seed if place.standing else {}


def of_round(state: State, round_: Round) -> list[Place]:
    rows = state.rows()
    return [
        Place(s.candidate, number, "", s, [rows[s.candidate, seed] for seed in s.by_seed])
        for number, s in enumerate(round_.standings, 1)
    ]


def _groups(state: State) -> list[tuple[str, list[Standing]]]:
    declaration = state.declaration
    if not state.rounds:
        so_far = rank(state.rows().values(), declaration.score, list(declaration.by_name), 1)
        return [("So far, in round 1", so_far)]
    if declaration.selection == "race":
        ordered = _of_race(state.rounds)
        top = declaration.top
        return [("Leading the race", ordered[:top]), ("Further behind", ordered[top:])]
    seen, groups = set[str](), []
    for round_ in reversed(state.rounds):
        stopped = [standing for standing in round_.standings if standing.candidate not in seen]
        title = f"Round {round_.number}" if not seen else f"Left after round {round_.number}"
        groups.append((f"{title}, on {count(round_.seeds, 'seed')}", stopped))
        seen.update(round_.pool)
    return groups


def _of_race(rounds: list[Round]) -> list[Standing]:
    """A step of a race lists only those that it trained, and all steps share one scale."""
    if not rounds[-1].interim:
        return rounds[-1].standings
    latest = {s.candidate: s for round_ in rounds for s in round_.standings}
    return sorted(latest.values(), key=lambda s: (s.candidate != rounds[-1].leader, s.composite))
