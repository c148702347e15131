"""What `final:` makes of the winner: the models to lock, and the headline that they give."""

import math
from dataclasses import dataclass

from oneread.protocol import trials
from oneread.protocol.declaration import REFIT, Candidate, Cell
from oneread.protocol.events import Evaluated, RefitPlanned
from oneread.protocol.score import Round, mean_sd, summarise
from oneread.protocol.state import State


def plan_refit(state: State, last: Round) -> RefitPlanned | None:
    """For the search's last round, if the study asks for a refit and has a winner."""
    if state.declaration.final != "refit" or not last.standings:
        return None
    winner, rows = last.standings[0], state.rows()
    means = summarise([rows[winner.candidate, seed] for seed in sorted(winner.by_seed)])
    selected = {name: mean for name, (mean, _) in means.items() if math.isfinite(mean)}
    return RefitPlanned(candidate=winner.candidate, selected=selected)


def to_lock(state: State, last: Round) -> list[Cell]:
    """The cells whose models the lock takes. The first is the one that is applied."""
    declaration = state.declaration
    if not last.standings:
        return []
    winner = last.standings[0]
    candidate = declaration.by_name[winner.candidate]
    if plan := plan_refit(state, last):
        # Not the best seed: its luck belonged to a model that is not kept.
        refit = candidate.replace(selected=plan.selected)
        return [declaration.cell(refit, declaration.seeds.first, REFIT)]
    seeds = [winner.best_seed, *(sorted(winner.by_seed) if declaration.final == "all" else [])]
    return [declaration.cell(candidate, seed) for seed in dict.fromkeys(seeds)]


def departures(state: State) -> list[str]:
    """For `verify`, which must not take the ledger's word for what follows from the trials and
    the rounds."""
    declaration = state.declaration
    if declaration.tuning and not state.is_tuning:
        best = [trial.candidate for trial in trials.best(state.trials, declaration)]
        if state.trials_left or _texts(best) != _texts(declaration.candidates):
            return ["the candidates are not the best of the recorded trials"]
    if state.lock is None or not state.rounds:
        return []
    locked = [version.cell for version in state.lock.versions]
    if locked == to_lock(state, state.rounds[-1]):
        return []
    return ["the locked models are not those that the rounds and `final:` give"]


def _texts(candidates: list[Candidate]) -> list[str]:
    """A config can hold NaN, which is unequal to itself."""
    return [candidate.model_dump_json() for candidate in candidates]


@dataclass(frozen=True)
class Headline:
    """The locked models' figures on one target: with several, their means."""

    metrics: dict[str, float]
    sd: dict[str, float] | None
    """Sample SDs, if there are several models."""
    source_test: dict[str, float]
    post_selection: bool


def headline(results: list[Evaluated]) -> Headline | None:
    if not results:
        return None
    late = any(result.post_selection for result in results)
    if len(results) == 1:
        return Headline(results[0].metrics, None, results[0].source_test, late)
    metrics, sd = _means([result.metrics for result in results])
    return Headline(metrics, sd, _means([result.source_test for result in results])[0], late)


def _means(reported: list[dict[str, float]]) -> tuple[dict[str, float], dict[str, float]]:
    """A metric that one seed lacks is NaN, since a mean over the others could flatter."""
    means, sds = {}, {}
    for name in dict.fromkeys(name for metrics in reported for name in metrics):
        values = [metrics.get(name, math.nan) for metrics in reported]
        mean, sd = mean_sd(values) if all(map(math.isfinite, values)) else (math.nan, math.nan)
        means[name], sds[name] = mean, math.nan if sd is None else sd
    return means, sds


def label(state: State) -> str:
    """For the locked model, where it stands beside others."""
    assert state.lock
    cell, seeds = state.lock.version.cell, len(state.lock.versions)
    if cell.group == REFIT:
        return f"locked ({cell.candidate}, refit)"
    return f"locked ({cell.candidate}, {seeds} seeds)" if seeds > 1 else f"locked ({cell})"
