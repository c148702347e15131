import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch

from oneread import training
from oneread.reporting.views.identities import DECLARED
from oneread.task import Dataset, InputError, Refused
from oneread.training.adapters import ADAPTERS
from oneread.training.baselines import adapter_script
from oneread.training.baselines.official import in_time_order
from tests.support.lab import program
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
LONG_LIVED = """
import json, os, sys
import numpy as np

stage, data, model, out = sys.argv[1:5]
fault = os.environ.get("FAULT")
for turn, _ in enumerate(sys.stdin):
    values = np.load(f"{data}/inputs.npz")["values"]
    if fault == "crash" and turn == 1:
        sys.exit(f"cannot use {values[0]}")
    if fault == "quit" and turn == 1:
        sys.exit()
    with open(os.environ["CALLS"], "a") as calls:
        call = {"pid": os.getpid(), "files": sorted(os.listdir(data))}
        print(json.dumps(call | {"current": values[..., 0].tolist()}), file=calls)
    if fault != "stale" or turn == 0:
        np.save(out, values[:, -1:].repeat(2, 1))
    print("chatter " * 20_000 * (turn == 0), file=sys.stderr)
    print("chatter\\n" * 20_000 * (turn == 0), "100% ", end="")
    print("oneread: answered")
"""
# A repository of our own, laid out as the SimMTM adapter expects. Its network forecasts the last
# reading plus one offset per step, which pretraining draws at random and fine-tuning loads.
PUBLISHED = {
    "run.py": """
import argparse, torch
from exp.exp_simmtm import Exp_SimMTM

torch.manual_seed(1)
parser = argparse.ArgumentParser()
for name in ("seq_len", "pred_len", "batch_size", "train_epochs"):
    parser.add_argument("--" + name, type=int)
for name in ("task_name", "data"):
    parser.add_argument("--" + name)
experiment = Exp_SimMTM(parser.parse_known_args()[0])
experiment.train()
experiment.test()
""",
    "exp/exp_simmtm.py": """
import torch
from data_provider.data_factory import data_dict
from models.SimMTM import Model

class Exp_SimMTM:
    def __init__(self, args):
        self.args, self.model = args, Model(args)

    def train(self):
        size = [self.args.seq_len, 0, self.args.pred_len]
        self.args.sizes = [
            len(data_dict[self.args.data](flag=flag, size=size, freq="h"))
            for flag in ("train", "val", "test")
        ]
        if self.args.task_name == "pretrain":
            torch.save(torch.rand(self.args.pred_len, 1) * self.args.train_epochs, "offset.pt")
        else:
            self.model.offset.data = torch.load("offset.pt")

    def test(self):
        raise RuntimeError("there is no test split")
""",
    "models/SimMTM.py": """
import torch

class Model(torch.nn.Module):
    def __init__(self, args):
        super().__init__()
        self.offset = torch.nn.Parameter(torch.zeros(args.pred_len, 1))

    def forward(self, values, calendar):
        return values[:, -1:] + self.offset
""",
    "data_provider/data_factory.py": "from data_provider.data_loader import Hourly\ndata_dict = {}",
    "data_provider/data_loader.py": "import a_package_that_is_not_installed",
}


def git(folder, *arguments):
    settings = ["user.name=Test", "user.email=test@example.invalid", "commit.gpgsign=false"]
    command = [
        program("git"),
        *(part for setting in settings for part in ("-c", setting)),
        *arguments,
    ]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    published = {f"SimMTM_Forecasting/{name}": text for name, text in PUBLISHED.items()}
    scripts = {"run.py": SCRIPT, "serve.py": LONG_LIVED, **published}
    folder = logs.write(tmp_path / "their code", scripts)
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
def long_lived(checkout):
    command = [sys.executable, "serve.py", "{stage}", "{data}", "{model}", "{out}"]
    return {**checkout[1], "command": command, "long_lived": True}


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


