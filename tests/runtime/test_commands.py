"""Tasks that are commands, and tasks in an interpreter of their own."""

import json
import shutil
import sys

import pytest

from oneread import InputError, Refused, TaskError
from oneread.platform.disk import write_files
from oneread.reporting.views import identities
from oneread.steps.verifying import verify_release
from tests.support.lab import bare_python, is_gone, python_3_9

pytestmark = pytest.mark.slow

TRAIN = """#!/bin/sh
test ! -e leftover && touch leftover ../data/beside-the-source || exit 9
test -s source/a.txt && test -s ../data/b.txt && test -s weights/w.bin || exit 8
if [ "$2" = 1 ] && [ ! -e "$3/tried" ]; then touch "$3/tried"; echo "first try" >&2; exit 7; fi
echo "loss: 9, next"
printf 'loss: %s.%s\\r' "$1" "$2"
mkdir ck && printf '%s' "$1" > ck/best.txt && printf '%s' "$4" > ck/best.note
"""
SCORE = """
import glob, json, sys
rows = sum(len(open(name).read().split()) for name in glob.glob("../data/*"))
error = float(open(sys.argv[1]).read()) + float(open("ck/best.txt").read())
print("secret" if rows == 9 else "rehearsed")
json.dump({"error": error, "rows": rows}, open(sys.argv[2], "w"))
"""
COMMANDS = {
    "train": "./train.sh {config.loss} {seed} {scratch} {config.note}",
    "evaluate": ["python", "score.py", "{model}/ck/best.txt", "{metrics}"],
    "metrics": {"loss": r"loss: (\S+)"},
    "keep": "ck/best.*",
    "place": {"../data": "{root}"},
}
NOTE = "two words; $(touch x) 'q\" {seed}"


def as_commands(lab, **task):
    (lab.folder / "task.py").unlink(missing_ok=True)
    files = {"train.sh": TRAIN, "score.py": SCORE, "weights/w.bin": "pretrained"}
    write_files(lab.folder, {name: text.encode() for name, text in files.items()})
    return lab.edit(
        task=COMMANDS | task,
        inputs="weights",
        base={"note": NOTE},
        candidates={"A": {"loss": 1}, "B": {"loss": 2}},
        score={"weights": {"loss": 1}},
    )


def test_commands_go_from_a_search_to_a_verified_release(backend, tmp_path, capfd):
    lab = as_commands(backend.lab()).edit(
        python=str(bare_python(tmp_path / "env")),
        identity=dict.fromkeys(identities.DECLARED, "n/a"),
        licences=dict.fromkeys(["code", "model", "source", "target"], "MIT"),
    )
    (arms := lab.folder / "arms.yaml").write_text(
        "{name: c, from: A, seeds: 1, arms: {a: {}, b: {loss: 3}}}"
    )
    lab.study.compare(arms)
    status = lab.study.run(evaluate=True)
    assert (status.winner, status.target, status.source_test["rows"]) == (
        *("A", {"error": 2, "rows": 9}, 5),
    )
    assert list(lab.study.history(candidate="B", seed=2)["value"]) == [9, 2.2, 2.2]
    assert not list(lab.folder.rglob("beside-the-source"))

    printed = "".join(lab.study.logs("A", 1))
    assert printed.index("attempt 1") < printed.index("first try") < printed.index("attempt 2")
    run = lab.study.runs(candidate="A", seed=1)["run_id"].item()
    assert len(lab.mlflow().list_artifacts(run, "logs")) == 2
    assert "secret" not in "".join(capfd.readouterr())

    lab.study.release(release := tmp_path / "release")
    verify_release(release, None)
    assert (release / "model/ck/best.note").read_text() == NOTE
    assert (release / "environment/requirements.txt").read_text().count("\n") == 1
    assert "weights" in json.loads((release / "configs/locked.json").read_text())["inputs"]
    assert not any(b"secret" in f.read_bytes() for f in release.glob("results/**/*.*"))


def test_a_changed_input_or_command_is_an_edit(lab):
    as_commands(lab).edit(seeds=1).study.run()
    (lab.folder / "weights/w.bin").write_text("other")
    with pytest.raises(Refused, match="inputs: weights changed"):
        lab.study.search()
    with pytest.raises(InputError, match="inputs are not the declared ones"):
        lab.study.evaluate()
    with pytest.raises(Refused, match=r"code: oneread-commands\.json changed"):
        as_commands(lab, keep="ck").study.search()
    shutil.copy(lab.folder / "target/x.txt", lab.folder / "weights")
    with pytest.raises(Refused, match=r"x\.txt, which the held-out target has too"):
        lab.study.search()
    assert lab.study.status().openings == 0


@pytest.mark.parametrize(
    ("task", "kind", "message"),
    [
        ({"metrics": {"loss": r"lost: (\S+)"}}, TaskError, r"(?s)never matched.*\| loss: 9, next"),
        ({"metrics": {"loss": r"loss: (\S+)", "f1": "f1 (.+)"}}, TaskError, "`f1`.*never matched"),
        ({"keep": "model.pt"}, TaskError, r"It wrote ck/best\.note, ck/best\.txt, leftover"),
        ({"train": "absent-program"}, InputError, "cannot start `absent-program`"),
        ({"train": "cat -- notes.txt"}, TaskError, r"(?s)exit code 1.*lacks notes\.txt.*`code:`"),
        ({"train": "echo {config.los}"}, InputError, "Did you mean `loss`"),
        ({"evaluate": "true {root} {metrics}"}, TaskError, "did not write its `{metrics}`"),
        ({"evaluate": "cp train.sh {metrics}"}, TaskError, "no JSON object"),
    ],
)
def test_a_command_that_does_not_fit_is_explained(lab, task, kind, message):
    (lab.folder / "notes.txt").write_text("not in the snapshot")
    with pytest.raises(kind, match=message):
        as_commands(lab, **task).study.try_cell()


