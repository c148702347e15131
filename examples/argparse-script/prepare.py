"""Writes scikit-learn's breast cancer data as one CSV."""

from pathlib import Path

from sklearn.datasets import load_breast_cancer

(folder := Path(__file__).parent / "data").mkdir(exist_ok=True)
table = load_breast_cancer(as_frame=True).frame.rename(columns={"target": "benign"})
table.to_csv(folder / "cancer.csv", index=False)
