"""The verdict on real rows, where the truth is known.

    python -m benchmarks.examples FOLDER [REPLAYS]

FOLDER holds ett/ETTh1.csv and umich_cnc/experiment_*.csv. Eight small forests train on 1,500 rows
on ten seeds each, and are scored on each of 10,000 other rows. A candidate's truth is its mean
there. A replay draws its validation rows, and each run's seed, with replacement.
"""

import itertools
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import oneread
from benchmarks.selection import RULES, figures, judged, show

SIZES = (100, 300, 2000)
TRAINING_ROWS, OTHER_ROWS, SEEDS = 1500, 10_000, 10
FORESTS = [
    {"n_estimators": 10, "max_depth": depth, "min_samples_leaf": leaf, "max_features": share}
    for depth, leaf, share in itertools.product((8, 12), (1, 3), (0.3, 0.6))
]


def losses(features, labels, forest, loss):
    """(candidates, seeds, rows)"""
    order = np.random.default_rng(0).permutation(len(labels))
    train, other = order[:TRAINING_ROWS], order[TRAINING_ROWS : TRAINING_ROWS + OTHER_ROWS]
    x, y = features.to_numpy(), labels.to_numpy()

    def scored(settings, seed):
        model = forest(**settings, random_state=seed).fit(x[train], y[train])
        return loss(model.predict(x[other]), y[other])

    return np.array([[scored(s, seed) for seed in range(SEEDS)] for s in FORESTS], float)


def problems(folder):
    ett = pd.read_csv(folder / "ett/ETTh1.csv").drop(columns="date")
    cnc = pd.concat(map(pd.read_csv, sorted(folder.glob("umich_cnc/experiment_*.csv"))))
    oil, step = ett.pop("OT"), cnc.pop("Machining_Process").str.lower()
    sensors = cnc.loc[:, ~cnc.columns.str.startswith("M1_")]
    return {
        "ETTh1": losses(ett, oil, RandomForestRegressor, lambda a, b: (a - b) ** 2),
        "UMich": losses(sensors, step, RandomForestClassifier, np.not_equal),
    }


def with_gaps(table, size, errors):
    """Shifts each other candidate to this many standard errors behind the best. The standard
    error is that of the difference on `size` rows and five seeds each."""
    means = table.mean(1)
    best = means.mean(1).argmin()
    differences = means - means[best]
    by_seed = table.mean(2).var(1) + table.var(1).mean(1) / size
    error = np.sqrt(differences.var(1) / size + (by_seed + by_seed[best]) / 5)
    shifts = errors * error - differences.mean(1)
    shifts[best] = 0
    return table + shifts[:, None, None]


def replays(table, size, rule, number, by_example=True):
    generator, truths, outcomes = np.random.default_rng(size), table.mean((1, 2)).tolist(), []
    for _ in range(number):
        drawn = table[:, :, generator.integers(table.shape[2], size=size)]

        def score(place, _, drawn=drawn):
            scores = drawn[place, generator.integers(SEEDS)]
            return scores if by_example else scores.mean()

        order = generator.permutation(len(table)).tolist()  # ties break at random
        outcomes.append(judged(oneread.replay(order, score, rule), truths))
    return figures(outcomes)


def main(folder, number):
    print(
        "| Rows | Validation | Rule | Runs | Separated | Separated and wrong | `within` holds "
        "| Rivals hold | Five errors ahead of one | Of all seven "
        "| Seeds only: separated and wrong |\n"
        "|---|---:|---|" + "---:|" * 8
    )
    for (name, table), size, rule in itertools.product(problems(folder).items(), SIZES, RULES):
        found = replays(table, size, rule, number)
        del found["best"]
        behind = with_gaps(table[table.mean((1, 2)).argsort()], size, 5)
        found["one"] = replays(behind[:2], size, rule, number)["claims"]
        found["all"] = replays(behind, size, rule, number)["claims"]
        found["seeds only"] = replays(table, size, rule, number, by_example=False)["wrong"]
        show(name, f"{size:,}", f"`{rule}`", **found)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) == 3 else 200)
