"""A task: any model, behind `train` and `evaluate`. Replace the forest with your own."""

import pickle
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

import oneread


def train(trial: oneread.Trial) -> dict[str, float]:
    x, y = _read(trial.files, trial.data["label"])
    # The split is the same for every seed, so that seeds differ only in the training.
    x_train, x_val, y_train, y_val = train_test_split(x, y, test_size=0.25, random_state=0)
    scaler = StandardScaler().fit(x_train)
    forest = RandomForestClassifier(
        trial.config["trees"], max_depth=trial.config["depth"], random_state=trial.seed
    ).fit(scaler.transform(x_train), y_train)
    (trial.out / "normalizer.pkl").write_bytes(pickle.dumps(scaler))
    (trial.out / "forest.pkl").write_bytes(pickle.dumps(forest))
    return {f"val_{name}": value for name, value in _score(trial.out, x_val, y_val).items()}


def evaluate(evaluation: oneread.Evaluation) -> dict[str, float]:
    """Rehearsed on the source files first, and then run once on the target's."""
    return _score(evaluation.model, *_read(evaluation.files, evaluation.data["label"]))


def predict(prediction: oneread.Prediction) -> pd.DataFrame:
    """Optional: for `oneread predict` and MLflow's `pyfunc.load_model`."""
    scaler, forest = _load(prediction.model)
    inputs = prediction.inputs
    table = pd.read_csv(inputs) if isinstance(inputs, Path) else inputs
    labels = forest.predict(scaler.transform(table[scaler.feature_names_in_]))
    return pd.DataFrame({prediction.data["label"]: labels})


def _read(files: list[Path], label: str) -> tuple[pd.DataFrame, Any]:
    table = pd.concat([pd.read_csv(file) for file in files])
    if label not in table:
        raise oneread.InputError(f"The data has no column `{label}`. Correct `data.label`.")
    return table.drop(columns=label), table[label]


def _load(folder: Path) -> list[Any]:
    return [pickle.loads((folder / name).read_bytes()) for name in ("normalizer.pkl", "forest.pkl")]


def _score(folder: Path, x: pd.DataFrame, y: Any) -> dict[str, float]:
    scaler, forest = _load(folder)
    inputs = scaler.transform(x)
    loss = log_loss(y, forest.predict_proba(inputs), labels=forest.classes_)
    return {"accuracy": forest.score(inputs, y), "log_loss": loss}
