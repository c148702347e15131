"""Counting overlap between a million target rows and a million source rows, of ten columns."""

import json

import numpy as np
import pandas as pd

from benchmarks.measuring import oneread, write_study

ROWS, SHARED = 1_000_000, 1000
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
}


def main(folder):
    random, size = np.random.default_rng(0), 2 * ROWS - SHARED
    frame = pd.DataFrame({f"x{n}": random.normal(size=size).round(6) for n in range(8)})
    frame["name"] = [f"item {n}" for n in range(size)]
    frame["label"] = random.choice(["cat", "dog"], size)
    for kind, write in WRITERS.items():
        sides = {"source": f"source.{kind}", "target": f"target.{kind}"}
        home = write_study(folder / kind, "return {'m0': 1}", 1, 1, **sides)
        write(frame[:ROWS], home / sides["source"])
        write(frame[-ROWS:], home / sides["target"])
        cost = oneread(home, "check", "--json", watch=True)
        assert json.loads((home / "log").read_text())["overlap"] == SHARED
        print(f"{kind}: all of `check` {cost.seconds:.1f} s, {cost.megabytes:.0f} MB", flush=True)
        for name in sides.values():
            (home / name).unlink()
