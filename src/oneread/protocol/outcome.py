"""What passes between a worker and the registry about one run."""

from typing import Literal

from pydantic import Field

from oneread.platform import digests
from oneread.platform.settings import Resources
from oneread.platform.values import Value, added
from oneread.protocol.declaration import Cell
from oneread.protocol.evidence import Column
from oneread.protocol.score import Row

Isolation = Literal["kernel", "python"]
"""What kept the task from the target's plain files."""
Point = tuple[str, float, int, int]
"""Of a curve: name, value, time in milliseconds, step."""


class Slot(Value):
    """The MLflow run that a job writes to."""

    experiment: int
    run_id: str

    @property
    def location(self) -> str:
        return f"{self.experiment}/{self.run_id}/artifacts"


class Outcome(Value):
    """What a worker reports; the registry checks `files` against what was stored."""

    metrics: dict[str, float]
    invalid: str | None = None
    files: digests.Listing
    environment: str
    device: str
    unlisted: list[str] = Field(default_factory=list)
    points: list[Point] = Field(default_factory=list)
    """The end of the curves, which MLflow does not have yet."""
    isolation: Isolation | None = added(None)
    notes: list[str] = added([])
    """What was left out or changed on the way."""
    params: dict[str, str] = added({})
    tags: dict[str, str] = added({})
    """Like `params`, what the task logged through MLflow."""
    outside: digests.Listing = added({})
    """The Python files that were loaded from outside the snapshot, the inputs and the installed
    distributions. Each is named by its path below the folder that it was imported from."""
    outside_paths: dict[str, str] = added({})
    """Where each of those files was, on the worker's machine."""
    resources: Resources = added(Resources())
    """What the study asked for, for this run."""
    by_example: dict[str, Column] = added({})
    unusable: str | None = added(None)
    doubts: list[str] = added([])
    """Like `by_example` and `unusable`, as in `Accepted`."""
    pruned_at: int | None = added(None)

    def row(self, cell: Cell) -> Row:
        place = {"candidate": cell.candidate, "seed": cell.seed}
        return Row.model_validate(place | {"metrics": self.metrics, "invalid": self.invalid})


class Overlap(Value):
    """How many of a target's rows are also rows of the data that models were chosen with."""

    shared: int
    rows: int


class Running(Value):
    name: str
    run_id: str
    step: int | None


class Failure(Value):
    """A cell whose last attempt failed."""

    candidate: str
    seed: int
    attempts: int
    error: str
    group: str
