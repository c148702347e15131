"""Gradient boosting on one CSV: cross-validated in the search, then refitted on every row."""

import pickle

import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def read(job):
    table = pd.read_csv(job.files[0])
    labels = table.pop(job.data["label"])
    return table.to_numpy(), labels.to_numpy()


def build(config, seed):
    if config.get("linear"):
        return make_pipeline(StandardScaler(), LogisticRegression())
    return HistGradientBoostingClassifier(**config, random_state=seed)


def train(trial):
    x, y = read(trial)
    model = build(trial.config, trial.seed)
    (trial.out / "model.pkl").write_bytes(pickle.dumps(model.fit(x, y)))
    if trial.final:
        return {}
    folds = StratifiedKFold(3, shuffle=True, random_state=trial.seed)
    return {"cv_log_loss": -cross_val_score(model, x, y, cv=folds, scoring="neg_log_loss").mean()}


def evaluate(evaluation):
    x, y = read(evaluation)
    p = pickle.loads((evaluation.model / "model.pkl").read_bytes()).predict_proba(x)[:, 1]

    def measure(rows):
        return {
            "auc": roc_auc_score(y[rows], p[rows]),
            "accuracy": (y[rows] == (p[rows] > 0.5)).mean(),
            "log_loss": log_loss(y[rows], p[rows]),
        }

    return evaluation.bootstrap(len(y), measure)
