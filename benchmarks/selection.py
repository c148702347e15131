"""Both selection rules, replayed on real seeds and on simulated normal noise.

    python -m benchmarks.selection FOLDER [REPLAYS]

FOLDER holds CSV files with the columns problem, candidate, seed and val, where higher is better.
A run draws one of the candidate's scores with replacement, so a candidate's truth is its mean.
"""

import csv
import random
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import oneread

RULES = ("fixed", "race")
SIMULATED_SIZES = (2, 3, 10, 30, 200)
SIMULATED_LEAD = 0.35
"""Of the best candidate over equal others, in SDs of one run: half the error of two seeds."""


@dataclass(frozen=True)
class Outcome:
    best: bool
    runs: int
    claimed: bool
    within_holds: bool
    rivals_hold: bool


def judged(result, truths):
    """`truths` are the candidates' true losses. Where there is no `within`, nothing is claimed."""
    least, slack = min(truths), 1e-12 * max(map(abs, truths))
    return Outcome(
        best=truths[result.leader] <= least + slack,
        runs=result.runs,
        claimed=result.separated,
        within_holds=result.within is None
        or truths[result.leader] <= least + result.within + slack,
        rivals_hold=any(truths[one] <= least + slack for one in [result.leader, *result.rivals]),
    )


def figures(outcomes):
    return {
        "best": fmean(outcome.best for outcome in outcomes),
        "runs": fmean(outcome.runs for outcome in outcomes),
        "claims": fmean(outcome.claimed for outcome in outcomes),
        "wrong": fmean(outcome.claimed and not outcome.best for outcome in outcomes),
        "within": fmean(outcome.within_holds for outcome in outcomes),
        "rivals": fmean(outcome.rivals_hold for outcome in outcomes),
    }


def show(*labels, **found):
    cells = [f"{v:.1f}" if name == "runs" else f"{100 * v:.1f} %" for name, v in found.items()]
    print(f"| {' | '.join([*labels, *cells])} |", flush=True)


def read(file):
    """Each problem's candidates, as lists of losses. Equal lists count once."""
    scores = defaultdict(lambda: defaultdict(list))
    with file.open(newline="", encoding="utf-8") as lines:
        for row in csv.DictReader(lines):
            if row["seed"] != "0":  # the tables' authors tuned on it
                scores[row["problem"]][row["candidate"]].append(-float(row["val"]))
    return [sorted(set(map(tuple, problem.values()))) for problem in scores.values()]


def with_tied_leaders(problem):
    best, second, *rest = sorted(problem, key=fmean)
    gap = fmean(second) - fmean(best)
    return [best, [loss - gap for loss in second], *rest]


def replays(truths, score, rule, number, generator):
    orders = (generator.sample(range(len(truths)), len(truths)) for _ in range(number))
    return [judged(oneread.replay(order, score, rule), truths) for order in orders]


def on_table(problem, rule, number, generator):
    def score(place, _):
        return generator.choice(problem[place])

    return replays([fmean(losses) for losses in problem], score, rule, number, generator)


def measure(problems, rule, number, seed=0):
    """The outcomes on the problems as they are, and with the runner-up made equal to the best."""
    generator = random.Random(seed)
    real = [o for p in problems for o in on_table(p, rule, number, generator)]
    tied = [o for p in problems for o in on_table(with_tied_leaders(p), rule, number, generator)]
    return real, tied


def on_noise(truths, rule, number, seed=0):
    generator = random.Random(seed)

    def score(place, _):
        return generator.gauss(truths[place])

    return figures(replays(truths, score, rule, number, generator))


def show_noise(rule, size, number):
    """The hard cases: two equals far ahead of the rest, and a best that is barely ahead."""
    tied = on_noise([0, 0] + [20] * (size - 2), rule, number)["claims"]
    led = on_noise([0] + [SIMULATED_LEAD] * (size - 1), rule, number)
    show(
        str(size), f"`{rule}`", f"{number:,}", tied=tied, within=led["within"], rivals=led["rivals"]
    )


def main(folder, number):
    problems = [problem for file in sorted(folder.glob("*.csv")) for problem in read(file)]
    if not problems:
        sys.exit(f"{folder} holds no CSV file.")
    print(f"{len(problems)} problems, {number} replays each\n")
    print(
        "| Rule | Picks the best | Runs | Separated | Separated and wrong | `within` holds "
        "| Rivals hold | Two tied leaders separated |\n|---|" + "---:|" * 7
    )
    for rule in RULES:
        real, tied = measure(problems, rule, number)
        show(f"`{rule}`", **figures(real), tied=figures(tied)["claims"])
    print(
        "\nSimulated\n\n| Candidates | Rule | Replays | Two tied leaders separated "
        "| `within` holds | Rivals hold |\n|---:|---|" + "---:|" * 4
    )
    for size in SIMULATED_SIZES:
        for rule in RULES:
            show_noise(rule, size, number * min(40, max(4, 300 // size)))


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) == 3 else 25)
