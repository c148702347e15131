"""A study's `data:` block, typed."""

import datetime
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

import yaml
from pydantic import BeforeValidator, Field, field_validator, model_validator

from oneread.task import InputError

from ..masks import MaskKind
from ..settings import Settings, parse
from ..tabular.encoding import standard_name
from ..tabular.names import fold, nearest

MAX_CHANNELS = 1_000
MAX_STEPS = 10_000


def _listed(value: Any) -> Any:
    """One value stands for a list of it. YAML types `2024-03-12` and `true`; here they are text."""
    if isinstance(value, Mapping):
        return value
    items = value if isinstance(value, list | tuple) else [value]
    return [str(item) if isinstance(item, datetime.date | bool) else item for item in items]


Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Positive = Annotated[float, Field(gt=0)]
Steps = Annotated[int, Field(ge=1, le=MAX_STEPS)]
Fraction = Annotated[float, Field(gt=0, lt=1, strict=True)]
SideName = Literal["source", "target"]


class EveryRows(Settings):
    rows: Annotated[int, Field(ge=2)]


class UsualSteps(Settings):
    steps: Annotated[float, Field(gt=1)]
    """A gap in multiples of the file's median time step."""


class FileName(Settings):
    file: str
    """A regular expression for a file's whole stem. Its first group, or else the stem, is used."""

    @field_validator("file")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(f"{pattern!r} is not a regular expression: {error}.") from None
        return pattern


class Layout(Settings):
    """How one side's files are laid out. docs/forecast/data.md describes each key."""

    session: str | EveryRows | None = None
    group: str | FileName | None = None
    breaks: Names = ()
    time: str | None = None
    date: str | None = None
    time_unit: Positive | None = None
    time_format: str | None = None
    day_first: bool | None = None
    zone: str | None = None
    max_gap: Positive | UsualSteps | None = None
    duplicates: Literal["first", "average"] | None = None
    backwards: Literal["sort", "break"] = "sort"
    columns: Names = ()
    rename: dict[str, str] = Field(default_factory=dict)
    scale: dict[str, float] = Field(default_factory=dict)
    keep: dict[str, Names] = Field(default_factory=dict)
    drop: dict[str, Names] = Field(default_factory=dict)
    optional: Names = ()
    ignore: Names = ()
    missing: Names = ()
    decimal: Literal[".", ","] | None = None
    separator: Annotated[str, Field(pattern=r'^[^"\r\n]$')] | None = None
    encoding: str | None = None
    sheet: str | None = None

    @field_validator("zone")
    @classmethod
    def _known_zone(cls, zone: str | None) -> str | None:
        try:
            return zone and ZoneInfo(zone).key
        except (KeyError, ValueError, OSError):
            raise ValueError(f"{zone!r} is not a time zone such as Europe/Berlin.") from None

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        return encoding and standard_name(encoding)


class Side(Layout):
    preset: Literal["thws", "joanneum"] | None = None


class Split(Settings):
    val: Fraction | Names = 0.17
    test: Fraction | Names = 0.16
    seed: int = 0

    @field_validator("val", "test", mode="before")
    @classmethod
    def _a_number_is_a_share(cls, value: Any) -> Any:
        if isinstance(value, int | float) and not 0 < value < 1:
            raise ValueError(f"{value} is neither a share between 0 and 1 nor a list of groups.")
        return value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if isinstance(self.val, float) and isinstance(self.test, float):
            if self.val + self.test >= 1:
                raise ValueError("val and test leave nothing to train on. Lower them.")
        elif isinstance(self.val, float) or isinstance(self.test, float):
            raise ValueError("give val and test both as shares or both as lists of groups.")
        elif not (self.val and self.test):
            raise ValueError("val and test each need at least one group.")
        return self


class ValidationMasks(Settings):
    """Part of the data, because every candidate must be scored under the same masks."""

    kind: MaskKind = "mixed"
    ratio: Fraction = 0.35
    seed: Annotated[int, Field(ge=0)] = 0


