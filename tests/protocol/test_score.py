import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oneread.platform.settings import Score, Seeds
from oneread.protocol.rules.fixed import Fixed
from oneread.protocol.score import Row, composites, rank, why_left_out

LOSS = Score(weights={"loss": 1})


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


@given(
    st.randoms(use_true_random=False),
    st.integers(1, 8),
    st.integers(1, 4),
    st.integers(0, 2),
    st.integers(0, 5),
)
def test_a_search_ends_stable_or_at_the_cap_within_the_cells_that_check_states(
    random, size, first, more, extra
):
    seeds = Seeds(discovery=first, confirm=first + more, step=2, max=first + more + extra)
    names, results = [f"c{n}" for n in range(size)], {}
    while (selection := Fixed(names, LOSS, seeds, 3).select(results)).missing:
        results |= {cell: row(*cell, loss=random.random()) for cell in selection.missing}
    *earlier, last = selection.rounds
    assert last.seeds == seeds.max or (
        last.leader == earlier[-1].leader and last.seeds >= seeds.confirm
    )
    least, most = seeds.cells(size, 3)
    assert least <= len(results) <= most
