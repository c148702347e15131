"""Who leads, how sure that is, and what the target said, in the sentences that `status`, the live
page and the report all give."""

import math
from dataclasses import dataclass, field
from typing import Any

from oneread.platform.settings import FIRST
from oneread.platform.values import changed_settings
from oneread.platform.words import count, lead, listing, some
from oneread.protocol import final
from oneread.protocol.score import mean_sd
from oneread.protocol.state import State
from oneread.reporting.table import Table, show, spread
from oneread.reporting.views import caveats, failures, isolation, progress, standings, vouching
from oneread.reporting.views.standings import Place
from oneread.reporting.views.status import Status
from oneread.reporting.views.study import StudyView
from oneread.reporting.views.target import TargetResult

MENDING = (
    "Mend the cause and search again. After changing the code or dropping a candidate, first run "
    "`oneread amend --keep-results --reason TEXT`."
)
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
    parts = [
        Part("failures", "Failed", _failures(view)),
        Part("progress", "Progress", _progress(view, stretch)),
        Part("leader", "The lead", _leader(view, ranked)),
        Part("certainty", "How sure", _certainty(view, ranked), caveats.of_selection(state)),
        Part(
            "target", "The target", _target(view) + _openings(view), caveats.of_target(state, past)
        ),
    ]
    return Answer(
        headline=_headline(state, ranked),
        parts=[part for part in parts if part.sentences or part.caveats],
        caveats=[*caveats.of_data(state), *view.notices],
        places=places,
        stretch=stretch,
    )


def _headline(state: State, ranked: list[Place]) -> str:
    if not ranked:
        return "No candidate could be ranked." if state.rounds else "No candidate has a result yet."
    leaders = standings.leaders(ranked)
    if state.lock is None:
        return lead(leaders) + (" so far." if state.finalists is None else ".")
    done = "locked, and was read on the target" if state.result else "locked"
    winner = f"{state.lock.version.cell.candidate} is {done}."
    return f"{lead(leaders)}. {winner}" if len(leaders) > 1 else winner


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


def _leader(view: StudyView, ranked: list[Place]) -> list[str]:
    if not ranked:
        return []
    state, status, first = view.state, view.status, ranked[0]
    second = next((place for place in ranked[1:2] if place.group == first.group), None)
    found = [_margin(state, first, second)]
    metric = next(iter(state.declaration.score.weights), None)
    if metric and metric != standings.sole_metric(state):
        against = f", against {spread(*second.mean_sd(metric))}" if second else ""
        found.append(f"Its {metric} is {spread(*first.mean_sd(metric))}{against}.")
    changes = settings_line(state, first.candidate)
    found.append(f"From `base` it changes {changes}." if changes else "It is `base`, unchanged.")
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


def _margin(state: State, first: Place, second: Place | None) -> str:
    """In the metric's own units where one metric decides, and else as the composite."""
    metric = standings.sole_metric(state)
    mean, sd = first.mean_sd(metric)
    is_higher_better = metric and state.declaration.score.weights[metric] < 0
    text = f"On validation, {first.candidate} has {metric or 'composite'} {spread(mean, sd)}"
    if second:
        assert first.standing and second.standing
        gap = f"{abs(mean - second.mean_sd(metric)[0]):.3g}"
        if first.standing.ties(second.standing):
            text += f", level with {second.candidate}"
        else:
            side = "ahead of" if first.standing.composite < second.standing.composite else "behind"
            text += f", {gap} {side} {second.candidate} at {spread(*second.mean_sd(metric))}"
    kind = "mean ± SD over seeds; " if sd is not None else ""
    return f"{text} ({kind}{'higher' if is_higher_better else 'lower'} is better)."


def settings_line(state: State, candidate: str) -> str:
    """What a candidate changes from `base`, short enough for a sentence."""
    declaration = state.declaration
    changes = changed_settings(declaration.base, declaration.by_name[candidate].settings)
    return some((f"{key} to {cut(value, _MOST_CHARACTERS)}" for key, value in changes.items()), 4)


def cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def _certainty(view: StudyView, ranked: list[Place]) -> list[str]:
    status = view.status
    if status.verdict is None:
        return ["Not tested yet: no round is complete, so the order may change."] if ranked else []
    if view.state.finalists is None:
        return [f"So far: {status.verdict}"]
    if status.next == "amend":
        against = (v.detail for v in view.state.rule.judge(view.state.rounds) if not v.passed)
        return [status.verdict, f"That is not enough to lock it: {'; '.join(against)}."]
    return [status.verdict]


def _target(view: StudyView) -> list[str]:
    found = [_result(result) for result in view.status.target_results]
    _, *others = (table := baselines(view.state)).rows or [{}]
    if others and len(table.columns) > 1:
        metric = table.columns[1]
        beside = some((f"{row[table.columns[0]]} {show(row[metric])}" for row in others), 4)
        found.insert(1, f"Beside it, on {metric}: {beside}.")
    return found


def _result(result: TargetResult) -> str:
    figures = []
    for name, value in result.metrics.items():
        figure = f"{name} {spread(value, result.sd[name]) if result.sd else show(value)}"
        if bounds := result.intervals.get(name):
            figure += f" (95 % interval {show(bounds[0])} to {show(bounds[1])})"
        figures.append(figure)
    kind = "post-selection result" if result.post_selection else "first read"
    where = f"the held-out target {result.name}".strip()
    over = f", as mean ± SD over {result.models} seeds" if result.sd else ""
    return f"Its {kind} on {where}{over}: {some(figures, _MOST_FIGURES)}."


def _openings(view: StudyView) -> list[str]:
    assert view.past
    found, times = [], {0: "not been opened", 1: "been opened once"}
    for key, past in view.past.by_target.items():
        opened = times.get(past.count, f"been opened {past.count} times")
        if past.attempts > past.count:
            opened += f", in {past.attempts} attempts"
        which = f"The target {view.state.declaration.name_of(key)}".strip()
        found.append(f"{which} has {opened}.")
        if past.count or past.seal.custodian:
            found.append(vouching.sentence(past.seal.custodian, past.answers))
    if view.status.isolation == "python":  # this weakens the count, where the kernel's does not
        found.append(isolation.SENTENCES["python"])
    return found


def baselines(state: State) -> Table:
    """The locked model on the first target, and then each compared arm as mean ± SD over its seeds.
    Empty unless an arm has been read there."""
    arms: dict[str, list[dict[str, float]]] = {}
    for name, concluded in state.concluded.items():
        for version in concluded.versions:
            if result := state.evaluations.get(version.key):
                label = version.cell.candidate
                label = f"{name}: {label}" if len(state.concluded) > 1 else label
                label += " (post-selection)" if result.post_selection else ""
                arms.setdefault(label, []).append(result.metrics)
    if not (arms and (own := final.headline(state.results_on(FIRST)))):
        return Table([], [])
    declaration = state.declaration
    model = f"model, on {declaration.target_name}" if declaration.more_targets else "model"
    metrics = [name for name in own.metrics if name != model][:_MOST_FIGURES]
    figures = {m: spread(own.metrics[m], own.sd[m]) if own.sd else own.metrics[m] for m in metrics}
    rows: list[dict[str, Any]] = [{model: final.label(state)} | figures]
    for label, results in arms.items():
        values = {m: [r[m] for r in results if math.isfinite(r.get(m, math.nan))] for m in metrics}
        rows.append(
            {model: label} | {m: spread(*mean_sd(v)) if v else None for m, v in values.items()}
        )
    return Table.of(rows)


def locked(status: Status) -> str:
    """What of the winner is locked, in words."""
    if status.final == "refit":
        return f"refit on seed {status.seed}"
    if len(status.locked_seeds) > 1:
        return f"seeds {listing([str(seed) for seed in status.locked_seeds])}"
    return f"seed {status.seed}"
