"""A task that is a pair of commands: its keys, and filling in the placeholders."""

import json
import posixpath
import re
import shlex
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from oneread.errors import InputError
from oneread.platform.values import Texts, Value, flatten
from oneread.platform.words import nearest

_BOTH = (
    *("candidate", "seed", "device", "root", "files", "out", "scratch", "cache", "metrics"),
    *("flags", "overrides", "config_file"),
)
PLACEHOLDERS = {"train": (*_BOTH, "final", "selected"), "evaluate": (*_BOTH, "model", "target")}
_SEVERAL = ("files", "flags", "overrides")
_KEYED = ("config", "data", "inputs")
# `{{name}}` stands for the text `{name}`, and Hydra's `${name}` is left alone.
_PLACEHOLDER = re.compile(r"(?<!\$)\{\{([^{}]*)\}\}|(?<!\$)\{([a-z_]+(?:\.[^{}]+)?)\}")
_SHELL = ("|", "||", "&&", "&", ";", ">", ">>", "<", "2>&1")
_BARE_IN_HYDRA = re.compile(r"[A-Za-z_/][\w./@+-]*", re.ASCII)


def _as_words(command: Any) -> Any:
    if not isinstance(command, str):
        return [as_text(word) for word in command] if isinstance(command, list) else command
    try:
        words = shlex.split(command.replace("\\\n", " "))
    except ValueError as error:
        raise ValueError(f"cannot be split: {error}. Close it, or write a list.") from None
    if operators := [word for word in words if word in _SHELL]:
        raise ValueError(
            f"has `{operators[0]}`, and no shell runs. Put the steps in a script, or write the "
            "command as a list to pass that as an argument."
        )
    return words


Words = Annotated[list[str], BeforeValidator(_as_words), Field(min_length=1)]


class Commands(Value):
    train: Words
    evaluate: Words
    metrics: dict[str, str] = Field(default_factory=dict)
    keep: Texts = Field(default_factory=list)
    place: dict[str, str] = Field(default_factory=dict)
    folder: str = Field(default=".", exclude=True)
    """Where the code is. Like the place of the data, that is no part of the declaration."""

    @field_validator("metrics")
    @classmethod
    def _have_one_group(cls, patterns: dict[str, str]) -> dict[str, str]:
        for name, pattern in patterns.items():
            try:
                groups = re.compile(pattern).groups
            except re.error as error:
                raise ValueError(f"has a broken pattern for `{name}`: {error}.") from None
            if groups != 1:
                raise ValueError(
                    rf"needs one group around the number of `{name}`, as in 'loss: (\S+)'."
                )
        return patterns

    @field_validator("keep")
    @classmethod
    def _stay_inside(cls, patterns: list[str]) -> list[str]:
        for path in map(posixpath.normpath, patterns):
            if path.partition("/")[0] in ("", ".", ".."):
                raise ValueError(f"takes paths inside the working folder, which {path} is not.")
        return patterns

    @field_validator("place")
    @classmethod
    def _are_relative(cls, places: dict[str, str]) -> dict[str, str]:
        for path in map(posixpath.normpath, places):
            if path.startswith("/") or posixpath.basename(path) in (".", ".."):
                raise ValueError(f"takes relative paths that end in a name, which {path} is not.")
        return places

    @model_validator(mode="after")
    def _placeholders_fit(self) -> Self:
        for name, known in PLACEHOLDERS.items():
            for word in [*self.words(name), *self.place.values()]:
                _check(word, name, known)
        scoring = self.placeholders("evaluate")
        if not scoring & {"root", "files"}:
            raise ValueError(
                "must give `evaluate` its data, as `{root}` or `{files}` or through `place:`. "
                "Otherwise it would never see the target."
            )
        return self

    def words(self, name: str) -> list[str]:
        return self.train if name == "train" else self.evaluate

    def placeholders(self, name: str) -> set[str]:
        words = [*self.words(name), *self.place.values()]
        return {match[2] for word in words for match in _PLACEHOLDER.finditer(word) if match[2]}


def _check(word: str, command: str, known: tuple[str, ...]) -> None:
    for name in (match[2] for match in _PLACEHOLDER.finditer(word) if match[2]):
        kind, dot, _ = name.partition(".")
        if name in _SEVERAL and word != f"{{{name}}}":
            raise ValueError(f"must have `{{{name}}}` by itself, since it gives several arguments.")
        if kind not in (_KEYED if dot else known):
            raise ValueError(
                f"has `{{{name}}}`, which is no placeholder of `{command}`. "
                f"{nearest(name, [*known, 'config.KEY'])} For the text itself, double the braces."
            )


def fill(words: list[str], values: Mapping[str, Any]) -> list[str]:
    """The command is split before it is filled in, so a value stays one argument."""
    filled: list[str] = []
    for word in words:
        if word == "{files}":
            filled += map(str, values["files"])
        elif word == "{flags}":
            filled += _flags(values["config"])
        elif word == "{overrides}":
            filled += [f"{k}={_for_hydra(v)}" for k, v in flatten(values["config"]).items()]
        else:
            filled.append(_PLACEHOLDER.sub(lambda match: _value(match, values), word))
    if any("\0" in word for word in filled):
        raise InputError("An argument cannot hold a NUL. Pass that value in `{config_file}`.")
    return filled


def _value(match: re.Match[str], values: Mapping[str, Any]) -> str:
    if match[1] is not None:
        return f"{{{match[1]}}}"
    kind, dot, key = match[2].partition(".")
    if not dot:
        return as_text(values["scratch"] if kind == "cache" and not values[kind] else values[kind])
    known = values[kind] | flatten(values[kind])
    if key not in known:
        hint = nearest(key, known) if known else "Add it to the study."
        raise InputError(f"The command has `{match[0]}`, and there is no such key. {hint}")
    return as_text(known[key])


def as_text(value: Any) -> str:
    """JSON, but for text and paths, which stand as they are."""
    is_json = value is None or isinstance(value, bool | int | float | list | dict)
    return json.dumps(value, ensure_ascii=False) if is_json else str(value)


def _flags(config: dict[str, Any]) -> list[str]:
    return [
        f"--{key}" if value is True else f"--{key}={as_text(value)}"
        for key, value in flatten(config).items()
        if value is not False and value is not None
    ]


def _for_hydra(value: Any) -> str:
    """Text is quoted wherever Hydra would read it as a number, a sweep or bad syntax."""
    if isinstance(value, list):
        return f"[{','.join(map(_for_hydra, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_for_hydra(item)}" for key, item in value.items()) + "}"
    if not isinstance(value, str):
        return repr(value) if isinstance(value, float) else as_text(value)
    is_keyword = value.lower() in ("true", "false", "null", "inf", "nan")
    if _BARE_IN_HYDRA.fullmatch(value) and not is_keyword:
        return value
    # Backslashes are doubled only before a quote, or the end.
    escaped = re.sub(r"(\\*)('|\Z)", lambda m: m[1] * 2 + ("\\'" if m[2] else ""), value)
    return f"'{escaped}'"
