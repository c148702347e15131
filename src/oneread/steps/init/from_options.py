"""A task from a script that takes options."""

from pathlib import PurePosixPath
from typing import Any

from oneread.platform.words import some
from oneread.steps.init import options, paths, printed, roles
from oneread.steps.init.options import Option
from oneread.steps.init.roles import Role
from oneread.steps.init.script import UNKNOWN, Script
from oneread.steps.init.task_draft import (
    CHANGE_ME,
    SCORING_SCRIPTS,
    VALIDATION_FILE,
    VALIDATION_FOLDER,
    TaskDraft,
    literal,
    validation_for,
)

_MODEL = ("model", "model_path", "model_file", "model_dir", "checkpoint", "ckpt", "weights")
_UNITS = ("units", "by_example", "per_example")
_SAVE_SWITCHES = ("save", "save_model", "save_checkpoint")


def draft(script: Script) -> TaskDraft:
    task = TaskDraft(script.path.parent, patterns=printed.patterns(script))
    task.metrics = dict.fromkeys([*task.patterns, *printed.logged(script)])
    given = _of_subcommand(options.read(script), ("train", "fit"))
    if not given:
        task.checks.append("No argparse, click or typer option was found. Add any to `train`.")
    assigned = [(option, _role(option, script)) for option in given]
    values = _placeholders(assigned, task)
    subcommand = next((option.subcommand for option in given if option.subcommand), None)
    task.train = ["python", literal(script.path.name)]
    for option, _ in assigned:
        if option.subcommand and literal(option.subcommand) not in task.train[2:]:
            task.train.append(literal(option.subcommand))
        if option.name in values:
            task.train += _words(option, values[option.name])
            task.filled |= {roles.plain(option.name), roles.plain(option.flag or "")}
        else:
            _configure(task, option, option.subcommand == subcommand)
    task.train.append("{flags}")
    found = {role for _, role in assigned}
    if "seed" not in found:
        task.checks.append("No seed option was found. Pass {seed}, or runs cannot be repeated.")
    _place(task, script, has_option=bool(found & {"data", "val", "test"}))
    _evaluate(task, script, _model(task, script, values))
    return task


def _of_subcommand(given: list[Option], wanted: tuple[str, ...]) -> list[Option]:
    """The main parser's options, and then those of the subcommand that fits."""
    names = [option.subcommand for option in given if option.subcommand]
    chosen = next((name for name in names if name in wanted), names[0] if names else None)
    common = [option for option in given if option.subcommand is None]
    return common + [option for option in given if chosen and option.subcommand == chosen]


def _role(option: Option, script: Script) -> Role | None:
    role = roles.of(option.name) or roles.of(option.flag or "")
    if option.is_switch or role == "fold":
        return None
    if role == "seed":
        return role
    if isinstance(option.default, int | float) or option.type in ("int", "float"):
        return None
    if role == "device":
        return role
    default = option.default if isinstance(option.default, str) else ""
    # `--dataset cifar10` names a choice, not a place.
    if option.has_choices or (option.name == "dataset" and default.isidentifier()):
        return None
    return "out" if paths.saves_to_option(script, option.name) else role


def _file_name(option: Option) -> str:
    """Of its default. Empty if that has none."""
    name = PurePosixPath(option.default).name if isinstance(option.default, str) else ""
    return "" if name == ".." else literal(name)


def _is_file(option: Option) -> bool:
    return "." in _file_name(option) or option.name.endswith(("file", "csv"))


def _placeholders(assigned: list[tuple[Option, Role | None]], task: TaskDraft) -> dict[str, str]:
    """What the command gives each option that has a role."""
    held_out = [option for option, role in assigned if role in ("val", "test")]
    values = {}
    for option, role in assigned:
        if role in ("seed", "device", "metrics"):
            values[option.name] = f"{{{role}}}"
        elif role == "out" and _is_file(option):
            values[option.name] = f"{{out}}/{_file_name(option) or 'model'}"
        elif role == "out":
            values[option.name] = "{out}"
        elif role in ("val", "test"):
            values[option.name] = VALIDATION_FILE if _is_file(option) else VALIDATION_FOLDER
        elif role == "data" and held_out and (_is_file(option) or "train" in option.name):
            values[option.name] = f"{{root}}/{_file_name(option) or 'train'}"
        elif role == "data":
            values[option.name] = "{files}" if _is_file(option) else "{root}"
        if role == "seed" and isinstance(option.default, int):
            task.default_seed = option.default
        if role == "test":
            task.checks.append(
                f"`{option.flag or option.name}` gets the validation data. "
                "Never point it at the target: every run would be tuned on it."
            )
    if parts := [v.removeprefix("{root}/") for v in values.values() if v.startswith("{root}/")]:
        task.checks.append(f"The source's folder must hold {some(dict.fromkeys(parts))}.")
    return values


