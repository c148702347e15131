"""What task code may import.

A task is a module with `train(Trial)` and `evaluate(Evaluation)`, each returning metrics by name.
docs/own-model.md describes the optional hooks.

Snapshots of old tasks run against newer releases, so this module only ever gains names. It is also
copied into the task's own interpreter, which may be as old as Python 3.9.
"""

from __future__ import annotations

import dataclasses
import hashlib
import json
import math
import random
import sys
from collections.abc import Callable, Mapping
from dataclasses import field
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeVar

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
    "bootstrap",
]

_BOOTSTRAP_FILE = "oneread-bootstrap.json"
_RESAMPLES = 1000
_IN_REHEARSAL = 20
Measured = TypeVar("Measured")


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
    selected: dict[str, float] = field(default_factory=dict)
    """For the refit, the winner's mean metrics in the search, such as its best epoch."""
    on_log: Callable[[int, Mapping[str, float]], None] | None = field(default=None, repr=False)
    validation: list[Path] = field(default_factory=list)
    """The study's `validation:` files, for early stopping. The verdict is then optimistic."""
    validation_root: Path | None = None
    """A folder that holds those files and no other."""
    units: Path | None = None
    """Where to write out-of-fold scores: a CSV of names, and a column for each metric."""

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
    target: str = ""
    """The name of the target that is read or rehearsed for. Empty if the study gives it none."""
    side: str = ""
    """Whose files these are: `source`, `validation` or `target`."""
    units: Path | None = None
    """Where to write scores by example: a CSV of names, and a column for each metric."""

    def __post_init__(self) -> None:
        if not self.side:
            object.__setattr__(self, "side", "source" if self.rehearsal else "target")

    def bootstrap(self, size: int, measure: Callable[[Any], Measured]) -> Measured:
        """Give metrics an interval over the `size` rows. See the function `bootstrap`."""
        return bootstrap(size, measure, self.out, _IN_REHEARSAL if self.rehearsal else _RESAMPLES)


def bootstrap(
    size: int, measure: Callable[[Any], Measured], out: Path | str, resamples: int = _RESAMPLES
) -> Measured:
    """Call `measure(indices)` on all rows, which is returned, and then on seeded resamples of them.

    `measure` gives metrics by name, or one number. Only what it gives is written to `out`.
    """
    whole = measure(_indices(size, None))
    estimates = _by_name(whole)
    values: dict[str, list[float | None]] = {name: [] for name in estimates}
    for seed in range(resamples):
        try:
            found = _by_name(measure(_indices(size, seed)))
        except (
            Exception
        ):  # it worked on all rows, so this draw is at fault, by lacking a class, say
            found = {}
        for name, series in values.items():
            series.append(found.get(name))
    first = ",".join(str(int(index)) for index in _indices(size, 0))
    draws = hashlib.sha256(first.encode()).hexdigest()[:16]
    file = Path(out, _BOOTSTRAP_FILE)
    known = json.loads(file.read_bytes()) if file.exists() else []
    known += [
        {"metric": name, "rows": int(size), "draws": draws, "estimate": x, "values": values[name]}
        for name, x in estimates.items()
    ]
    file.write_text(json.dumps(known))
    return whole


def _indices(size: int, seed: int | None) -> Any:
    """A NumPy array where there is NumPy, whose `RandomState` is the same in every version."""
    if size < 1:
        raise InputError("`bootstrap` needs the number of rows, which must be 1 or more.")
    try:
        import numpy as np
    except ImportError:
        rows = range(size)
        return list(rows) if seed is None else random.Random(seed).choices(rows, k=size)
    return np.arange(size) if seed is None else np.random.RandomState(seed).randint(size, size=size)


def _by_name(measured: Any) -> dict[str, float | None]:
    named = measured if isinstance(measured, Mapping) else {"": measured}
    try:
        numbers = {str(name): float(value) for name, value in named.items()}
    except TypeError:
        raise InputError(
            "`bootstrap` needs `measure` to return a number, or numbers by name."
        ) from None
    return {name: value if math.isfinite(value) else None for name, value in numbers.items()}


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
