"""How a method of the registry travels over HTTP.

`POST /api/oneread/1/PATH` takes the arguments as one line of JSON and returns the result as
JSON. A method's `chunks` follow that line as raw bytes, and its `sink` is the response.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, get_type_hints

from pydantic import BaseModel, create_model

from oneread import errors
from oneread.platform.values import Value, added

PREFIX = "/api/oneread/1"
USER_HEADER, HOST_HEADER = "x-oneread-user", "x-oneread-host"
_ERRORS: dict[str, tuple[type[errors.OnereadError], int]] = {
    "InputError": (errors.InputError, 400),
    "Refused": (errors.Refused, 409),
    "TaskError": (errors.TaskError, 422),
    "Unreachable": (errors.Unreachable, 503),
    "VerificationError": (errors.VerificationError, 422),
    "OnereadError": (errors.OnereadError, 422),
}
"""By the name on the wire: the class, and the HTTP status. The base class comes last."""


@dataclass(frozen=True)
class Call:
    path: str
    signature: inspect.Signature
    arguments: type[BaseModel]
    result: type[BaseModel]
    uploads: bool
    downloads: bool


@cache
def describe(method: Callable[..., Any]) -> Call:
    hints: dict[str, Any] = get_type_hints(method)
    returned = hints.pop("return")
    uploads, downloads = (hints.pop(name, None) is not None for name in ("chunks", "sink"))
    signature = inspect.signature(method)
    for name in hints:  # an argument with a default may be absent, as it is from older clients
        if (default := signature.parameters[name].default) is not inspect.Parameter.empty:
            hints[name] = (hints[name], added(default))
    return Call(
        path=method.path,  # type: ignore[attr-defined]
        signature=signature,
        arguments=create_model("Arguments", __config__=Value.model_config, **hints),
        result=create_model("Result", __base__=Value, result=returned),
        uploads=uploads,
        downloads=downloads,
    )


def pack(error: errors.OnereadError) -> tuple[dict[str, str], int]:
    """The response's body and status."""
    name = next(name for name, (kind, _) in _ERRORS.items() if isinstance(error, kind))
    return {"error": name, "message": str(error)}, _ERRORS[name][1]


def unpack(body: dict[str, str]) -> errors.OnereadError:
    kind, _ = _ERRORS.get(body["error"], _ERRORS["OnereadError"])
    return kind(body["message"])
