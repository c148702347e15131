"""How long `--help`, `status` and the server take to start."""

import statistics
import subprocess
import sys
import time

import psutil
import requests

from benchmarks.measuring import oneread, write_study


def main(folder):
    home = write_study(folder, 'return {"m0": trial.config["c"] + trial.seed}', 20, {})
    oneread(home, "run", "--evaluate")
    for command in ("--help", "status"):
        median = statistics.median(oneread(home, command).seconds for _ in range(7))
        print(f"{command}: {median:.2f} s, the median of 7", flush=True)
    started = time.perf_counter()
    command = [sys.executable, "-m", "oneread", "serve", "--port", "0"]
    with subprocess.Popen(
        command, cwd=home, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as server:
        requests.get(f"{server.stdout.readline().decode().strip()}/health").raise_for_status()
        ready, memory = time.perf_counter() - started, psutil.Process(server.pid).memory_info().rss
        server.terminate()
    print(f"serve: answers after {ready:.1f} s, and idles at {memory / 1e6:.0f} MB")
