"""A study's live page at 10,000 cells. The ledger is written directly, and nothing is trained."""

import random
import statistics
import subprocess
import sys
import time

import requests

from oneread.platform import digests
from oneread.platform.inventory import Inventory
from oneread.platform.settings import Score, Seeds
from oneread.protocol import events
from oneread.protocol.declaration import Candidate, Declaration, Files
from oneread.registry.api import leases
from oneread.registry.api.leases import Leases
from oneread.registry.mlflow import runs, view
from oneread.registry.storage import Storage

CANDIDATES, SEEDS, METRICS, SETTINGS, STEPS = 2500, 4, 30, 50, 100
REPEATS = 4


def declare(tx):
    inventory = Inventory(files={"data": digests.of_bytes("")}, sizes={"data": 0})
    tx.keep(inventory.model_dump_json())
    files = Files.of(inventory)
    sealed = events.Sealed(name=None, target=files, sessions=None, size=0, cipher="", recipient="")
    base = {f"p{n}": n / 7 for n in range(SETTINGS - 1)}
    configs = {f"c={n}": base | {"c": n} for n in range(CANDIDATES)}
    declaration = Declaration(
        entry="task",
        hooks=[],
        code={},
        trained_with="",
        data={"simulated": True},
        base=base,
        candidates=[Candidate(name=name, settings=c, config=c) for name, c in configs.items()],
        score=Score(weights={"m0": 1, "m1": 1}),
        seeds=Seeds(discovery=SEEDS, confirm=SEEDS + 1, max=11),
        top=5,
        gate=None,
        source=files,
        target=files,
        seal=tx.append("", sealed).seq,
    )
    experiment = view.create_experiment(tx, "bench")
    tx.append("bench", events.Declared(declaration=declaration, experiment=experiment))
    return tx.state("bench")


def accept(tx, state, name, seed):
    cell = state.declaration.cell(state.declaration.by_name[name], seed)
    run_id, draw = state.run_id(*cell.key), random.Random(str(cell))
    level = state.declaration.by_name[name].config["c"] / CANDIDATES
    runs.start(tx, state.experiment, run_id, str(cell), {runs.KIND: "cell"})
    if level < 0.02:  # the page reads the curves of two candidates, which are among these
        points = [(f"m{n}", draw.random(), 0, step) for n in range(4) for step in range(STEPS)]
        runs.add_points(tx, run_id, points)
    runs.finish(tx, run_id, {}, {})
    digest = digests.of_bytes(run_id)
    accepted = events.Accepted(
        cell=cell,
        run_id=run_id,
        metrics={f"m{n}": draw.gauss(level, 0.01) for n in range(METRICS)},
        files=dict.fromkeys(["config.json", "model/weights"], digest),
        digests=dict.fromkeys(["config", "code", "normalizer", "checkpoint"], digest),
        shown=dict.fromkeys(["name", "status", "params", "tags", "metrics", "curves"], digest),
        environment=digest,
        device="cpu",
    )
    tx.append("bench", accepted)


def build(storage):
    """Round 1 is complete, and round 2 is open."""
    with storage.ledger.writing() as tx:
        state = declare(tx)
        for name, seed in state.selection().missing:
            accept(tx, state, name, seed)
        tx.append("bench", events.Ranked(round=state.selection().rounds[0]))
        tx.appended.clear()  # the page reads nothing of MLflow's parent runs, which take long


def get(url, status=200, **headers):
    started = time.perf_counter()
    reply = requests.get(url, headers=headers)
    assert reply.status_code == status, reply.text
    return time.perf_counter() - started, reply


def measure(storage, url):
    page = f"{url}/studies/bench"
    get(f"{url}/health")
    print(f"first request after the server's start: {get(page)[0]:.2f} s", flush=True)
    changed = []
    for _ in range(REPEATS):
        with storage.ledger.writing() as tx:
            state = tx.state("bench")
            accept(tx, state, *state.selection().missing[0])
            tx.appended.clear()
        seconds, reply = get(page)
        changed.append(seconds)
    megabytes = len(reply.content) / 1e6
    print(f"after a new result: {statistics.median(changed):.2f} s, {megabytes:.2f} MB")
    known = {"If-None-Match": reply.headers["ETag"]}
    unchanged = statistics.median(get(page, 304, **known)[0] for _ in range(10 * REPEATS))
    print(f"refresh when nothing changed: {unchanged * 1e3:.0f} ms")


def main(folder):
    storage = Storage(folder / ".oneread")
    build(storage)
    print(f"{CANDIDATES * SEEDS:,} cells of {CANDIDATES:,} candidates, in a running search")
    command = [sys.executable, "-m", "oneread", "serve", "--port", "0", "--workspace", ".oneread"]
    with (
        leases.held(Leases(storage), "bench", "search"),
        subprocess.Popen(
            command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as server,
    ):
        try:
            measure(storage, server.stdout.readline().decode().strip())
        finally:
            server.terminate()
    storage.close()