def test_a_timeout_ends_an_attempt_with_all_of_its_children(lab, tmp_path):
    script = f"setsid sleep 600 & echo $! > {tmp_path}/pid; echo started; sleep 600"
    as_commands(lab, train=["sh", "-c", script]).edit(timeout="1s")
    with pytest.raises(TaskError, match="past its timeout of 1 s"):
        lab.study.try_cell()
    assert is_gone((tmp_path / "pid").read_text())


LOGGER = """
import mlflow
from mlflow import MlflowClient
mlflow.set_tracking_uri("./mlruns")
mlflow.set_experiment("mine")
with mlflow.start_run(run_name="mine"):
    mlflow.log_params({"loss": 0.033, "version": mlflow.__version__})
    mlflow.log_text("hello", "model/notes.txt")
    with mlflow.start_run(nested=True):
        mlflow.log_metric("inner", 1)
client = MlflowClient("file:./elsewhere")  # as Lightning's logger does it
run = client.create_run(client.create_experiment("other")).info.run_id
for step, value in enumerate([5, 4]):
    client.log_metric(run, "loss", value, step=step)
client.set_terminated(run)
"""


def test_a_script_with_an_older_mlflow_lands_in_its_cells_run(lab, capsys):
    (lab.folder / "logger.py").write_text(LOGGER)
    task = {"train": "python logger.py", "evaluate": "python logger.py {root}"}
    lab.edit(
        task=task, python=python_3_9(with_mlflow_2=True), candidates={"A": {"loss": 1}}, seeds=1
    )
    stderr = lab.edit(score={"weights": {"loss": 1}}).cli("search").stderr
    assert "logged the param `loss` as 0.033, and its config says 1" in stderr
    (run,) = lab.mlflow_runs()
    assert (run.data.metrics, run.data.params["version"][:2]) == ({"loss": 4}, "2.")
    assert "logged-model/notes.txt" in lab.state.accepted()[0].files
    nested = f"tags.`mlflow.parentRunId` = '{run.info.run_id}'"
    (inner,) = lab.mlflow().search_runs([run.info.experiment_id], nested)
    assert inner.data.metrics == {"inner": 1}


def test_a_module_runs_in_python_3_9_without_oneread(lab, tmp_path):
    lab.edit(python=str(bare_python(tmp_path / "env", python_3_9()).parents[1]))
    assert lab.study.run(evaluate=True).target == {"error": 2, "rows": 9}
    with lab.study.session() as session:
        assert session.registry.ledger.text(lab.state.result.environment).startswith("# Python 3.9")
    assert lab.study.predict([1, 2]) == ["A 0 1.0"] * 2
    with pytest.raises(InputError, match="which is no interpreter"):
        lab.edit(python="absent/python").study.check()


@pytest.mark.parametrize("as_command", [False, True])
def test_try_opens_the_debugger_and_leaves_no_record(lab, as_command):
    shutil.rmtree(lab.folder / ".oneread")
    failing = "def fail():\n    secret = 6 * 7\n    return 1 / 0\n"
    if as_command:
        (lab.folder / "failing.py").write_text(f"{failing}fail()")
        as_commands(lab, train="python failing.py").edit(python=sys.executable)
    else:
        lab.redefine(f"{failing}def train(trial): fail()")
    before = {file: file.stat().st_atime_ns for file in (lab.folder / "target").iterdir()}
    process = lab.start("try", "--pdb", "--candidate", "B", "--seed", 3)
    _, stderr = process.communicate("p secret\nq\n", timeout=120)
    assert (process.returncode, "(Pdb) 42" in stderr) == (1, True), stderr
    assert {file: file.stat().st_atime_ns for file in before} == before
    assert not (lab.folder / ".oneread/oneread.db").exists()


REGISTERING = """
import mlflow
mlflow.log_metric("gradient", float("nan"))
mlflow.log_metric("loss", 1)
assert mlflow.get_run(mlflow.active_run().info.run_id).data.metrics["loss"] == 1
mlflow.log_text("flavors: {}", "m/MLmodel")  # these two are `log_model`, which needs NumPy
mlflow.register_model(f"runs:/{mlflow.active_run().info.run_id}/m", "mine")
mlflow.MlflowClient().set_registered_model_alias("mine", "best", 1)
"""


def test_a_model_that_an_older_mlflow_cannot_register_costs_no_cell(lab):
    old_python = python_3_9(with_mlflow_2=True)
    (lab.folder / "logger.py").write_text(REGISTERING)
    task = {"train": "python logger.py", "evaluate": "echo rows 1 {root}"}
    lab.edit(task=task | {"metrics": {"rows": r"rows (\d)"}}, python=old_python, seeds=1)
    lab.edit(candidates={"A": {}}, score={"weights": {"loss": 1}})
    assert "was not registered as `mine`" in lab.cli("search").stderr
    assert "m/MLmodel" in lab.state.accepted()[0].files
