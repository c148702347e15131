"""Who leads, how sure that is, and what the target said, in the sentences that `status`, the live
page and the report all give."""

from dataclasses import dataclass, field

from oneread.platform.values import changed_settings
from oneread.platform.words import count, lead, listing, some
from oneread.protocol.declaration import REFIT, SEARCH
from oneread.protocol.score import why_left_out
from oneread.protocol.state import State
from oneread.reporting.table import show, show_setting, spread
from oneread.reporting.views import (
    baselines,
    caveats,
    directions,
    failures,
    isolation,
    progress,
    standings,
    tuning,
    vouching,
)
from oneread.reporting.views.standings import Place
from oneread.reporting.views.status import Status
from oneread.reporting.views.study import StudyView
from oneread.reporting.views.target import TargetResult

_MOST_FIGURES = 3
_MOST_CHARACTERS = 40


@dataclass(frozen=True)
class Part:
    topic: str
    """progress, failures, leader, certainty or target"""
    heading: str
    sentences: list[str]
    caveats: list[str] = field(default_factory=list)
    """Those that weaken what this part says."""
    details: list[str] = field(default_factory=list)
    """Further sentences, which the terminal leaves to `--full`."""


@dataclass(frozen=True)
class Answer:
    headline: str
    parts: list[Part]
    caveats: list[str]
    """Those that bear on the whole study."""
    places: list[Place] = field(default_factory=list)
    stretch: progress.Stretch | None = None


def of(view: StudyView) -> Answer:
    state, past = view.state, view.past
    if state.declared is None or past is None:
        return Answer("Nothing has been declared yet.", [], list(view.notices))
    places, stretch = standings.of(state), progress.stretch(view)
    ranked = [place for place in places if place.standing]
    of_study, of_target = [*caveats.of_data(state), *view.notices], caveats.of_target(state, past)
    of_selection = [text for text in view.status.caveats if text not in of_study + of_target]
    target = Part("target", "The target", _target(view) + _openings(view), of_target)
    selection = [
        Part("leader", "The lead", _leader(state, ranked), details=_how_selected(view, ranked)),
        Part("certainty", "How sure", _certainty(view, ranked), of_selection),
    ]
    parts = [
        Part("failures", "Failed", _failures(view) + _left_out(state)),
        Part("progress", "Progress", _progress(view, stretch)),
        *([target, *selection] if view.status.target_results else [*selection, target]),
    ]
    return Answer(
        headline=_headline(view, ranked),
        parts=[part for part in parts if part.sentences or part.caveats],
        caveats=of_study,
        places=places,
        stretch=stretch,
    )


def _headline(view: StudyView, ranked: list[Place]) -> str:
    state, status = view.state, view.status
    if status.tuning and state.is_tuning:
        best, budget = status.tuning.best, count(status.tuning.budget, "trial")
        so_far = "" if best is None else f" The best {status.tuning.metric} so far is {show(best)}."
        return f"Tuning: {status.tuning.trials:,} of {budget} ended.{so_far}"
    if not ranked:
        return "No candidate could be ranked." if state.rounds else "No candidate has a result yet."
    leaders = standings.leaders(ranked)
    if state.finalists is None:
        return f"{lead(leaders)} so far."
    winner = state.lock.version.cell.candidate if state.lock else leaders[0]
    if state.result:
        better = baselines.better_than_locked(state)
        read = f"{winner} is locked, and was read on the target."
        if status.tied or (status.covers and not status.separated and len(ranked) > 1):
            read += " On validation it was too close to call."
        return f"{read} The baseline {better} did better there." if better else read
    if len(leaders) > 1:
        return f"Too close to call: {lead(leaders)}." + f" {winner} is locked." * bool(state.lock)
    stands = f"{winner} is locked" if state.lock else f"{winner} leads"
    if status.separated or len(ranked) == 1:
        return f"{stands}."
    if not status.covers:
        return f"{stands}, but its lead was not tested."
    rivals = listing(status.rivals, 3) if status.rivals else "another candidate"
    if len(rivals) > _MOST_CHARACTERS:
        rivals = count(len(status.rivals), "other candidate")
    return f"Too close to call: {stands}, but {rivals} may be as good."


