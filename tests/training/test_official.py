import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

from oneread import training
from oneread.reporting.views.identities import DECLARED
from oneread.task import Dataset, InputError, Refused
from tests.training import logs

DATA = {**logs.DATA, "context": 2, "horizons": [1, 2]}
SCRIPT = """
import json, os, sys
import numpy as np

stage, data, model, out, seed, text = sys.argv[1:]
fault = os.environ.get("FAULT")
open("litter.txt", "w").close()
if stage == "train":
    seen = {"starts": len(np.load(f"{data}/train.npz")["starts"]), "seed": seed, "text": text}
    json.dump(seen | {"files": sorted(os.listdir(data))}, open(f"{model}/seen.json", "w"))
    sys.exit()
inputs = dict(np.load(f"{data}/inputs.npz"))
if fault == "crash":
    sys.exit(f"cannot use {inputs['values'][0]}")
with open(os.environ["CALLS"], "a") as calls:
    call = {"files": sorted(os.listdir(data)), "keys": sorted(inputs), "cwd": os.getcwd()}
    print(json.dumps(call | {"current": inputs["values"][..., 0].tolist()}), file=calls)
os.remove(f"{model}/seen.json")
mean = inputs["values"][:, -1:].repeat(len(json.load(open(f"{data}/task.json"))["horizons"]), 1)
if fault != "silent":
    np.save(out, {"shape": mean[1:], "nan": mean * np.nan}.get(fault, mean))
"""


def git(folder, *arguments):
    settings = ["user.name=Test", "user.email=test@example.invalid", "commit.gpgsign=false"]
    command = ["git", *(part for setting in settings for part in ("-c", setting)), *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    folder = logs.write(tmp_path / "their code", {"run.py": SCRIPT})
    git(folder, "init"), git(folder, "add", "."), git(folder, "commit", "-m", "First")
    monkeypatch.setenv("THEIRS", str(folder))
    monkeypatch.setenv("CALLS", str(tmp_path / "calls"))
    fields = ["{stage}", "{data}", "{model}", "{out}", "{seed}", "; echo $HOME {x}"]
    return folder, {
        "model": "official",
        "checkout": "${THEIRS}",
        "commit": git(folder, "rev-parse", "HEAD")[:10],
        "command": [sys.executable, "run.py", *fields],
    }


@pytest.fixture
def short(source):
    return {**source, "data": DATA}


def test_a_clean_checkout_is_trained_and_scored_without_seeing_a_future(
    short, checkout, tmp_path, monkeypatch
):
    (folder, config), model = checkout, tmp_path / "model"
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    metrics, facts = logs.train(short, model, config, 3), training.check(Dataset(**short)).facts
    assert metrics["clean_rmse"] == pytest.approx(facts["references"]["persistence"])
    assert json.loads((model / "official/seen.json").read_text()) == {
        "starts": facts["splits"]["train"]["windows"],
        "seed": "3",
        "text": "; echo $HOME {x}",
        "files": ["normalizer.json", "task.json", "train.npz", "val.npz"],
    }
    assert training.identity(config, DATA).keys() == set(DECLARED)

    (tmp_path / "calls").unlink()
    ramp = logs.recording(20, 30).assign(current=np.arange(30))
    target = logs.files(logs.write(tmp_path / "target", [ramp]), DATA)
    scored = logs.evaluate(target, model, tmp_path / "out", config)
    assert scored["rmse"] == scored["persistence_rmse"]
    assert (metrics["official"], scored["official"], scored["windows"]) == (1, 1, 27)
    current = json.loads((model / "normalizer.json").read_text())["sensors"][0]
    calls = [json.loads(line) for line in (tmp_path / "calls").read_text().splitlines()]
    assert len(calls) == 4
    for call in calls:
        assert call["files"] == ["inputs.npz", "normalizer.json", "task.json"]
        assert call["keys"] == ["actions", "past_actions", "values"]
        rows = np.round(np.array(call["current"]) * current["sd"] + current["mean"])
        assert not np.isin(rows[:, -1:] + DATA["horizons"], rows).any()
        assert not Path(call["cwd"]).exists()
    assert list(temporary.iterdir()) == []
    assert (model / "official/seen.json").exists()

    monkeypatch.setenv("FAULT", "crash")
    with pytest.raises(InputError, match="output is withheld") as raised:
        logs.evaluate(target, model, tmp_path / "crashed", config)
    assert "cannot use" not in str(raised.value)
    assert list(temporary.iterdir()) == []

    (folder / "run.py").write_text(SCRIPT + "\n")
    with pytest.raises(Refused, match=r"not clean \(run.py\)"):
        logs.evaluate(target, model, tmp_path / "edited", config)


@pytest.mark.parametrize("change", ["untracked", "hidden edit", "later commit"])
def test_any_other_checkout_is_refused(short, checkout, tmp_path, change):
    folder, config = checkout
    if change == "later commit":
        git(folder, "commit", "--allow-empty", "-m", "Second")
    elif change == "untracked":
        (folder / "numpy.py").touch()
    else:
        git(folder, "update-index", "--skip-worktree", "run.py")
        (folder / "run.py").write_text("")
    with pytest.raises(Refused, match="would not be official"):
        logs.train(short, tmp_path / "model", config)


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("FAULT", "crash", "(?s)status 1.*cannot use"),
        ("FAULT", "silent", "left no array"),
        ("FAULT", "shape", "have shape"),
        ("FAULT", "nan", "not finite"),
        ("THEIRS", "", "is not set"),
        ("THEIRS", "no-such-folder", "not a usable git checkout"),
    ],
)
def test_a_fault_is_named(short, checkout, tmp_path, monkeypatch, variable, value, message):
    monkeypatch.setenv(variable, value)
    with pytest.raises(InputError, match=message):
        logs.train(short, tmp_path / "model", checkout[1])
