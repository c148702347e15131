"""A task that does what its config says, and notes every call in the file `calls`."""

import os
import signal
import time
from pathlib import Path

import oneread


def note(text):
    if "SCRIPTED_FOLDER" in os.environ:  # a release rehearses without it
        with Path(os.environ["SCRIPTED_FOLDER"], "calls").open("a") as file:
            file.write(text + "\n")


def switch(name):
    return Path(os.environ.get("SCRIPTED_FOLDER", os.devnull), name).exists()


def train(trial):
    config, seed = trial.config, trial.seed
    note(f"train {trial.candidate} {seed}")
    while seed >= config.get("wait_from", 99) and switch("wait"):
        trial.log(7, waiting=1)
        time.sleep(0.05)
    if seed == config.get("die_on") and not (trial.scratch / "died").exists():
        (trial.scratch / "died").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    if seed == config.get("raise_on") and not switch("mended"):
        raise ZeroDivisionError("scripted failure")
    if seed in config.get("invalid_on", []):
        raise oneread.InvalidRun("scripted invalid run")
    losses = config["loss"] if isinstance(config["loss"], list) else [config["loss"] + seed / 1000]
    loss = losses[min(seed, len(losses) - 1)]
    for step in range(3):
        trial.log(step, curve=loss + 2 - step)
    (trial.out / "weights.txt").write_text(f"{trial.candidate} {seed} {loss}")
    (trial.out / "normalizer.json").write_text(f'{{"seed": {seed}}}')
    return {"loss": loss, "flag": seed in config.get("flag_on", [])}


def evaluate(evaluation):
    note("rehearse" if evaluation.rehearsal else "target")
    if switch("break_rehearsal" if evaluation.rehearsal else "break_target"):
        raise RuntimeError("scripted evaluation failure")
    loss = float((evaluation.model / "weights.txt").read_text().split()[-1])
    rows = {file: len(file.read_text().split()) for file in evaluation.files}
    lines = [f"{file.stem},{loss * n}" for file, n in rows.items()]
    (evaluation.out / "units.csv").write_text("\n".join(["unit,error", *lines]))
    return {"error": loss * 2, "rows": sum(rows.values())}


def fingerprints(dataset):
    return [[",".join(file.read_text().split())] for file in dataset.files]


def predict(prediction):
    return [(prediction.model / "weights.txt").read_text()] * len(prediction.inputs)
