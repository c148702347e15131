"""What the tests and the scripts that write their golden files and fixtures have in common."""

import contextlib
import json
import os
import shutil
import tarfile
from pathlib import Path
from unittest import mock

import yaml

from oneread import Study

GOLDEN = Path(__file__).with_name("golden")
FIXTURES = Path(__file__).parents[1] / "fixtures"
INTERFACE = Path(__file__).parents[1] / "cli/interface.txt"
IDENTITY_FIELDS = (
    *("dataset", "split", "objective", "loss_weights", "architecture", "parameter_sharing"),
    *("optimizer", "learning_rate", "batch_size", "precision", "epoch", "inference_interface"),
    *("planner", "evaluation_seed", "episodes"),
)


def read_golden(name):
    return json.loads((GOLDEN / f"{name}.json").read_text(encoding="utf-8"))


@contextlib.contextmanager
def fixture_identity():
    """Act as the user `fixture` on the host `fixture-host`."""
    with (
        mock.patch.dict(os.environ, LOGNAME="fixture"),
        mock.patch("socket.gethostname", return_value="fixture-host"),
    ):
        yield


def write_study(folder, **changes):
    """Write a study of task.py. Its data depends only on the folder's name."""
    for side, names in [("source", "ab"), ("target", "xyz")]:
        (folder / side).mkdir(parents=True)
        for count, name in enumerate(names, 2):
            words = [f"{folder.name}-{name}{n}\n" for n in range(count)]
            (folder / side / f"{name}.txt").write_text("".join(words))
    shutil.copy(Path(__file__).with_name("task.py"), folder)
    settings = {
        "name": folder.name,
        "task": "task.py",
        "source": "source",
        "target": "target",
        "candidates": {"A": {"loss": 1.0}, "B": {"loss": 2.0, "pause_on": 1}},
        "score": {"weights": {"loss": 1}, "penalties": {"flag": 3}},
        "seeds": {"discovery": 2, "confirm": 3, "step": 1, "max": 5},
        "gate_seeds": 1,
        "licences": dict.fromkeys(["code", "model", "source", "target"], "CC0"),
        "identity": dict.fromkeys(IDENTITY_FIELDS, "n/a"),
    }
    (folder / "study.yaml").write_text(yaml.safe_dump(settings | changes, sort_keys=False))
    return folder


def edit_study(folder, **changes):
    file = folder / "study.yaml"
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | changes, sort_keys=False))


def write_comparison(file):
    file.write_text(f"{{name: {file.stem}, from: A, seeds: 2, arms: {{a: {{}}, b: {{loss: 3}}}}}}")
    return file


def open_fixture(name, folder):
    with tarfile.open(FIXTURES / f"{name}-e36bd22.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return Study.open(folder / name, quiet=True)


def result_of(study):
    status = study.status()
    names = ("stage", "winner", "seed", "runs", "openings", "post_selection", "digests")
    return {name: getattr(status, name) for name in (*names, "target", "source_test")}
