"""The options that a script declares for click, typer, absl, fire, tyro or Hugging Face."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace

from oneread.steps.init import roles
from oneread.steps.init.options import Interface, Option, choices, long_flag, texts, words_in
from oneread.steps.init.script import UNKNOWN, Script, called, keyword, last_name

_ABSL_TYPES = {"integer": "int", "float": "float", "string": "str", "enum": "str"}
_ABSL_TYPES |= {"bool": "bool", "boolean": "bool"}
_SEVERAL = re.compile(r"\b(list|tuple|set|dict|sequence)\b", re.IGNORECASE)
_OF_TRAINING_ARGUMENTS = [
    Option("--output_dir", "output_dir"),
    Option("--seed", "seed", 42, "int"),
    Option("--do_train", "do_train", False, "bool"),
    *(
        Option(f"--{name}", name, UNKNOWN)
        for name in ("learning_rate", "num_train_epochs", "per_device_train_batch_size")
    ),
]
"""Of the class in Hugging Face's library. The other defaults depend on its version."""


def of_click(script: Script) -> Interface:
    found, has_group = Interface(), re.search(r"@\w+\.group\b|click\.Group\(", script.text)
    for function in script.nodes if script.calls("option", "argument") else []:
        if not isinstance(function, ast.FunctionDef):
            continue
        calls = [node for node in function.decorator_list if isinstance(node, ast.Call)]
        after = _commands(script, function) if has_group else ()
        found.subcommands += after
        for call in calls:
            if called(call) in ("option", "argument") and texts(script, call.args):
                found.options += (
                    replace(o, subcommands=after) for o in _of_decorator(script, call)
                )
            elif _commands(script, function) and not ast.unparse(call).startswith("click."):
                found.unread += [f"`{called(call)}`"] if called(call) != "command" else []
    return found


def _of_decorator(script: Script, call: ast.Call) -> Iterator[Option]:
    def given(name: str) -> object:
        return script.value(keyword(call, name))

    spellings, kind, default = texts(script, call.args), keyword(call, "type"), given("default")
    on, _, off = (part.strip() for part in (long_flag(spellings) or "").partition("/"))
    is_choice = isinstance(kind, ast.Call) and called(kind) == "Choice"
    option = Option(
        on or None,
        next((text for text in spellings if text.isidentifier()), roles.plain(on or spellings[0])),
        UNKNOWN if keyword(call, "flag_value") or given("count") else default,
        ast.unparse(kind).removeprefix("click.").lower() if kind else type(default).__name__,
        is_required=given("required") is True or not on,
        takes_several=bool(given("multiple") or given("nargs")),
        choices=choices(script, kind.args[0]) if is_choice and isinstance(kind, ast.Call) else None,
        help=words_in(keyword(call, "help")),
    )
    if off or given("is_flag") or given("count") or keyword(call, "flag_value"):
        # Without a second spelling, a flag gives the opposite of its default.
        turns = bool(off) or default is not True
        option = replace(option, default=option.default or False, turns=turns)
    yield option
    if off:
        yield replace(option, flag=off, turns=False)


def of_typer(script: Script) -> Interface:
    found, run = Interface(), [ast.unparse(call) for call in script.calls("run")]
    functions = [node for node in script.tree.body if isinstance(node, ast.FunctionDef)]
    commands = {
        function: _commands(script, function)
        for function in functions
        if f"typer.run({function.name})" in run
        or (script.calls("Typer") and _commands(script, function))
    }
    has_subcommands = len(commands) > 1 or bool(script.calls("callback"))
    for function, names in commands.items():
        after = names if has_subcommands else ()
        found.subcommands += after
        for argument, given in _parameters(function):
            options = _of_typer_parameter(script, argument, given)
            found.options += (replace(option, subcommands=after) for option in options)
    return found


def _of_typer_parameter(script: Script, argument: ast.arg, given: ast.expr | None) -> list[Option]:
    nodes = [node for part in (argument, given) if part for node in ast.walk(part)]
    calls = [n for n in nodes if isinstance(n, ast.Call) and called(n) in ("Option", "Argument")]
    spellings = texts(script, calls[0].args) if calls else []
    if calls and calls[0] is given:
        given = calls[0].args[0] if calls[0].args else keyword(calls[0], "default")
    option = _annotated(script, argument.arg, argument.annotation, given)
    if calls:
        option = replace(option, help=words_in(keyword(calls[0], "help")))
    if called(calls[0]) == "Argument" if calls else option.is_required:
        return [replace(option, flag=None)]
    if option.type == "Context":
        return []
    dashed = argument.arg.replace("_", "-")
    on, _, off = (long_flag(spellings) or f"--{dashed}/--no-{dashed}").partition("/")
    return _switches(option, on, off) if option.type == "bool" else [replace(option, flag=on)]


def of_absl(script: Script) -> Interface:
    found = Interface(booleans="value")
    for module in script.modules:
        for call in module.calls():
            if called(call).startswith("DEFINE_") and (names := texts(module, call.args[:1])):
                kind = _ABSL_TYPES.get(called(call).removeprefix("DEFINE_"))
                default = call.args[1] if len(call.args) > 1 else keyword(call, "default")
                found.options.append(
                    Option(
                        f"--{names[0]}",
                        names[0],
                        UNKNOWN if script.calls("set_default") else module.value(default),
                        kind or "",
                        takes_several=kind is None,
                        help=" ".join(map(words_in, call.args[2:])),
                    )
                )
    return found


