"""Checks on the numbers that a task reports."""

import math
import re
from collections.abc import Mapping
from functools import cache

from oneread.errors import TaskError
from oneread.platform.settings import Score
from oneread.platform.words import nearest

RESERVED = frozenset(
    {"candidate", "seed", "run_id", "valid", "reason"}
    | {"rank", "composite", "composite_sd", "valid_seeds", "win_share"}
)
"""Columns that sit beside the metrics in oneread's tables."""


def as_metrics(reported: object, origin: str) -> dict[str, float]:
    if not isinstance(reported, Mapping):
        raise TaskError(
            f"`{origin}` returned {type(reported).__name__}.\n"
            "Return the metrics by name, as in `return {'val_loss': 0.3}`."
        )
    metrics = {}
    for name, value in reported.items():
        if not isinstance(name, str) or not _usable(name):
            raise TaskError(
                f"`{origin}` reported a metric named {name!r}. Rename it: use up to 200 letters, "
                f"digits, spaces and `_ - . /`, and none of {', '.join(sorted(RESERVED))}."
            )
        try:
            if isinstance(value, str):
                raise TypeError
            metrics[name] = float(value)
        except (TypeError, ValueError, OverflowError, RuntimeError):
            raise TaskError(
                f"`{origin}` reported {value!r:.60} for `{name}`, which is not a number.\n"
                "Save anything else as a file in the `out` folder."
            ) from None
    return metrics


def require_score(metrics: Mapping[str, float], score: Score) -> None:
    for name in score.metrics:
        if name not in metrics:
            hint = nearest(name, metrics) if metrics else "Return it."
            raise TaskError(f"The score uses `{name}`, which `train` did not return. {hint}")
    for name in score.penalties:
        if metrics[name] not in (0, 1) and math.isfinite(metrics[name]):
            raise TaskError(
                f"The penalty `{name}` needs a flag, 0 or 1, but `train` returned {metrics[name]}."
                "\nReturn a flag, or move the metric to the score's `weights`."
            )


@cache
def _usable(name: str) -> bool:
    steps = name.split("/")
    plain = all(
        re.fullmatch(r"[\w. -]+", step) and step[:2] != ".." and step != "." for step in steps
    )
    return plain and len(name) <= 200 and name not in RESERVED
