import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from oneread import training
from oneread.task import InputError
from oneread.training.config import Config, parse_config
from tests.training.logs import CANDIDATES, DATA, REPOSITORY

ADAPTED = {"model": "official", "adapter": "patchtst", "checkout": "a", "python": "b"}


def test_the_candidates_are_m00_to_m19_and_all_differ():
    assert list(CANDIDATES) == [f"M{n:02}" for n in range(20)]
    assert len({parse_config(overrides) for overrides in CANDIDATES.values()}) == 20


@pytest.mark.parametrize("profile", ["cpu", "paper"])
def test_resolving_is_idempotent_and_keeps_the_base(profile):
    base = {"profile": profile, "finetune_steps": 7, "width": 64}
    for overrides in CANDIDATES.values():
        resolved = training.resolve({**base, **overrides}, DATA)
        assert resolved.items() >= base.items()
        assert training.resolve(json.loads(json.dumps(resolved)), DATA) == resolved


@pytest.mark.parametrize(
    ("name", "size"),
    [("M13", (256, 6, 4)), ("M15", (128, 4, 2)), ("M16", (384, 6, 4)), ("M17", (512, 8, 6))],
)
def test_the_paper_profile_has_the_published_sizes(name, size):
    config = parse_config({"profile": "paper", **CANDIDATES[name]})
    assert (config.dim, config.encoder_depth, config.predictor_depth) == size
    assert (config.heads, config.batch, config.lr, config.ema) == (8, 128, 3e-4, 0.996)


@pytest.mark.parametrize(
    ("config", "data", "message"),
    [
        ({"mask_rate": 0.1}, {}, "config: unknown key 'mask_rate'. Did you mean 'mask_ratio'"),
        ({"mask": "blocks"}, {}, "config.mask: .*'block'.*got 'blocks'"),
        ({"profile": "gpu"}, {}, "config.profile: .*'paper'"),
        ({"model": "patchtst"}, {}, "approximation.*Write 'patchtst-like'"),
        ({"model": "SimMTM"}, {}, "approximation.*Write 'simmtm-style'"),
        ({"model": "ridge", "revin": True}, {}, "not an option of ridge"),
        ({"model": "official"}, {}, "needs checkout, commit and command"),
        ({"model": "official", "adapter": "simmtm", "checkout": "a"}, {}, "adapter and python"),
        ({**ADAPTED, "command": ["a"]}, {}, "It has checkout, adapter, python, command"),
        ({**ADAPTED, "options": {"seq_len": 96}}, {}, "seq_len follows from the study"),
        ({**ADAPTED, "options": {"--lradj": 1}}, {}, "without dashes"),
        ({**ADAPTED, "options": {"pretrain": {"lm": 1}}}, {}, "PatchTST is not pretrained"),
        ({"commit": "204c21ef"}, {}, "need `model: official`"),
        ({"model": "official", "checkout": "a", "commit": "main", "command": ["a"]}, {}, "hash"),
        ({"model": "official", "command": "python run.py"}, {}, "config.command: .*list"),
        ({"lr": float("nan")}, {}, "config.lr"),
        ({"width": 30, "heads": 4}, {}, "multiple of heads"),
        ({}, {"horizon": [1]}, "data: unknown key 'horizon'. Did you mean 'horizons'"),
        ({}, {"target": {"renames": {}}}, "data.target: .*Did you mean 'rename'"),
        ({}, {"session": {"row": 9}}, "data.session: .*Did you mean 'rows'"),
        ({}, {"shared": ["curent"]}, "not in sensors. Did you mean 'current'"),
        ({}, {"actions": ["Temp"]}, "listed twice"),
        ({}, {"actions": None}, "'actions' is required"),
        ({}, {"horizons": [4, 1]}, r"write \[1, 4\]"),
        ({}, {"horizons": [1, 10**9]}, "data.horizons: .*10000"),
        ({}, {"split": {"val": 17}}, "data.split.val: 17 is neither"),
        ({}, {"split": {"val": ["a"]}}, "both as shares or both as lists"),
        ({}, {"split": {"val": 0.6, "test": 0.5}}, "nothing to train on"),
        ({}, {"source": {"scale": {"torqe": 2}}}, "Did you mean 'torque'"),
        ({}, {"source": {"preset": "twhs"}}, "data.source.preset: .*'thws'"),
        ({}, {"zone": "Berlin"}, "not a time zone"),
        ({}, {"encoding": "ansi-ish"}, "not an encoding"),
    ],
)
def test_a_bad_setting_is_named(config, data, message):
    with pytest.raises(InputError, match=message):
        training.resolve(config, {**DATA, **data})


def test_the_manual_describes_every_setting():
    manual = (REPOSITORY / "docs/forecast/README.md").read_text()
    assert [key for key in Config.model_fields if f"`{key}`" not in manual] == []


def test_a_renamed_copy_runs_its_light_hooks_without_torch(tmp_path):
    shutil.copytree(Path(training.__file__).parent, tmp_path / "snapshot_1")
    script = """
import sys
from pathlib import Path
import snapshot_1 as task
from snapshot_1 import simulator
from oneread.task import Dataset

data = simulator.write(Path("sim"))
source, target = (
    Dataset(files=sorted(Path("sim", side).iterdir())[:4], root=Path("sim"), data=data, side=side)
    for side in ("source", "target")
)
task.resolve({}, data), task.check(source), task.fingerprints(target), task.resolution(7)
task.identity({}, data), task.gate_arms({}, data)
task.odd_units(source, target), task.draft(source.files[0])
print(sorted(name for name in sys.modules if name.startswith(("torch", "oneread."))))
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    light = ["oneread.errors", "oneread.moved", "oneread.task"]
    assert done.stdout.decode().strip() == str(light), done.stderr
