"""Writing the study file."""

import ast
import os
import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

from oneread.errors import InputError
from oneread.platform.blanks import CHANGE_ME
from oneread.platform.fileset import expand_home
from oneread.platform.study_file import FILE_NAMES
from oneread.platform.words import count, listing
from oneread.platform.yaml_text import command, inline, printable
from oneread.steps.init import candidates, from_hydra, from_options, score_draft
from oneread.steps.init.exploration import Exploration, first_unused_seed
from oneread.steps.init.script import Script
from oneread.steps.init.task_draft import TaskDraft, join

TOP = 5
_SEED_ALONE = re.compile(r"[\w.]*seed|[\w.]+(\.get\('seed'\)|\['seed'\])")


@dataclass(frozen=True)
class Origins:
    """What a study is drafted from, as `init` is told."""

    script: Path | None = None
    optuna: str | None = None
    mlflow: str | None = None
    name: str | None = None
    metric: str | None = None
    top: int | None = None
    maximize: bool | None = None

    def __post_init__(self) -> None:
        if self.optuna and self.mlflow:
            raise InputError("Give `--from-optuna` or `--from-mlflow`, not both.")
        if not (self.optuna or self.mlflow) and (self.name or self.top or not self.script):
            raise InputError("That option is for `--from-optuna` or `--from-mlflow`. Add one.")


def write(folder: Path, name: str, origins: Origins) -> list[str]:
    """Write study.yaml and nothing else. Return what the user must check, which heads the file."""
    if folder.is_file() or any(os.path.lexists(folder / file) for file in FILE_NAMES):
        raise InputError(f"{folder} already has study.yaml. Name another folder.")
    task, exploration = _task(origins.script), _exploration(origins)
    score = score_draft.draft(origins.metric, origins.maximize, task, exploration)
    checks = [*(task.checks if task else []), score.check]
    lines = [f"name: {inline(name)}"]
    if task:
        lines += _task_lines(task, folder)
    elif (folder / "task.py").is_file():
        lines.append("task: task.py")
    else:
        lines.append(f"task: {CHANGE_ME}")
        checks.insert(0, "Set `task:` to a Python file, or to `train:` and `evaluate:` commands.")
    sides = ["source", *(["validation"] if task else []), "target"]
    checks.append(
        f"Set {listing([f'`{side}:`' for side in sides])}. No two of them may share data."
    )
    data = Path(os.path.relpath(task.folder, folder.resolve()) if task else ".", "data")
    lines += [f"{side}: {inline(str(data / side))}" for side in sides]
    lines.append("")
    base = task.base if task else {}
    if exploration:
        chosen = candidates.choose(exploration, bool(score.maximize), origins.top or TOP, task)
        base, tried = base | chosen.shared, len(exploration.tried)
        checks += chosen.checks
        checks.append("If the exploration ever scored on the target, say so under `prior_reads:`.")
        heading = (
            f"The best of {count(tried, 'trial')} in {exploration.name}, and how they did there."
        )
        body = [f"# {printable(heading)}", f"explored: {tried}", "candidates:"]
        for label, config in chosen.configs.items():
            body.append(f"  {inline(label)}: {inline(config)}  # {chosen.remarks[label]}")
    else:
        body = ["candidates:  # each changes some of `base`", "  defaults: {}"]
    if base:
        lines.append("base:")
    for key, value in base.items():
        is_drafted = task and key in task.base and task.base[key] is value
        remark = task.remarks.get(key, "") if task and is_drafted else ""
        lines.append(_remarked(f"  {inline(key)}: {inline(value)}", remark))
    lines += [*body, "", "score:", score.line]
    lines += ["selection: race", *_seed_lines(task, exploration)]
    checks = list(map(printable, checks))
    _create(folder / FILE_NAMES[0], "\n".join([*_comments(checks), "", *lines, ""]))
    return checks


def _task(path: Path | None) -> TaskDraft | None:
    if path is None:
        return None
    script = Script.read(expand_home(path).resolve())
    primary = from_hydra.config_file(script)
    task = from_hydra.draft(script, primary) if primary else from_options.draft(script)
    conditions = (node.test for node in ast.walk(script.tree) if isinstance(node, ast.If))
    task.ignores_seed_0 = any(_SEED_ALONE.fullmatch(ast.unparse(test)) for test in conditions)
    return task


def _exploration(origins: Origins) -> Exploration | None:
    # Both import SQLAlchemy, which a draft from a script alone can do without.
    if origins.optuna:
        from oneread.steps.init import optuna_trials

        return optuna_trials.read(origins.optuna, origins.name, origins.metric)
    if origins.mlflow:
        from oneread.steps.init import mlflow_trials

        return mlflow_trials.read(origins.mlflow, origins.name, origins.metric)
    return None


def _task_lines(task: TaskDraft, folder: Path) -> list[str]:
    lines = ["task:"]
    if (relative := os.path.relpath(task.folder, folder.resolve())) != ".":
        lines.append(f"  folder: {inline(relative)}")
    blanks = {key: "; ".join(values) for key, values in task.blanks.items()}
    for key, words in [("train", task.train), ("evaluate", task.evaluate)]:
        lines.append(_remarked(f"  {key}: {command(join(words))}", blanks.get(key)))
    if task.booleans != "bare":
        lines.append(f"  booleans: {task.booleans}")
    if task.patterns:
        lines += [
            "  metrics:",
            *(f"    {inline(k)}: {inline(v)}" for k, v in task.patterns.items()),
        ]
    if task.keep:
        lines.append(f"  keep: {inline(task.keep)}")
    if task.place:
        lines.append(_remarked(f"  place: {inline(task.place)}", blanks.get("place")))
    return [*lines, "# python: path/to/env/bin/python  # if the script has its own environment"]


def _remarked(line: str, remark: str | None) -> str:
    return f"{line}  # {printable(remark)}" if remark else line


def _seed_lines(task: TaskDraft | None, exploration: Exploration | None) -> list[str]:
    if exploration:
        used = candidates.used_seeds(exploration)
        if task and task.default_seed is not None:
            used.add(task.default_seed)
        first = first_unused_seed(used)
        return [f"seeds: {{first: {first}}}  # clear of every seed that the exploration recorded"]
    if task and task.ignores_seed_0:
        return ["seeds: {first: 1}  # the script takes 0 for no seed"]
    return []


def _comments(checks: list[str]) -> list[str]:
    lines = ["# A draft. Check:"]
    for check in checks:
        lines += textwrap.wrap(check, 100, initial_indent="# - ", subsequent_indent="#   ")
    return lines


def _create(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Name another folder.") from None
