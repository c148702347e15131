"""A config, written as the arguments or the file that a script reads it from."""

import json
import math
import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

from oneread.errors import InputError
from oneread.platform.values import flatten

Booleans = Literal["bare", "value", "negated"]
Lists = Literal["json", "spread", "comma"]

_BARE_TEXT = re.compile(r"[A-Za-z_/][\w./@+-]*", re.ASCII)
_HYDRA_KEYWORDS = ("true", "false", "null", "inf", "nan")
# What argparse takes for a value, although it starts with a dash.
_NEGATIVE_NUMBER = re.compile(r"-\d+|-\d*\.\d+")
_JSON_TEXT_OR_NUMBER = re.compile(r'"(?:[^"\\]|\\.)*"|Infinity|[\d.]+(?:e[-+]\d+)?')
_JSON_ESCAPE = re.compile(r"(\\ud[89ab]..\\ud[c-f]..)|\\.")


def as_text(value: Any) -> str:
    """JSON, but for text and paths, which stand as they are."""
    is_json = value is None or isinstance(value, bool | int | float | list | dict)
    return json.dumps(value, ensure_ascii=False) if is_json else str(value)


@dataclass(frozen=True)
class Spelling:
    """How a script wants true, false and lists written."""

    booleans: Booleans = "bare"
    lists: Lists = "json"

    def flags(self, config: dict[str, Any]) -> list[list[str]]:
        """The arguments of each setting that `{flags}` passes."""
        passed = (item for item in flatten(config).items() if not self.leaves_out(item[1]))
        return [self._flag(key, value) for key, value in passed]

    def leaves_out(self, value: Any) -> bool:
        """Whether `{flags}` passes nothing for a value, so that the script's default holds."""
        return value is None or (value is False and self.booleans == "bare")

    def _flag(self, key: str, value: Any) -> list[str]:
        if isinstance(value, bool) and self.booleans != "value":
            return [f"--{key}" if value else f"--no-{key}"]
        if self.spreads(value):
            return [f"--{key}", *self.spread(key, value)]
        return [f"--{key}={self.argument(key, value)}"]

    def spreads(self, value: Any) -> bool:
        return isinstance(value, list) and self.lists == "spread"

    def spread(self, key: str, items: list[Any]) -> list[str]:
        """A list as an argument for each item."""
        arguments = [self._item(key, item) for item in items]
        for argument in arguments:
            if argument.startswith("-") and not _NEGATIVE_NUMBER.fullmatch(argument):
                raise self._refusal(key, f"a script would take {argument!r:.60} for an option")
        return arguments

    def argument(self, key: str, value: Any) -> str:
        """A value as one argument, or as part of one."""
        if self.booleans == "value" and (value is None or isinstance(value, bool)):
            return repr(value)
        if not isinstance(value, list) or self.lists == "json":
            return as_text(value)
        if self.lists == "spread":
            raise self._refusal(key, "its placeholder is only a part of an argument")
        items = [self._item(key, item) for item in value]
        for item in items:
            # absl reads the argument as a line of CSV, and strips each item.
            if not item or item != item.strip() or re.search(r'[,\r\n]|^"', item):
                raise self._refusal(key, f"splitting at commas would not give {item!r:.60} back")
        return ",".join(items)

    def _item(self, key: str, item: Any) -> str:
        if item is None or isinstance(item, list | dict):
            raise self._refusal(key, f"its item {as_text(item):.60} is no number or text")
        text = self.argument(key, item)
        if self.lists == "spread" and isinstance(item, float) and re.match(r"-.*e", text):
            digits = format(Decimal(text), "f")  # argparse takes -1e-05 for an option
            return digits if "." in digits else f"{digits}.0"
        return text

    def _refusal(self, key: str, cause: str) -> InputError:
        return InputError(
            f"`lists: {self.lists}` cannot pass `{key}`: {cause}. "
            "Change that, or use `lists: json` or `{config_file}`."
        )


def for_hydra(value: Any) -> str:
    """Text is quoted wherever Hydra would read it as a number, a sweep or bad syntax."""
    if isinstance(value, list):
        return f"[{','.join(map(for_hydra, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{for_hydra(item)}" for key, item in value.items()) + "}"
    if not isinstance(value, str):
        return repr(value) if isinstance(value, float) else as_text(value)
    if _BARE_TEXT.fullmatch(value) and value.lower() not in _HYDRA_KEYWORDS:
        return value
    return quoted_for_hydra(value)


def quoted_for_hydra(text: str, quote: str = "'") -> str:
    # Backslashes are doubled only before a quote, or the end.
    escaped = re.sub(rf"(\\*)({quote}|\Z)", lambda m: m[1] * 2 + (m[2] and f"\\{quote}"), text)
    return f"{quote}{escaped}{quote}"


def for_python(value: Any) -> str:
    """For a script that tries `ast.literal_eval` and else takes the text, as Sacred does."""
    is_bare = isinstance(value, str) and value != "None" and for_hydra(value) == value
    return value if is_bare else _literal(value)


def _literal(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_literal, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key!r}:{_literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, float) and math.isnan(value):
        raise InputError("Python has no literal for NaN. Pass that value in `{config_file}`.")
    return repr(value).replace("inf", "1e999") if isinstance(value, float) else repr(value)


def config_file_text(config: dict[str, Any]) -> str:
    """JSON that a YAML parser reads to the same values, NaN apart. Save it as UTF-8."""
    return _JSON_TEXT_OR_NUMBER.sub(_also_yaml, json.dumps(config, indent=2))


def _also_yaml(match: re.Match[str]) -> str:
    token = match[0]
    if token.startswith('"'):  # YAML does not join the two escapes of a character beyond U+FFFF
        return _JSON_ESCAPE.sub(lambda m: json.loads(f'"{m[1]}"') if m[1] else m[0], token)
    if token == "Infinity":
        return "1.0e+999"
    return token if "." in token else token.replace("e", ".0e")  # to YAML 1.1, 1e-05 is text
