"""Which cells are done, running, failed or waiting, and how long the rest may take."""

from dataclasses import dataclass
from datetime import datetime

from oneread.protocol import events
from oneread.protocol.declaration import REFIT, SEARCH, TUNE
from oneread.protocol.score import why_left_out
from oneread.protocol.state import Arm, State
from oneread.reporting.views.study import StudyView

_LEAST_FOR_PACE = 2
CellName = tuple[str, str, int]
"""Group, candidate and seed."""


@dataclass(frozen=True)
class Stretch:
    """The cells that the study is working through. A later round may ask for more."""

    name: str
    done: int
    missing: list[CellName]
    seconds_left: float | None


@dataclass(frozen=True)
class GridCell:
    seed: int
    state: str
    """done, invalid, running, failed or waiting"""
    run_id: str | None
    note: str = ""


def stretch(view: StudyView) -> Stretch | None:
    """None when no cell is missing."""
    state = view.state
    gate = state.declaration.gate
    if state.is_tuning and state.trials_left and not (gate and state.missing(gate)):
        left, done = state.trials_left, sum(t.result is not None for t in state.trials)
        return Stretch("the tuning", done, [(TUNE, "", 0)] * left, _seconds(view, left))
    if state.finalists is None and not (gate and state.missing(gate)):
        missing = state.pending()
        cells = [(SEARCH, name, seed) for name, seed in missing]
        name = "the race's present step" if state.rounds else "round 1"
        if state.declaration.selection != "race":
            name = f"round {len(state.rounds) + 1}"
        if cells:
            return Stretch(name, len(state.accepted()), cells, _seconds(view, len(cells)))
    if state.refit and not state.accepted(REFIT):
        return Stretch(
            "the refit", 0, [(REFIT, state.refit.name, state.declaration.seeds.first)], None
        )
    for comparison in state.all_comparisons:
        if cells := [cell.key[:3] for cell in state.missing(comparison)]:
            name = "the task's gate" if comparison is gate else f"the comparison {comparison.name}"
            done = len(state.accepted(comparison.group))
            return Stretch(name, done, cells, _seconds(view, len(cells)))
    return None


def _seconds(view: StudyView, cells: int) -> float | None:
    """At the pace of the command that is running, from its start to its latest result."""
    if view.activity is None:
        return None
    since, times = view.activity.since, []
    for entry in reversed(view.state.entries):
        if (at := datetime.fromisoformat(entry.at)) < since:
            break
        if entry.kind == events.Accepted.kind:
            times.append(at)
    if len(times) < _LEAST_FOR_PACE:
        return None
    return (times[0] - since).total_seconds() / len(times) * cells


def duration(seconds: float) -> str:
    if seconds < 60:
        return "under a minute"
    if seconds < 90 * 60:
        return f"about {seconds / 60:.0f} min"
    return (
        f"about {seconds / 3600:.0f} h"
        if seconds < 48 * 3600
        else f"about {seconds / 86400:.0f} days"
    )


def grid(view: StudyView, arms: list[Arm], missing: list[CellName]) -> dict[Arm, list[GridCell]]:
    """The cells of these arms that have a result or are asked for, by seed."""
    state = view.state
    found: dict[Arm, dict[int, GridCell]] = {arm: {} for arm in arms}
    by_name = {arm[:2]: arm for arm in arms}
    steps = {run.run_id: run.step for run in view.status.running}
    failed = {(f.group, f.candidate, f.seed) for f in view.status.failures}
    for group, name, seed in {*missing, *failed}:
        if arm := by_name.get((group, name)):
            run_id = state.run_id(group, name, seed, arm[2])
            found[arm][seed] = GridCell(seed, "waiting", None)
            if run_id in steps:
                note = "" if steps[run_id] is None else f"at step {steps[run_id]}"
                found[arm][seed] = GridCell(seed, "running", run_id, note)
            elif (group, name, seed) in failed:
                found[arm][seed] = GridCell(seed, "failed", run_id)
    for (group, name, seed, inputs), result in state.results.items():
        if (group, name, inputs) in found:
            found[group, name, inputs][seed] = _accepted(state, result)
    return {arm: [cells[seed] for seed in sorted(cells)] for arm, cells in found.items()}


def _accepted(state: State, result: events.Accepted) -> GridCell:
    reason = why_left_out(result.row, state.declaration.score_of(result.cell.group))
    kind = "done" if reason is None else "invalid"
    return GridCell(result.cell.seed, kind, result.run_id, (reason or "")[:200])
