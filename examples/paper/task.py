"""Three classifiers on a table whose column `target` is the class."""

import pickle

import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

MODELS = {"forest": RandomForestClassifier, "linear": SGDClassifier, "tree": DecisionTreeClassifier}


def load(files):
    rows = pd.concat(map(pd.read_csv, files))
    return rows.drop(columns="target"), rows["target"]


def train(trial):
    settings = dict(trial.config)
    classifier = MODELS[settings.pop("model")](random_state=trial.seed, **settings)
    model = make_pipeline(StandardScaler(), classifier).fit(*load(trial.files))
    (trial.out / "model.pkl").write_bytes(pickle.dumps(model))


def evaluate(evaluation):
    model = pickle.loads((evaluation.model / "model.pkl").read_bytes())
    return {"accuracy": model.score(*load(evaluation.files))}


def predict(prediction):
    return pickle.loads((prediction.model / "model.pkl").read_bytes()).predict(prediction.inputs)
