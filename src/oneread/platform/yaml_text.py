"""Values as YAML on one line, such that `yaml_file` reads the same values back."""

import math
import re
from typing import Any

import yaml

_PLAIN = re.compile(r"[A-Za-z_][\w./-]*", re.ASCII)
_PLAIN_OUTSIDE_BRACKETS = re.compile(r"[A-Za-z_][\w./{}=+ -]*[\w}]", re.ASCII)
_KEYWORDS = ("true", "false", "yes", "no", "on", "off", "null")


def inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{inline(str(k))}: {inline(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(inline, value))}]"
    if isinstance(value, float) and math.isfinite(value):
        return repr(value)
    if not isinstance(value, str):
        return yaml.safe_dump(value).splitlines()[0]
    if _PLAIN.fullmatch(value) and value.lower() not in _KEYWORDS:
        return value
    return yaml.safe_dump(
        value,
        default_style="'" if value.isprintable() else '"',
        allow_unicode=value.isprintable(),
        width=math.inf,
    ).strip()


def command(text: str) -> str:
    """For a line of its own, where spaces and braces need no quotes."""
    return text if " " in text and _PLAIN_OUTSIDE_BRACKETS.fullmatch(text) else inline(text)


def printable(text: str) -> str:
    """For a comment, which a line break would end."""
    return "".join(character if character.isprintable() else " " for character in text)
