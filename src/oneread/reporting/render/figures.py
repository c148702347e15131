"""What each figure of a study shows."""

from collections.abc import Sequence
from typing import TypeVar

from oneread.platform.words import marked
from oneread.protocol.score import Round
from oneread.protocol.state import State
from oneread.reporting.render.charts import Plot, Series, Strip, Strips
from oneread.reporting.views import standings, tuning
from oneread.reporting.views.effects import Effect, Effects
from oneread.reporting.views.side_by_side import Pair
from oneread.reporting.views.standings import Place

_MOST_IN_A_ROUND = 25
_MOST_DOTS = 240
_Dot = TypeVar("_Dot")


def candidates(state: State, places: Sequence[Place], metric: str | None, title: str) -> Strips:
    """Each label starts with the rank, which tells any two apart."""
    strips = [
        Strip.around_mean(
            f"{place.rank}. {place.candidate}",
            list(standings.by_seed(place, metric).values()),
            place.rank == 1,
        )
        for place in places
        if place.standing
    ]
    label = f"{_score(state, metric)}; dots are seeds, and the bar is their mean"
    return Strips(marked(title, state.declaration.simulated), label, strips)


def of_round(state: State, round_: Round) -> Strips:
    places = standings.of_round(state, round_)
    part = f"best {_MOST_IN_A_ROUND} of " if len(places) > _MOST_IN_A_ROUND else ""
    title = f"Round {round_.number}: {part}{len(places)} ranked on {round_.seeds_each}"
    return candidates(state, places[:_MOST_IN_A_ROUND], standings.sole_metric(state), title)


def setting(state: State, found: Effects, effect: Effect) -> Strips | Plot:
    score, simulated = _score(state, found.metric), state.declaration.simulated
    if effect.points:
        dots = Series("a", dots=_thinned(sorted(effect.points), _MOST_DOTS))
        return Plot(marked(f"{score} against {effect.setting}", simulated), effect.setting, [dots])
    most = _MOST_DOTS // len(effect.levels)
    strips = [
        Strip(level.label, _thinned(level.scores, most), level.median, level is effect.best)
        for level in effect.levels
    ]
    return Strips(marked(effect.setting, simulated), score, strips)


def tuning_progress(state: State) -> Plot | None:
    """None until a trial has a score."""
    scores, best = tuning.progress(state)
    if not (scores and state.declaration.tuning):
        return None
    title = marked(_score(state, state.declaration.tuning.metric), state.declaration.simulated)
    series = [
        Series("a", "the best so far", lines=[best]),
        Series("quiet", "a complete trial", dots=_thinned(scores, 4 * _MOST_DOTS)),
    ]
    return Plot(title, "trial", series, whole_x=True)


def curve(state: State, pair: Pair, metric: str) -> Plot:
    sides = zip("ab", pair.names, pair.curves[metric], strict=True)
    series = [Series(colour, name, lines) for colour, name, lines in sides if lines]
    return Plot(marked(metric, state.declaration.simulated), "step", series, whole_x=True)


def _score(state: State, metric: str | None) -> str:
    is_higher = metric is not None and state.declaration.score.weights[metric] < 0
    return f"{metric or 'composite'} ({'higher' if is_higher else 'lower'} is better)"


def _thinned(ordered: Sequence[_Dot], most: int) -> Sequence[_Dot]:
    """Evenly, with both ends."""
    if len(ordered) <= most:
        return ordered
    return [ordered[round(n * (len(ordered) - 1) / (most - 1))] for n in range(most)]
