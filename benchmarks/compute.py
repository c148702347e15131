"""Training at the `paper` size against the machine's matmul rate, and two workers against one."""

import tempfile
import time
from pathlib import Path

import torch
import yaml
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.measuring import oneread
from oneread import InvalidRun, Trial, training
from oneread.training import simulator

STEPS = 6


def matmul_rate():
    a, best = torch.rand(1024, 1024), 0
    for _ in range(10):
        started = time.perf_counter()
        a @ a
        best = max(best, 2 * 1024**3 / (time.perf_counter() - started))
    return best


def steps(folder, data, reading):
    """`reading()` at the end of each of the first pretraining steps of a real cell."""
    marks = []

    def after_step(*_):
        marks.append(reading())
        if len(marks) == STEPS:
            raise InvalidRun

    config = training.resolve({"profile": "paper"}, data)
    files = sorted((folder / "source").iterdir())
    with register_optimizer_step_post_hook(after_step), tempfile.TemporaryDirectory() as out:
        places = {"files": files, "root": folder / "source", "out": Path(out), "scratch": Path(out)}
        try:
            training.train(Trial(**places, data=data, candidate="M01", seed=0, config=config))
        except InvalidRun:
            return (marks[-1] - marks[1]) / (STEPS - 2)
    raise AssertionError("the cell ended early")


def main(folder):
    torch.set_num_threads(1)
    data = simulator.write(folder)
    with FlopCounterMode(display=False) as counter:
        flops = steps(folder, data, counter.get_total_flops)
    rate, peak = flops / steps(folder, data, time.perf_counter), matmul_rate()
    print(
        f"a `paper` step: {rate / 1e9:.0f} GFLOP/s, {rate / peak:.0%} of matmul's {peak / 1e9:.0f}",
        flush=True,
    )

    study = {
        "name": "bench",
        "task": "forecast",
        "source": "source",
        "target": "target",
        "data": data,
    }
    (folder / "study.yaml").write_text(yaml.safe_dump(study | {"seeds": 1, "gate_seeds": 0}))
    one, two = (
        oneread(folder, "search", "--workers", n, "--workspace", f"w{n}").seconds for n in (1, 2)
    )
    print(
        f"20 cells, start-up included: one worker {one:.0f} s, two {two:.0f} s, {one / two:.2f} "
        "times"
    )
