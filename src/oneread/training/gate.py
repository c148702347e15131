"""The P3-FIX gate: whether the pipeline learns at all, judged before the search is paid for."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

SCRATCH, FRESH, LOADED = "A-scratch", "B-fresh-head", "C-whole-checkpoint"
MIN_SPREAD = 0.1
MARGIN = 0.02
"""The share by which an arm must beat a reference. A copy of it wins by less half the time."""
REFERENCES = {
    "persistence": "persistence",
    "drift": "linear drift",
    "mean": "the train mean",
    "context_mean": "the context's mean",
}

Runs = Mapping[str, Mapping[int, Mapping[str, float]]]
"""The metrics of the valid runs, by arm and seed."""
Finding = tuple[bool, str]


def arms() -> dict[str, dict[str, Any]]:
    heads = {SCRATCH: "scratch", FRESH: "fresh", LOADED: "loaded"}
    return {arm: {"model": "jepa", "head": own, "diagnostics": True} for arm, own in heads.items()}


def verdicts(
    results: Mapping[str, Sequence[Mapping[str, Any]]],
) -> list[tuple[str, bool | None, str]]:
    runs: dict[str, dict[int, Mapping[str, float]]] = {arm: {} for arm in results}
    faults: dict[str, str] = {}
    for arm, seeds in results.items():
        for place, result in enumerate(seeds):
            seed = result.get("seed", place)
            if (reason := result["invalid"]) is None:
                runs[arm][seed] = result["metrics"]
            else:
                faults.setdefault(_blamed(reason), f"{arm} is invalid on seed {seed}: {reason}")
    found = []
    for name, check in _CHECKS.items():
        if name in faults:
            found.append((name, False, faults[name]))
        elif not all(runs.values()):
            found.append((name, False, "not judged, since an arm has no valid run"))
        else:
            found.append((name, *check(runs)))
    return [*found, ("pretraining gain", None, _gain(runs))]


def _blamed(reason: str) -> str:
    if "collapsed" in reason:
        return "latent health"
    if "audit" in reason or "replay" in reason:
        return "checkpoint audit"
    return "beats persistence and linear drift"


def _values(runs: Runs, metric: str, *arms: str) -> list[float]:
    return [metrics[metric] for arm in arms for metrics in runs[arm].values()]


def _audit(runs: Runs) -> Finding:
    body, whole = (min(_values(runs, "pretrain/tensors_loaded", arm)) for arm in (FRESH, LOADED))
    changed = min(_values(runs, "pretrain/tensors_changed", FRESH, LOADED))
    return changed > 0 and whole > body, (
        f"B loaded {body:.0f} tensors and C, with the head, {whole:.0f}; each load changed at "
        f"least {changed:.0f}"
    )


def _spread(runs: Runs) -> Finding:
    least = min(_values(runs, "finetune/mean_spread", *runs))
    before = fmean(_values(runs, "pretrain/mean_spread", FRESH, LOADED))
    detail = (
        f"forecasts have at least {least:.0%} of the truth's spread ({MIN_SPREAD:.0%} is needed; "
        f"the untrained head has {before:.0%})"
    )
    passed = least >= MIN_SPREAD
    return passed, detail + ("" if passed else ": the head has learned next to nothing")


def _health(runs: Runs) -> Finding:
    flags = _values(runs, "collapse_flag", FRESH, LOADED)
    rank = min(
        share
        for phase in ("pretrain", "finetune")
        for side in ("predicted", "target")
        for share in _values(runs, f"{phase}/{side}_rank_share", FRESH, LOADED)
    )
    detail = (
        f"{sum(flags):.0f} of {len(flags)} pretrained runs collapsed; the lowest effective rank is "
        f"{rank:.0%} of the width"
    )
    return not any(flags), detail + (". Raise `vicreg_weight` or lower `lr`" if any(flags) else "")


def _beats(runs: Runs) -> Finding:
    trivial = {
        label: min(_values(runs, f"reference/{name}", *runs)) for name, label in REFERENCES.items()
    }
    worst = {arm: max(_values(runs, "clean_rmse", arm)) for arm in runs}
    best = min(worst, key=worst.__getitem__)
    passed = worst[best] < (1 - MARGIN) * min(trivial.values())
    detail = f"{best} has a val RMSE of {worst[best]:.3f} on its worst seed, against " + ", ".join(
        f"{rmse:.3f} for {label}" for label, rmse in trivial.items()
    )
    advice = (
        f". No arm beats them all by {MARGIN:.0%} on every seed. Train for more steps, or check "
        "that the sensors follow from their past and the actions"
    )
    return passed, detail + ("" if passed else advice)


def _gain(runs: Runs) -> str:
    seeds = sorted(runs[SCRATCH].keys() & runs[FRESH].keys())
    if not seeds:
        return "not measured: A and B have no valid seed in common"
    scratch, fresh = ([runs[arm][s]["clean_rmse"] for s in seeds] for arm in (SCRATCH, FRESH))
    wins = sum(b < a for a, b in zip(scratch, fresh, strict=True))
    if wins == len(seeds):
        finding = f"a gain on every seed (one-sided p = {0.5**wins:.3g})"
    else:
        finding = "no consistent gain" if fmean(fresh) < fmean(scratch) else "no gain"
    return (
        f"pretraining gave {finding}: val RMSE {fmean(fresh):.3f} against {fmean(scratch):.3f} "
        f"from scratch, lower on {wins} of {len(seeds)} seeds"
    )


_CHECKS = {
    "checkpoint audit": _audit,
    "mean spread": _spread,
    "latent health": _health,
    "beats persistence and linear drift": _beats,
}
