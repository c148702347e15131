"""Drafts from Optuna and MLflow, on real stores."""

import math
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing

import optuna
import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st
from mlflow import MlflowClient
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState, create_trial

from oneread.errors import InputError, Refused
from oneread.platform import disk, yaml_file
from oneread.platform.study_file import StudyFile
from oneread.platform.yaml_text import inline
from oneread.steps.init.exploration import first_unused_seed
from oneread.steps.init.mlflow_trials import from_text
from oneread.verbs.drafts import Origins, write
from tests.support.lab import Lab, until

SPACE = {
    "lr": FloatDistribution(1e-6, 1, log=True),
    "depth": IntDistribution(1, 9),
    "kind": CategoricalDistribution(["3e-4", None, "a: b # c"]),
    "seed": IntDistribution(0, 5000),
}


def draft(folder, **origins):
    write(folder / "out", "study", Origins(**origins))
    settings = StudyFile.read(folder / "out").settings
    (folder / "out/study.yaml").unlink()
    return settings


def add(study, value, lr, seed=0, kind="3e-4", state=TrialState.COMPLETE, **more):
    params = {"lr": lr, "depth": 3, "kind": kind, "seed": seed}
    values = value if isinstance(value, list) or value is None else [value]
    study.add_trial(
        create_trial(state=state, values=values, params=params, distributions=SPACE, **more)
    )


def explore(storage, direction="minimize"):
    study = optuna.create_study(storage=storage, study_name="sweep", direction=direction)
    add(study, 0.1, 0.5, seed=1)
    add(study, 0.9, 0.5, seed=1200)
    add(study, 0.3, 1e-05, kind="a: b # c")
    add(study, 0.4, 0.25, kind=None)
    add(study, 0.0, 0.01, state=TrialState.PRUNED)
    add(study, None, 0.02, state=TrialState.FAIL)
    add(study, None, 0.03, state=TrialState.RUNNING)
    add(study, -math.inf, 0.04)
    add(study, 0.0, 0.05, system_attrs={"constraints": [1.0]})
    study.enqueue_trial({"lr": 0.06})


