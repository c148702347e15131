"""How a method of the registry travels over HTTP.

`POST /api/oneread/1/PART/METHOD` takes the arguments as one line of JSON and returns the result as
JSON. A method's `chunks` follow that line as raw bytes, and its `sink` is the response.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, get_type_hints

from pydantic import BaseModel, create_model

from oneread import errors
from oneread.platform.values import Value

PREFIX = "/api/oneread/1"
USER_HEADER, HOST_HEADER = "x-oneread-user", "x-oneread-host"
_STATUS = {errors.InputError: 400, errors.Refused: 409}


@dataclass(frozen=True)
class Call:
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
    return Call(
        signature=inspect.signature(method),
        arguments=create_model("Arguments", __base__=Value, **hints),
        result=create_model("Result", __base__=Value, result=returned),
        uploads=uploads,
        downloads=downloads,
    )


def pack(error: errors.OnereadError) -> tuple[dict[str, str], int]:
    """The response's body and status."""
    return {"error": type(error).__name__, "message": str(error)}, _STATUS.get(type(error), 422)


def unpack(body: dict[str, str]) -> errors.OnereadError:
    kinds = {kind.__name__: kind for kind in errors.OnereadError.__subclasses__()}
    return kinds.get(body["error"], errors.OnereadError)(body["message"])
