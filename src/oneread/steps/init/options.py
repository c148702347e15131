"""A script's options, from its calls to argparse, click or typer."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from oneread.steps.init import roles
from oneread.steps.init.script import UNKNOWN, Script, called, keyword

_SWITCHES = ("store_true", "store_false", "store_const", "count", "BooleanOptionalAction")


@dataclass(frozen=True)
class Option:
    flag: str | None
    """The long spelling if there is one. None for a positional argument."""
    name: str
    """Under which the script has its value."""
    default: Any = None
    type: str = ""
    is_required: bool = False
    is_switch: bool = False
    is_negation: bool = False
    """A switch that makes the value false."""
    takes_several: bool = False
    has_choices: bool = False
    subcommand: str | None = None


def read(script: Script) -> list[Option]:
    """Its own, or else those of the first module beside it that has any."""
    if own := _options(script):
        return own
    return next(filter(None, map(_options, script.imported())), [])


def _options(script: Script) -> list[Option]:
    return [*_of_argparse(script), *_of_click(script), *_of_typer(script)]


def _spellings(script: Script, nodes: list[ast.expr]) -> list[str]:
    return [text for text in map(script.value, nodes) if isinstance(text, str) and text]


def _flag(spellings: list[str]) -> str | None:
    flags = [text for text in spellings if text.startswith("-")]
    return next((flag for flag in flags if flag.startswith("--")), flags[0] if flags else None)


def _text(node: ast.expr | None) -> str:
    return ast.unparse(node).strip("'").rpartition(".")[2] if node else ""


def _of_argparse(script: Script) -> Iterator[Option]:
    subcommands = {
        ast.unparse(node.targets[0]): str(script.value(node.value.args[0]))
        for node in ast.walk(script.tree)
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call)
        if called(node.value) == "add_parser" and node.value.args
    }
    for call in script.calls("add_argument"):
        spellings, action = _spellings(script, call.args), _text(keyword(call, "action"))
        if not spellings or action in ("help", "version"):
            continue
        flag, default = _flag(spellings), script.value(keyword(call, "default"))
        nargs, dest = script.value(keyword(call, "nargs")), script.value(keyword(call, "dest"))
        name = dest if isinstance(dest, str) else roles.plain(flag or spellings[0])
        is_negation = action == "store_false"
        if action == "BooleanOptionalAction" and default is True and flag:
            flag, is_negation = f"--no-{flag[2:]}", True
        is_required = script.value(keyword(call, "required")) is True
        yield Option(
            flag,
            name,
            default,
            _text(keyword(call, "type")),
            is_required=is_required or (flag is None and nargs not in ("?", "*")),
            is_switch=action in _SWITCHES,
            is_negation=is_negation,
            takes_several=nargs not in (None, "?") or action in ("append", "extend"),
            has_choices=keyword(call, "choices") is not None,
            subcommand=subcommands.get(ast.unparse(call.func).rpartition(".")[0]),
        )


def _of_click(script: Script) -> Iterator[Option]:
    for call in script.calls("option", "argument"):
        spellings = _spellings(script, call.args)
        if not (spellings and ast.unparse(call.func).startswith("click.")):
            continue
        flag, default = _flag(spellings), script.value(keyword(call, "default"))
        on, slash, off = (flag or "").partition("/")
        name = next((text for text in spellings if text.isidentifier()), roles.plain(on))
        is_negation = bool(slash) and default is True
        yield Option(
            (off if is_negation else on).strip() or None,
            name,
            default,
            _text(keyword(call, "type")),
            is_required=flag is None or script.value(keyword(call, "required")) is True,
            is_switch=bool(slash or keyword(call, "is_flag") or keyword(call, "count")),
            is_negation=is_negation,
            takes_several=bool(keyword(call, "multiple") or keyword(call, "nargs")),
            has_choices="Choice" in ast.unparse(call),
        )


def _of_typer(script: Script) -> Iterator[Option]:
    """Of an app with one command."""
    run = [ast.unparse(c) for c in script.calls("run")]
    is_app = bool(script.calls("Typer"))
    commands = [
        node
        for node in script.tree.body
        if isinstance(node, ast.FunctionDef)
        if f"typer.run({node.name})" in run
        or (is_app and any(".command(" in ast.unparse(d) for d in node.decorator_list))
    ]
    if len(commands) != 1:
        return
    arguments, defaults = commands[0].args.args, commands[0].args.defaults
    padding: list[ast.expr | None] = [None] * (len(arguments) - len(defaults))
    for argument, given in zip(arguments, [*padding, *defaults], strict=True):
        yield _of_parameter(script, argument, given)


def _of_parameter(script: Script, argument: ast.arg, given: ast.expr | None) -> Option:
    nodes = [node for part in (argument, given) if part for node in ast.walk(part)]
    calls = [n for n in nodes if isinstance(n, ast.Call) and called(n) in ("Option", "Argument")]
    spellings = _spellings(script, calls[0].args) if calls else []
    if calls and calls[0] is given:
        given = calls[0].args[0] if calls[0].args else keyword(calls[0], "default")
    default = ... if given is None else script.value(given)
    is_positional = called(calls[0]) == "Argument" if calls else default is ...
    annotation = ast.unparse(argument.annotation) if argument.annotation else ""
    dashed = argument.arg.replace("_", "-")
    on, _, off = (_flag(spellings) or f"--{dashed}/--no-{dashed}").partition("/")
    is_negation = default is True and bool(off)
    return Option(
        None if is_positional else off if is_negation else on,
        argument.arg,
        UNKNOWN if default is ... else default,
        annotation,
        is_required=default is ...,
        is_switch=isinstance(default, bool),
        is_negation=is_negation,
        takes_several="list[" in annotation.lower(),
    )