def sql(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


BEFORE_OPTUNA_2_4 = """
ALTER TABLE studies ADD direction; UPDATE studies SET direction = 'MINIMIZE';
ALTER TABLE trials ADD value;
UPDATE trials SET value = (SELECT value FROM trial_values v WHERE v.trial_id = trials.trial_id);
DROP TABLE trial_values; DROP TABLE study_directions; DROP TABLE trial_heartbeats;
UPDATE trial_params SET distribution_json = replace(distribution_json, 'IntDi', 'IntUniformDi');
UPDATE alembic_version SET version_num = 'v1.3.0.a';
"""


@pytest.mark.parametrize("kind", ["url", "file", "journal", "old", "wal"])
def test_an_optuna_study_gives_its_best_finished_configs_and_stays_as_it_is(tmp_path, kind):
    (store := tmp_path / "a store").mkdir()
    path = store / "trials"
    if kind == "journal":
        explore(JournalStorage(JournalFileBackend(str(path))))
    else:
        explore(storage := optuna.storages.RDBStorage(f"sqlite:///{path}"))
        storage.engine.dispose()
        sql(path, {"old": BEFORE_OPTUNA_2_4, "wal": "PRAGMA journal_mode=WAL"}.get(kind, ""))
    before = disk.folder_digests(store)
    address = f"sqlite:///{path}" if kind == "url" else str(path)
    settings = draft(tmp_path, optuna=address, metric="val_loss")
    assert disk.folder_digests(store) == before
    assert list(settings.candidates.items()) == [
        ("trial-2", {"lr": 1e-05, "kind": "a: b # c"}),
        ("trial-3", {"lr": 0.25, "kind": None}),
        ("trial-0", {"lr": 0.5, "kind": "3e-4"}),
    ]
    assert (settings.explored, settings.score.weights) == (9, {"val_loss": 1})
    assert (settings.selection, settings.seeds.first) == ("race", 2000)
    assert repr(settings.base) == "{'depth': 3}"


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
def test_the_study_the_objective_and_its_direction_are_chosen(tmp_path):
    url = f"sqlite:///{tmp_path}/o.db"
    explore(url, "maximize")
    both = optuna.create_study(storage=url, study_name="both", directions=["minimize", "maximize"])
    add(both, [1, 1], 0.1)
    add(both, [2, 2], 0.2)
    optuna.create_study(storage=url, study_name="empty")
    for origins, message in [
        ({}, "`--name`: both, empty, sweep"),
        ({"name": "swep"}, "Did you mean `sweep`"),
        ({"name": "empty"}, "None of the 0 trials"),
        ({"name": "both"}, r"`--metric`: 0 \(minimize\), 1 \(maximize\)"),
        ({"name": "sweep", "maximize": False}, "other way round"),
    ]:
        with pytest.raises(InputError, match=message):
            draft(tmp_path, optuna=url, **origins)
    assert not (tmp_path / "out").exists()
    assert list(draft(tmp_path, optuna=url, name="sweep", top=1).candidates) == ["trial-0"]
    assert list(draft(tmp_path, optuna=url, name="both", metric="0", top=1).candidates) == [
        "trial-0"
    ]
    both.set_metric_names(["size", "gain"])
    settings = draft(tmp_path, optuna=url, name="both", metric="gain", top=1)
    assert (list(settings.candidates), settings.score.weights) == (["trial-1"], {"gain": -1})


@pytest.mark.parametrize("tool", ["optuna", "mlflow"])
@pytest.mark.parametrize(
    "name", ["absent.db", "sqlite:///absent.db", "notes.txt", "other.db", "x://"]
)
def test_what_is_no_store_is_explained_and_nothing_is_made(tmp_path, monkeypatch, tool, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("two\nlines\n")
    sql(tmp_path / "other.db", "CREATE TABLE t (x)")
    before = disk.folder_digests(tmp_path)
    with pytest.raises(InputError, match="Check the"):
        draft(tmp_path, **{tool: name})
    assert disk.folder_digests(tmp_path) == before


def track(uri):
    client = MlflowClient(uri)
    experiment = client.create_experiment("digits", artifact_location="unused")

    def run(name, params, *curve, parent=None, status="FINISHED"):
        tags = {"mlflow.parentRunId": parent} if parent else {}
        run_id = client.create_run(experiment, tags=tags, run_name=name).info.run_id
        for key, value in params.items():
            client.log_param(run_id, key, value)
        for step, value in enumerate(curve):
            client.log_metric(run_id, "val/gain", value, step=step)
        client.set_terminated(run_id, status)
        return run_id

    sweep = run("sweep", {"layers": [8, 4], "best_lr": 0.1}, 9, parent=None)
    run("a", {"lr": 1e-05, "seed": 1000, "output_dir": "runs/a"}, 9, 1, parent=sweep)
    run("a", {"lr": 0.1, "seed": 1, "test_file": "target.csv"}, 3, parent=sweep)
    folds = run("folds: 2", {"lr": 0.2, "bias": True, "id": "007"}, 2)
    for fold in range(2):
        run("fold", {"fold": fold}, 8, parent=folds)
    run("failed", {"lr": 0.3}, 9, status="FAILED")
    run("running", {"lr": 0.4}, 9, status="RUNNING")
    run("diverged", {"lr": 0.5}, 9, math.nan)
    client.delete_run(run("deleted", {"lr": 0.6}, 9))


def require_tracked(folder, address):
    settings = draft(folder, mlflow=address, maximize=True)
    assert list(settings.candidates.items()) == [
        ("a", {"layers": [8, 4], "lr": 0.1}),
        ("folds-2", {"bias": True, "id": "007", "lr": 0.2}),
        ("a-3", {"layers": [8, 4], "lr": 1e-05}),
    ]
    assert (settings.explored, settings.score.weights) == (7, {"val/gain": -1})
    assert (settings.selection, settings.seeds.first) == ("race", 2000)


def test_an_mlruns_folder_is_read_and_stays_as_it_is(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    track((store := tmp_path / "mlruns").as_uri())
    (store / ".trash").rmdir()
    before = disk.folder_digests(store), sorted(store.rglob("*"))
    require_tracked(tmp_path, str(store))
    require_tracked(tmp_path, store.as_uri())
    with pytest.raises(InputError, match="`--maximize` or `--minimize`"):
        draft(tmp_path, mlflow=str(store))
    with pytest.raises(InputError, match="Did you mean `val/gain`"):
        draft(tmp_path, mlflow=str(store), metric="val_gain")
    assert (disk.folder_digests(store), sorted(store.rglob("*"))) == before


@pytest.mark.slow
def test_an_mlflow_server_and_its_database_of_another_version_are_read(tmp_path):
    path = tmp_path / "mlflow.db"
    track(url := f"sqlite:///{path}")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = f"http://127.0.0.1:{port}"
    with pytest.raises(InputError, match="Cannot read the MLflow server") as refusal:
        draft(tmp_path, mlflow=address.replace("//", "//ada:hunter2@"))
    assert "hunter2" not in str(refusal.value)
    serve = (
        f"import os; os.environ['_MLFLOW_SERVER_FILE_STORE'] = {url!r}; "
        f"from mlflow.server import app; app.run('127.0.0.1', {port})"
    )

    def answers():
        try:
            return requests.get(f"{address}/health", timeout=5).ok
        except requests.ConnectionError:
            return False

    with subprocess.Popen([sys.executable, "-c", serve], cwd=tmp_path) as server:
        try:
            until(answers)
            require_tracked(tmp_path, address)
        finally:
            server.kill()
    sql(path, "UPDATE alembic_version SET version_num = '97727af70f4d'; DROP TABLE inputs")
    before = path.read_bytes()
    require_tracked(tmp_path, url)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "value",
    [3, -1, 0.1, 1e-05, 2.0, 1e16, True, None, [1, "a"], {"a": 1}, "007", "3.10", "nan", "[x"],
)
def test_a_parameter_comes_back_from_its_text(value):
    assert repr(from_text(str(value))) == repr(value)


@given(
    st.recursive(
        st.none()
        | st.booleans()
        | st.integers(-(10**30), 10**30)
        | st.floats(allow_nan=False)
        | st.text()
        | st.sampled_from(["3e-4", "No", "1,5", "<<", "a:\xa0b", "\u201cq", "1_0", "~", "it's"]),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=20), inner),
        max_leaves=6,
    )
)
def test_any_value_is_read_back_as_it_was_written(tmp_path_factory, value):
    text = f"key: {inline(value)}\n"
    assert repr(yaml_file.parse(text.encode(), tmp_path_factory.getbasetemp()).data["key"]) == repr(
        value
    )


@given(st.sets(st.integers(0, 6000)))
def test_the_first_seed_starts_a_stretch_that_was_not_used(used):
    first = first_unused_seed(used)
    assert first > 0 and not used & set(range(first, first + 1000))


def test_a_task_file_is_used_and_a_study_file_is_never_replaced(tmp_path):
    explore(url := f"sqlite:///{tmp_path}/o.db")
    (tmp_path / "task.py").touch()
    write(tmp_path, "study", Origins(optuna=url))
    assert StudyFile.read(tmp_path).settings.task == "task.py"
    (tmp_path / "study.yaml").rename(tmp_path / "study.yml")
    with pytest.raises(InputError, match="already has"):
        write(tmp_path, "study", Origins(optuna=url))


@pytest.mark.slow
def test_the_number_tried_is_declared_and_shown(tmp_path):
    lab = Lab(tmp_path, explored=240)
    lab.study.search()
    with pytest.raises(Refused, match="explored: 240 → absent"):
        lab.edit(explored=None).study.search()
    status = lab.edit(explored=240).study.status()
    assert status.explored == 240 and "exploration of 240 trials" in " ".join(status.caveats)
    assert "exploration of 240 trials" in lab.study.report().read_text()
