"""The places where a drafted study file leaves the choice to its user."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from oneread.errors import InputError
from oneread.platform.values import flatten
from oneread.platform.yaml_file import Document, Place

CHANGE_ME = "CHANGE_ME"


def refuse(document: Document) -> None:
    lines = {
        document.line_of(place) or 1: ".".join(map(str, place))
        for place in _places(document.data, ())
        if not (place[:1] == ("base",) and _is_overridden(document.data, place[1:]))
    }
    if lines:
        found = "".join(f"\n  line {line}: {key}" for line, key in sorted(lines.items()))
        raise InputError(
            f"{document.path} still has {CHANGE_ME}:{found}\n"
            "Put your own choice there. A comment on the line gives the likely values."
        )


def without_open_score(document: Document) -> Document:
    """A weight that is left open is no number. The rest of such a draft can still be read."""
    if not isinstance(document.data, dict) or not any(
        _places(document.data.get("score"), ("score",))
    ):
        return document
    return replace(document, data={k: v for k, v in document.data.items() if k != "score"})


def _is_overridden(study: dict[str, Any], setting: Place) -> bool:
    """Whether every candidate has a value of its own for a setting of `base:`."""

    def has_it(config: Any) -> bool:
        keys = flatten(config) if isinstance(config, dict) else {}
        return any(f"{key}.".startswith(".".join(map(str, setting)) + ".") for key in keys)

    named = study.get("candidates")
    each = list(named.values()) if isinstance(named, dict) and named else [None]
    return has_it(study.get("grid")) or has_it(study.get("space")) or all(map(has_it, each))


def _places(value: Any, place: Place) -> Iterator[Place]:
    if _is_blank(value) or (place and _is_blank(place[-1])):
        yield place
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _places(item, (*place, key))


def _is_blank(value: Any) -> bool:
    return isinstance(value, str) and CHANGE_ME in value