def test_one_process_answers_each_window_before_it_sees_its_future(
    short, long_lived, tmp_path, monkeypatch
):
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    model = tmp_path / "model"
    metrics, facts = logs.train(short, model, long_lived), training.check(Dataset(**short)).facts
    assert metrics["clean_rmse"] == pytest.approx(facts["references"]["persistence"])

    (tmp_path / "calls").unlink()
    # Each reading is its row's number, so what the process was shown can be read back.
    ramps = [logs.recording(n, n).assign(current=100 * n + np.arange(n)) for n in (20, 30)]
    target = logs.files(logs.write(tmp_path / "target", ramps), DATA)
    scored = logs.evaluate(target, model, tmp_path / "out", long_lived)
    assert (scored["rmse"], scored["windows"]) == (scored["persistence_rmse"], 17 + 27)
    current = json.loads((model / "normalizer.json").read_text())["sensors"][0]
    calls = [json.loads(line) for line in (tmp_path / "calls").read_text().splitlines()]
    [pid] = {call["pid"] for call in calls}
    assert len(calls) == 27
    shown = set()
    for call in calls:
        assert call["files"] == ["inputs.npz", "normalizer.json", "task.json"]
        rows = np.round(np.array(call["current"]) * current["sd"] + current["mean"])
        shown |= set(rows.ravel())
        assert shown.isdisjoint((rows[:, -1:] + DATA["horizons"]).ravel())
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
    assert list(temporary.iterdir()) == []

    for fault, message in [
        ("crash", "(?s)status 1.*output is withheld"),
        ("quit", "ended before it had answered"),
        ("stale", "left no array"),
    ]:
        monkeypatch.setenv("FAULT", fault)
        with pytest.raises(InputError, match=message) as raised:
            logs.evaluate(target, model, tmp_path / fault, long_lived)
        assert "cannot use" not in str(raised.value)
        assert list(temporary.iterdir()) == []


@pytest.mark.parametrize("seed", range(5))
def test_time_order_has_every_window_once_and_none_with_a_later_one(seed):
    rng = np.random.default_rng(seed)
    sessions = rng.choice([1, 7, 300])
    owners = np.repeat(np.arange(sessions), rng.integers(1, 9, sessions))
    batches = list(in_time_order(owners))
    assert all(len(set(owners[batch])) == len(batch) <= 256 for batch in batches)
    order = np.concatenate(batches)
    by_session = order[np.argsort(owners[order], kind="stable")]
    assert by_session.tolist() == list(range(len(owners)))


def test_an_adapter_trains_with_the_checkouts_script_and_forecasts_with_its_network(
    source, checkout, tmp_path
):
    data = {**DATA, "horizons": [1, 3]}
    config = {key: checkout[1][key] for key in ("model", "checkout")}
    config |= {"adapter": "simmtm", "python": sys.executable}
    config |= {"options": {"batch_size": 5, "pretrain": {"train_epochs": 20}}}
    with pytest.raises(Refused, match=f"declares {ADAPTERS['simmtm'].commit}"):
        logs.train({**source, "data": data}, tmp_path / "unpinned", config)

    config["commit"] = checkout[1]["commit"]
    metrics = logs.train({**source, "data": data}, model := tmp_path / "model", config, 3)
    offsets = 20 * torch.rand(3, generator=torch.Generator().manual_seed(3))
    assert np.load(model / "official/weights.npz")["offset"].ravel().tolist() == offsets.tolist()
    facts = training.check(Dataset(**{**source, "data": data})).facts
    sizes = [facts["splits"][name]["windows"] for name in ("train", "val")]
    assert json.loads((model / "official/arguments.json").read_text())["sizes"] == [*sizes, 5]
    # The offsets dwarf the readings' changes, so the error shows which steps were taken.
    expected = offsets[[0, 2]].square().mean().sqrt()
    assert metrics["clean_rmse"] == pytest.approx(float(expected), rel=0.1)
    assert "simmtm adapter" in training.identity(config, data)["architecture"]


def test_an_adapters_runs_share_their_sizes_and_fit_the_study():
    options = {"d_model": 8, "train_epochs": 3, "pretrain": {"mask_rate": 0.3}}
    sizes = {"context": 8, "horizon": 4, "sensors": 3, "windows": 10}
    first, second = map(set, ADAPTERS["simmtm"].runs(options, **sizes))
    assert {"--d_model=8", "--seq_len=8", "--pred_len=4", "--batch_size=10"} <= first & second
    assert {"--task_name=pretrain", "--train_epochs=50", "--mask_rate=0.3"} <= first - second
    assert {"--task_name=finetune", "--train_epochs=3"} <= second - first
    for context, length in [(30, 1), (31, 2), (52, 2), (53, 3)]:
        assert f"--lm={length}" in ADAPTERS["simmtm"].runs({}, **sizes | {"context": context})[0]
    [only] = ADAPTERS["patchtst"].runs({}, **sizes)
    assert {"--patch_len=8", "--enc_in=3", "--model=PatchTST"} <= set(only)


def test_an_adapter_fills_a_context_from_itself_alone(tmp_path):
    nan = np.nan
    rows = np.array([[nan, nan], [1, nan], [nan, nan], [nan, 7], [3, nan]], np.float32)
    np.savez(tmp_path / "train.npz", sensors=rows, starts=[0])
    past, future, *calendars = adapter_script.Split(tmp_path / "train.npz", 3, 2)[0]
    assert (past.tolist(), future.tolist()) == ([[1, 0]] * 3, [[1, 7], [3, 7]])
    assert [calendar.shape for calendar in calendars] == [(3, 0), (2, 0)]
    assert adapter_script.fill_gaps(rows[None, :3]).tolist() == [past.tolist()]
