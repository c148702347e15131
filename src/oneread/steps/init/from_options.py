"""A task from a script that takes options."""

from pathlib import PurePosixPath

from oneread.platform.words import some
from oneread.steps.init import (
    argparse_options,
    base_config,
    declared_options,
    paths,
    printed,
    roles,
)
from oneread.steps.init.options import Interface, Option
from oneread.steps.init.roles import Role, Shape
from oneread.steps.init.script import Script
from oneread.steps.init.task_draft import (
    SCORING_SCRIPTS,
    VALIDATION_FILE,
    VALIDATION_FOLDER,
    TaskDraft,
    literal,
    validation_for,
)

_READERS = (
    declared_options.of_hugging_face,
    declared_options.of_tyro,
    declared_options.of_fire,
    declared_options.of_typer,
    declared_options.of_click,
    argparse_options.read,
    declared_options.of_absl,
)
"""A script that takes one of the first ones may well import a module that has the last ones."""
_MODEL = ("model", "model_path", "model_file", "model_dir", "checkpoint", "ckpt", "weights")
_UNITS = ("units", "by_example", "per_example")
_DATA: dict[Shape, str] = {"file": "{files}", "folder": "{root}"}
_VALIDATION: dict[Shape, str] = {"file": VALIDATION_FILE, "folder": VALIDATION_FOLDER}


def draft(script: Script) -> TaskDraft:
    interface = _interface(script)
    task = TaskDraft(script.path.parent, booleans=interface.booleans)
    printed.read(script, task)
    subcommand = _subcommand(interface, ("train", "fit"))
    before, after = _options(interface, subcommand)
    assigned = _roles(before + after, script)
    task.train, outs = ["python", literal(script.path.name)], []
    for options in (before, after):
        if options is after and interface.subcommands:
            name = literal(subcommand or "")
            task.train.append(name or task.blank("train", "the subcommand", interface.subcommands))
        for option in options:
            if role := assigned.get(option.name):
                task.train += _words(
                    option, value := _placeholder(task, option, role, assigned, script)
                )
                task.filled |= {roles.plain(option.name), roles.plain(option.flag or "")}
                outs += [value] if role == "out" else []
            else:
                _configure(task, option, script, options is after or not interface.subcommands)
    if interface.options:
        task.train.append("{flags}")
    else:
        task.checks.append("No option was found, so `base:` is yours to write.")
        ways = ["{flags}", "{overrides}", "{config_file}"]
        task.train.append(task.blank("train", "the way the script takes its settings", ways))
    if task.not_passed:
        task.checks.append(
            f"{{flags}} cannot pass {some(task.not_passed, 20)}. Write a value in `train`, unless "
            "the default will do."
        )
    if interface.unread:
        unread = some(dict.fromkeys(interface.unread))
        task.checks.append(f"Further options may come from {unread}, and keep their defaults.")
    if "seed" not in assigned.values():
        task.checks.append("No seed option was found. Pass {seed}, or runs cannot be repeated.")
    _place(task, script, has_option="data" in assigned.values())
    _evaluate(task, script, _model(task, script, outs))
    return task


def _interface(script: Script) -> Interface:
    unread = []
    for read in _READERS:
        if (found := read(script)).options or found.subcommands:
            return found
        unread += found.unread
    return Interface(unread=unread)


def _subcommand(interface: Interface, wanted: tuple[str, ...]) -> str | None:
    """None if it is not clear which one is meant."""
    names = interface.subcommands
    fitting = [name for name in names if name in wanted] or names
    return fitting[0] if len(fitting) == 1 else None


def _options(interface: Interface, subcommand: str | None) -> tuple[list[Option], list[Option]]:
    """Those that go before the subcommand, and after it. One that both take goes after it."""
    after = [option for option in interface.options if subcommand in option.subcommands]
    names = {option.name for option in after}
    before = [o for o in interface.options if not o.subcommands and o.name not in names]
    return base_config.one_for_each_setting(before), base_config.one_for_each_setting(after)


def _roles(options: list[Option], script: Script) -> dict[str, Role]:
    """By name, the options that the study fills in."""
    found = {option.name: role for option in options if (role := _role(option, script))}
    data = [option for option in options if found.get(option.name) == "data"]
    if any(_shape(option, script) == "folder" for option in data):
        # Beside the folder, `--data ETTh1` or `--data_path ETTh1.csv` chooses a part of it.
        for option in data:
            is_name = isinstance(option.default, str) and "/" not in option.default
            is_spare = not (option.flag or option.is_required) and len(data) > 1
            if (
                is_spare
                or _shape(option, script) is None
                or (is_name and _shape(option, script) == "file")
            ):
                del found[option.name]
    return found


def _role(option: Option, script: Script) -> Role | None:
    role = roles.of(option.name) or roles.of(option.flag or "")
    if option.turns is not None or role == "fold":
        return None
    if role == "seed":
        return role
    if isinstance(option.default, int | float) or option.type in ("int", "float", "bool", "truthy"):
        return None
    if role == "device":
        return role
    # `--dataset cifar10` and `--eval final` name a choice, not a place.
    is_word = isinstance(option.default, str) and option.default and not _shape(option, script)
    is_choice = is_word and (
        option.name == "dataset" or (role in ("val", "test") and "_" not in option.name)
    )
    if option.choices is not None or (is_choice and "/" not in option.default):
        return None
    if paths.saves_to_option(script, option.name):
        return "out"
    return None if option.name == "json" and option.default else role


