"""The script in docs/clusters.md, on a real Slurm. `make slurm` runs this."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support import slurm
from tests.support.lab import ROOT, Lab, until

pytestmark = pytest.mark.slurm

SCRIPT = """
import json, os, sys, time
from pathlib import Path

command, candidate, seed, folder, scratch, metrics, data = sys.argv[1:]
notes, checkpoint = Path(os.environ["SCRIPTED_FOLDER"]), Path(scratch, "checkpoint")
if command == "train":
    seen = {name: os.environ.get(name) for name in
        ("SLURM_JOB_ID", "SLURM_JOB_GPUS", "SLURM_CPUS_PER_TASK",
         "OMP_NUM_THREADS", "CUDA_VISIBLE_DEVICES")}
    seen |= {"cell": f"{candidate} {seed}", "resumed": checkpoint.exists()}
    checkpoint.touch()
    with (notes / "calls").open("a") as calls:
        calls.write(f"train {json.dumps(seen)}\\n")
    while (notes / "wait").exists():
        time.sleep(0.1)
    Path(folder, "weights.txt").write_text(str({"A": 1, "B": 2}[candidate] + int(seed) / 10))
Path(metrics).write_text(json.dumps({"loss": float(Path(folder, "weights.txt").read_text())}))
"""
SETTINGS = {
    "task": {
        "train": "python task.py train {candidate} {seed} {out} {scratch} {metrics} {root}",
        "evaluate": "python task.py evaluate {candidate} {seed} {model} {scratch} {metrics} {root}",
    },
    "score": {"weights": {"loss": 1}},
    "resources": {"cpus": 4, "gpus": 1},
}


def trained(lab):
    return [json.loads(call.removeprefix("train ")) for call in lab.calls("train")]


def test_a_search_of_commands_gets_its_resources_and_outlives_a_cancelled_job(server, tmp_path):
    local, lab = (
        Lab(tmp_path / "local", **SETTINGS),
        Lab(tmp_path / "study", server.url, **SETTINGS),
    )
    for each in (local, lab):
        (each.folder / "task.py").write_text(SCRIPT)
    local.study.search(workers=1, device="cpu")
    expected = local.study.ranking()
    (lab.folder / "wait").touch()
    (recipe,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/clusters.md").read_text(), re.DOTALL
    )
    os.environ.update(
        ONEREAD_WORKSPACE=server.url,
        SCRIPTED_FOLDER=str(lab.folder),
        DASK_JOBQUEUE__SLURM__INTERFACE="lo",
        DASK_JOBQUEUE__SLURM__SCHEDULER_OPTIONS="{'dashboard_address': '127.0.0.1:0'}",
    )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)  # munged insists on it
        with (
            slurm.one_node(Path(folder)),
            subprocess.Popen([sys.executable, "-c", recipe], cwd=lab.folder) as search,
        ):
            try:
                until(lambda: len(trained(lab)) == 2 or search.poll() is not None)
                cancelled, other = trained(lab)
                subprocess.run(["scancel", cancelled["SLURM_JOB_ID"]], check=True)
                until(
                    lambda: slurm.output("squeue", "-ho", "%i").split() == [other["SLURM_JOB_ID"]]
                )
                (lab.folder / "wait").unlink()
                assert search.wait(300) == 0
            finally:
                search.kill()
    calls = trained(lab)
    assert {cancelled["CUDA_VISIBLE_DEVICES"], other["CUDA_VISIBLE_DEVICES"]} == {"0", "1"}
    assert {(call["SLURM_CPUS_PER_TASK"], call["OMP_NUM_THREADS"]) for call in calls} == {
        ("4", "4")
    }
    assert all(call["CUDA_VISIBLE_DEVICES"] == call["SLURM_JOB_GPUS"] for call in calls)
    assert len(calls) == 6 + 1
    assert [(call["cell"], call["SLURM_JOB_ID"]) for call in calls if call["resumed"]] == [
        (cancelled["cell"], other["SLURM_JOB_ID"])
    ]
    assert lab.study.ranking().equals(expected)
    assert {result.device for result in lab.state.accepted()} == {"cuda:0"}
    lab.study.lock()
    assert lab.study.evaluate(device="cpu").target == {"loss": 1.0}
    lab.study.verify()
