"""Devices come from what the user was allotted. A script stands in for `nvidia-smi`."""

import os
import threading

import pytest

from oneread import InputError, reproduce
from oneread.platform.settings import Resources
from oneread.reporting.views import identities
from oneread.runtime.environment import devices, interpreter

FOUR = "".join(f"GPU {n}: A100 (UUID: GPU-{n}f)\n" for n in range(4))
DIVIDED = "GPU 0: A100 (UUID: GPU-0f)\n" + "".join(
    f"  MIG 1g.5gb      Device  {n}: (UUID: MIG-a{n})\n" for n in range(3)
)


@pytest.fixture
def machine(tmp_path):
    def with_gpus(listed, visible=None):
        (program := tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\nprintf '{listed}'\n")
        program.chmod(0o755)
        os.environ["PATH"] = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
        os.environ.pop("CUDA_VISIBLE_DEVICES", None)
        os.environ.update({} if visible is None else {"CUDA_VISIBLE_DEVICES": visible})

    return with_gpus


def seen(device=None, narrow=True, **resources):
    slots = devices.assign(None, device, Resources(**resources), own_torch=False)
    return list(dict.fromkeys(devices.for_task(slot, narrow)[1] for slot in slots))


@pytest.mark.parametrize(
    ("listed", "visible", "expected"),
    [
        (FOUR, None, ["0", "1", "2", "3"]),
        (FOUR, "3, 1", ["3", "1"]),
        (FOUR, "GPU-2f", ["GPU-2f"]),
        (FOUR, "2,-1,3", ["2"]),
        (FOUR, "NoDevFiles", [""]),
        (FOUR, "", [""]),
        (DIVIDED, None, ["MIG-a0", "MIG-a1", "MIG-a2"]),
        (DIVIDED, "MIG-a1,MIG-a2", ["MIG-a1", "MIG-a2"]),
    ],
)
def test_each_worker_gets_one_of_the_allotted_gpus(machine, listed, visible, expected):
    machine(listed, visible)
    assert seen() == expected


def test_a_mig_slice_is_always_the_only_one_that_its_task_sees(machine):
    machine(DIVIDED)
    assert seen("cuda:2", narrow=False) == ["MIG-a2"]


def test_a_device_is_numbered_within_the_allotment(machine, tmp_path):
    machine(FOUR, "3")
    assert seen("cuda:0") == ["3"]
    with pytest.raises(InputError, match="no cuda:1 among the 1 GPU"):
        seen("cuda:1")
    assert interpreter.variables(tmp_path, "", None, home=tmp_path)["CUDA_VISIBLE_DEVICES"] == "3"


def test_jobs_of_different_sizes_never_share_a_gpu_of_a_worker(machine):
    machine(FOUR, "0,1,2")
    pool, given = devices.GpuPool(), []

    def take_two():
        with pool.slot(2) as slot:
            given.append(slot)

    with pool.slot(1) as first:
        with pool.slot(2) as second, pool.slot(0) as third:
            assert (first, second, third) == ("cuda:0", "cuda:1,cuda:2", "cpu")
            (waiting := threading.Thread(target=take_two)).start()
        waiting.join()
    assert given == ["cuda:1,cuda:2"]
    with pytest.raises(InputError, match="no cuda:3"), pool.slot(4):
        pass


NEEDS_GPUS = """
[ "$CUDA_VISIBLE_DEVICES $OMP_NUM_THREADS" = "2,3 2" ] || exit 1
echo weights > "$1/model"; echo loss 1
"""


def test_the_same_resources_hold_from_the_search_to_reproduce(machine, lab, tmp_path):
    machine(FOUR, "2,3")
    (lab.folder / "run.sh").write_text(NEEDS_GPUS)
    task = {"train": "sh run.sh {out}", "evaluate": "sh run.sh {out} {root}"}
    lab.edit(
        task=task | {"metrics": {"loss": r"loss (\d)"}},
        resources={"cpus": 2, "gpus": 2},
        candidates={"A": {}},
        seeds=1,
        score={"weights": {"loss": 1}},
        identity=dict.fromkeys(identities.DECLARED, "n/a"),
        licences=dict.fromkeys(["code", "model", "source", "target"], "MIT"),
    ).study.run(evaluate=True)
    assert "✗ clean environment" in lab.cli("release", "--device", "cpu", code=3).stderr
    released = lab.cli("release", "--out", tmp_path / "release").stdout
    assert "– clean environment (not tested): it ran, but the packages of a task" in released
    assert reproduce(tmp_path / "release", lab.folder / "source").verdict == "identical"
