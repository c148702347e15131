"""Convert metrics to floats. Skip any value that is not a number, and keep the rest."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

RESERVED = frozenset(
    {"candidate", "seed", "run_id", "valid", "reason"}
    | {"rank", "composite", "composite_sd", "valid_seeds", "win_share"}
)
"""Columns that sit beside the metrics in oneread's tables."""


def as_metrics(reported: Mapping[Any, Any]) -> tuple[dict[str, float], dict[str, str]]:
    """The metrics, with nested names joined by dots; and, by name, what the others are instead.

    Only the type of those is given, since the value could quote the target.
    """
    metrics: dict[str, float] = {}
    left_out: dict[str, str] = {}
    for key, value in reported.items():
        name = _name(key)
        if isinstance(value, Mapping):
            inner = as_metrics({f"{name}.{k}": item for k, item in value.items()})
            metrics.update(inner[0])
            left_out.update(inner[1])
        elif (number := as_number(value)) is not None:
            metrics[name] = number
        else:
            left_out[name] = "None" if value is None else f"of type {type(value).__name__}"
    return metrics, left_out


def as_number(value: Any) -> float | None:
    if type(value) is float:
        return value
    with contextlib.suppress(TypeError, ValueError, OverflowError, RuntimeError):
        # `item` takes the one number out of an array or a tensor of any shape.
        return float(value.item() if hasattr(value, "item") else value)
    return None


def _name(key: Any) -> str:
    name = str(key)
    if not name.isprintable():
        name = name.encode("unicode_escape").decode()
    return f"task.{name}" if name in RESERVED or not name.strip() else name
