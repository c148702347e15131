"""A scripted study in a folder, and ways to drive it."""

import contextlib
import copy
import functools
import io
import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import psutil
import pytest
import yaml

from oneread import Study
from oneread.cli import main

TASK = Path(__file__).with_name("scripted.py")
ROOT = Path(__file__).parents[2]
TWO = {"A": {"loss": 1.0}, "B": {"loss": 2.0}}
FEW_SEEDS = {"discovery": 2, "confirm": 3, "step": 1, "max": 5}
# A leads after an even number of seeds, and B after an odd number.
SEESAW = {"A": {"loss": [0, 0, 9, -18, 36, -72]}, "B": {"loss": [1, 1, 1, 1, 1, 1]}}
everywhere = pytest.mark.parametrize("backend", ["embedded", "served", "stack"], indirect=True)
embedded = pytest.mark.parametrize("backend", ["embedded"], indirect=True)


class Lab:
    def __init__(self, folder, workspace=None, **settings):
        self.folder, self.workspace = folder, workspace
        # Unique, since a server's workspace is shared by many tests.
        self.name = f"s{secrets.token_hex(4)}"
        for side, files in [("source", ["a", "b"]), ("target", ["x", "y", "z"])]:
            (folder / side).mkdir(parents=True)
            for n, name in enumerate(files, 2):
                words = [secrets.token_hex(8) for _ in range(n)]
                (folder / side / f"{name}.txt").write_text("\n".join(words) + "\n")
        shutil.copy(TASK, folder / "task.py")
        self.settings = {
            "name": self.name,
            "task": "task.py",
            "source": "source/*.txt",
            "target": "target",
            "candidates": TWO,
            "score": {"weights": {"loss": 1}, "penalties": {"flag": 3}},
            "seeds": FEW_SEEDS,
        }
        self.edit(**settings)

    def edit(self, **settings):
        self.settings |= settings
        self.name = self.settings["name"]
        (self.folder / "study.yaml").write_text(yaml.safe_dump(self.settings, sort_keys=False))
        return self

    def copy(self, folder):
        """With its workspace, if that is in its folder."""
        made = copy.copy(self)
        made.folder, made.settings = shutil.copytree(self.folder, folder), dict(self.settings)
        return made

    def redefine(self, source):
        """Add to the task. `_train` and `_evaluate` are the scripted functions."""
        with (self.folder / "task.py").open("a") as file:
            file.write(f"\n_train, _evaluate = train, evaluate\n{source}\n")
        return self

    @property
    def study(self):
        os.environ["SCRIPTED_FOLDER"] = str(self.folder)
        return Study.open(self.folder, self.workspace, quiet=True)

    @property
    def state(self):
        with self.study.session() as session:
            return session.state()

    @property
    def kinds(self):
        return list(self.study.ledger()["kind"])

    @property
    def receipt(self):
        return self.folder / f"{self.name}.lock.json"

    def calls(self, word):
        log = self.folder / "calls"
        return (
            [c for c in log.read_text().splitlines() if c.startswith(word)] if log.exists() else []
        )

    def mlflow(self, plain=False):
        from mlflow import MlflowClient

        uri = self.study.status().tracking_uri
        uri = uri.removeprefix("oneread+") if plain else uri
        return MlflowClient(uri, uri)

    def mlflow_runs(self, kind="cell"):
        experiment = [str(self.state.experiment)]
        return self.mlflow().search_runs(experiment, f"tags.`oneread.kind` = '{kind}'")

    def _variables(self):
        return {"ONEREAD_WORKSPACE": str(self.workspace or ""), "SCRIPTED_FOLDER": str(self.folder)}

    def start(self, *arguments, **environment):
        return start(self.folder, *arguments, **environment | self._variables())

    def cli(self, *arguments, code=0, **environment):
        return cli(self.folder, *arguments, code=code, **environment | self._variables())

    def json(self, *arguments):
        return json.loads(self.cli(*arguments, "--json").stdout)


def start(folder, *arguments, **environment):
    return subprocess.Popen(
        [sys.executable, "-m", "oneread", *map(str, arguments)],
        cwd=folder,
        env=os.environ | environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def finish(process, code=0):
    try:
        stdout, stderr = process.communicate(timeout=500)
    finally:
        process.kill()
    assert code is None or process.returncode == code, stderr
    assert "oneread/cli" not in stderr, stderr  # an expected error has no traceback of ours
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def cli(folder, *arguments, code=0, **environment):
    """Run a command in this process, which spares the imports. `start` gives it one of its own."""
    out, errors = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with (
        contextlib.chdir(folder),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(errors),
        mock.patch.dict(os.environ, environment),
        mock.patch.multiple(sys, argv=["oneread", *map(str, arguments)], stdin=io.StringIO()),
        mock.patch("signal.signal"),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    stdout, stderr = (stream.buffer.getvalue().decode() for stream in (out, errors))
    assert code is None or ended.value.code == code, stderr
    return subprocess.CompletedProcess(arguments, ended.value.code, stdout, stderr)


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.1)
    return value


def need(thing, what):
    """Skip a test for want of something, except in CI."""
    if not thing:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return thing


@functools.cache
def find_program(name, *arguments, also=()):
    """The first `name` on PATH, or in the folders `also`, that really runs with these arguments.
    A file of that name may be only a stand-in, as pyenv's shims and Ubuntu's `chromium` are."""
    for folder in (*os.get_exec_path(), *also):
        if path := shutil.which(name, path=folder):
            try:
                command = [path, *(arguments or ["--version"])]
                subprocess.run(command, input=b"", capture_output=True, timeout=120, check=True)
            except (OSError, subprocess.SubprocessError):
                continue
            return path
    return None


def program(name, *arguments, also=(), what=None):
    """As `find_program`, for a test that cannot do without it."""
    return need(find_program(name, *arguments, also=also), what or f"a `{name}` that runs")


def python_3_9(with_mlflow_2=False):
    """The interpreter itself, where PATH has a link or a shim."""
    check, what = "import sys; assert sys.version_info[:2] == (3, 9)", "Python 3.9"
    if with_mlflow_2:
        check += "; import mlflow; assert mlflow.__version__.startswith('2.')"
        what += " with MLflow 2"
    found = program("python3.9", "-c", check, what=what)
    own_path = [found, "-c", "import sys; print(sys.executable)"]
    python = Path(subprocess.check_output(own_path, text=True).strip())
    return str(python if (python.parents[1] / "pyvenv.cfg").exists() else python.resolve())


def shared_data(name):
    return Path(need(os.environ.get("ONEREAD_TEST_DATA"), "ONEREAD_TEST_DATA")) / name


def bare_python(folder, base=sys.executable):
    """A new interpreter that has no package at all."""
    subprocess.run([base, "-m", "venv", "--without-pip", folder], check=True)
    return folder / "bin/python"


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == "zombie"
    except psutil.NoSuchProcess:
        return True
