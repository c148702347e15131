import copy

import numpy as np
import pytest

from oneread import training
from tests.training import logs

BASE = {"pretrain_steps": 4, "finetune_steps": 20, "batch": 32}
BEATS = "beats persistence and linear drift"


def run_arms(source, folder, **settings):
    """One seed of each arm."""
    base = BASE | settings
    return {
        arm: [{"metrics": logs.train(source, folder / arm, base | overrides), "invalid": None}]
        for arm, overrides in training.gate_arms(base, source["data"]).items()
    }


def failures(results):
    verdicts = training.gate_verdicts(results)
    return {name: detail for name, passed, detail in verdicts if passed is False}


@pytest.fixture(scope="module")
def results(source, tmp_path_factory):
    return run_arms(source, tmp_path_factory.mktemp("gate"))


def details(results):
    return {name: (passed, detail) for name, passed, detail in training.gate_verdicts(results)}


def test_data_with_something_to_forecast_passes(results):
    assert failures(results) == {}
    probe = results["B-fresh-head"][0]["metrics"]
    assert probe["clean_rmse"] == pytest.approx(probe["reference/anchor"], rel=0.05)
    passed, detail = details(results)["mean spread"]
    assert passed is None and f"the anchor's {probe['reference/anchor']:.3f}" in detail


def test_a_head_without_an_anchor_must_learn_something(source, tmp_path):
    results = run_arms(source, tmp_path, adapt=False)
    probe = results["B-fresh-head"][0]["metrics"]
    assert probe["pretrain/mean_spread"] < 0.1 < probe["finetune/mean_spread"]
    assert details(results)["mean spread"][0] is True
    probe["finetune/mean_spread"] = 0.01
    assert "next to nothing" in failures(results)["mean spread"]


def test_the_gates_ridge_is_the_ridge_baseline(source, results, tmp_path):
    ridge = logs.train(source, tmp_path / "ridge", {"model": "ridge"})["clean_rmse"]
    assert results["B-fresh-head"][0]["metrics"]["reference/ridge"] == pytest.approx(ridge)


@pytest.mark.parametrize(
    ("ridge", "finding"),
    [
        ({"reference/ridge": 0.45}, "ridge is better than the model on the source, by 10.0%"),
        ({"reference/ridge": 0.55}, "at least as good as ridge on the source: val RMSE 0.500"),
        ({}, "not measured"),
    ],
)
def test_the_gate_says_whether_ridge_is_better_and_never_refuses_for_it(results, ridge, finding):
    changed = copy.deepcopy(results)
    for [run] in changed.values():
        del run["metrics"]["reference/ridge"]
        run["metrics"] |= {"clean_rmse": 0.5, **ridge}
    passed, detail = details(changed)["against ridge"]
    assert passed is None and finding in detail


@pytest.mark.parametrize("kind", ["random walks", "white noise", "noise about a level"])
def test_data_with_nothing_to_forecast_is_refused(tmp_path, kind):
    rng, tables = np.random.default_rng(0), [logs.recording(n, 200) for n in range(8)]
    for table in tables:
        noise = rng.normal(size=(200, 3))
        level = rng.normal(0, 2, 3) * (kind == "noise about a level")
        table[logs.DATA["sensors"]] = noise.cumsum(0) if kind == "random walks" else noise + level
    source = {**logs.files(logs.write(tmp_path / "data", tables)), "cache": tmp_path / "cache"}
    assert "No arm beats" in failures(run_arms(source, tmp_path))[BEATS]


@pytest.mark.parametrize(
    ("metric", "value", "verdict"),
    [
        ("pretrain/tensors_changed", 0, "checkpoint audit"),
        ("pretrain/tensors_loaded", 1, "checkpoint audit"),
        ("collapse_flag", 1, "latent health"),
    ],
)
def test_each_diagnostic_fails_alone(results, metric, value, verdict):
    changed = copy.deepcopy(results)
    changed["C-whole-checkpoint"][0]["metrics"][metric] = value
    assert list(failures(changed)) == [verdict]


@pytest.mark.parametrize(
    ("reason", "verdict"),
    [
        ("the target latents collapsed in pretraining", "latent health"),
        ("the pretrained checkpoint failed its audit", "checkpoint audit"),
        ("not finite: nll", BEATS),
    ],
)
def test_an_invalid_run_fails_the_check_that_it_belongs_to(results, reason, verdict):
    invalid = {"metrics": {}, "invalid": reason}
    failed = failures({**results, "B-fresh-head": [*results["B-fresh-head"], invalid]})
    assert failed == {verdict: f"B-fresh-head is invalid on seed 1: {reason}"}
    assert len(failures({arm: [invalid] for arm in results})) == 4


@pytest.mark.parametrize(
    ("fresh", "finding"),
    [
        ((0.2, 0.2, 0.2), "a gain on every seed (one-sided p = 0.125)"),
        ((0.2, 0.2, 0.31), "no consistent gain"),
        ((0.29, 0.4, 0.4), "gave no gain"),
    ],
)
def test_the_gain_from_pretraining_is_stated_and_never_refuses(results, fresh, finding):
    def seeds(arm, rmses):
        metrics = results[arm][0]["metrics"]
        return {arm: [{"metrics": metrics | {"clean_rmse": r}, "invalid": None} for r in rmses]}

    changed = results | seeds("A-scratch", [0.3] * 3) | seeds("B-fresh-head", fresh)
    _, passed, detail = training.gate_verdicts(changed)[-1]
    assert passed is None and finding in detail
