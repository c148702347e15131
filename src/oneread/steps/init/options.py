"""A script's options, whichever library declares them."""

import ast
from dataclasses import dataclass, field
from typing import Any

from oneread.platform.spelling import Booleans
from oneread.steps.init.script import Script


@dataclass(frozen=True)
class Option:
    flag: str | None
    """The long spelling if there is one. None for a positional argument."""
    name: str
    """Under which the script has its value."""
    default: Any = None
    type: str = ""
    """What turns the argument into the value, such as `int`. Empty if it stays text."""
    is_required: bool = False
    turns: bool | None = None
    """For a switch, the value that it gives. None for an option that takes an argument."""
    takes_several: bool = False
    choices: tuple[str, ...] | None = None
    """Empty if it has choices that could not be read."""
    help: str = ""
    subcommands: tuple[str, ...] = ()
    """Those after which it goes. Empty for an option of the program itself."""


@dataclass
class Interface:
    """What a script takes on its command line."""

    options: list[Option] = field(default_factory=list)
    subcommands: list[str] = field(default_factory=list)
    booleans: Booleans = "bare"
    unread: list[str] = field(default_factory=list)
    """The calls and classes that may add further options."""


def texts(script: Script, nodes: list[ast.expr]) -> list[str]:
    return [text for text in map(script.value, nodes) if isinstance(text, str) and text]


def long_flag(spellings: list[str]) -> str | None:
    flags = [text for text in spellings if text.startswith("-")]
    return next((flag for flag in flags if flag.startswith("--")), flags[0] if flags else None)


def choices(script: Script, node: ast.expr | None) -> tuple[str, ...] | None:
    if node is None:
        return None
    listed = script.value(node)
    return tuple(map(str, listed)) if isinstance(listed, list | tuple) else ()


def words_in(node: ast.expr | None) -> str:
    """The literal text of an expression, such as an option's help."""
    constants = (
        (part.value for part in ast.walk(node) if isinstance(part, ast.Constant)) if node else ()
    )
    return " ".join(text for text in constants if isinstance(text, str))
