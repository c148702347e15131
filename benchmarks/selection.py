"""Both selection rules, replayed on the validation scores of real seeds.

    python -m benchmarks.selection FOLDER [REPLAYS]

FOLDER holds CSV files with the columns problem, candidate, seed and val, where higher is better.
A run draws one of the candidate's scores with replacement, so a candidate's truth is its mean.
"""

import csv
import math
import random
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import oneread

RULES = ("fixed", "race")
SIMULATED_SIZES = (2, 3, 5, 10)


@dataclass(frozen=True)
class Outcome:
    best: bool
    runs: int
    claimed: bool


def read(file):
    """Each problem's candidates, as lists of losses. Equal lists count once."""
    scores = defaultdict(lambda: defaultdict(list))
    with file.open(newline="", encoding="utf-8") as lines:
        for row in csv.DictReader(lines):
            if row["seed"] != "0":  # the tables' authors tuned on it
                scores[row["problem"]][row["candidate"]].append(-float(row["val"]))
    return [sorted(set(map(tuple, problem.values()))) for problem in scores.values()]


def made_equal(problem):
    return [[loss - mean for loss in losses] for losses in problem for mean in [fmean(losses)]]


def replays(problem, rule, number, generator):
    means, outcomes = [fmean(losses) for losses in problem], []
    for _ in range(number):
        order = generator.sample(range(len(problem)), len(problem))  # ties break at random
        result = oneread.replay(order, lambda place, _: generator.choice(problem[place]), rule)
        best = math.isclose(means[result.leader], min(means), rel_tol=1e-12)
        outcomes.append(Outcome(best, result.runs, result.separated))
    return outcomes


def measure(problems, rule, number, seed=0):
    """The outcomes on the problems as they are, and with all true means made equal."""
    generator = random.Random(seed)
    real = [o for problem in problems for o in replays(problem, rule, number, generator)]
    equal = [o for p in problems for o in replays(made_equal(p), rule, number, generator)]
    return real, equal


def figures(real, equal):
    return {
        "best": fmean(outcome.best for outcome in real),
        "runs": fmean(outcome.runs for outcome in real),
        "claims": fmean(outcome.claimed for outcome in real),
        "wrong": fmean([not outcome.best for outcome in real if outcome.claimed] or [math.nan]),
        "among equals": fmean(outcome.claimed for outcome in equal),
    }


def show(problems, rule, found):
    cells = [f"{v:.1f}" if name == "runs" else f"{100 * v:.1f} %" for name, v in found.items()]
    print(f"| {problems} | `{rule}` | {' | '.join(cells)} |", flush=True)


def simulated_claims(rule, size, number):
    """The share of replays that separate one of `size` candidates with the same normal noise."""
    generator = random.Random(0)
    results = (
        oneread.replay(range(size), lambda *_: generator.gauss(), rule) for _ in range(number)
    )
    return fmean(result.separated for result in results)


def main(folder, number):
    tables = {file.stem: read(file) for file in sorted(folder.glob("*.csv"))}
    if not tables:
        sys.exit(f"{folder} holds no CSV file.")
    print("| Problems | Rule | Picks the best | Runs | Separated | Wrong if so | Among equals |")
    print("|---|---|---:|---:|---:|---:|---:|")
    for rule in RULES:
        all_real, all_equal = [], []
        for name, problems in tables.items():
            real, equal = measure(problems, rule, number)
            show(f"{name}, {len(problems)}", rule, figures(real, equal))
            all_real += real
            all_equal += equal
        show(f"all {sum(map(len, tables.values()))}", rule, figures(all_real, all_equal))
    print(f"\nSimulated: separated among {', '.join(map(str, SIMULATED_SIZES))} equal candidates")
    for rule in RULES:
        shares = [simulated_claims(rule, size, 5 * number) for size in SIMULATED_SIZES]
        print(f"| `{rule}` | {' | '.join(f'{100 * share:.0f} %' for share in shares)} |")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) == 3 else 400)
