"""The search as real processes: interrupted, killed, raced and misused."""

import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from oneread import InputError
from tests.support.lab import SEESAW, finish, until

WAITING = {"A": {"loss": 1}, "B": {"loss": 2, "wait_from": 1}}


def gone(processes):
    return not any(p.is_running() and p.status() != "zombie" for p in processes)


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_search_resumes_with_every_cell_once(lab, number, code):
    lab.edit(candidates=WAITING)
    (lab.folder / "wait").touch()
    first = lab.start("search", "--workers", 2)
    until(lambda: [(r.name, r.step) for r in lab.study.status().running] == [("B seed 1", 7)])
    assert f"(process {first.pid}), running `search`" in lab.cli("search", code=3).stderr
    workers = psutil.Process(first.pid).children()
    os.killpg(first.pid, number)
    finish(first, code)
    until(lambda: gone(workers))
    assert lab.study.status().running == []
    (lab.folder / "wait").unlink()
    assert lab.json("search", "--workers", 1)["runs"] == 6
    assert len(lab.calls("train")) == 7
    assert [run.info.status for run in lab.mlflow_runs()] == ["FINISHED"] * 6
    lab.study.verify()


RESUMABLE = """
def train(trial):
    import random
    checkpoint = trial.scratch / "state"
    start, total = eval(checkpoint.read_text()) if checkpoint.exists() else (0, 0.0)
    for step in range(start, 6):
        total += random.Random(trial.seed * 100 + step).random()
        trial.log(step, total=total)
        if step == 3 and start == 0 and trial.candidate == "killed" and trial.seed == 0:
            os.kill(os.getpid(), signal.SIGKILL)
        checkpoint.write_text(repr((step + 1, total)))
        note(f"step {trial.candidate} {trial.seed}")
    return _train(trial) | {"total": total}
"""


def test_a_dead_worker_is_replaced_and_its_cell_resumes_from_scratch(lab):
    lab.redefine(RESUMABLE)
    lab.edit(candidates={"whole": {"loss": 1}, "killed": {"loss": 2}})
    assert "ended by signal 9" in lab.cli("search", "--workers", 1).stderr
    totals = lab.study.runs(seed=0).set_index("candidate")["total"]
    assert totals["killed"] == totals["whole"]
    assert len(lab.calls("step killed 0")) == 6
    for name in ("whole", "killed"):
        curve = lab.study.history(candidate=name, seed=0).query("metric == 'total'")
        assert list(curve["step"]) == [0, 1, 2, 3, 4, 5, 6]  # the last point is the final value


def test_results_do_not_depend_on_the_number_of_workers(lab, empty_workspace, tmp_path):
    lab.redefine(
        "def train(trial):\n    import random, numpy\n    return _train(trial) | {'x': "
        "random.random() + numpy.random.rand() + hash('a') % 7}",
    )
    tables = []
    for workers in (1, 3):
        lab.workspace = shutil.copytree(empty_workspace, tmp_path / str(workers))
        lab.cli("search", "--workers", workers)
        tables.append(lab.study.runs().drop(columns="run_id"))
    assert tables[0].equals(tables[1])
    assert tables[0]["x"].nunique() == 3


def test_a_leader_that_never_settles_exits_with_3(lab):
    assert (
        "cap of 5 seeds"
        in lab.edit(candidates=SEESAW).cli("run", "--evaluate", "--workers", 1, code=3).stderr
    )
    assert lab.json("status")["rounds"][-1] == {"seeds": 5, "leader": "B"}
    assert lab.calls("target") == []


@pytest.mark.parametrize(
    ("body", "code", "message"),
    [
        ("return 1 / 0", 1, 'File "task.py", line'),
        ("return {'los': 1, 'flag': 0}", 1, "Did you mean `los`?"),
        ("open('target/x.txt')", 3, "belongs to the held-out target"),
        (
            "os.symlink(Path('target/y.txt').absolute(), link := trial.out / 'l')\n    try: "
            "link.read_text()\n    except BaseException: return _train(trial)",
            3,
            "held-out target",
        ),
    ],
)
def test_a_faulty_task_is_explained_and_nothing_is_accepted(lab, body, code, message):
    lab.redefine(f"def train(trial):\n    {body}")
    stderr = lab.cli("search", "--workers", 1, code=code).stderr
    assert message in stderr
    assert "oneread/runtime" not in stderr
    assert (lab.study.status().runs, lab.study.status().running) == (0, [])


SCRIPT = """
import threading
import mlflow
from mlflow import start_run
mlflow.set_tracking_uri("sqlite:///elsewhere.db")
mlflow.set_experiment("mine")
def train(trial):
    from sklearn.linear_model import Ridge
    mlflow.sklearn.autolog(log_models=False, log_datasets=False)
    with start_run(run_name="mine"):
        mlflow.log_metric("own", 4.0)
        Ridge(alpha=0.5).fit([[0], [1]], [0, 1])
        with mlflow.start_run(nested=True):
            mlflow.log_metric("inner", 1.0)
    mlflow.end_run()
    thread = threading.Thread(target=mlflow.log_text, args=("hello", "notes.txt"))
    thread.start()
    thread.join()
    return _train(trial)
"""


def test_a_script_that_uses_mlflow_lands_in_its_cells_run_without_a_main_guard(lab):
    lab.redefine(SCRIPT)
    lab.edit(seeds=1)
    script = lab.folder.parent / "script.py"
    script.write_text(
        f"import oneread\nprint(oneread.Study.open({str(lab.folder)!r}).run(workers=1).stage)"
    )
    environment = os.environ | {"SCRIPTED_FOLDER": str(lab.folder)}
    assert (
        subprocess.check_output([sys.executable, script], text=True, env=environment) == "Locked\n"
    )
    for run in lab.mlflow_runs():
        assert (run.data.metrics["own"], run.data.params["alpha"]) == (4, "0.5")
        assert "inner" not in run.data.metrics
    assert all("notes.txt" in result.files for result in lab.state.accepted())
    assert not (lab.folder / "elsewhere.db").exists()
    lab.study.verify()


def test_logging_to_mlflow_outside_train_is_shown_at_its_line_and_starts_no_run(lab):
    lab.redefine("import mlflow\ndef evaluate(evaluation):\n    mlflow.log_metric('test', 1)")
    stderr = lab.cli("search", "--workers", 1, code=1).stderr
    assert "mlflow.log_metric('test', 1)" in stderr
    assert "MLflow was called outside `train`" in stderr
    runs = lab.mlflow().search_runs([str(lab.state.experiment)])
    assert all("oneread.kind" in run.data.tags for run in runs)


def test_a_source_that_changes_during_the_search_stops_it(lab):
    lab.redefine(
        "def train(trial):\n    trial.files[0].write_text('changed')\n    return _train(trial)"
    )
    with pytest.raises(InputError, match=r"a\.txt changed"):
        lab.study.search(workers=1)
