"""Signs that the score which `train` reported belongs to other weights than those that it saved."""

import heapq
from collections.abc import Iterator, Sequence
from pathlib import Path

from oneread.runtime import curves
from oneread.runtime.attempt import Attempt
from oneread.runtime.runner import TaskRunner

_LAG_MILLISECONDS = 200
"""A printed value gets its time when oneread reads it, which may be this much later."""


def of(
    task: TaskRunner,
    attempt: Attempt,
    metrics: dict[str, float],
    model: Path,
    earlier: Sequence[Path],
) -> Iterator[str]:
    """Warnings for the score's metrics. `earlier` are the curves of the cell's earlier attempts."""
    assert attempt.curves
    saved = [path.stat().st_mtime for path in model.rglob("*") if path.is_file()]
    for name in (name for name in attempt.needed if name in metrics):
        own = (
            (step, at, value)
            for n, value, at, step in curves.read(attempt.curves.path)
            if n == name
        )
        if task.takes_best(name):
            if any(point[0] == name for path in earlier for point in curves.read(path)):
                yield (
                    f"`{name}` is the best value of the last attempt alone. If `train` resumed and "
                    "kept a checkpoint of an earlier attempt, have it print that one's value again."
                )
        elif saved and len(last := heapq.nlargest(2, own)) == 2:
            (_, _, value), (_, before, other) = last
            if metrics[name] == value != other and before > max(saved) * 1000 + _LAG_MILLISECONDS:
                yield (
                    f"The score is the last value of `{name}`, and the model was saved at least "
                    "two values earlier. If `train` keeps its best checkpoint, the score stands "
                    "for other weights: use `take: min` or `take: max`, or report the kept one's."
                )
