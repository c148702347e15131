"""What is fitted on the train split before any model: each channel's level, scale and pace."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

import numpy as np

from oneread.task import InputError

from ..arrays import Floats
from ..settings import Settings
from .sessions import Session
from .spec import DataSpec

SLOW = 0.5
"""A sensor is slow if it moves by less than this many SDs (RMS) over the longest horizon."""


class Channel(Settings):
    name: str
    mean: float
    sd: float
    """With `mean`, the z-score space of every window and metric. 1 for a constant channel."""
    center: float
    scale: float
    """With `center`, what the candidate's encoder sees."""
    constant: bool
    low: float
    high: float
    """The range of the readings, in z units."""


class Sensor(Channel):
    change: tuple[float, ...]
    """The RMS change over each horizon, in z units."""

    @property
    def slow(self) -> bool:
        return self.change[-1] < SLOW


class Normalizer(Settings):
    kind: Literal["zscore", "robust"]
    sensors: tuple[Sensor, ...]
    actions: tuple[Channel, ...]

    @classmethod
    def fit(
        cls, train: Sequence[Session], spec: DataSpec, kind: Literal["zscore", "robust"] = "zscore"
    ) -> Self:
        sensors = []
        for at, name in enumerate(spec.sensors):
            traces = [session.sensors[:, at] for session in train]
            channel = _fit(name, traces, kind)
            change = tuple(_change(traces, horizon, channel.sd) for horizon in spec.horizons)
            sensors.append(Sensor(**channel.model_dump(), change=change))
        actions = [
            _fit(name, [session.actions[:, at] for session in train], kind)
            for at, name in enumerate(spec.actions)
        ]
        return cls(kind=kind, sensors=tuple(sensors), actions=tuple(actions))

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls.model_validate_json((folder / "normalizer.json").read_bytes())

    def save(self, folder: Path) -> None:
        (folder / "normalizer.json").write_bytes(self.model_dump_json(indent=1).encode() + b"\n")


def to_z(values: Floats, channels: Sequence[Channel]) -> Floats:
    mean, sd = np.array([(channel.mean, channel.sd) for channel in channels]).T
    return np.asarray((values - mean) / sd, np.float32)


def from_z(values: Floats, channels: Sequence[Channel]) -> Floats:
    mean, sd = np.array([(channel.mean, channel.sd) for channel in channels]).T
    return np.asarray(values * sd + mean)


def _known(parts: list[Floats]) -> Floats:
    values = np.concatenate(parts).astype(np.float64)
    return np.asarray(values[np.isfinite(values)])


def _fit(name: str, traces: list[Floats], kind: str) -> Channel:
    values = _known(traces)
    if not len(values):
        raise InputError(
            f"{name!r} has no number in the train split. Remove it from `data:`, or check that "
            "the column holds readings and that `missing` and `keep` leave some."
        )
    constant = bool(values.min() == values.max())
    center = mean = float(values.mean())
    scale = sd = 1.0 if constant else float(values.std())
    if kind == "robust" and not constant:
        low, center, high = np.quantile(values, [0.25, 0.5, 0.75]).tolist()
        scale = max((high - low) / 1.349, 0.05 * sd)
    low, high = (values.min() - mean) / sd, (values.max() - mean) / sd
    return Channel(
        name=name,
        mean=mean,
        sd=sd,
        center=center,
        scale=scale,
        constant=constant,
        low=low,
        high=high,
    )


def _change(traces: list[Floats], horizon: int, sd: float) -> float:
    changes = _known([trace[horizon:] - trace[:-horizon] for trace in traces])
    return float(np.sqrt(np.mean(changes**2))) / sd if len(changes) else 1.0
