"""A call's arguments and result as JSON, which every version of Python reads alike."""

from __future__ import annotations

import base64
import dataclasses
import pickle
from pathlib import Path
from typing import Any

from oneread import task

_CLASSES = {
    "Audit": task.Audit,
    "Dataset": task.Dataset,
    "Evaluation": task.Evaluation,
    "Planning": task.Planning,
    "Prediction": task.Prediction,
    "Trial": task.Trial,
}


def encode(value: Any) -> Any:
    """A JSON scalar, or a pair of a kind and its content."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, Path):
        return ["path", str(value)]
    if type(value) in (list, tuple):
        return ["list" if isinstance(value, list) else "tuple", [encode(item) for item in value]]
    if type(value) is dict:
        return ["dict", [[encode(key), encode(item)] for key, item in value.items()]]
    for name, kind in _CLASSES.items():
        if isinstance(value, kind):
            fields = dataclasses.fields(kind)
            return [name, {field.name: encode(getattr(value, field.name)) for field in fields}]
    if type(value).__module__ == "numpy" and getattr(value, "shape", None) == ():
        return encode(value.item())
    return ["pickle", base64.b64encode(pickle.dumps(value, 4)).decode()]


def decode(encoded: Any) -> Any:
    if not isinstance(encoded, list):
        return encoded
    kind, content = encoded
    if kind == "path":
        return Path(content)
    if kind == "list":
        return [decode(item) for item in content]
    if kind == "tuple":
        return tuple(decode(item) for item in content)
    if kind == "dict":
        return {decode(key): decode(item) for key, item in content}
    if kind == "pickle":
        return pickle.loads(base64.b64decode(content))
    return _CLASSES[kind](**{name: decode(item) for name, item in content.items()})
