"""Where a metric would best be: as low or as high as it goes, or at a level between."""

import math
import re
from collections.abc import Collection, Iterable, Mapping

LOWER, HIGHER = -math.inf, math.inf

_GOOD = (
    "acc|accuracy|auc|auprc|auroc|bleu|dice|f1|iou|miou|mcc|mrr|ndcg|precision|psnr|r2|rank_share"
    "|recall|reward|rouge|sd_share|sensitivity|mean_spread|specificity|ssim|success"
)
_BAD = "drop|err|error|gap|loss|mae|mse|nll|penalty|rmse"
_COUNTS = "n|num|count|rows|examples|samples|size|total|windows"
_SIDES = "validation|valid|val|dev|eval|cv|test|target"
_ALSO_BAD = ("perplexity", "ppl", "wer", "cer")
_NEGATIONS = r"neg|negated|minus|(?<![0-9@-])1(?= ?-)"
"""The last matches `1-auc`, and not `top-1-accuracy`."""
_DOUBTS = f"{_NEGATIONS}|negative|inv|inverse|delta|std|stdev|sd|var|variance|to|attack"
"""With one of these, a name may mean the opposite of its last word, as `steps_to_accuracy` does."""
_QUALIFIERS = re.compile(
    rf"{_SIDES}|train|best|last|epoch|step|total|mean|avg|average|macro|micro|weighted|score|rate"
    r"|at|top\d*|\d+"
)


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


def scored(metrics: Iterable[str], weights: Mapping[str, float]) -> dict[str, float]:
    """Those of `metrics` that the score weighs, with their weights, the heaviest first. A name
    counts for the same metric on other data: `val_loss` scores `loss` and `test_loss`."""
    names, found = list(metrics), dict[str, float]()
    for name, weight in sorted(weights.items(), key=lambda item: -abs(item[1])):
        same = [name] if name in names else [m for m in names if _bare(m) == _bare(name)]
        found |= {metric: weight for metric in same if weight and metric not in found}
    return found


def scored_first(
    metrics: Iterable[str], weights: Mapping[str, float], higher: Collection[str] = ()
) -> list[str]:
    """The scored metrics, then others that are known to measure quality, and counts last."""
    names = list(metrics)
    rest = sorted(names, key=lambda m: (not sign(m, {}, higher), bool(_has_word(m, _COUNTS))))
    return list(dict.fromkeys([*scored(names, weights), *rest]))


def sign(metric: str, weights: Mapping[str, float], higher: Collection[str]) -> int:
    """1 if lower is better, -1 if higher is, and 0 if nothing says which."""
    if weight := scored([metric], weights).get(metric):
        return 1 if weight > 0 else -1
    return {True: -1, False: 1, None: 0}[metric in higher or higher_by_name(metric)]


def _bare(metric: str) -> str:
    """Without the word for the data that it was measured on."""
    return re.sub(rf"^(?:{_SIDES})[._/ -]+|[._/ -]+(?:{_SIDES})$", "", metric.lower())


def higher_by_name(metric: str) -> bool | None:
    """None if the name does not say which way is better. The last word decides, so that neither
    `error_reduction` nor `neg_mse` passes for an error."""
    words = [w for w in re.findall(r"[a-z0-9]+", metric.lower()) if not _QUALIFIERS.fullmatch(w)]
    if not words or _has_word(metric, _DOUBTS):
        return None
    if words[-1] in _ALSO_BAD or _has_word(words[-1], _BAD):
        return False
    return True if _has_word(words[-1], _GOOD) and not _has_word(metric, _BAD) else None


def higher_by_score(metric: str, weights: Mapping[str, float]) -> bool | None:
    """None if neither the score nor the name says which way is better."""
    return {-1: True, 1: False, 0: None}[sign(metric, weights, ())]


def sign_warnings(weights: Mapping[str, float]) -> list[str]:
    """Weights whose sign goes against their metric's name, which would lock the worst model."""
    return [
        f"The score counts a {'higher' if weight < 0 else 'lower'} `{metric}` as better. "
        f"If it is the other way round, its weight must be {-weight:g}."
        for metric, weight in weights.items()
        if _goes_against(metric, -weight if _has_word(metric, _NEGATIONS) else weight)
    ]


def _goes_against(metric: str, weight: float) -> bool:
    if weight > 0:
        return aim(metric, {}, ()) == HIGHER
    return weight < 0 and bool(_has_word(metric, _BAD))


def word(level: float) -> str:
    return {LOWER: "lower", HIGHER: "higher"}.get(level, f"nearer {level}")


def arrow(said: str) -> str:
    return {"lower": "↓", "higher": "↑"}.get(said, said.replace("nearer ", "→\xa0"))


def _has_word(metric: str, words: str) -> re.Match[str] | None:
    return re.search(rf"(?<![a-z])(?:{words})(?![a-z])", metric.lower())
