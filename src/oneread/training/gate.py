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
Finding = tuple[bool | None, str]
"""None in place of an outcome makes it a statement, which refuses nothing."""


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
    found: list[tuple[str, bool | None, str]] = []
    for name, check in _CHECKS.items():
        if name in faults:
            found.append((name, False, faults[name]))
        elif not all(runs.values()):
            found.append((name, False, "not judged, since an arm has no valid run"))
        else:
            found.append((name, *check(runs)))
    return [*found, ("against ridge", None, _ridge(runs)), ("pretraining gain", None, _gain(runs))]


def _blamed(reason: str) -> str:
    if "collapsed" in reason:
        return "latent health"
    if "audit" in reason or "replay" in reason:
        return "checkpoint audit"
    return "beats persistence and linear drift"


def _values(runs: Runs, metric: str, *arms: str) -> list[float]:
    return [metrics[metric] for arm in arms for metrics in runs[arm].values()]


def _reference(runs: Runs, name: str) -> float | None:
    """The val RMSE of a forecast that is the same in every run, if the runs have it."""
    found = (metrics.get(f"reference/{name}") for arm in runs.values() for metrics in arm.values())
    return next(found, None)


def _audit(runs: Runs) -> Finding:
    body, whole = (min(_values(runs, "pretrain/tensors_loaded", arm)) for arm in (FRESH, LOADED))
    changed = min(_values(runs, "pretrain/tensors_changed", FRESH, LOADED))
    return changed > 0 and whole > body, (
        f"B loaded {body:.0f} tensors and C, with the head, {whole:.0f}; each load changed at "
        f"least {changed:.0f}"
    )


def _spread(runs: Runs) -> Finding:
    least = min(_values(runs, "finetune/mean_spread", *runs))
    if anchor := _reference(runs, "anchor"):
        # A head that adds nothing leaves the anchor's forecast, which the next checks judge.
        rmse = fmean(_values(runs, "clean_rmse", FRESH))
        return None, (
            f"the network moves the anchor's forecasts by at least {least:.0%} of their errors' "
            f"spread, for a val RMSE of {rmse:.3f} against the anchor's {anchor:.3f}"
        )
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


def _ridge(runs: Runs) -> str:
    if not runs[FRESH]:
        return "not measured: B has no valid run"
    if (ridge := _reference(runs, "ridge")) is None:
        return "not measured: ridge cannot take this many channels and steps"
    rmses = _values(runs, "clean_rmse", FRESH)
    model, wins = fmean(rmses), sum(rmse < ridge for rmse in rmses)
    figures = (
        f"val RMSE {model:.3f} against {ridge:.3f} for ridge, lower on {wins} of {len(rmses)} seeds"
    )
    if model <= ridge:
        return f"the model is at least as good as ridge on the source: {figures}"
    return (
        f"ridge is better than the model on the source, by {1 - ridge / model:.1%}: {figures}. "
        "To see which is better on the target, add `model: ridge` to a comparison before the lock"
    )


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
