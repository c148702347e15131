import math
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oneread.platform.settings import Score
from oneread.protocol.score import Row, composites, mean_sd, rank, summarise, why_left_out
from tests.support.ledger import LOSS

TABLES = st.lists(st.lists(st.integers(-99, 99), min_size=2, max_size=4), min_size=1, max_size=4)


def row(candidate, seed, invalid=None, **metrics):
    return Row(candidate=candidate, seed=seed, metrics=metrics, invalid=invalid)


def test_the_composite_matches_values_worked_out_by_hand():
    # loss 1, 1, 3, 3: mean 2, SD 1. accuracy .2, .4, .6, .8: mean .5, SD √.05.
    score = Score(weights={"loss": 0.5, "accuracy": -0.25, "flat": 9}, penalties={"flag": 3})
    rows = [
        row("A", 0, loss=1, accuracy=0.2, flat=0.1, flag=0),
        row("A", 1, loss=1, accuracy=0.4, flat=0.1, flag=1),
        row("B", 0, loss=3, accuracy=0.6, flat=0.1, flag=0),
        row("B", 1, loss=3, accuracy=0.8, flat=0.1, flag=0),
    ]
    assert composites(rows, score) == pytest.approx([-0.1645898, 2.6118034, 0.3881966, 0.1645898])
    left_out = [
        row("A", 2, loss=math.nan, accuracy=1, flat=5, flag=0),
        row("B", 2, loss=1, accuracy=math.inf, flat=5, flag=0),
        row("B", 3, "diverged"),
        row("B", 4, loss=1, accuracy=1, flag=0),
    ]
    reasons = ["loss is nan", "accuracy is inf", "diverged", "flat was not reported"]
    assert [why_left_out(r, score) for r in left_out] == reasons
    best, second = rank(rows + left_out, score, ["A", "B"], least=2)
    assert (best.candidate, best.best_seed, best.valid_seeds) == ("B", 1, 2)
    assert (best.composite, best.composite_sd) == pytest.approx((0.2763932, 0.1581139))
    assert second.composite == pytest.approx(1.2236068)


def test_a_metric_outside_the_score_may_be_anything():
    assert why_left_out(row("A", 0, loss=1, other=math.nan), LOSS) is None


def test_ties_go_to_the_earlier_candidate_and_one_valid_seed_is_unranked():
    rows = [
        row("A", 0, loss=0.1),
        row("A", 1, loss=0.5),
        row("B", 0, loss=0.2),
        row("B", 1, loss=0.4),
    ]
    rows.append(row("C", 0, loss=-7))
    for order in ("ABC", "CBA"):
        assert [s.candidate for s in rank(rows, LOSS, order, 2)] == [n for n in order if n != "C"]


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=9))
def test_z_scores_are_bounded_and_keep_the_order_at_any_magnitude(losses):
    scores = composites([row("A", seed, loss=loss) for seed, loss in enumerate(losses)], LOSS)
    assert all(abs(z) <= math.sqrt(len(losses)) + 1e-9 for z in scores)
    ordered = [z for _, z in sorted(zip(losses, scores, strict=True))]
    assert ordered == sorted(ordered)


def rows_of(table, scale=1, shift=0):
    return [
        row(f"c{n}", seed, loss=scale * loss + shift)
        for n, losses in enumerate(table)
        for seed, loss in enumerate(losses)
    ]


@given(TABLES, st.randoms(use_true_random=False))
def test_a_ranking_is_the_same_to_the_bit_in_any_order_of_rows(table, random):
    rows, names = rows_of(table, 0.1), [f"c{n}" for n in range(len(table))]
    assert rank(random.sample(rows, len(rows)), LOSS, names, 2) == rank(rows, LOSS, names, 2)


@given(TABLES, st.sampled_from([2.0**-300, 0.1, 3, 1e300]), st.integers(-9, 9))
def test_a_ranking_follows_the_means_whatever_the_metrics_unit(table, scale, shift):
    names = [f"c{n}" for n in range(len(table))]
    by_mean = sorted(names, key=lambda name: statistics.mean(table[int(name[1:])]))
    standings = rank(rows_of(table, scale, shift * scale), LOSS, names, 2)
    assert [standing.candidate for standing in standings] == by_mean


@given(st.lists(st.integers(1, 99), min_size=3, max_size=3))
def test_a_tie_in_exact_arithmetic_is_not_decided_by_the_last_bit(numbers):
    low, gap, other = numbers
    rows = rows_of([[low, low + 2 * gap], [low + gap, low + gap], [other + 300] * 2], 0.1)
    for order in (["c0", "c1"], ["c1", "c0"]):
        assert [standing.candidate for standing in rank(rows, LOSS, order, 2)] == order


def test_the_best_seed_is_the_earliest_of_the_lowest():
    (standing,) = rank(reversed(rows_of([[3, 1, 1, 2]])), LOSS, ["c0"], 2)
    assert standing.best_seed == 1


def test_without_a_score_only_the_task_leaves_a_run_out():
    assert why_left_out(row("A", 0, loss=math.nan), None) is None
    assert why_left_out(row("A", 0, "diverged"), None) == "diverged"


def test_a_summary_is_over_each_metrics_finite_values():
    rows = [row("A", 0, a=1, b=math.inf), row("A", 1, a=3, b=5, c=math.nan)]
    assert summarise(rows) == {"a": (2, math.sqrt(2)), "b": (5, None)}
    assert mean_sd([0.1] * 3) == (0.1, 0)
