"""The `space:` of a study file: the values that each tuned setting may take."""

import json
import math
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BeforeValidator

_KINDS = (
    "`{log: [LOW, HIGH]}`, `{uniform: [LOW, HIGH]}`, `{int: [LOW, HIGH]}` or `{choice: [A, B]}`"
)
_LARGEST = 2**53
"""Optuna keeps a whole number as a float, which is exact up to here."""


def _checked(dimension: Any) -> dict[str, list[Any]]:
    if not isinstance(dimension, dict) or len(dimension) != 1:
        raise ValueError(f"takes one of {_KINDS}.")
    ((kind, values),) = dimension.items()
    if kind == "choice":
        if not isinstance(values, list) or not values:
            raise ValueError("takes a list of values, as in `{choice: [adam, sgd]}`.")
        if len(set(map(_written, values))) < len(values):
            raise ValueError("lists a value twice. Keep one.")
        return dimension
    if kind not in ("log", "uniform", "int"):
        raise ValueError(f"has the unknown kind `{kind}`. Use {_KINDS}.")
    return {kind: _bounds(kind, values)}


def _bounds(kind: str, values: Any) -> list[Any]:
    is_pair = isinstance(values, list) and len(values) == 2
    if not is_pair or any(type(value) not in (int, float) for value in values):
        raise ValueError(
            f"takes two numbers, as in `{{{kind}: [1, 10]}}`. For a list of values, use `choice`."
        )
    low, high = values
    if not (abs(low) <= _LARGEST and abs(high) <= _LARGEST):
        raise ValueError(f"takes bounds between -{_LARGEST:.0e} and {_LARGEST:.0e}.")
    if low >= high:
        remedy = "Put the lower one first." if low > high else "Put a fixed value under `base`."
        raise ValueError(f"has the bounds {low} and {high}. {remedy}")
    if kind == "log" and low <= 0:
        raise ValueError(
            f"has the bound {low}, and `log` needs bounds above 0. Write the values themselves, "
            "as in `{log: [1e-5, 1e-1]}`, and not their exponents."
        )
    if kind != "int":
        return [float(low), float(high)]
    if low != int(low) or high != int(high):
        raise ValueError("takes whole numbers under `int`. For fractions, use `uniform`.")
    return [int(low), int(high)]


Dimension = Annotated[dict[str, list[Any]], BeforeValidator(_checked)]
"""One kind with its values, as the study file has it."""
Space = dict[str, Dimension]


def kind_and_values(dimension: Dimension) -> tuple[str, list[Any]]:
    return next(iter(dimension.items()))


def index_of(value: Any, choices: list[Any]) -> int:
    return [_written(choice) for choice in choices].index(_written(value))


def _written(value: Any) -> str:
    """As JSON, which tells 1 from true."""
    return json.dumps(value, sort_keys=True)


def samples(space: Space) -> Iterator[tuple[str, dict[str, Any]]]:
    """Named points that hold each bound and each choice at least once. They stand in for the
    trials wherever a study is checked before it trains."""
    columns = {key: _sample_values(*kind_and_values(one)) for key, one in space.items()}
    seen = set()
    for place in range(max(map(len, columns.values()))):
        point = {key: values[place % len(values)] for key, values in columns.items()}
        if _written(point) not in seen:
            seen.add(_written(point))
            yield f"sample-{len(seen)}", point


def _sample_values(kind: str, values: list[Any]) -> list[Any]:
    if kind == "choice":
        return values
    low, high = values
    middle = math.sqrt(low) * math.sqrt(high) if kind == "log" else (low + high) / 2
    return [int(middle) if kind == "int" else middle, low, high]
