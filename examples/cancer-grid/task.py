"""Gradient boosting on one CSV."""

import pickle

import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split


def read(job):
    table = pd.read_csv(job.files[0])
    return table, table.pop(job.data["label"])


def score(model, x, y):
    return {"accuracy": model.score(x, y), "log_loss": log_loss(y, model.predict_proba(x))}


def train(trial):
    x_train, x_val, y_train, y_val = train_test_split(*read(trial), test_size=0.3, random_state=0)
    model = HistGradientBoostingClassifier(**trial.config, random_state=trial.seed)
    model.fit(x_train, y_train)
    (trial.out / "model.pkl").write_bytes(pickle.dumps(model))
    return {f"val_{name}": value for name, value in score(model, x_val, y_val).items()}


def evaluate(evaluation):
    return score(pickle.loads((evaluation.model / "model.pkl").read_bytes()), *read(evaluation))
