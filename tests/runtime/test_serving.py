"""`predict` as a command, from the lock's warning to an answer over HTTP."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import psutil
import pytest
import requests

from oneread import InputError, Refused, Study, TaskError
from oneread.platform.commands import Commands
from oneread.runtime import predictions
from tests.support.lab import until
from tests.support.runner import write
from tests.support.services import free_port

FILES = {
    "rows.tsv": "x\tname\n1\ta\n2\tb\n",
    "target/held.tsv": "x\tname\n7\tc\n",
    "fit.py": "import sys, yaml\nopen('scale', 'w').write(sys.argv[1])\nprint('loss', sys.argv[1])",
}
SERVE = """import csv, sys, tqdm
scale = int(open("scale").read())
rows = list(csv.DictReader(open(sys.argv[1]), delimiter="\\t"))
lines = [f"{row['name']},{int(row['x']) * scale}\\n" for row in rows]
open(sys.argv[2], "w").writelines(["name,y\\n", *lines])
"""
TASK = {
    "train": "python fit.py {config.loss} {seed}",
    "evaluate": "echo loss 1 {files}",
    "metrics": {"loss": r"loss (\S+)"},
    "keep": "scale",
}


@contextlib.contextmanager
def served(uri, tracking_uri):
    port = free_port()
    command = ["models", "serve", "-m", uri, "--env-manager", "local", "-h", "127.0.0.1"]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    server = subprocess.Popen(
        [sys.executable, "-m", "mlflow", *command, "-p", str(port)],
        env=os.environ | {"MLFLOW_TRACKING_URI": tracking_uri, "PATH": path},
    )

    def is_up():
        assert server.poll() is None
        with contextlib.suppress(requests.ConnectionError):
            return requests.get(f"http://127.0.0.1:{port}/ping").ok

    try:
        until(is_up, 300)
        yield f"http://127.0.0.1:{port}/invocations"
    finally:
        for process in [*psutil.Process(server.pid).children(recursive=True), server]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.terminate()
        server.wait()


def test_a_command_is_added_after_the_lock_and_answers_through_mlflow(lab, capsys):
    (write(lab.folder, FILES) / "task.py").unlink()
    keys = {"source": "rows.tsv", "target": "target/held.tsv", "score": {"weights": {"loss": 1}}}
    lab.edit(task=TASK, candidates={"A": {"loss": 3}}, seeds=1, **keys)
    study = Study.open(lab.folder)
    study.run()
    assert "cannot be served, as the task has no `predict`" in capsys.readouterr().err
    with pytest.raises(InputError, match="no `predict:` command"):
        study.predict(lab.folder / "rows.tsv")

    write(lab.folder, {"serve.py": SERVE.replace('"scale"', '"rows.tsv"')})
    lab.edit(task=TASK | {"predict": "python serve.py {files} {predictions}"})
    study.run()
    assert "`predict` failed on the source's rows.tsv" in capsys.readouterr().err
    write(lab.folder, {"serve.py": SERVE})
    status = study.run()
    assert "Warning" not in capsys.readouterr().err
    assert (lab.kinds.count("accepted"), lab.kinds.count("amended")) == (1, 2)
    study.verify()

    assert lab.json("predict", ".", "rows.tsv") == [{"name": "a", "y": 3}, {"name": "b", "y": 6}]
    with pytest.raises(Refused, match="part of the held-out target"):
        study.predict(lab.folder / "target")
    version = lab.folder / ".oneread/artifacts" / lab.state.lock.version.location
    lines = (version / "requirements.txt").read_text().splitlines()
    assert [line.partition("==")[0] for line in lines if "==" in line] == ["PyYAML", "tqdm"]
    with served(f"models:/{lab.name}@locked", status.tracking_uri) as address:
        for x in (5, 6):
            answer = requests.post(address, json={"dataframe_records": [{"x": x, "name": "NA"}]})
            assert answer.json() == {"predictions": [{"name": "NA", "y": 3 * x}]}


def test_a_hook_is_added_after_the_lock(locked):
    trained = locked.calls("train")
    with (locked.folder / "task.py").open("a") as file:
        file.write("\ndef predict(prediction):\n    return 'new'\n")
    assert "run `oneread run` before the read" in locked.cli("lock").stderr
    assert locked.study.status().next == "run"
    assert locked.study.run().next == "evaluate"
    assert (locked.study.predict([]), locked.calls("train")) == ("new", trained)


def read(tmp_path, content, rows=None):
    (file := tmp_path / "predictions.csv").write_bytes(content)
    return predictions.read(file, rows)


def test_predictions_come_back_as_they_were_written(tmp_path):
    text = '\ufeffcode,label,n,p\r\n007,NA,1,0.1\r\n12,"a,b",-2,\r\n3,,30,1e-3\r\n'
    expected = {"code": ["007", "12", "3"], "label": ["NA", "a,b", None], "n": [1, -2, 30]}
    pd.testing.assert_frame_equal(
        read(tmp_path, text.encode(), 3), pd.DataFrame(expected | {"p": [0.1, None, 0.001]})
    )


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        (b"0\n1\n1\n", None),
        (b"cat\ndog\ncat\n", None),
        (b"cat\ndog\n", 2),
        (b"cat\n", None),
        (b"[\n1\n]", None),
        (b"", None),
        (b"y\n1,2\n", None),
        (b"y\n\xff\n", None),
    ],
)
def test_predictions_without_a_header_are_refused_and_lose_no_row(tmp_path, content, rows):
    with pytest.raises(TaskError, match="whose first line names the columns"):
        read(tmp_path, content, rows)


def test_a_table_arrives_in_the_format_of_most_source_files():
    assert predictions.table_format(["README.md", "rows.PARQUET"]) == ".parquet"
    assert predictions.table_format(["a.png", "b.png", "labels.csv"]) is None


def test_text_from_a_caller_is_never_taken_for_a_path(tmp_path):
    with pytest.raises(InputError, match="not a str"):
        predictions.as_files(__file__, tmp_path / "input", ".csv")


@pytest.mark.parametrize(
    ("predict", "message"),
    [
        ("run {files}", "the CSV file to write"),
        ("run {predictions}", "its input"),
        ("run {files} {predictions} {inputs.weights}", "no placeholder of `predict`"),
    ],
)
def test_a_predict_command_that_could_not_serve_is_refused(predict, message):
    with pytest.raises(ValueError, match=message):
        Commands(train="run", evaluate="run {root}", predict=predict)