def _words(option: Option, value: str) -> list[str]:
    return [literal(option.flag), value] if option.flag else [value]


def _configure(task: TaskDraft, option: Option, comes_last: bool) -> None:
    """Into `base`, if `{flags}` can pass it."""
    flag = option.flag or ""
    if option.takes_several or not (flag.startswith("--") and comes_last):
        if option.is_required:
            task.train += _words(option, CHANGE_ME)
        task.checks.append(
            f"{{flags}} cannot pass `{flag or option.name}`. Write its value in `train`"
            + (f", for {CHANGE_ME}." if option.is_required else ", unless its default will do.")
        )
        return

    def translate(value: Any) -> Any:
        if option.is_switch:
            return bool(value) != option.is_negation
        if isinstance(value, bool):  # it wants a word, and `type=bool` takes any word as true
            return "" if option.type == "bool" and not value else str(value)
        return value

    key = flag[2:]
    task.keys[roles.plain(option.name)] = key, translate
    task.keys.setdefault(roles.plain(key), (key, bool if option.is_switch else translate))
    if option.is_switch:
        task.base[key] = roles.plain(key) in _SAVE_SWITCHES and not option.is_negation
    elif option.is_required:
        task.base[key] = CHANGE_ME
        task.checks.append(f"`{flag}` has no default. Set it under `base:`.")
    else:
        is_plain = option.default is not UNKNOWN and isinstance(option.default, str | int | float)
        task.base[key] = translate(option.default) if is_plain else None


def _place(task: TaskDraft, script: Script, has_option: bool) -> None:
    read = paths.read_from(script)
    for path in read:
        name = literal(PurePosixPath(path).name)
        if not paths.is_relative(path):
            task.checks.append(
                f"The script reads {path}, which `place:` cannot replace. Make it an option."
            )
        elif paths.is_held_out(path):
            task.place[path] = validation_for(path)
        elif len(read) == 1 and "." not in name:
            task.place[path] = "{root}"
        else:
            task.place[path] = f"{{root}}/{name}"
    if task.place:
        task.checks.append("`place:` puts the source's files at the paths that the script reads.")
    elif not has_option:
        task.checks.append(
            "No data path was found. Give `train` {root} or {files}, or use `place:`."
        )
    if paths.tests_itself(script) or any(map(paths.is_held_out, read)):
        task.checks.append(
            "The script tests itself on what it calls its test set. Put the validation data there, "
            "never the target: every run would be tuned on it."
        )


def _model(task: TaskDraft, script: Script, values: dict[str, str]) -> str:
    """Fill in `keep:`, and return where `evaluate` finds the model."""
    if outs := [value for value in values.values() if value.startswith("{out}")]:
        name = paths.saved_below_option(script) if outs[0] == "{out}" else None
        return outs[0].replace("{out}", "{model}") + (f"/{name}" if name else "")
    task.keep = [p for p in paths.saved_to(script) if paths.is_relative(p) and p[:2] != ".."]
    if not task.keep:
        task.checks.append("No saved model was found. Have it written to {out}, or use `keep:`.")
    is_one_file = len(task.keep) == 1 and "*" not in task.keep[0]
    return f"{{model}}/{literal(task.keep[0])}" if is_one_file else "{model}"


def _evaluate(task: TaskDraft, script: Script, model: str) -> None:
    """With a script beside it that takes a model and data."""
    for path in (script.path.with_name(name) for name in SCORING_SCRIPTS):
        if path == script.path or not path.is_file():
            continue
        scorer, words = Script.read(path), ["python", path.name]
        for option in options.read(scorer):
            role = _role(option, scorer)
            if option.name.removesuffix("_path") in _MODEL and not option.has_choices:
                words += _words(option, model)
            elif role in ("data", "test") and not {"{root}", "{files}"} & set(words):
                words += _words(option, "{files}" if _is_file(option) else "{root}")
            elif role in ("seed", "device", "metrics"):
                words += _words(option, f"{{{role}}}")
            elif option.name.removesuffix("_file") in _UNITS:
                words += _words(option, "{units}")
            elif option.is_required:
                words += _words(option, CHANGE_ME)
        if model in words and {"{root}", "{files}"} & set(words):
            task.evaluate, task.scored = words, printed.written(scorer)
            task.ask_to_check_scoring_script(path.name)
            return
    task.ask_for_scoring_script(model)
