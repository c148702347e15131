"""The draft's score. Its metric and its direction are written only where they are certain."""

import re
from dataclasses import dataclass

from oneread.errors import InputError
from oneread.platform.blanks import CHANGE_ME
from oneread.platform.settings import VALIDATION
from oneread.platform.yaml_text import inline, printable
from oneread.reporting.views.directions import higher_by_name
from oneread.steps.init.exploration import Exploration
from oneread.steps.init.task_draft import TaskDraft, likely

_OF_VALIDATION = re.compile(r"^(val|valid|validation|dev|eval)[_/.]|_best$")


@dataclass(frozen=True)
class DraftScore:
    metric: str
    maximize: bool | None
    check: str
    others: tuple[str, ...] = ()
    """For a metric that is left open, the likely weights."""

    @property
    def line(self) -> str:
        weight: int | str
        if self.maximize is None:
            weight, remark = CHANGE_ME, "-1 if higher is better, 1 if lower is"
        else:
            weight, remark = (-1, "higher is better") if self.maximize else (1, "lower is better")
        remark = "; ".join(filter(None, [likely(self.others), remark]))
        return f"  weights: {inline({self.metric: weight})}  # {printable(remark)}"


def draft(
    metric: str | None, maximize: bool | None, task: TaskDraft | None, explored: Exploration | None
) -> DraftScore:
    """`metric` and `maximize` are what the user said."""
    if explored:
        if None not in (explored.maximize, maximize) and explored.maximize != maximize:
            flag = "--maximize" if maximize else "--minimize"
            raise InputError(f"The Optuna study ranks the other way round. Leave out `{flag}`.")
        metric = explored.metric
        maximize = maximize if explored.maximize is None else explored.maximize
    known = _reported(task) if task else {}
    if metric and task and metric not in task.scored:
        metric = _OF_VALIDATION.sub("", metric)
    is_only_choice = task and len(known) == 1 and (task.scored or not task.has_scoring_script)
    if metric is None and is_only_choice:
        [(name, higher)] = known.items()
        metric = name if None in (maximize, higher) or maximize == higher else None
    if metric and maximize is None:
        maximize = known[metric] if metric in known else higher_by_name(metric)
    if maximize is None and explored:
        raise InputError(
            f"Is a higher `{explored.metric}` better? Pass `--maximize` or `--minimize`."
        )
    if task is None:
        metric = metric or CHANGE_ME
        check = f"`train` must report `{metric}`, measured on a validation part of the source."
        return DraftScore(metric, maximize, check)
    if metric is None:
        signs = {True: "-1", False: "1", None: "-1 or 1"}
        known = known or {name: higher_by_name(name) for name in task.other_figures}
        others = tuple(f"{{{VALIDATION}{name}: {signs[higher]}}}" for name, higher in known.items())
        check = "Under `score:`, name the metric of `evaluate` that decides, after `validation.`."
        return DraftScore(VALIDATION + CHANGE_ME, maximize, check, others)
    check = f"The score is the `{metric}` that `evaluate` reports on the validation data."
    return DraftScore(VALIDATION + metric, maximize, check)


def _reported(task: TaskDraft) -> dict[str, bool | None]:
    """What `evaluate` reports, or else what the script validates on, and if higher is better."""
    said = {_OF_VALIDATION.sub("", name): higher for name, higher in task.metrics.items()}
    return {
        name: higher_by_name(name) if said.get(name) is None else said[name]
        for name in task.scored or said
    }