def of_fire(script: Script) -> Interface:
    """Of `fire.Fire(FUNCTION)`."""
    found = Interface(booleans="value")
    for call in script.calls("Fire"):
        module, function = script.definition(last_name(next(iter(call.args), None))) or (
            script,
            None,
        )
        for argument, given in (
            _parameters(function) if isinstance(function, ast.FunctionDef) else []
        ):
            option = _annotated(module, argument.arg, argument.annotation, given)
            # Fire reads an argument as a Python literal if it can, whatever the annotation says.
            is_literal = isinstance(option.default, str) and re.match(r"[\d\W]|.*,", option.default)
            is_path = str(option.default).startswith(("./", "../", "/"))
            default = UNKNOWN if is_literal and not is_path else option.default
            found.options.append(replace(option, default=default, type=type(default).__name__))
    return found


def of_hugging_face(script: Script) -> Interface:
    found = Interface(booleans="value")
    for call in script.calls("HfArgumentParser"):
        for given in call.args[:1]:
            for name in map(last_name, getattr(given, "elts", [given])):
                found.options += _fields(script, name, found.unread).values()
    return found


def of_tyro(script: Script) -> Interface:
    found = Interface()
    for call in script.calls("cli"):
        if ast.unparse(call.func) != "tyro.cli" or not call.args:
            continue
        if keyword(call, "config"):  # which can respell every option
            found.unread.append("`tyro.cli`")
            continue
        for option in _nested(script, last_name(call.args[0]), found.unread, ()):
            if keyword(call, "default"):
                option = replace(option, default=UNKNOWN, is_required=False)
            above, dot, name = option.name.replace("_", "-").rpartition(".")
            on, off = f"--{above}{dot}{name}", f"--{above}{dot}no-{name}"
            is_switch = (
                option.type == "bool" and not option.is_required and option.default is not None
            )
            found.options += _switches(option, on, off) if is_switch else [replace(option, flag=on)]
    return found


def _nested(
    script: Script, name: str, unread: list[str], above: tuple[str, ...]
) -> Iterator[Option]:
    """The fields of a class, and as `FIELD.INNER` those of each field that is a dataclass too."""
    for option in _fields(script, name, unread).values():
        _, inner = script.definition(option.type) or (None, None)
        if not (inner and inner.decorator_list) or option.type in above:
            yield option
            continue
        for part in _nested(script, option.type, unread, (*above, name)):
            if (
                option.default is UNKNOWN and not option.is_required
            ):  # an instance with its own values
                part = replace(part, default=UNKNOWN, is_required=False)
            yield replace(part, name=f"{option.name}.{part.name}")


def _fields(script: Script, name: str, unread: list[str]) -> dict[str, Option]:
    """Of a dataclass and its bases, or the parameters of a function."""
    module, definition = script.definition(name) or (script, None)
    if isinstance(definition, ast.FunctionDef):
        parameters = _parameters(definition)
        return {a.arg: _annotated(module, a.arg, a.annotation, given) for a, given in parameters}
    if definition is None:
        return _of_library_class(name, unread)
    found: dict[str, Option] = {}
    for base in map(last_name, reversed(definition.bases)):
        found |= _of_library_class(base, unread) if base == name else _fields(script, base, unread)
    for node in definition.body:
        if not isinstance(node, ast.AnnAssign) or "ClassVar" in ast.unparse(node.annotation):
            continue
        key, given = ast.unparse(node.target), node.value
        option = _annotated(module, key, node.annotation, given)
        if isinstance(given, ast.Call) and called(given) == "field":
            if module.value(keyword(given, "init")) is False:
                continue
            factory = keyword(given, "default_factory")
            option = _annotated(module, key, node.annotation, keyword(given, "default") or factory)
            option = replace(option, help=words_in(keyword(given, "metadata")))
            if last_name(factory) == option.type:
                option = replace(option, default=None)
        found[key] = option
    return found


def _of_library_class(name: str, unread: list[str]) -> dict[str, Option]:
    unread.append(f"`{name}`")
    known = _OF_TRAINING_ARGUMENTS if name.endswith("TrainingArguments") else []
    return {option.name: option for option in known}


def _annotated(
    script: Script, name: str, annotation: ast.expr | None, given: ast.expr | None
) -> Option:
    """A field or a parameter, as an option of the same name."""
    default = ... if given is None else script.value(given)
    written = ast.unparse(annotation).strip("'") if annotation else type(default).__name__
    kind = re.sub(r"^((\w+\.)?(Optional|Annotated)\[)*|( \| None|[,\]]).*", "", written)
    is_choice = "Literal[" in written
    return Option(
        f"--{name}",
        name,
        UNKNOWN if default is ... else default,
        type(default).__name__ if is_choice else kind.rpartition(".")[2],
        is_required=default is ...,
        takes_several=bool(_SEVERAL.search(kind)) or "conf." in written,
        choices=tuple(words_in(annotation).split()) if is_choice else None,
    )


def _switches(option: Option, on: str, off: str) -> list[Option]:
    return [replace(option, flag=flag, turns=flag == on) for flag in (on, off) if flag]


def _parameters(function: ast.FunctionDef) -> Iterator[tuple[ast.arg, ast.expr | None]]:
    arguments, defaults = function.args.args, function.args.defaults
    padding: list[ast.expr | None] = [None] * (len(arguments) - len(defaults))
    yield from zip(arguments, [*padding, *defaults], strict=True)
    yield from zip(function.args.kwonlyargs, function.args.kw_defaults, strict=True)


def _commands(script: Script, function: ast.FunctionDef) -> tuple[str, ...]:
    """The names that `@….command()` gives a function."""
    return tuple(
        next(iter(texts(script, [*call.args[:1], *filter(None, [keyword(call, "name")])])), "")
        or function.name.replace("_", "-")
        for call in function.decorator_list
        if isinstance(call, ast.Call) and called(call) == "command"
    )
