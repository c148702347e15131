"""Split four of scikit-learn's bundled data sets into training, validation and test files."""

from pathlib import Path

from sklearn import datasets

import oneread

for name in ("iris", "wine", "breast_cancer", "digits"):
    frame = getattr(datasets, f"load_{name}")(as_frame=True).frame
    rest, test = oneread.split(frame, share=0.25, stratify="target", seed=0)
    train, validation = oneread.split(rest, share=0.25, stratify="target", seed=0)
    folder = Path(__file__).parent / "data" / name
    folder.mkdir(parents=True, exist_ok=True)
    for side, rows in {"train": train, "val": validation, "test": test}.items():
        rows.to_csv(folder / f"{side}.csv", index=False)