def _failures(view: StudyView) -> list[str]:
    found = []
    if failed := view.status.failures:
        first, names = failed[0], dict.fromkeys(failure.candidate for failure in failed)
        where = f", in {some(names, 3)}" if len(names) > 1 else ""
        found += [
            f"{count(len(failed), 'cell')} failed{where}.",
            f"{first.candidate} seed {first.seed}: {failures.cause(first.error)}",
        ]
    gated = view.state.gated
    if gated and (against := [verdict.gate for verdict in gated.verdicts if not verdict.passed]):
        found.append(f"The task's gate failed on {listing(against)}.")
    return found


def _left_out(state: State) -> list[str]:
    """The runs that ended and cannot be ranked, with the first few reasons."""
    runs: dict[str, list[str]] = {}
    groups = [SEARCH, REFIT, *(comparison.group for comparison in state.all_comparisons)]
    with_invalid = (g for g in groups if len(state.valid(g)) < len(state.accepted(g)))
    for result in (result for group in with_invalid for result in state.accepted(group)):
        if reason := why_left_out(result.row, state.declaration.score_of(result.cell.group)):
            runs.setdefault(cut(show(reason), 200), []).append(str(result.cell))
    if not runs:
        return []
    reasons = some((f"{why} ({some(cells, 2)})" for why, cells in runs.items()), 3)
    return [f"Left out as invalid, {count(sum(map(len, runs.values())), 'run')}: {reasons}."]


def _progress(view: StudyView, stretch: progress.Stretch | None) -> list[str]:
    found = [f"`oneread {view.activity.command}` is running."] if view.activity else []
    if stretch:
        left = count(len(stretch.missing), "more cell")
        found.append(f"{count(stretch.done, 'cell')} finished, and {stretch.name} needs {left}.")
        if stretch.seconds_left is not None:
            found.append(
                f"At the pace so far that takes {progress.duration(stretch.seconds_left)}."
            )
        if not view.activity:
            found.append("Nothing is training now.")
    return found


def _leader(state: State, ranked: list[Place]) -> list[str]:
    if not ranked:
        return []
    name, found = ranked[0].candidate, [_margin(state, ranked, standings.first_metric(state))]
    changes, tuned = settings_line(state, name), tuning.summary(state)
    if tuned:
        found.append(f"It is a finalist of {tuned.words}, and from `base` it changes {changes}.")
    elif not names_its_settings(state, name):
        found.append(
            f"From `base` it changes {changes}." if changes else "It is `base`, unchanged."
        )
    return found


def names_its_settings(state: State, candidate: str) -> bool:
    """As a grid's candidates do."""
    declaration = state.declaration
    changes = changed_settings(declaration.base, declaration.by_name[candidate].settings)
    return "=" in candidate and all(f"{key}=" in candidate for key in changes)


def _how_selected(view: StudyView, ranked: list[Place]) -> list[str]:
    state, status, found = view.state, view.status, []
    if ranked and not standings.sole_metric(state):
        found.append(_margin(state, ranked, None))
    if status.gates:
        how, side = "through every gate", "validation" if state.declaration.validation else "source"
        if not all(verdict.passed for verdict in status.gates):
            how = "by override"
        elif not all(verdict.tested for verdict in status.gates):
            how += " that had something to test"
        found.append(
            f"It was selected from {count(len(state.declaration.candidates), 'candidate')} in "
            f"{count(status.runs, 'run')} on {side} data, and its {locked(status)} "
            f"{'were' if len(status.locked_seeds) > 1 else 'was'} locked {how}."
        )
    return found


