"""An earlier search, made with another tool, and the best configs in it."""

import json
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

_SEED_BLOCK = 1000


@dataclass(frozen=True)
class PastTrial:
    name: str
    params: dict[str, Any]
    value: float | None
    """None unless it ran to its end and may be chosen."""


@dataclass(frozen=True)
class Exploration:
    name: str
    metric: str | None
    maximize: bool | None
    """None where the tool does not record it."""
    tried: list[PastTrial]
    other_params: Sequence[dict[str, Any]] = ()
    """What else may show a seed that was used."""


@dataclass(frozen=True)
class Ranked:
    name: str
    params: dict[str, Any]
    values: list[float]


def rank(tried: Sequence[PastTrial], maximize: bool) -> list[Ranked]:
    """Best first. Trials with equal parameters are one, at their mean. Ties go to the earlier."""
    configs: dict[str, Ranked] = {}
    for trial in tried:
        if trial.value is not None and math.isfinite(trial.value):
            key = json.dumps(trial.params, sort_keys=True)
            configs.setdefault(key, Ranked(trial.name, trial.params, [])).values.append(trial.value)
    return sorted(configs.values(), key=lambda config: fmean(config.values), reverse=maximize)


def first_unused_seed(used: Collection[int]) -> int:
    """Where a thousand unused seeds start. Not at 0, since unrecorded seeds tend to be small."""
    taken = {seed // _SEED_BLOCK for seed in used}
    return _SEED_BLOCK * next(block for block in range(1, len(taken) + 2) if block not in taken)