class Reading(Settings):
    """Everything that decides what is read from one side's files."""

    layout: Layout
    sensors: Names
    actions: Names
    unread: Names = ()
    """Sensors that count as absent on this side, even where a file has them."""
    rate: float
    min_rows: int
    sketch_others: bool = False
    """Whether to take digests of the undeclared columns too."""
    secret: bool
    """Whether errors must withhold values."""


class DataSpec(Layout):
    sensors: Annotated[Names, Field(min_length=1, max_length=MAX_CHANNELS)]
    shared: Names
    actions: Annotated[Names, Field(min_length=1, max_length=MAX_CHANNELS)]
    rate: Positive = 1.0
    min_rows: Annotated[int, Field(ge=1)] = 64
    context: Annotated[int, Field(ge=2, le=MAX_STEPS)] = 32
    horizons: Annotated[tuple[Steps, ...], Field(min_length=1, max_length=256)] = (1, 2, 4, 8, 16)
    split: Split = Split()
    val_masks: ValidationMasks = ValidationMasks()
    few_shot: bool = False
    simulated: bool = False
    source: Side = Side()
    target: Side = Side()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        channels = self.sensors + self.actions
        folded = [fold(name) for name in channels]
        for name in channels:
            if folded.count(fold(name)) > 1:
                raise ValueError(f"{name!r} is listed twice in sensors and actions. Keep one.")
        if not self.shared or len(set(self.shared)) < len(self.shared):
            raise ValueError("shared needs at least one sensor, and each only once.")
        for name in self.shared:
            if name not in self.sensors:
                hint = nearest(name, self.sensors)
                raise ValueError(f"shared has {name!r}, which is not in sensors.{hint}")
        for name in (*self.scale, *self.source.scale, *self.target.scale):
            if name not in channels:
                hint = nearest(name, channels)
                raise ValueError(f"scale has {name!r}, which is no sensor or action.{hint}")
        if list(self.horizons) != sorted(set(self.horizons)):
            raise ValueError(f"horizons must increase: write {sorted(set(self.horizons))}.")
        return self

    @property
    def span(self) -> int:
        """The rows that one window covers."""
        return self.context + self.horizons[-1]

    def reading(self, side: SideName) -> Reading:
        """A side's own keys outrank its preset's, which outrank those common to both sides."""
        own = self.source if side == "source" else self.target
        preset = _presets()[own.preset]["layout"] if own.preset else {}
        merged: dict[str, Any] = {}
        for layer in (_given(self), preset, _given(own)):
            for key, value in layer.items():
                by_column = key in ("rename", "scale", "keep", "drop")
                merged[key] = {**merged.get(key, {}), **value} if by_column else value
        if merged.get("date") and not merged.get("time"):
            raise InputError(
                "`date` goes with `time`. If the dates are all there is, call them `time`."
            )
        available = self.sensors if side == "source" else self.shared
        return Reading(
            layout=parse(Layout, merged, f"data.{side}"),
            sensors=self.sensors,
            actions=self.actions,
            unread=tuple(name for name in self.sensors if name not in available),
            rate=self.rate,
            min_rows=max(self.min_rows, self.span),
            secret=side == "target",
        )


def parse_spec(raw: Mapping[str, Any]) -> DataSpec:
    given = {key: value for key, value in raw.items() if value is not None}
    given = {**_preset_channels(given.get("source")), **given}
    sensors = _listed(given.get("sensors", []))
    on_target = _preset_channels(given.get("target")).get("sensors", sensors)
    shared = [name for name in sensors if name in on_target]
    return parse(DataSpec, {"shared": shared, **given}, "data")


def _given(layout: Layout) -> dict[str, Any]:
    return layout.model_dump(include=set(Layout.model_fields), exclude_unset=True)


def _preset_channels(side: Any) -> dict[str, list[str]]:
    name = side.get("preset") if isinstance(side, Mapping) else None
    return dict(_presets().get(str(name), {}).get("channels", {}))


@cache
def _presets() -> dict[str, Any]:
    return dict(yaml.safe_load(Path(__file__).with_name("presets.yaml").read_text("utf-8")))
