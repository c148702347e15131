"""A task: any model, behind `train` and `evaluate`. Replace the forest with your own."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import StandardScaler

import oneread


def train(trial: oneread.Trial) -> dict[str, float]:
    x, y = _read(trial.files, trial.data["label"])
    scaler = StandardScaler().fit(x)
    forest = RandomForestClassifier(
        trial.config["trees"], max_depth=trial.config["depth"], random_state=trial.seed
    ).fit(scaler.transform(x), y)
    (trial.out / "normalizer.pkl").write_bytes(pickle.dumps(scaler))
    (trial.out / "forest.pkl").write_bytes(pickle.dumps(forest))
    return {"train_accuracy": forest.score(scaler.transform(x), y)}


def evaluate(evaluation: oneread.Evaluation) -> dict[str, float]:
    """Run on the validation files after each `train`, and once on the target's."""
    x, y = _read(evaluation.files, evaluation.data["label"])
    scaler, forest = _load(evaluation.model)
    chances = forest.predict_proba(scaler.transform(x))
    of_label = (chances * (forest.classes_ == y.to_numpy()[:, None])).sum(axis=1)
    right = forest.classes_[chances.argmax(axis=1)] == y
    scores = pd.DataFrame({"accuracy": right, "log_loss": -np.log(of_label.clip(1e-15))})
    # Optional. With a score for each row, the verdict allows for which rows were drawn.
    scores.to_csv(evaluation.units, index_label="row")
    return {str(name): mean for name, mean in scores.mean().items()}


def predict(prediction: oneread.Prediction) -> pd.DataFrame:
    """Optional: for `oneread predict` and MLflow's `pyfunc.load_model`."""
    scaler, forest = _load(prediction.model)
    inputs = prediction.inputs
    table = pd.read_csv(inputs) if isinstance(inputs, Path) else inputs
    labels = forest.predict(scaler.transform(table[scaler.feature_names_in_]))
    return pd.DataFrame({prediction.data["label"]: labels})


def _read(files: list[Path], label: str) -> tuple[pd.DataFrame, Any]:
    table = pd.concat([pd.read_csv(file) for file in files], ignore_index=True)
    if label not in table:
        raise oneread.InputError(f"The data has no column `{label}`. Correct `data.label`.")
    return table.drop(columns=label), table[label]


def _load(folder: Path) -> list[Any]:
    return [pickle.loads((folder / name).read_bytes()) for name in ("normalizer.pkl", "forest.pkl")]
