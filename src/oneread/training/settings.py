"""The base of every typed setting, and the step from raw dicts to it."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from oneread.task import InputError

from .tabular.names import nearest


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, raw: Any) -> Any:
        for key in raw if isinstance(raw, Mapping) else ():
            if key not in cls.model_fields:
                hint = nearest(str(key), cls.model_fields)
                raise ValueError(
                    f"unknown key {key!r}.{hint or ' Valid keys: ' + ', '.join(cls.model_fields)}"
                )
        return raw


S = TypeVar("S", bound=Settings)


def parse(kind: type[S], raw: Any, where: str) -> S:
    """Validate `raw`, which the user knows as `where`."""
    try:
        return kind.model_validate(raw)
    except ValidationError as invalid:
        # A union fails once per member. The deepest failure is the member that the user meant.
        error = max(invalid.errors(), key=lambda e: (len(e["loc"]), e["type"] == "value_error"))
        path, value = [where], raw
        for key in error["loc"]:
            if isinstance(value, Mapping) and key in value:
                path.append(str(key))
                value = value[key]
        if error["type"] == "value_error":
            problem = error["msg"].removeprefix("Value error, ")
        elif error["type"] == "missing":
            problem = f"the key {error['loc'][-1]!r} is required."
        else:
            problem = f"{error['msg']}; got {error['input']!r:.80}."
        raise InputError(f"{'.'.join(path)}: {problem}") from None
