import math

import numpy as np
import pytest

import oneread
from benchmarks import selection
from tests.support.lab import shared_data


@pytest.mark.parametrize(("rule", "runs"), [("race", 17), ("fixed", 20)])
def test_replay_scores_each_run_once_and_returns_the_callers_own_candidates(rule, runs):
    candidates, calls = [{"lr": lr} for lr in (3, 1, 2, 4)], []

    def score(candidate, seed):
        calls.append((candidate["lr"], seed))
        return np.float32(candidate["lr"] + seed % 2 / 10)

    result = oneread.replay(iter(candidates), score, rule, seeds={"first": 100})
    assert (result.leader is candidates[1], result.separated, result.rivals) == (True, True, [])
    assert result.runs == len(calls) == len(set(calls)) == runs
    assert min(seed for _, seed in calls) == 100


def test_invalid_runs_leave_no_leader():
    def score(candidate, seed):
        if candidate == "raises":
            raise oneread.InvalidRun("diverged")
        return math.nan

    result = oneread.replay(["raises", "nan"], score)
    assert (result.leader, result.separated, result.confidence) == (None, False, None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"candidates": []}, "one candidate or more"),
        ({"candidates": ["A", "A"]}, "each of them once"),
        ({"selection": "halving"}, "`selection`: .*'fixed' or 'race'"),
        ({"seeds": 1}, "For one, use `selection: fixed`"),
        ({"seeds": {"first": -1}}, "`seeds.first`"),
        ({"score": lambda *_: None}, "returned None for 'A' on seed 0"),
    ],
)
def test_bad_arguments_are_explained(arguments, message):
    with pytest.raises(oneread.InputError, match=message):
        oneread.replay(**{"candidates": ["A", "B"], "score": lambda *_: 1} | arguments)


@pytest.mark.slow
def test_on_real_seeds_the_race_picks_better_than_fixed_and_seldom_claims_wrongly():
    """A small sample, with bounds to match. The benchmark has the figures."""
    problems = [
        p for f in sorted(shared_data("seed_tables").glob("*.csv")) for p in selection.read(f)
    ]
    race, fixed = (selection.figures(*selection.measure(problems, r, 2)) for r in ("race", "fixed"))
    assert race["best"] > max(0.82, fixed["best"])
    assert race["runs"] < 1.05 * fixed["runs"]
    assert race["claims"] > 0.55
    assert race["wrong"] < 0.09
    assert race["among equals"] < 0.07
