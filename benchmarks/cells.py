"""What a fresh start, a command and isolation each add to a cell, without the registry."""

import json
import os
import statistics
import subprocess
import sys
import time

from oneread.platform import snapshot
from oneread.platform.commands import Commands
from oneread.platform.fileset import FileSet
from oneread.protocol.declaration import Cell
from oneread.protocol.outcome import Slot
from oneread.runtime.jobs import Train
from oneread.runtime.pool import Pool
from oneread.runtime.worker_setup import Setup

REPEATS = 30
TORCH = """
import torch
def train(trial):
    net = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1))
    optimizer = torch.optim.AdamW(net.parameters())
    for _ in range(50):
        optimizer.zero_grad()
        (loss := net(torch.randn(32, 64)).square().mean()).backward()
        optimizer.step()
    return {"loss": loss.item()}
evaluate = train
"""
IN_ONE_PROCESS = f"""
import statistics, time, task
seconds = []
for _ in range({REPEATS} + 2):
    started = time.perf_counter()
    task.train(None)
    seconds.append(time.perf_counter() - started)
print(statistics.median(seconds[2:]))
"""


def median_seconds(call):
    seconds = []
    for number in range(REPEATS + 2):
        started = time.perf_counter()
        call(number)
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds[2:])


def cell_seconds(folder, task, isolation, config=None):
    os.environ["ONEREAD_ISOLATION"] = isolation
    source = FileSet(folder, ["source.txt"])
    setup = Setup(
        snapshot.take(task, [], folder),
        folder,
        source=source,
        source_digests=source.inventory().files,
        forbidden=[str(folder / "target.txt")],
        python=sys.executable,
    )
    with Pool(setup) as pool:

        def train(seed):
            cell = Cell(group="search", candidate="c", seed=seed, inputs="")
            slot = Slot(experiment=0, run_id=str(seed))
            outcome = pool.run(Train(cell, json.dumps({"config": config or {}}), None, slot, None))
            if (outcome.isolation == "kernel") == (isolation == "python"):
                sys.exit(f"This kernel cannot isolate by {isolation}.")

        return median_seconds(train)


def main(folder):
    os.environ["OMP_NUM_THREADS"] = "1"
    for name in ("source.txt", "target.txt"):
        (folder / name).write_text(name)
    (folder / "task.py").write_text(TORCH)
    (folder / "script.py").write_text("print('loss 1')")
    script = [sys.executable, "script.py"]
    commands = Commands(train=script, evaluate="true {root}", metrics={"loss": r"loss (\S+)"})
    alone = {
        "a torch cell": float(
            subprocess.check_output([sys.executable, "-c", IN_ONE_PROCESS], cwd=folder)
        ),
        "a Python command": median_seconds(lambda _: subprocess.check_output(script, cwd=folder)),
    }
    for what, task in [("a torch cell", "task.py"), ("a Python command", commands)]:
        line = f"{what}: {alone[what] * 1e3:.0f} ms by itself"
        for isolation in ("python", "namespace", "landlock"):
            added = cell_seconds(folder, task, isolation) - alone[what]
            line += f"; {added * 1e3:+.0f} ms with {isolation} isolation"
        print(line, flush=True)
