"""What task code may import.

A task is a module with `train(Trial)` and `evaluate(Evaluation)`, each returning metrics by name.
docs/own-model.md describes the optional hooks.

Snapshots of old tasks run against newer releases, so this module only ever gains names. It is also
copied into the task's own interpreter, which may be as old as Python 3.9.
"""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable, Mapping
from dataclasses import field
from pathlib import Path
from typing import Any, ClassVar, Literal

from oneread.errors import InputError, Refused

__all__ = [
    "Audit",
    "Dataset",
    "Evaluation",
    "InputError",
    "InvalidRun",
    "Planning",
    "Prediction",
    "Refused",
    "Trial",
]


if sys.version_info >= (3, 10):
    from dataclasses import dataclass
else:

    def dataclass(frozen: bool, kw_only: bool) -> Any:
        """Python 3.9 lacks `kw_only`, and so needs a default for every field."""

        def decorate(cls: type) -> type:
            for name in vars(cls).get("__annotations__", {}):
                if name not in vars(cls):
                    setattr(cls, name, None)
            return dataclasses.dataclass(cls, frozen=frozen)

        return decorate


class InvalidRun(Exception):
    """Raised by `train` for an invalid result: listed with the reason, and never ranked."""


@dataclass(frozen=True, kw_only=True)
class _Files:
    files: list[Path]
    """The data files, sorted."""
    root: Path
    """The folder that the files have in common."""
    data: dict[str, Any] = field(default_factory=dict)
    """The study's `data:` block."""
    cache: Path | None = None
    """A folder that cells share, possibly at the same moment, for what they derive from the
    source. None for the target, of which nothing may be kept."""
    inputs: dict[str, Path | str] = field(default_factory=dict)
    """The study's `inputs:` by name: a path, or the commit of a model on the Hugging Face Hub."""


@dataclass(frozen=True, kw_only=True)
class Dataset(_Files):
    """One side's files, for the hooks. An error about the target must not quote its values."""

    side: Literal["source", "target"] = "source"


@dataclass(frozen=True, kw_only=True)
class Trial(_Files):
    """One candidate on one seed. It holds the source, and never the target."""

    candidate: str
    seed: int
    config: dict[str, Any]
    out: Path
    """An empty folder for the model. Fitted preprocessing goes in `normalizer.*`."""
    scratch: Path
    """Outlives a crashed attempt; never hashed or uploaded."""
    device: str = "cpu"
    final: bool = False
    """True for the refit of the winner."""
    on_log: Callable[[int, Mapping[str, float]], None] | None = field(default=None, repr=False)

    def log(self, step: int, /, **metrics: float) -> None:
        """Add a point to each named curve."""
        if self.on_log:
            self.on_log(step, metrics)


@dataclass(frozen=True, kw_only=True)
class Evaluation(_Files):
    """A trained model and the files to score it on."""

    model: Path
    """The folder that `train` filled."""
    config: dict[str, Any]
    seed: int
    out: Path
    """An empty folder for per-unit results and plots."""
    rehearsal: bool
    """True when the files are the source's."""
    device: str = "cpu"
    candidate: str = ""
    scratch: Path | None = None
    """An empty folder for working files. It is removed after the call, and never stored."""


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """A trained model and something to apply it to."""

    model: Path
    config: dict[str, Any]
    data: dict[str, Any]
    inputs: Any
    """A Path from `oneread predict`; from MLflow's pyfunc, whatever its caller passed."""
    out: Path | None = None
    """An empty folder for plots, where the caller wants any."""
    device: str = "cpu"


@dataclass(frozen=True, kw_only=True)
class Planning:
    """A trained model and a control problem, for the hooks `plan` and `episodes`."""

    CHECKPOINTS: ClassVar = 3
    """`episodes` is called with this many of the winner's training seeds,"""
    SEEDS: ClassVar = (0, 1, 42)
    """and with each of these evaluation seeds."""

    model: Path
    config: dict[str, Any]
    data: dict[str, Any]
    interface: str | None = None
    """`direct`, `guarded` or `cem`. None asks `episodes` for all that the model allows."""
    seed: int = 0
    """The evaluation seed."""
    state: Path | None = None
    """For `plan`: a log whose last rows are the present."""
    goal: dict[str, float] = field(default_factory=dict)
    """For `plan`: the wanted value of some sensors, in physical units."""
    limits: dict[str, tuple[float, float]] = field(default_factory=dict)
    """For `plan`: the lowest and highest value of some actions and sensors, in physical units."""
    episodes: int = 100
    device: str = "cpu"


@dataclass(frozen=True, kw_only=True)
class Audit:
    """What the `check` hook found."""

    facts: dict[str, Any] = field(default_factory=dict)
    """JSON values, which `check --json` gives at its top level."""
    report: str = ""
    """The same for a reader, as plain text."""
    warnings: list[str] = field(default_factory=list)
    """What deserves a look but does not stop the search."""
