"""The placeholders of a command: finding them, checking them and filling them in."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from oneread.errors import InputError
from oneread.platform.spelling import Spelling, as_text, for_hydra, for_python, quoted_for_hydra
from oneread.platform.values import flatten
from oneread.platform.words import nearest

_BOTH = (
    *("candidate", "seed", "device", "root", "files", "out", "scratch", "cache", "metrics"),
    *("flags", "overrides", "config_file", "units"),
)
OF_VALIDATION = ("validation", "validation_root")
PLACEHOLDERS = {
    "train": (*_BOTH, "final", "selected", *OF_VALIDATION),
    "evaluate": (*_BOTH, "model", "target", "side"),
    "predict": (
        *("model", "files", "root", "predictions", "out", "scratch", "seed", "device"),
        *("flags", "overrides", "config_file"),
    ),
}
_SEVERAL = ("files", "flags", "overrides")
_KEYED = ("config", "data", "inputs")
_PATHS_AND_NAMES = (
    *("root", "out", "scratch", "cache", "metrics", "config_file", "model", "inputs"),
    *("candidate", "target", "units", "predictions", *OF_VALIDATION),
)
# `{{name}}` stands for the text `{name}`, and Hydra's `${name}` is left alone.
_PLACEHOLDER = re.compile(r"(?<!\$)\{\{([^{}]*)\}\}|(?<!\$)\{([a-z_]+(?:\.[^{}]+)?)\}")

_HYDRA_ARGUMENT = re.compile(r"\+{1,2}[\w./@-]+=|hydra[./][\w./]+=")
_HYDRA_SCRIPT = re.compile(rb"(?m)^\s*@hydra\.main\b|^from hydra import .*\bmain\b")
_OVERRIDE = re.compile(r"(\+{0,2}[A-Za-z_][\w./@-]*=)(.*)", re.DOTALL)
# One value of an override: quoted text, or what stands between brackets and commas.
_HYDRA_VALUE = re.compile(r"""'[^']*'|"[^"]*"|(?! )(?:\{\{[^{}]*\}\}|\{[^{}]*\}|[^][,'"{}])+""")
_SAFE_IN_HYDRA = re.compile(r"[\w./@+:-]*", re.ASCII)


def names_in(words: Iterable[str]) -> list[str]:
    return [match[2] for word in words for match in _PLACEHOLDER.finditer(word) if match[2]]


def is_known(name: str, command: str) -> bool:
    """A model version does not carry the study's `inputs:`, so `predict` cannot have those."""
    kind, dot, _ = name.partition(".")
    if dot:
        return kind in _KEYED and (command, kind) != ("predict", "inputs")
    return kind in PLACEHOLDERS[command]


def check(word: str, command: str) -> None:
    known = PLACEHOLDERS[command]
    for name in names_in([word]):
        if name in _SEVERAL and word != f"{{{name}}}":
            raise ValueError(f"must have `{{{name}}}` by itself, since it gives several arguments.")
        if not is_known(name, command):
            raise ValueError(
                f"has `{{{name}}}`, which is no placeholder of `{command}`. "
                f"{nearest(name, [*known, 'config.KEY'])} For the text itself, double the braces."
            )


def fill(
    words: list[str], values: Mapping[str, Any], spelling: Spelling, code: Mapping[str, bytes]
) -> list[str]:
    """The command is split before it is filled in, so a value stays one argument."""
    program = _program_position(words, code)
    is_hydra = program is not None or any(map(_HYDRA_ARGUMENT.match, words))
    # Hydra would read Python's `None` as text.
    filler = _Filler(values, spelling, as_python=spelling.booleans == "value" and not is_hydra)
    overrides_start = len(words)
    if is_hydra or "{overrides}" in words:
        # In `env DATA={root} python train.py`, the assignment is not Hydra's to read.
        overrides_start = program or _after_assignments(words)
    filled: list[str] = []
    open_list = False
    for position, word in enumerate(words):
        is_value = program is None and _takes_value(words[position - 1])
        is_override = position >= overrides_start and not is_value
        arguments, ends_in_list = filler.arguments(word, is_override)
        if open_list and arguments and not arguments[0].startswith("-"):
            raise InputError(
                f"With `lists: spread`, the script would take `{word}` for a part of the list "
                "before it. Move the list, or `{flags}`, to the end of the command."
            )
        open_list = ends_in_list if arguments else open_list
        filled += arguments
    if any("\0" in word for word in filled):
        raise InputError("An argument cannot hold a NUL. Pass that value in `{config_file}`.")
    return filled


