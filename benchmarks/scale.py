"""Cost per cell, `rank`, `verify` and queries at 1,000 and 10,000 cells."""

import subprocess
import sys
import time

from benchmarks.cells import cell_seconds
from benchmarks.measuring import oneread, write_study
from oneread import Study

TRAIN = 'return {f"m{n}": (trial.config["c"] * 7919 + trial.seed * n) % 1009 for n in range(30)}'


def seconds(call):
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def queries(study, where):
    import mlflow

    mlflow.set_tracking_uri(study.status().tracking_uri)
    cells = "tags.`oneread.kind` = 'cell'"
    ours = seconds(study.runs)
    stock = seconds(lambda: mlflow.search_runs(["1"], cells))
    print(
        f"{where}: runs() {ours:.2f} s, search_runs {stock:.1f} s, {stock / ours:.1f} times",
        flush=True,
    )


def main(folder):
    for cells in (1_000, 10_000):
        home = write_study(folder / str(cells), TRAIN, cells // 4, 4)
        # A result is recorded while the next cell runs, so the difference is time, not work.
        search = oneread(home, "search", "--workers", 1).seconds / cells * 1e3
        start = cell_seconds(home, "task.py", "namespace", {"c": 0}) * 1e3
        rank, verify = (oneread(home, verb).seconds for verb in ("rank", "verify"))
        print(
            f"{cells:,} cells: {search:.1f} ms a cell, of which a fresh, isolated cell takes "
            f"{start:.1f} and the platform adds {search - start:.1f}; rank {rank:.1f} s, verify "
            f"{verify:.1f} s",
            flush=True,
        )
    queries(Study.open(home), "embedded")
    command = [sys.executable, "-m", "oneread", "serve", "--port", "0"]
    with subprocess.Popen(
        command, cwd=home, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as server:
        try:
            queries(Study.open(home, server.stdout.readline().decode().strip()), "over HTTP")
        finally:
            server.terminate()
