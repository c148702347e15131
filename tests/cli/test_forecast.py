"""The built-in task through the platform, on a small budget."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml

from oneread import InputError, Refused, Study
from oneread.platform import snapshot
from tests.support.lab import ROOT, cli, shared_data
from tests.training.logs import DEFAULTS

pytestmark = pytest.mark.slow
SMALL = {
    "base": {"pretrain_steps": 4, "finetune_steps": 20},
    "candidates": {"plain": {}, "recovering": {"action_weight": 0.05}},
    "seeds": 1,
    "gate_seeds": 1,
}


def edit(folder, **settings):
    file = folder / "study.yaml"
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | settings, sort_keys=False))


def test_the_demo_from_simulation_to_release(tmp_path):
    cli(tmp_path, "init", "demo")
    folder = tmp_path / "demo"
    for file in sorted((folder / "data/source").iterdir())[12:]:
        file.unlink()
    edit(folder, **SMALL, licences=dict.fromkeys(["code", "model", "source", "target"], "CC0"))
    assert "odd_units" in json.loads(cli(folder, "check", "--target-units", "--json").stdout)
    done = cli(tmp_path, "demo")
    assert "(simulated data): TargetEvaluated" in done.stdout
    assert "units were looked at" in done.stdout
    full = cli(folder, "status", "--full").stdout
    assert all(text in full for text in ("composite", "Locked:", "Target result (simulated data)"))
    assert "`oneread ui demo`" in done.stderr
    study = Study.open(folder)
    assert study.status().target["rmse"] < study.status().target["persistence_rmse"]
    log = next((folder / "data/source").iterdir())
    cli(folder, "predict", ".", log, "--out", "out")
    assert {path.suffix for path in (folder / "out").iterdir()} == {".csv", ".png"}
    plan = cli(
        folder,
        "plan",
        "--state",
        log,
        "--goal",
        "spindle_current=10",
        "--interface",
        "cem",
        "--json",
    )
    assert json.loads(plan.stdout)
    assert "hold-still" in cli(folder, "plan", "--episodes", 2, "--workers", 1).stdout
    study.release(tmp_path / "release", anonymous=True)
    cli(tmp_path, "verify", "release")


def machine(folder, walk):
    generator = np.random.default_rng(0)
    for side, sessions in [("source", 8), ("target", 2)]:
        (folder / side).mkdir()
        for n in range(sessions):
            table = pd.DataFrame(generator.normal(size=(300, 3)), columns=["a", "b", "u"])
            (table.cumsum() if walk else table).to_csv(folder / side / f"{n}.csv", index=False)
    study = {"name": "m", "task": "forecast", "source": "source", "target": "target"}
    (folder / "study.yaml").write_text(
        yaml.safe_dump(study | SMALL | {"data": {"sensors": ["a", "b"], "actions": ["u"]}})
    )
    return Study.open(folder, quiet=True)


def test_the_gate_refuses_data_with_nothing_to_forecast(tmp_path):
    study = machine(tmp_path, walk=True)
    with pytest.raises(Refused, match="gate stops the search"):
        study.search(workers=1)
    assert study.status().runs == 0


def test_a_column_that_the_target_lacks_is_found_before_any_training(tmp_path):
    study = machine(tmp_path, walk=False)
    pd.read_csv(tmp_path / "target/1.csv").drop(columns="u").to_csv(
        tmp_path / "target/1.csv", index=False
    )
    with pytest.raises(InputError, match=r"1\.csv"):
        study.search()
    assert study.status().stage is None


def test_upgrading_oneread_is_no_edit(lab, monkeypatch):
    monkeypatch.setattr(snapshot.Code, "builtin", True)
    lab.study.search()
    (lab.folder / "task.py").write_text("raise ImportError('the upgraded task')")
    assert lab.study.run(evaluate=True).caveats == []


def test_a_study_drafted_from_a_real_log_passes_check(tmp_path):
    (tmp_path / "logs").mkdir()
    shutil.copy(shared_data("umich_cnc") / "experiment_11.csv", tmp_path / "logs")
    cli(tmp_path, "init", "mill", "--from", "logs/experiment_11.csv")
    score = yaml.safe_load((tmp_path / "mill/study.yaml").read_text())["score"]
    assert score["weights"].keys() == {"shift_rmse", *DEFAULTS["score"]["weights"]}
    assert score["penalties"] == DEFAULTS["score"]["penalties"]
    assert (
        json.loads(cli(tmp_path, "check", "mill", "--json").stdout)["splits"]["train"]["windows"]
        > 0
    )


def test_umich_has_the_independently_computed_windows_and_references(tmp_path):
    folder = shutil.copytree(
        ROOT / "examples/umich", tmp_path / "umich", ignore=shutil.ignore_patterns(".oneread")
    )
    found = json.loads(
        cli(folder, "check", "--json", UMICH_DATA=str(shared_data("umich_cnc"))).stdout
    )
    assert [found["splits"][name]["windows"] for name in ("train", "val", "test")] == [
        11583,
        3703,
        3540,
    ]
    assert [round(found["references"][name], 3) for name in ("persistence", "mean")] == [
        1.105,
        1.030,
    ]
    assert found["cells"] == {"least": 85, "most": 115, "gate": 9}
