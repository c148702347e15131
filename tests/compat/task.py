"""A task with the optional hooks and fixed results. It writes nothing into the study's folder."""

import os
import time
from pathlib import Path

import oneread


def train(trial):
    config, seed = trial.config, trial.seed
    loss = config["loss"] + seed / 8
    trial.log(0, curve=loss + 1)
    attempted = trial.scratch / "attempted"
    resumed = attempted.exists()
    attempted.touch()
    if seed == config.get("fail_once_on") and not resumed:
        raise RuntimeError("scripted failure")
    if seed == config.get("invalid_on"):
        raise oneread.InvalidRun("scripted invalid run")
    if seed == config.get("pause_on") and "PAUSE_FILE" in os.environ:
        pause = Path(os.environ["PAUSE_FILE"])
        pause.touch()
        while pause.exists():
            time.sleep(0.05)
    trial.log(1, curve=loss)
    (trial.out / "weights.txt").write_text(f"{trial.candidate} {seed} {loss}")
    (trial.out / "normalizer.json").write_text(f'{{"seed": {seed}}}')
    return {"loss": loss, "flag": False, "resumed": resumed}


def evaluate(evaluation):
    if not evaluation.rehearsal and "FAIL_ON_TARGET" in os.environ:
        raise RuntimeError("scripted evaluation failure")
    loss = _loss(evaluation.model)
    rows = {file.stem: len(file.read_text().split()) for file in evaluation.files}
    lines = [f"{name},{loss * count}" for name, count in rows.items()]
    (evaluation.out / "units.csv").write_text("\n".join(["unit,error", *lines]))
    return {"error": loss * 2, "rows": sum(rows.values())}


def check(dataset):
    return oneread.Audit(facts={"files": len(dataset.files)}, warnings=["scripted warning"])


def fingerprints(dataset):
    return [[",".join(file.read_text().split())] for file in dataset.files]


def gate_arms(base, data):
    return {"control": {"loss": 9.0}}


def gate_verdicts(results):
    return [("control trains", len(results["control"]) > 0, "scripted verdict")]


def predict(prediction):
    words = prediction.inputs.read_text().split()
    return [{"word": word, "value": _loss(prediction.model)} for word in words]


def plan(planning):
    return {"goal": planning.goal, "limits": planning.limits, "actions": [{"feed": 0.5}]}


def episodes(planning):
    error = _loss(planning.model) + planning.seed
    return [{"interface": "cem", "episode": n, "error": error} for n in range(planning.episodes)]


def _loss(model):
    return float((model / "weights.txt").read_text().split()[-1])
