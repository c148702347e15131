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
        ({"score": lambda *_: "12"}, "returned '12'"),
        ({"score": lambda *_: []}, "two or more"),
        ({"score": lambda *_: [[1, 2], [3]]}, "two or more"),
        ({"score": lambda *_: [1, math.inf]}, "inf at index 1 for 'A'"),
        ({"score": lambda c, _: [0] * (2 + (c == "B"))}, "3 scores for 'B' .* 2 scores for 'A'"),
        ({"score": lambda c, _: [0, 1] if c == "A" else 1}, "one number for 'B'"),
    ],
)
def test_bad_arguments_are_explained(arguments, message):
    with pytest.raises(oneread.InputError, match=message):
        oneread.replay(**{"candidates": ["A", "B"], "score": lambda *_: 1} | arguments)


@pytest.mark.slow
def test_on_real_seeds_the_race_picks_well_and_seldom_claims_wrongly():
    """A small sample, with bounds to match. The benchmark has the figures."""
    problems = [
        p for f in sorted(shared_data("seed_tables").glob("*.csv")) for p in selection.read(f)
    ]
    real, tied = map(selection.figures, selection.measure(problems, "race", 1))
    assert (real["best"] > 0.8, real["runs"] < 90, real["claims"] > 0.35) == (True, True, True)
    assert (real["wrong"] < 0.03, tied["claims"] < 0.1) == (True, True)
    assert min(real["within"], real["rivals"]) > 0.95


def test_scores_by_example_widen_the_verdict_to_the_examples():
    noise = np.random.default_rng(0).normal(size=(2, 50))
    noise -= noise.mean(1, keepdims=True)

    def scores(candidate, seed):
        return noise[candidate] + candidate / 10 + seed % 2 / 1000

    by_example = oneread.replay([0, 1], scores)
    assert (by_example.covers, by_example.separated) == (["seeds", "examples"], False)
    assert (by_example.rivals, by_example.runs, list(by_example.needs)) == ([1], 10, ["examples"])
    assert 0.2 < by_example.within < 0.5
    means = oneread.replay([0, 1], lambda *run: scores(*run).mean())
    assert (means.covers, means.separated, means.within) == (["seeds"], True, 0)
