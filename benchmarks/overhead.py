"""100 cells that only log, against the same work in a plain Optuna loop."""

from benchmarks.measuring import oneread, run, write_study

TRAIN = """
for step in range(100):
    trial.log(step, **{f"k{n}": step / (n + 1) for n in range(10)})
(trial.out / "model.bin").write_bytes(bytes(4_000_000))
return {"m0": trial.config["c"] + trial.seed}
"""
LOOP = """
import os, pathlib, sys, time
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
import mlflow, optuna
from mlflow.entities import Metric
mlflow.set_tracking_uri("sqlite:///mlflow.db")
def objective(trial):
    c = trial.suggest_int("c", 0, 99)
    with mlflow.start_run() as run:
        mlflow.log_params({f"p{n}": n / 7 for n in range(49)} | {"c": c})
        steps = [{f"k{n}": step / (n + 1) for n in range(10)} for step in range(100)]
        if sys.argv[1] == "batch":
            now = int(time.time() * 1000)
            points = [Metric(k, v, now, i) for i, step in enumerate(steps) for k, v in step.items()]
            mlflow.MlflowClient().log_batch(run.info.run_id, points)
        else:
            for i, step in enumerate(steps):
                mlflow.log_metrics(step, step=i)
        pathlib.Path("model.bin").write_bytes(bytes(4_000_000))
        mlflow.log_artifact("model.bin")
    return c
optuna.create_study(sampler=optuna.samplers.RandomSampler(0)).optimize(objective, n_trials=100)
"""


def main(folder):
    ours = oneread(write_study(folder / "ours", TRAIN, 25, 4), "search", "--workers", 1).seconds
    print(f"oneread: {ours:.1f} s", flush=True)
    for style in ("batch", "step"):
        (folder / style).mkdir()
        loop = run(folder / style, "-c", LOOP, style).seconds
        print(
            f"loop, logging by {style}: {loop:.1f} s; oneread takes {ours / loop:.2f} of that",
            flush=True,
        )
