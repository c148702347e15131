"""An ordinary training script, which knows nothing of oneread: logistic regression by SGD."""

import argparse
import csv
import json
import math
import random
import statistics


def read(path):
    with open(path, newline="") as file:
        _, *rows = csv.reader(file)
    return [([float(value) for value in row[:-1]], int(row[-1])) for row in rows]


def standardise(model, features):
    columns = zip(features, model["means"], model["sds"])
    return [(value - mean) / sd for value, mean, sd in columns]


def probability(model, features):
    terms = zip(model["weights"], standardise(model, features))
    logit = model["bias"] + sum(weight * value for weight, value in terms)
    return 1 / (1 + math.exp(-max(-30, min(30, logit))))


def score(model, rows):
    right = [probability(model, x) if y else 1 - probability(model, x) for x, y in rows]
    return {
        "log_loss": -statistics.mean(math.log(p) for p in right),
        "accuracy": statistics.mean(p > 0.5 for p in right),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="a CSV whose last column is 0 or 1")
    parser.add_argument("--save", default="model.json")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--lr", type=float, default=0.01)
    args = parser.parse_args()

    rows = read(args.data)
    validation = rows[::4]
    training = [row for number, row in enumerate(rows) if number % 4]
    columns = list(zip(*(features for features, _ in training)))
    model = {
        "means": [statistics.fmean(column) for column in columns],
        "sds": [statistics.pstdev(column) or 1 for column in columns],
        "weights": [0.0] * len(columns),
        "bias": 0.0,
    }
    random.seed(args.seed)
    for epoch in range(args.epochs):
        random.shuffle(training)
        for features, label in training:
            step = args.lr * (label - probability(model, features))
            model["bias"] += step
            for index, value in enumerate(standardise(model, features)):
                model["weights"][index] += step * value
        print(f"epoch {epoch}: validation loss {score(model, validation)['log_loss']:.4f}")
    with open(args.save, "w") as file:
        json.dump(model, file)


if __name__ == "__main__":
    main()
