"""A scripted study with a space, and the same search in plain Optuna."""

import json

import optuna

from tests.support.lab import Lab

SPACE = {
    "lr": {"log": [1e-4, 1]},
    "drop": {"uniform": [0, 0.5]},
    "net.depth": {"int": [2, 12]},
    "layers": {"choice": [[8], [8, 8], None]},
}
TASK = """
import math

def error_of(lr, drop, depth, layers, step):
    size = abs(depth - 5) / 9 + len(layers or []) / 7
    return abs(math.log10(lr) + 2) + drop + size + 1 / (step + 1)

def train(trial):
    c = trial.config
    note(f"train {trial.candidate} {trial.seed}")
    while trial.candidate == "trial-12" and switch("wait"):
        time.sleep(0.05)
    if c["drop"] > c.get("crash_above", 1) and trial.seed > 999:
        raise ZeroDivisionError("too much dropout")
    for step in range(4):
        error = error_of(c["lr"], c["drop"], c["net"]["depth"], c["layers"], step)
        trial.log(step, error=error, gain=-error)
    (trial.out / "weights.txt").write_text(f"{trial.seed} {error}")
    return {"gain": -error + trial.seed % 1000 / 1e4}
"""


def tuned(folder, workspace=None, **settings):
    lab = Lab(folder, workspace, score={"weights": {"gain": -1}}, seeds=2).redefine(TASK)
    del lab.settings["candidates"]
    return lab.edit(**{"space": SPACE, "tune": {"trials": 3, "finalists": 2}} | settings)


def plain_optuna(trials, sampler, crash_above=1, prune=False):
    """The same search as a user of Optuna writes it."""
    names = {}
    exec(TASK.partition("def train")[0], names)
    choices = SPACE["layers"]["choice"]

    def objective(trial):
        lr, drop = trial.suggest_float("lr", 1e-4, 1, log=True), trial.suggest_float("drop", 0, 0.5)
        depth = trial.suggest_int("net.depth", 2, 12)
        layers = json.loads(trial.suggest_categorical("layers", list(map(json.dumps, choices))))
        if drop > crash_above:
            raise ZeroDivisionError
        for step in range(4):
            gain = -names["error_of"](lr, drop, depth, layers, step)
            if prune:
                trial.report(gain, step)
                if trial.should_prune():
                    raise optuna.TrialPruned
        return gain

    study = optuna.create_study(sampler=sampler, direction="maximize")
    study.optimize(objective, trials, catch=ZeroDivisionError)
    words = {"COMPLETE": "complete", "PRUNED": "pruned", "FAIL": "crashed"}
    return [
        (t.params | {"layers": json.loads(t.params["layers"])}, words[t.state.name])
        for t in study.trials
    ]


def recorded(lab):
    return [(trial.values, trial.ending) for trial in lab.state.trials]
