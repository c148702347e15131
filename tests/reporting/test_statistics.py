import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from oneread.platform.settings import Score
from oneread.protocol.score import Round, Row, rank
from oneread.reporting.views import comparisons, directions, resampling, statistics
from tests.support.ledger import Ledger


def test_the_published_revin_ablation():
    published = {
        "control": [0.5455789, 0.5716176, 0.5469956],
        "RevIN": [0.4994242, 0.4924136, 0.4928330],
    }
    values = {arm: {s: {"rmse": v} for s, v in enumerate(own)} for arm, own in published.items()}
    control, revin = comparisons.contrast(values)
    assert [round(row[key], 4) for row in (control, revin) for key in ("mean", "sd")] == [
        0.5547,
        0.0146,
        0.4949,
        0.0039,
    ]
    assert [
        revin[key] for key in ("wins", "pairs", "p_one_sided", "p_two_sided", "smallest_p")
    ] == [3, 3, 0.125, 0.25, 0.125]
    assert (revin["low"], revin["high"]) == pytest.approx((-0.079204, -0.0461547))


@settings(max_examples=30)
@given(st.lists(st.integers(-5, 5), min_size=2, max_size=8))
def test_the_sign_flip_test_is_scipys(differences):
    ours = statistics.paired(
        [d / 10 for d in differences], [0] * len(differences), directions.HIGHER
    )
    for side, p in [("greater", ours.p_one_sided), ("two-sided", ours.p_two_sided)]:
        test = stats.permutation_test(
            [differences], np.sum, permutation_type="samples", alternative=side
        )
        assert p == pytest.approx(test.pvalue)


def test_arms_are_paired_only_on_seeds_that_both_have():
    values = {"a": {0: {"x": 1.0}, 1: {"x": 5.0}}, "b": {1: {"x": 4.0}, 2: {"x": 9.0}}, "c": {}}
    _, b, c = comparisons.contrast(values)
    assert (b["n"], b["differences"], b["low"], c["mean"]) == (2, {1: -1}, None, None)


def test_seeds_that_vary_in_neither_arm_are_not_tested():
    state = Ledger().compare("c", 5, control=[2], fixed=[1], noisy=[1, 1.1, 1.2]).state
    table = comparisons.table(state, state.comparisons["c"], None)
    _, fixed, noisy = (row for row in table.records() if row["metric"] == "loss")
    assert (fixed["difference"], fixed["seeds_vary"]) == (-1, False)
    assert {fixed[key] for key in ("wins", "low", "high", "p_one_sided", "p_two_sided")} == {None}
    assert (noisy["wins"], noisy["p_one_sided"]) == (5, 1 / 32)
    text = comparisons.headline(state, table)["validation"].text()
    assert (text.count("5 of 5"), text.count("no test: seeds do not vary")) == (1, 1)
    as_released = comparisons.table(state, state.comparisons["c"], None, first_release=True)
    assert [row.get("wins") for row in as_released.rows if row["metric"] == "loss"] == [None, 5, 5]


def test_a_lead_that_rests_on_one_seed_is_shown_to():
    losses = {"A": [0, 2, 2], "B": [1.5, 1.5, 1.5]}
    rows = {
        (n, s): Row(candidate=n, seed=s, metrics={"x": v})
        for n in losses
        for s, v in enumerate(losses[n])
    }
    score = Score(weights={"x": 1})
    round_ = Round(
        number=1, seeds=3, pool=["A", "B"], standings=rank(rows.values(), score, "AB", 2)
    )
    # A wins whenever seed 0 is drawn: 1 - (2/3)³.
    assert resampling.win_shares(round_, 5) == pytest.approx({"A": 19 / 27, "B": 8 / 27}, abs=0.015)
    assert resampling.upsets(round_, rows, score) == {0: "B"}


@pytest.mark.parametrize(
    ("metric", "better"),
    [
        ("val/mIoU", "higher"),
        ("top5_acc", "higher"),
        ("finetune/target_rank_share", "higher"),
        ("dice_loss", "lower"),
        ("accuracy_gap", "lower"),
        ("spindle_acceleration", "lower"),
        ("coverage_90", "nearer 0.9"),
        ("coverage_95_error", "lower"),
        ("declared", "higher"),
        ("weighted_recall", "lower"),
        ("weighted_loss", "higher"),
    ],
)
def test_which_way_a_metric_is_better(metric, better):
    weights = {"weighted_recall": 1, "weighted_loss": -1}
    assert directions.word(directions.aim(metric, weights, ["declared"])) == better


@pytest.mark.parametrize(
    ("higher", "names"),
    [
        (True, "val/mIoU top5_acc acc@1 f1_macro f1-score top-1-accuracy recall@1-val"),
        (False, "dice_loss loss_val accuracy_gap test_perplexity mean_squared_error"),
        (None, "neg_mse neg_log_loss error_reduction 1-auc val_1-f1 one_minus_auc accuracy_std"),
        (None, "steps_to_accuracy attack_success_rate loss_precision margin score"),
    ],
)
def test_a_name_says_which_way_is_better_only_if_it_cannot_mean_the_opposite(higher, names):
    assert {name: directions.higher_by_name(name) for name in names.split()} == dict.fromkeys(
        names.split(), higher
    )


def test_a_negated_error_is_warned_of_only_if_the_score_wants_it_low():
    assert directions.sign_warnings({"neg_mean_squared_error": -1, "1-auc": 1}) == []
    assert len(directions.sign_warnings({"neg_mean_squared_error": 1, "1-auc": -1})) == 2


def test_coverage_wins_by_being_nearer_its_level_from_either_side():
    test = statistics.paired([0.88, 0.91, 0.5, 0.85], [0.7, 0.99, 0.8, 0.95], 0.9)
    assert (test.wins, test.differences) == (2, pytest.approx([0.18, -0.08, -0.3, -0.1]))
