"""Signs that the score which `train` reported belongs to other weights than those that it saved.

They come from holding the time at which the model was last written against those of the score's
values. None is proof, so each is a warning, and a caveat in every report.
"""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from oneread.runtime import curves

_LAG_MILLISECONDS = 200
"""A printed value gets its time when oneread reads it, which may be this much later."""
_NOT_WEIGHTS = re.compile(r"tfevents|\.(log|txt|csv|jsonl?|ya?ml|png|pdf)$", re.IGNORECASE)
"""Logs and plots beside a checkpoint are written at times of their own."""


def of(
    name: str, score: float, takes_best: bool, model: Path, attempts: Sequence[Path]
) -> Iterator[str]:
    """`attempts` are the files with the curves of the cell's attempts, oldest first."""
    *earlier, own = attempts
    if takes_best and any(point[0] == name for path in earlier for point in curves.read(path)):
        yield (
            f"`{name}` is the best value of the last attempt alone. If `train` resumed and kept a "
            "checkpoint of an earlier attempt, have it print that one's value again."
        )
    files = [path for path in model.rglob("*") if path.is_file()]
    weights = [path for path in files if not _NOT_WEIGHTS.search(path.name)] or files
    saved = [path.stat().st_mtime * 1000 for path in weights]
    if not saved:
        return
    # Each value's time, and whether it is the score.
    values = [(at, value == score) for key, value, at, _ in curves.read(own) if key == name]
    score_at = max((at for at, is_score in values if is_score), default=None)
    if score_at is None:  # it was returned or written, and no curve has it
        return
    others = [at for at, is_score in values if not is_score]
    before = max((at for at in others if at < score_at), default=-math.inf)
    after = min((at for at in others if at > score_at + _LAG_MILLISECONDS), default=math.inf) - 20
    # A script may keep its best checkpoint beside its last.
    has_the_best = any(before < at < after for at in saved)
    if takes_best and after <= max(saved) and not has_the_best:
        yield (
            f"The score is the best value of `{name}`, and the model was written again after a "
            "worse one. Unless `train` restores its best weights, the score stands for other "
            "weights than the saved ones: use `validation:`, or `take: last`."
        )
    elif not takes_best and any(max(saved) + _LAG_MILLISECONDS < at <= score_at for at in others):
        yield (
            f"The score is the last value of `{name}`, and the model was saved at least two values "
            "earlier. If `train` keeps its best checkpoint, the score stands for other weights: "
            "use `take: min` or `take: max`, or better `validation:`."
        )
