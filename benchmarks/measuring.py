"""Timing a command, with the peak memory of the largest process in it, and writing studies."""

import contextlib
import subprocess
import sys
import time
from dataclasses import dataclass

import psutil
import yaml


@dataclass
class Cost:
    seconds: float
    megabytes: float


def run(folder, *arguments, watch=False):
    started, peak = time.perf_counter(), 0
    command = [sys.executable, *map(str, arguments)]
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        root = psutil.Process(process.pid)
        while watch and process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [root, *root.children(recursive=True)]
                peak = max(peak, *(member.memory_info().rss for member in family))
            time.sleep(0.05)
        if process.wait():
            sys.exit((folder / "log").read_text())
    return Cost(time.perf_counter() - started, peak / 1e6)


def oneread(folder, *arguments, watch=False):
    return run(folder, "-m", "oneread", *arguments, watch=watch)


def write_study(folder, train, candidates, seeds, **settings):
    """`train` is the body of the task's function."""
    folder.mkdir(exist_ok=True)
    body = "\n".join(f"    {line}" for line in train.strip().splitlines())
    evaluate = "def evaluate(evaluation):\n    return {'files': len(evaluation.files)}\n"
    (folder / "task.py").write_text(f"def train(trial):\n{body}\n{evaluate}")
    (folder / "source.txt").write_text("source")
    (folder / "target.txt").write_text("target")
    study = {"name": "bench", "task": "task.py", "code": ["task.py"], "seeds": seeds}
    study |= {"source": "source.txt", "target": "target.txt", "score": {"weights": {"m0": 1}}}
    study |= {"base": {f"p{n}": n / 7 for n in range(49)}, "grid": {"c": list(range(candidates))}}
    (folder / "study.yaml").write_text(yaml.safe_dump(study | settings))
    return folder
