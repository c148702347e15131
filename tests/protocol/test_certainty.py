import math
from functools import partial
from statistics import NormalDist

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oneread.platform.settings import Score, Seeds
from oneread.protocol import certainty
from oneread.protocol.rules.fixed import Fixed
from tests.support.ledger import LOSS, play, scripted

PHI = NormalDist().cdf
FIVE = Seeds(discovery=5, confirm=5, max=5)


def verdict(seeds=FIVE, top=5, rounds=None, **losses):
    rule = Fixed(list(losses), LOSS, seeds, top)
    played, results = play(rule, partial(scripted, losses))
    return rule.certainty(played[:rounds], results)


def around(mean):
    return [mean + offset for offset in (-2, -1, 0, 1, 2)]


@given(st.floats(-9, 9))
def test_the_normal_distribution_is_the_standard_librarys(z):
    assert certainty.normal_cdf(z) == pytest.approx(PHI(z), abs=2e-12)


def test_the_confidence_matches_a_value_worked_out_by_hand():
    # S is 10, 10 and 40, so v = 60 / 12 = 5, and e = (4v + S) / 40 is 0.75, 0.75 and 1.5.
    sure = verdict(A=around(0), B=around(1), C=[2, 4, 6, 8, 10])
    assert sure.confidence == pytest.approx(PHI(1 / math.sqrt(1.5)) * PHI(6 / 1.5))
    assert (sure.separated, sure.rivals) == (False, ["B"])
    assert sure.sentence == (
        "A had the best mean validation score over 5 seeds, but was not separated from B "
        "(confidence 0.79 that its true mean over seeds is the best; separation takes 0.95)."
    )


def test_only_the_five_best_lend_their_spread():
    five = {f"c{n}": around(2 * n) for n in range(5)}
    wild = [1e6 * value for value in around(99)]
    assert verdict(**five, wild=wild).confidence == pytest.approx(verdict(**five).confidence)


def test_deterministic_baselines_do_not_make_a_noisy_lead_look_surer():
    baselines = {f"b{n}": [50 + n] for n in range(3)}
    alone = verdict(A=around(0), B=around(1))
    assert verdict(A=around(0), B=around(1), **baselines).confidence == pytest.approx(
        alone.confidence
    )


def test_a_score_that_five_seeds_left_alone_has_no_error():
    # A alone has a spread: v = 2.5, and e = (10 + 10) / 40.
    assert verdict(A=around(0), B=[1]).confidence == pytest.approx(PHI(1 / math.sqrt(0.5)))


def test_the_verdict_is_on_the_scales_that_chose_the_leader():
    def runs(loss, cost):
        return [{"loss": loss + seed / 99, "cost": cost} for seed in range(9)]

    losses = {"A": runs(0, 1), "B": runs(1, 0), "C": runs(99, 2)}
    rule = Fixed(list(losses), Score(weights={"loss": 2, "cost": 1}), Seeds(), 2)
    rounds, results = play(rule, partial(scripted, losses))
    sure = rule.certainty(rounds, results)
    assert (rounds[0].leader, sure.leader, sure.separated) == ("B", "A", True)


def test_rivals_that_are_each_beaten_can_together_deny_separation():
    sure = verdict(A=around(0), B=around(1.9), C=around(1.8))
    assert PHI(1.8) > 0.95 > sure.confidence
    assert (sure.separated, sure.rivals) == (False, ["C"])


def test_a_clear_leader_is_separated_only_with_its_confirming_seeds():
    losses = {"A": around(0), "B": around(9)}
    early, late = (verdict(Seeds(), rounds=number, **losses) for number in (1, 2))
    assert (early.confidence > 0.99, early.separated, late.separated) == (True, False, True)
    assert "that takes more seeds" in early.sentence
    assert "was separated from the 1 other candidate (confidence above 0.99" in late.sentence


def test_a_candidate_that_missed_the_final_still_counts_against_the_leader():
    sure = verdict(Seeds(), top=1, A=[0, 1, 0, 1, 9], B=[1, 2, 1, 2])
    assert (sure.leader, sure.rivals, sure.ahead, sure.confidence < 0.5) == (
        "A",
        ["B"],
        ["B"],
        True,
    )
    assert "passed over B, whose mean is better" in sure.sentence


def test_a_lone_deterministic_finalist_is_told_from_the_rest_on_the_first_rounds_scale():
    sure = verdict(Seeds(), top=1, A=[1], B=[2])
    assert (sure.confidence, sure.separated, sure.tied) == (1, True, [])
    assert "separated without a test" in sure.sentence


@pytest.mark.parametrize("losses", [[1], around(0)])
def test_equal_candidates_tie(losses):
    sure = verdict(A=losses, B=losses[::-1], C=[99])
    assert (sure.confidence, sure.word, sure.tied, sure.rivals) == (0.5, "tied", ["B"], ["B"])
    assert sure.sentence.startswith("A and B tied")


def test_one_seed_gives_no_confidence():
    sure = verdict(Seeds(discovery=1, confirm=1, max=1), A=[1], B=[99])
    assert (sure.confidence, sure.separated, sure.rivals) == (None, False, ["B"])


def test_without_a_rival_or_a_leader_nothing_is_compared():
    assert "compared with none" in verdict(A=around(0), B=["diverged"]).sentence
    assert verdict(A=["diverged"]) is None


def test_a_confidence_just_short_of_the_level_never_reads_as_it():
    sure = verdict(A=around(0), B=around(1.64))
    assert 0.949 < sure.confidence < 0.95
    assert "confidence 0.94 " in sure.sentence
