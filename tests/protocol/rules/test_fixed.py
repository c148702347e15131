import math
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oneread.platform.settings import Seeds
from oneread.protocol.rules.fixed import Fixed
from oneread.protocol.rules.rule import objection, select
from oneread.protocol.score import Row
from tests.support.lab import SEESAW
from tests.support.ledger import FEW_SEEDS, LOSS, play, scripted


def search(losses, seeds=FEW_SEEDS, top=5):
    rule = Fixed(list(losses), LOSS, seeds, top)
    return rule, *play(rule, partial(scripted, losses))


def leaders(rounds):
    return [(round_.seeds, round_.leader) for round_ in rounds]


def verdicts(rule, rounds):
    return {v.gate: (v.passed, v.detail) for v in rule.judge(rounds)}


def test_a_leader_that_changes_at_the_fifth_seed_is_confirmed_at_seven():
    losses = {f"M{n:02}": [3.0 + n] for n in range(20)}
    losses |= {"M01": [1, 1, 1, 1, 4], "M03": [1.2, 1.1, 1.2]}
    rule, rounds, results = search(losses, Seeds())
    assert leaders(rounds) == [(4, "M01"), (5, "M03"), (7, "M03")]
    assert [round_.number for round_ in rounds] == [1, 2, 3]
    assert (len(results), rounds[-1].standings[0].best_seed) == (95, 1)
    assert rounds[1].pool == rounds[2].pool == ["M00", "M01", "M02", "M03", "M04"]
    assert [objection(rule, rounds[:n]) for n in range(4)] == [
        "no round is complete",
        "M01 leads at 4 seeds, and no round has confirmed it",
        "M01 led at 4 seeds, M03 at 5",
        None,
    ]
    assert verdicts(rule, rounds) == {
        "stable leader": (True, "M03 led at 5 seeds and at 7"),
        "enough seeds": (True, "7 valid seeds"),
    }


def test_a_leader_that_never_settles_ends_at_the_cap_and_can_be_overridden():
    rule, rounds, _ = search({name: config["loss"] for name, config in SEESAW.items()})
    assert leaders(rounds) == [(2, "A"), (3, "B"), (4, "A"), (5, "B")]
    assert verdicts(rule, rounds)["stable leader"] == (False, "A led at 4 seeds, B at 5")
    assert all(verdict.overridable for verdict in rule.judge(rounds))


def test_a_leaders_invalid_runs_are_made_up_for_and_the_unranked_miss_the_final():
    losses = {"A": [1, 1.1, math.nan, 1.2], "B": ["diverged", 0], "C": [3]}
    rule, rounds, _ = search(losses)
    assert leaders(rounds) == [(2, "A"), (3, "A"), (4, "A")]
    assert rounds[1].pool == ["A", "C"]
    assert objection(rule, rounds[:2]) == "A has 2 valid seeds of the 3 needed"


def test_a_finalist_stays_in_the_final_and_is_ranked_among_finalists_alone():
    _, rounds, _ = search({"A": [0, 0, 9], "B": [1], "C": [500]}, top=2)
    assert [round_.pool for round_ in rounds] == [["A", "B", "C"], ["A", "B"], ["A", "B"]]
    assert sum(standing.composite for standing in rounds[1].standings) == pytest.approx(0)


def test_with_nothing_valid_the_search_ends_after_one_round():
    rule, rounds, _ = search({"A": ["diverged"]})
    assert leaders(rounds) == [(2, None)]
    assert verdicts(rule, rounds) == {
        "stable leader": (False, "no candidate has enough valid seeds to be ranked"),
        "enough seeds": (False, "no candidate has 0 valid seeds of the 3 needed"),
    }
    assert not any(verdict.passed for verdict in rule.judge([]))


def test_one_seed_is_one_round_that_tests_no_stability():
    rule, rounds, _ = search({"A": [2], "B": [1]}, Seeds(discovery=1, confirm=1, max=1))
    assert leaders(rounds) == [(1, "B")]
    assert verdicts(rule, rounds)["stable leader"] == (
        True,
        "the study adds no seeds, so stability was not tested",
    )


def test_a_tie_is_called_one_and_goes_to_the_earlier_candidate():
    rule, rounds, _ = search({"B": [1, 3, 2], "A": [3, 1, 2], "C": [5]})
    assert leaders(rounds) == [(2, "B"), (3, "B")]
    assert verdicts(rule, rounds)["stable leader"] == (
        True,
        "B and A tie at 2 seeds, and B and A tie at 3",
    )


def test_the_seeds_start_where_the_study_says():
    _, rounds, results = search({"A": [1], "B": [2]}, FEW_SEEDS.replace(first=100))
    assert list(results) == [(name, seed) for seed in (100, 101, 102) for name in "AB"]
    assert sorted(rounds[-1].cells) == sorted(results)


def test_an_open_round_asks_seed_by_seed_for_what_it_lacks():
    done = {("A", 0): Row(candidate="A", seed=0, metrics={"loss": 1})}
    selection = select(Fixed(["A", "B"], LOSS, FEW_SEEDS, 5), done)
    assert (selection.rounds, selection.missing) == ([], [("B", 0), ("A", 1), ("B", 1)])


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
    losses = {f"c{n}": [random.random() for _ in range(12)] for n in range(size)}
    rule, rounds, results = search(losses, seeds, 3)
    *earlier, last = rounds
    assert last.seeds == seeds.max or (
        last.leader == earlier[-1].leader and last.seeds >= seeds.confirm
    )
    least, most = seeds.cells(size, 3)
    assert least <= len(results) <= most
    everything = {(n, s): scripted(losses, n, s) for n in losses for s in range(12)}
    assert select(rule, everything).rounds == rounds
