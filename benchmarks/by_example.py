"""What 100,000 simulated scores by example cost in each of 100 cells, and in `status`."""

import json

from benchmarks.measuring import oneread, write_study

EXAMPLES = 100_000
TRAIN = """
(trial.out / "model").write_text(f"{trial.config['c']} {trial.seed}")
return {}
"""
# Both studies write the same file. The plain one puts it where oneread does not look.
EVALUATE = """
import numpy as np


def evaluate(evaluation):
    generator = np.random.default_rng([evaluation.config["c"], evaluation.seed])
    losses = generator.random({examples}) + generator.random() / 10
    lines = [f"example-{{n}},{{loss}}" for n, loss in enumerate(losses.tolist())]
    ({file}).write_text("\\n".join(["id,loss", *lines]))
    return {{"loss": losses.mean()}}
"""
SEARCHES = {
    "fixed": {"candidates": 20, "seeds": 5},
    "race": {"candidates": 17, "seeds": {}, "selection": "race"},
}


def per_cell(folder, file, settings):
    write_study(
        folder,
        TRAIN,
        **settings,
        validation="validation.txt",
        score={"weights": {"validation.loss": 1}},
    )
    (folder / "validation.txt").write_text("validation")
    with (folder / "task.py").open("a") as task:
        task.write(EVALUATE.format(examples=EXAMPLES, file=file))
    seconds = oneread(folder, "run", "--workers", "1").seconds
    status = min(oneread(folder, "status", "--json").seconds for _ in range(3))
    found = json.loads((folder / "log").read_text())
    return seconds / found["runs"], status, found


def main(folder):
    for name, settings in SEARCHES.items():
        plain, _, _ = per_cell(folder / f"{name}-plain", "evaluation.scratch / 'x'", settings)
        cost, status, found = per_cell(folder / name, "evaluation.units", settings)
        print(
            f"{name}, {found['runs']} cells, covering {' and '.join(found['covers'])}: a cell "
            f"takes {cost:.2f} s, against {plain:.2f} s; status {status:.2f} s",
            flush=True,
        )