def _margin(state: State, ranked: list[Place], metric: str | None) -> str:
    """The first two by a metric of the score, or with None by the composite."""
    first = ranked[0]
    mean, sd = first.mean_sd(metric)
    is_higher_better = metric is not None and state.declaration.score.weights[metric] < 0
    text = f"On validation, {first.candidate} has {metric or 'composite'} {spread(mean, sd)}"
    for second in (place for place in ranked[1:2] if place.group == first.group):
        other = second.mean_sd(metric)[0]
        if abs(mean - other) <= 1e-10 * max(abs(mean), abs(other)):
            text += f", level with {second.candidate}"
        else:
            side = "ahead of" if (mean > other) == is_higher_better else "behind"
            figure = spread(*second.mean_sd(metric))
            text += f", {abs(mean - other):.3g} {side} {second.candidate} at {figure}"
    notes = ["mean ± SD over seeds"] * (sd is not None)
    notes.append(f"{'higher' if is_higher_better else 'lower'} is better")
    if metric and not standings.sole_metric(state):
        others = [name for name in state.declaration.score.metrics if name != metric]
        notes.append(f"the ranking also weighs {some(others, 3)}")
    return f"{text} ({'; '.join(notes)})."


def settings_line(state: State, candidate: str) -> str:
    """What a candidate changes from `base`, short enough for a sentence."""
    declaration = state.declaration
    changes = changed_settings(declaration.base, declaration.by_name[candidate].settings)
    return some(
        (
            f"{key} to {cut(show_setting(value), _MOST_CHARACTERS)}"
            for key, value in changes.items()
        ),
        4,
    )


def cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def _certainty(view: StudyView, ranked: list[Place]) -> list[str]:
    status = view.status
    if status.verdict is None:
        return ["Not tested yet: no round is complete, so the order may change."] if ranked else []
    if view.state.finalists is None:
        return [f"So far: {status.verdict}"]
    return [status.verdict]


def _target(view: StudyView) -> list[str]:
    state, found = view.state, []
    read = (key for key in state.declaration.targets if state.results_on(key))
    for key, result in zip(read, view.status.target_results, strict=True):
        found.append(_result(result, state.declaration.score.weights))
        found += filter(None, [baselines.sentence(state, key, view.read)])
    return found


def _result(result: TargetResult, weights: dict[str, float]) -> str:
    figures = []
    for name in directions.scored_first(result.metrics, weights):
        value = result.metrics[name]
        figure = f"{name} {spread(value, result.sd[name]) if result.sd else show(value)}"
        if bounds := result.intervals.get(name):
            figure += f" (95 % interval {show(bounds[0])} to {show(bounds[1])})"
        figures.append(figure)
    kind = "post-selection result" if result.post_selection else "first read"
    where = f"the held-out target {result.name}".strip()
    over = f", as mean ± SD over {result.models} seeds" if result.sd else ""
    return f"The locked model's {kind} on {where}{over}: {some(figures, _MOST_FIGURES)}."


def _openings(view: StudyView) -> list[str]:
    assert view.past
    found, times = [], {0: "not been opened", 1: "been opened once"}
    for key, past in view.past.by_target.items():
        opened = times.get(past.count, f"been opened {past.count} times")
        if past.attempts > past.count:
            opened += f", in {past.attempts} attempts"
        which = f"The target {view.state.declaration.name_of(key)}".strip()
        said = f"{which} has {opened}."
        if past.count or past.seal.custodian:
            said += f" {vouching.sentence(past.seal.custodian, past.answers)}"
        found.append(said)
    if view.status.isolation == "python":  # this weakens the count, where the kernel's does not
        found.append(isolation.SENTENCES["python"])
    return found


def locked(status: Status) -> str:
    """What of the winner is locked, in words."""
    if status.final == "refit":
        return f"refit on seed {status.seed}"
    if len(status.locked_seeds) > 1:
        return f"seeds {listing([str(seed) for seed in status.locked_seeds])}"
    return f"seed {status.seed}"
