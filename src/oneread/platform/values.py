"""The base of everything that is stored in the ledger or sent to a server."""

import json
from collections.abc import Iterable
from functools import lru_cache
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

WIRE = ConfigDict(ser_json_inf_nan="constants", ser_json_bytes="base64", val_json_bytes="base64")
_encode = json.JSONEncoder(ensure_ascii=False).encode
_written = lru_cache(maxsize=4096, typed=True)(_encode)
"""Thousands of candidates share a few values. Zero stays out, since 0.0 and -0.0 are one key."""

Texts = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


class Value(BaseModel):
    """Frozen and typed, and equal to itself after a trip through JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True) | WIRE

    def replace(self, **changes: object) -> Self:
        """A changed copy. Unlike `model_copy`, it leaves cached properties behind."""
        fields = {name: getattr(self, name) for name in type(self).model_fields}
        return type(self).model_validate(fields | changes)


def listed(given: Any) -> list[Any]:
    """A caller's one value, or any collection of them. Text is one value."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def added(default: Any) -> Any:
    """A field that came after the first release. It is written only where it differs from its
    default, so that old entries keep their text, and old clients can read what does not use it."""
    return Field(default=default, exclude_if=lambda value: value == default)


def flatten(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested keys joined by dots."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, dict) and value:
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def changed_settings(base: dict[str, Any], settings: dict[str, Any]) -> dict[str, str]:
    """By dotted key, the settings that are not as in `base`, each written out."""
    before, after = written_settings(base), written_settings(settings)
    return {key: text for key, text in after.items() if before.get(key) != text}


def written_settings(config: dict[str, Any]) -> dict[str, str]:
    """As JSON, which tells 1 from true and from "1"."""
    return {
        key: _written(value) if value and type(value) in (str, int, float) else _encode(value)
        for key, value in flatten(config).items()
    }
