"""Where a metric would best be: as low or as high as it goes, or at a level between."""

import math
import re
from collections.abc import Collection, Mapping

LOWER, HIGHER = -math.inf, math.inf

_GOOD = (
    "acc|accuracy|auc|auprc|auroc|bleu|dice|f1|iou|miou|mcc|mrr|ndcg|precision|psnr|r2|rank_share"
    "|recall|reward|rouge|sd_share|sensitivity|mean_spread|specificity|ssim|success"
)
_BAD = "drop|err|error|gap|loss|mae|mse|nll|penalty|rmse"


def aim(metric: str, weights: Mapping[str, float], higher: Collection[str]) -> float:
    """By the score's weights, then by what the comparison declares, and then by the name."""
    if weight := weights.get(metric):
        return HIGHER if weight < 0 else LOWER
    if metric in higher:
        return HIGHER
    if _has_word(metric, _BAD):
        return LOWER
    if nominal := _has_word(metric, r"coverage_([5-9]\d)"):
        return int(nominal[1]) / 100
    return HIGHER if _has_word(metric, _GOOD) else LOWER


def higher_by_name(metric: str) -> bool | None:
    """None if the name does not say which way is better."""
    if _has_word(metric, _BAD):
        return False
    return True if _has_word(metric, _GOOD) else None


def sign_warnings(weights: Mapping[str, float]) -> list[str]:
    """Weights whose sign goes against their metric's name, which would lock the worst model."""
    return [
        f"The score counts a {'higher' if weight < 0 else 'lower'} `{metric}` as better. "
        f"If it is the other way round, its weight must be {-weight:g}."
        for metric, weight in weights.items()
        if (weight > 0 and aim(metric, {}, ()) == HIGHER)
        or (weight < 0 and _has_word(metric, _BAD))
    ]


def word(level: float) -> str:
    return {LOWER: "lower", HIGHER: "higher"}.get(level, f"nearer {level}")


def arrow(said: str) -> str:
    return {"lower": "↓", "higher": "↑"}.get(said, said.replace("nearer ", "→\xa0"))


def _has_word(metric: str, words: str) -> re.Match[str] | None:
    return re.search(rf"(?<![a-z])(?:{words})(?![a-z])", metric.lower())
