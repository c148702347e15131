import sys
import time
from pathlib import Path

import mlflow
from sklearn.linear_model import Ridge

alpha, out = float(sys.argv[1]), Path(sys.argv[2])
mlflow.sklearn.autolog(log_models=False, log_datasets=False)
with mlflow.start_run():
    model = Ridge(alpha=alpha).fit([[0], [1], [2], [4]], [0, 1, 3, 4])
    for step, loss in enumerate([0.9, 0.5, 0.25]):
        time.sleep(1.75 if step else 0)  # so that the run outlasts the relay's flush
        mlflow.log_metric("loss", loss, step=step)
    mlflow.log_metric("late", 2, step=5)
    mlflow.log_metric("late", 1, step=4)
    # This logs the metrics of step 0 again.
    mlflow.sklearn.log_model(
        model, name="model", pip_requirements=[], serialization_format="cloudpickle"
    )
(out / "weights.bin").write_bytes(model.coef_.tobytes())
