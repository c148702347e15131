import json
import re
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

from oneread import training
from oneread.task import Dataset, InvalidRun
from oneread.training import cell
from oneread.training.model import checkpoint
from tests.training import logs
from tests.training.logs import CANDIDATES, DEFAULTS, QUICK

# Deep enough that every size multiplier changes the number of layers.
BASE = {**QUICK, "encoder_layers": 3, "predictor_layers": 2, "width": 16, **CANDIDATES["M03"]}
SETTINGS = sorted(
    {pair for overrides in CANDIDATES.values() for pair in overrides.items()} - BASE.items(),
    key=str,
)


def outcome(source, out, config, seed=0):
    metrics = logs.train(source, out, config, seed)
    return metrics, (out / "model.safetensors").read_bytes()


@pytest.fixture(scope="module")
def baseline(source, tmp_path_factory):
    return outcome(source, tmp_path_factory.mktemp("baseline") / "out", BASE)


@pytest.mark.parametrize(("key", "value"), [*SETTINGS, ("head", "scratch")])
def test_every_setting_that_tells_candidates_apart_changes_the_forecast(
    source, baseline, tmp_path, key, value
):
    metrics, _ = outcome(source, tmp_path / "out", {**BASE, key: value})
    assert metrics["clean_rmse"] != baseline[0]["clean_rmse"]


def test_a_result_does_not_depend_on_what_ran_before(source, baseline, tmp_path):
    other = outcome(source, tmp_path / "other", BASE, seed=1)
    torch.manual_seed(99)
    state = torch.get_rng_state()
    assert outcome({**source, "cache": None}, tmp_path / "again", BASE) == baseline != other
    assert torch.equal(state, torch.get_rng_state())


def test_test_rows_have_no_part_in_training(source, baseline, tmp_path):
    tested = training.check(Dataset(**source)).facts["splits"]["test"]["groups"]
    tables = [logs.recording(n + 100 * (f"run_{n}" in tested)) for n in range(8)]
    changed = logs.files(logs.write(tmp_path / "data", tables))
    assert outcome(changed, tmp_path / "out", BASE) == baseline


def test_a_trained_model_is_healthy_and_beats_persistence(source, trained):
    folder, _, metrics = trained
    assert {*DEFAULTS["score"]["weights"], *DEFAULTS["score"]["penalties"]} <= metrics.keys()
    assert all(re.fullmatch(r"[\w./-]+", name) for name in metrics)
    persistence = training.check(Dataset(**source)).facts["references"]["persistence"]
    assert metrics["clean_rmse"] < 0.6 * persistence
    assert metrics["clean_rmse"] < metrics["masked_rmse"]
    assert metrics["clean_rmse"] <= metrics["long_horizon_rmse"]
    assert metrics["schema_drop_rmse"] != metrics["clean_rmse"]
    assert (metrics["collapse_flag"], metrics["weak_action_flag"]) == (0, 0)
    assert sorted(path.name for path in folder.iterdir()) == [
        "model.safetensors",
        "normalizer.json",
    ]
    assert "head.out.weight" in load_file(folder / "model.safetensors")
    assert json.loads((folder / "normalizer.json").read_text())["sensors"][0]["name"] == "current"


def test_actions_that_explain_nothing_raise_the_flag(tmp_path, trained):
    tables = [logs.recording(n).assign(feed=logs.recording(50 + n)["feed"]) for n in range(8)]
    source = logs.files(logs.write(tmp_path / "data", tables))
    assert logs.train(source, tmp_path / "out", QUICK)["weak_action_flag"] == 1


def test_both_phases_log_curves(source, tmp_path):
    points = []
    config = {**QUICK, "validate_every": 2}
    logs.train(source, tmp_path / "out", config, on_log=lambda *point: points.append(point))
    assert [step for step, _ in points] == [2, 4, 2, 4]
    assert {"pretrain/latent", "pretrain/val"} <= points[0][1].keys()
    assert {"finetune/mse", "finetune/val"} <= points[3][1].keys()


def test_the_paper_profile_trains_by_epochs(source, tmp_path):
    points = []
    config = {"profile": "paper", "width": 32, "epochs": 2}
    logs.train(source, tmp_path / "out", config, on_log=lambda step, _: points.append(step))
    assert points == [2, 4, 2, 4]  # 345 train windows make two batches of 128


def test_gaps_constants_and_an_odd_context_train(tmp_path):
    tables = [logs.recording(n).assign(torque=7.0) for n in range(5)]
    for table in tables:
        table.loc[::3, "current"] = table.loc[:9, "feed"] = table.loc[20:40, "temp"] = np.nan
    source = logs.files(logs.write(tmp_path / "data", tables), {**logs.DATA, "context": 7})
    metrics = logs.train(source, tmp_path / "out", {**BASE, "normalizer": "robust"})
    assert 0 < metrics["clean_rmse"] < 2


def test_divergence_is_invalid(source, tmp_path):
    with pytest.raises(InvalidRun, match="not finite"):
        logs.train(source, tmp_path / "out", {**QUICK, "lr": 1e30})


def test_collapse_in_pretraining_is_invalid(source, tmp_path):
    config = {"vicreg_weight": 0, "pretrain_steps": 40, "lr": 0.3, "ema": 0, "width": 64}
    with pytest.raises(InvalidRun, match="collapsed in pretraining"):
        logs.train(source, tmp_path / "out", config)


def test_a_failed_load_audit_is_invalid(source, tmp_path, monkeypatch):
    load = checkpoint.load
    monkeypatch.setattr(checkpoint, "load", lambda *a, **k: replace(load(*a, **k), changed=0))
    with pytest.raises(InvalidRun, match="failed its audit: no weight changed"):
        logs.train(source, tmp_path / "out", QUICK)


def test_a_saved_model_that_does_not_replay_is_invalid(source, tmp_path, monkeypatch):
    def restore(*arguments, restore=cell.restore):
        model, normalizer = restore(*arguments)
        model.head.out.bias.data += 1e-4
        return model, normalizer

    monkeypatch.setattr(cell, "restore", restore)
    with pytest.raises(InvalidRun, match="does not replay"):
        logs.train(source, tmp_path / "out", QUICK)


def test_umich_gives_the_known_windows_and_references_and_beats_ridge(tmp_path):
    source = logs.umich_source(tmp_path / "cache")
    audit = training.check(Dataset(**source))
    assert [part["windows"] for part in audit.facts["splits"].values()] == [11_583, 3_703, 3_540]
    assert audit.facts["references"]["persistence"] == pytest.approx(1.105, abs=5e-4)
    assert audit.facts["references"]["mean"] == pytest.approx(1.030, abs=5e-4)
    assert audit.warnings == []
    metrics = logs.train(source, tmp_path / "out", CANDIDATES["M03"])
    assert metrics["clean_rmse"] < 0.555
    assert (metrics["collapse_flag"], metrics["weak_action_flag"]) == (0, 0)
