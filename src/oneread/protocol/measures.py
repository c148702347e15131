"""What a run's metrics and curves can say of whether two runs trained the same model.

Equal values are evidence only if they measure the model, and are too fine to tie by chance.
"""

import math
import re
import struct
from collections.abc import Collection, Iterable
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Literal

from oneread.platform import digests
from oneread.platform.values import Value

Kind = Literal["quality", "machine", "other"]
"""What a metric measures: how good the model is, the time or memory that it took, or neither."""

ENOUGH = 6
"""The evidence at which ties are no longer put down to chance. A coarse value gives 1."""
_COARSE, _ROUNDED = 1, 3

_OF_COUNTS = "f1|fscore|mcc|kappa|balanced|macro|weighted|precision|recall"
_SHARES = f"{_OF_COUNTS}|acc|accuracy|top|err|error|auc|auroc|auprc|sensitivity|specificity|success"
_LOSSES = "loss|nll|mse|rmse|mae|logloss|perplexity|ppl|bpc|elbo|objective"
_QUALITY = f"{_SHARES}|{_LOSSES}|score|reward|r2|bleu|rouge|dice|iou|miou|psnr|ssim|ndcg|mrr"
_MACHINE = (
    "time|times|timing|timestamp|runtime|walltime|wall|clock|elapsed|duration|took|eta|dt|latency"
    "|s|ms|ns|sec|secs|second|seconds|minutes|hours|speed|throughput|fps|sps|mfu|tflops"
    "|mem|memory|ram|rss|vram|cpu|gpu|system|pid"
)


class Curves(Value):
    """A run's curves in brief, without those that measure the machine."""

    quality: str
    other: str
    """Like `quality`, a digest of the names, steps and values."""
    values: int
    """How many different values the richest curve of quality has."""

    @classmethod
    def of(cls, points: Iterable[tuple[str, int, float]], scored: Collection[str]) -> "Curves":
        by_name: dict[str, list[tuple[int, float]]] = {}
        for name, step, value in points:
            by_name.setdefault(name, []).append((step, value))
        quality, other = (
            {name: curve for name, curve in by_name.items() if kind_of(name, scored) == kind}
            for kind in ("quality", "other")
        )
        finite = ({v for _, v in curve if math.isfinite(v)} for curve in quality.values())
        return cls(
            quality=digests.of_json(quality)[:16],
            other=digests.of_json(other)[:16],
            values=max(map(len, finite), default=0),
        )

    @property
    def evidence(self) -> int:
        return 2 * self.values if self.values > 1 else 0


def kind_of(name: str, scored: Collection[str]) -> Kind:
    """By its name, unless the score uses it."""
    if name in scored:
        return "quality"
    if _has_word(name, _MACHINE):
        return "machine"
    return "quality" if _has_word(name, _QUALITY) else "other"


def evidence(name: str, value: float) -> int:
    """How much it says that two runs both have this value of a metric of quality."""
    if not abs(value) < 1e15:
        return 0
    is_single = struct.unpack("f", struct.pack("f", value))[0] == value
    written = Decimal(f"{value:.{7 if is_single else 14}g}").normalize()
    digits = len(written.as_tuple().digits)
    if digits < 4 or value == int(value) or _has_word(name, _OF_COUNTS):
        return _COARSE
    if digits < 6:
        return _ROUNDED if _has_word(name, _LOSSES) else _COARSE
    # 113 of 119 has many digits, and is coarse all the same. With a larger denominator than
    # this, some fraction would be as near to any number.
    precision = 10.0 ** (written.adjusted() - digits + 1)
    largest = max(1, min(100_000, int(math.sqrt(0.1 / precision))))
    nearest = Fraction(value).limit_denominator(largest)
    is_rounded_share = digits < 8 and not _has_word(name, _LOSSES) and _has_word(name, _SHARES)
    return _COARSE if is_rounded_share or abs(nearest - value) <= precision else ENOUGH


@lru_cache(maxsize=4096)
def _has_word(name: str, words: str) -> bool:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return re.search(rf"(?<![a-z])(?:{words})(?![a-z])", spaced) is not None
