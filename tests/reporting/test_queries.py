import numpy as np
import optuna
import pytest

from oneread import InputError


@pytest.fixture
def searched(lab):
    candidates = {"a b": {"loss": 9, "opt": {"lr": 1e-4}}, "7": {"loss": 10, "opt": {"lr": 0.02}}}
    lab.edit(candidates=candidates | {"x' or 1=1": {"loss": 11, "invalid_on": [1]}}).study.search()
    return lab


def test_runs_are_filtered_with_numbers_as_numbers(searched):
    def cells(*where, **filters):
        return [
            f"{r.candidate}/{r.seed}" for r in searched.study.runs(*where, **filters).itertuples()
        ]

    assert cells("loss > 9.0015 and loss < 10.001") == ["a b/2", "7/0"]
    assert (
        cells(["opt.lr < 1e-3", "seed != 1"])
        == cells("candidate = 'a b'", seed=[0, 2])
        == cells(candidate="a b", seed=np.array([0, 2]))
        == ["a b/0", "a b/2"]
    )
    assert (
        cells("candidate = 7", round=1)
        == cells("config.loss = 10.0 AND metrics.loss<10.002")
        == ["7/0", "7/1"]
    )
    assert (
        cells("valid = false")
        == cells(valid=False)
        == cells('candidate = "x\' or 1=1"', seed=1)
        == ["x' or 1=1/1"]
    )
    for where, message in [
        ("los < 1", "Did you mean `loss`"),
        ("loss > 0,8", "`loss` holds numbers, and `0,8` is none"),
        ("loss ~ 1", "Cannot read"),
        ("seed = 1 or seed = 2", "Cannot read"),
    ]:
        with pytest.raises(InputError, match=message):
            cells(where)
    assert [row["seed"] for row in searched.json("runs", "--where", "candidate=7")] == [0, 1, 2]
    assert searched.cli("runs", "--csv").stdout.startswith(
        "candidate,seed,run_id,valid,reason,loss,flag,config."
    )


def test_curves_and_plain_mlflow_show_the_same_data(searched):
    curve = searched.study.history(candidate="7", seed=0).query("metric == 'curve'")
    assert curve[["step", "value"]].to_numpy().tolist() == [[0, 12], [1, 11], [2, 10]]
    found = searched.mlflow().search_runs(
        [str(searched.state.experiment)], "metrics.loss < 10 and tags.`oneread.kind` = 'cell'"
    )
    assert {run.info.run_id for run in found} == set(searched.study.runs("loss < 10")["run_id"])


def test_trials_export_to_optuna(searched, tmp_path):
    storage = f"sqlite:///{tmp_path}/optuna.db"
    searched.study.to_optuna(storage)
    study = optuna.load_study(study_name=searched.name, storage=storage)
    assert (study.best_params, study.best_value) == ({"candidate": "a b", "seed": 0}, 9)
    assert [trial.state.name for trial in study.trials].count("COMPLETE") == 7
    with pytest.raises(InputError, match="already has"):
        searched.study.to_optuna(tmp_path / "optuna.db")
    with pytest.raises(InputError, match="a folder that exists"):
        searched.study.to_optuna(tmp_path / "nowhere/optuna.db")


def test_seeds_that_change_nothing_are_flagged_and_one_seed_is_allowed(lab):
    lab.edit(candidates={"A": {"loss": [1]}, "B": {"loss": 2}})
    assert "same score for A, so" in lab.study.run().caveats[0]
    assert "That the leader is stable" in lab.study.report().read_text()
    status = lab.edit(name="single", seeds=1).study.run()
    assert (status.runs, status.stage) == (2, "Locked")
    assert "stability was not tested" in status.caveats[0]