def _program_position(words: list[str], code: Mapping[str, bytes]) -> int | None:
    """Where the command names a script or module of `code` that has Hydra's decorator."""
    for position, word in enumerate(words):
        module = word.replace(".", "/")
        names = (posixpath.normpath(word), f"{module}.py", f"{module}/__main__.py")
        if any(_HYDRA_SCRIPT.search(code.get(name, b"")) for name in names):
            return position
    return None


def _after_assignments(words: list[str]) -> int:
    """The position after `env` and the variables that it sets, or else 1."""
    if posixpath.basename(words[0]) != "env":
        return 1
    programs = (i for i, word in enumerate(words) if i and "=" not in word and word[:1] != "-")
    return next(programs, len(words))


def _takes_value(word: str) -> bool:
    """Whether the next word may be this option's own, as in `--set root={root}`."""
    return word.startswith("-") and "=" not in word


def _one_file(files: list[Any]) -> Any:
    if len(files) != 1:
        raise InputError(
            f"`{{validation}}` gives {len(files)} files, so it must be an argument by itself. For "
            "their folder, use `{validation_root}`."
        )
    return files[0]


@dataclass(frozen=True)
class _Filler:
    values: Mapping[str, Any]
    spelling: Spelling
    as_python: bool
    """Whether overrides are Python's literals, and not Hydra's."""

    def arguments(self, word: str, is_override: bool) -> tuple[list[str], bool]:
        """What a word becomes, and whether that ends in a list that is spread."""
        if word in ("{files}", "{validation}"):
            return [str(file) for file in self.values[word[1:-1]]], False
        if word == "{flags}":
            flags = self.spelling.flags(self.values["config"])
            passed = flatten(self.values["config"]).values()
            last = [value for value in passed if not self.spelling.leaves_out(value)][-1:]
            return [part for flag in flags for part in flag], any(map(self.spelling.spreads, last))
        if word == "{overrides}":
            spell = for_python if self.as_python else for_hydra
            return [f"{k}={spell(v)}" for k, v in flatten(self.values["config"]).items()], False
        if is_override and (override := _OVERRIDE.fullmatch(word)):
            return [override[1] + self._override(override[2])], False
        whole = _PLACEHOLDER.fullmatch(word)
        if whole and whole[2] and self.spelling.spreads(value := self._value(whole[2])):
            return self.spelling.spread(whole[2], value), True
        return [self._text(word, self.spelling)], False

    def _override(self, written: str) -> str:
        """The value of `key=value`, with each path quoted where its characters need that."""
        spelling = Spelling("value" if self.as_python else "bare")

        def part(match: re.Match[str]) -> str:
            text = self._text(match[0], spelling)
            paths = [n for n in names_in([match[0]]) if n.partition(".")[0] in _PATHS_AND_NAMES]
            if all(_SAFE_IN_HYDRA.fullmatch(as_text(self._value(name))) for name in paths):
                return text
            quote, text = (text[0], text[1:-1]) if match[0][0] in "'\"" else ("'", text)
            return repr(text) if self.as_python else quoted_for_hydra(text, quote)

        return _HYDRA_VALUE.sub(part, written)

    def _text(self, word: str, spelling: Spelling) -> str:
        def text(match: re.Match[str]) -> str:
            if match[1] is not None:
                return f"{{{match[1]}}}"
            return spelling.argument(match[2], self._value(match[2]))

        return _PLACEHOLDER.sub(text, word)

    def _value(self, name: str) -> Any:
        kind, dot, key = name.partition(".")
        if name == "validation":
            return _one_file(self.values[name])
        if not dot:
            return self.values["scratch" if kind == "cache" and not self.values[kind] else kind]
        known = self.values[kind] | flatten(self.values[kind])
        if key not in known:
            hint = nearest(key, known) if known else "Add it to the study."
            raise InputError(f"The command has `{{{name}}}`, and there is no such key. {hint}")
        return known[key]
