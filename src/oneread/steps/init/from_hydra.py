"""A task from a Hydra app, whose config is composed here as far as plain `defaults` lists go."""

import ast
import os
import re
from pathlib import Path
from typing import Any

from oneread.errors import InputError
from oneread.platform import yaml_file
from oneread.platform.settings import Config, merge
from oneread.platform.values import flatten
from oneread.platform.words import some
from oneread.steps.init import paths, printed, roles
from oneread.steps.init.script import Script, keyword
from oneread.steps.init.task_draft import SCORING_SCRIPTS, TaskDraft, literal, validation_for

_NOT_TUNED = ("hydra.", "callbacks.", "logger.", "extras.", "paths.")
_CHECKPOINT = "ModelCheckpoint"
_MOST_DEPTH = 8


def config_file(script: Script) -> Path | None:
    """None unless the script is a Hydra app."""
    for call in script.calls("main"):
        if ast.unparse(call.func) == "hydra.main":
            given = dict(zip(("config_path", "config_name"), call.args, strict=False))
            folder, name = (
                script.value(keyword(call, key) or given.get(key))
                for key in ("config_path", "config_name")
            )
            folder = script.path.parent / (folder if isinstance(folder, str) else ".")
            return _yaml(
                Path(os.path.normpath(folder)), name if isinstance(name, str) else "config"
            )
    return None


def draft(script: Script, primary: Path) -> TaskDraft:
    folder = Path(os.path.commonpath([script.path.parent, primary.parent]))
    task, unread = TaskDraft(folder), list[str]()
    printed.read(script, task)
    config = flatten(_compose(primary, unread))
    logger = ["logger=mlflow"] if (primary.parent / "logger/mlflow.yaml").is_file() else []
    values = _placeholders(config, task)
    model = _model(task, script, config, values)
    task.train = [*_command(script, folder, values), *logger, "{overrides}"]
    task.filled = set(map(roles.plain, values))
    for key, value in config.items():
        if key not in values:
            task.keys[roles.plain(key)] = key, lambda value: value
            if type(value) in (int, float) and not (unread or key.startswith(_NOT_TUNED)):
                task.base[key] = value
    if unread:
        task.checks.append(
            f"`base:` is yours to write, since only Hydra knows what {some(unread, 3)} sets."
        )
    if logger:
        task.checks.append("Metrics come through `logger=mlflow`, so its environment needs MLflow.")
    task.checks.append(
        "What the app calls its validation or test set must be the validation data or a part of "
        "the source, never the target: every run would be tuned on it."
    )
    _evaluate(task, script, model, logger)
    return task


def _yaml(folder: Path, name: str) -> Path:
    return folder / (name if name.endswith((".yaml", ".yml")) else f"{name}.yaml")


def _compose(path: Path, unread: list[str], depth: int = 0) -> Config:
    """What may change the values, and is not followed here, is added to `unread`."""
    try:
        own = yaml_file.read(path).data or {}
    except InputError:  # such as a structured config
        own = None
    if (
        not isinstance(own, dict)
        or depth > _MOST_DEPTH
        or (depth and b"@package" in path.read_bytes())
    ):
        unread.append(path.name)
        return {}
    defaults = own.pop("defaults", None) or []
    config: Config = {}
    for entry in defaults if "_self_" in defaults else [*defaults, "_self_"]:
        if entry == "_self_":
            config = merge(config, own)
        elif isinstance(entry, str) and "/" not in entry:
            config = merge(config, _compose(_yaml(path.parent, entry), unread, depth + 1))
        elif isinstance(entry, str):
            unread.append(f"`{entry}`")
        for written, choice in entry.items() if isinstance(entry, dict) else []:
            group = written.removeprefix("optional ")
            file = _yaml(path.parent / group, str(choice))
            if choice is None or "hydra" in group or (group != written and not file.exists()):
                continue
            if isinstance(choice, str) and re.fullmatch(r"\w+", group):
                chosen = _compose(file, unread, depth + 1)
                config = merge(config, {group: chosen} if chosen else {})
            else:
                unread.append(f"`{written}`")
    return config


def _placeholders(config: Config, task: TaskDraft) -> dict[str, str]:
    values = {}
    for key, value in config.items():
        role = roles.of(key)
        # One that only repeats another key follows that key.
        if key.startswith("hydra.") or re.fullmatch(r"\$\{[^{}]*\}", str(value)):
            continue
        is_path = isinstance(value, str) and bool(roles.shape(key, value))
        if role == "seed":
            values[key] = "{seed}"
            task.default_seed = value if isinstance(value, int) else None
        elif role == "device":
            values[key] = "{device}"
        elif role == "test" and value is True:
            values[key] = "false"
        elif role in ("val", "test") and is_path:
            values[key] = validation_for(value)
        elif role == "data" and is_path:
            is_part = Path(value).suffix[1:].isalnum() or "train" in key.rpartition(".")[2]
            values[key] = f"{{root}}/{literal(Path(value).name)}" if is_part else "{root}"
        elif role == "out" and is_path:
            values[key] = "{out}"
    if "{seed}" not in values.values():
        task.checks.append("No seed was found. Pass {seed}, or runs cannot be repeated.")
    if not any(value.startswith("{root}") for value in values.values()):
        task.ask_for_data_path()
    return values


def _model(task: TaskDraft, script: Script, config: dict[str, Any], values: dict[str, str]) -> str:
    """Have the model saved, and return where `evaluate` finds it."""
    for key, value in config.items():
        if key.endswith("._target_") and str(value).endswith(_CHECKPOINT):
            callback = key.removesuffix("_target_")
            wanted = {"dirpath": "{out}", "filename": "best", "save_last": "false"}
            for name, setting in wanted.items():
                values[("" if callback + name in config else "+") + callback + name] = setting
            if isinstance(monitor := config.get(f"{callback}monitor"), str):
                mode = config.get(f"{callback}mode", "min")
                task.metrics[monitor] = {"max": True, "min": False}.get(str(mode))
            return "{model}/best.ckpt"
    if "{out}" not in values.values():
        task.keep = [p for p in paths.saved_to(script) if paths.is_relative(p) and p[:2] != ".."]
        values["hydra.run.dir"] = "." if task.keep else "{out}"
        task.checks.append("The model is what the app saves in its run folder.")
    return "{model}"


def _command(script: Script, folder: Path, values: dict[str, str]) -> list[str]:
    name = literal(script.path.relative_to(folder).as_posix())
    return ["python", name, *(f"{literal(key)}={value}" for key, value in values.items())]


def _evaluate(task: TaskDraft, script: Script, model: str, logger: list[str]) -> None:
    for path in (script.path.with_name(name) for name in SCORING_SCRIPTS):
        if path == script.path or not path.is_file():
            continue
        scorer = Script.read(path)
        config = flatten(_compose(primary, [])) if (primary := config_file(scorer)) else {}
        values = _placeholders(config, TaskDraft(task.folder))
        values = {key: value for key, value in values.items() if value in ("{root}", "{device}")}
        checkpoints = [key for key in config if re.fullmatch(r"(ckpt|checkpoint)(_path)?", key)]
        if checkpoints and "{root}" in values.values():
            task.evaluate = _command(scorer, task.folder, values | {checkpoints[0]: model})
            task.scored = printed.written(scorer)
            task.evaluate += [*logger, "{overrides}"]
            task.base = {key: value for key, value in task.base.items() if key in config}
            task.ask_to_check_scoring_script(path.name)
            return
    task.ask_for_scoring_script(model)