def _shape(option: Option, script: Script) -> Shape | None:
    by_name = roles.shape(option.name, option.default, option.help.lower())
    by_count: Shape | None = "file" if option.takes_several and option.flag else None
    return paths.shape_by_use(script, option.name) or by_name or by_count


def _file_name(option: Option) -> str:
    """Of its default. Empty if that has none."""
    name = PurePosixPath(option.default).name if isinstance(option.default, str) else ""
    return "" if name == ".." else literal(name)


def _placeholder(
    task: TaskDraft, option: Option, role: Role, assigned: dict[str, Role], script: Script
) -> str:
    name, shape, others = (
        option.flag or option.name,
        _shape(option, script),
        list(assigned.values()),
    )
    if role == "seed" and isinstance(option.default, int):
        task.default_seed = option.default
    if role in ("seed", "device", "metrics"):
        return f"{{{role}}}"
    if role == "out":
        return f"{{out}}/{_file_name(option) or 'model'}" if shape == "file" else "{out}"
    if role == "test":
        task.checks.append(
            f"`{name}` gets the validation data. "
            "Never point it at the target: every run would be tuned on it."
        )
    values = _DATA if role == "data" else _VALIDATION
    if shape is None or (role == "data" and others.count("data") > 1):
        ways = [values[shape]] if shape else list(values.values())
        return task.blank("train", f"the value of `{name}`", ways + base_config.values_of(option))
    return values[shape]


def _words(option: Option, value: str) -> list[str]:
    return [literal(option.flag), value] if option.flag else [value]


def _configure(task: TaskDraft, option: Option, script: Script, comes_last: bool) -> None:
    """Into `base`, if `{flags}` can pass it."""
    name = option.flag or option.name
    if name.startswith("--") and comes_last and not option.takes_several:
        base_config.add(task, option, script)
    elif option.is_required:
        value = task.blank("train", f"the value of `{name}`", base_config.values_of(option))
        task.train += _words(option, value)
    else:
        task.not_passed.append(f"`{name}`")


def _place(task: TaskDraft, script: Script, has_option: bool) -> None:
    read = paths.read_from(script)
    for path in read:
        name = literal(PurePosixPath(path).name)
        if not paths.is_relative(path):
            task.checks.append(
                f"The script reads {path}, which `place:` cannot replace. Make it an option."
            )
        elif paths.is_held_out(path) or paths.is_validation(path):
            task.place[path] = validation_for(path)
        elif len(read) == 1 and "." not in name:
            task.place[path] = "{root}"
        else:
            task.place[path] = f"{{root}}/{name}"
    if task.place:
        task.checks.append("`place:` puts the source's files at the paths that the script reads.")
    if not (has_option or any(value.startswith("{root}") for value in task.place.values())):
        task.ask_for_data_path()
    if paths.tests_itself(script) or any(map(paths.is_held_out, read)):
        task.checks.append(
            "The script tests itself on what it calls its test set. Put the validation data there, "
            "never the target: every run would be tuned on it."
        )


def _model(task: TaskDraft, script: Script, outs: list[str]) -> str:
    """Fill in `keep:`, and return where `evaluate` finds the model."""
    if outs:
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
        scorer = Script.read(path)
        interface = _interface(scorer)
        options, _ = _options(interface, None)
        assigned = _roles(options, scorer)
        models = [
            o for o in options if o.name.removesuffix("_path") in _MODEL and o.choices is None
        ]
        # `--model resnet18` beside `--checkpoint` names an architecture.
        models = [o for o in models if len(models) == 1 or o.name != "model"]
        data = [o for o in options if assigned.get(o.name) in ("data", "val", "test")]
        if interface.subcommands or len(models) != 1 or len(data) != 1:
            continue
        task.evaluate, task.scored = ["python", path.name], printed.written(scorer)
        for option in options:
            name, role = option.flag or option.name, assigned.get(option.name)
            if option in models:
                value = model
            elif option in data:
                shape, ways = _shape(option, scorer), list(_DATA.values())
                value = _DATA[shape] if shape else task.blank("evaluate", f"`{name}`'s data", ways)
            elif role in ("seed", "device", "metrics"):
                value = f"{{{role}}}"
            elif option.name.removesuffix("_file") in _UNITS:
                value = "{units}"
            elif (
                option.turns is None and option.default == task.base.get(name[2:], ...) is not None
            ):
                value = f"{{config.{name[2:]}}}"  # a candidate is scored as it was trained
            elif option.is_required:
                value = task.blank(
                    "evaluate", f"the value of `{name}`", base_config.values_of(option)
                )
            else:
                continue
            task.evaluate += _words(option, value)
        task.ask_to_check_scoring_script(path.name)
        if model == "{model}":
            task.checks.append(f"{{model}} is a folder. If {path.name} wants a file, add its name.")
        return
    task.ask_for_scoring_script(model)
