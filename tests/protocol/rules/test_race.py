import math
from collections import Counter
from functools import partial
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oneread.platform import digests
from oneread.platform.settings import Score, Search
from oneread.protocol.rules.race import Race
from oneread.protocol.rules.rule import objection, select
from oneread.protocol.score import Row
from tests.support.ledger import LOSS, play, scripted


def race(names, score=LOSS, **seeds):
    return Race(list(names), score, Search(selection="race", seeds=seeds).seeds, 5)


def search(losses, score=LOSS, **seeds):
    """The rounds, the verdict, and how many seeds each candidate got."""
    rule = race(losses, score, **seeds)
    rounds, results = play(rule, partial(scripted, losses))
    return rounds, rule.certainty(rounds, results), Counter(name for name, _ in results)


def noisy(mean, key, size=1):
    """Simulated. `random()` is the one method whose values Python promises to keep."""
    generator = Random(key)
    return [mean + size * (generator.random() - 0.5) for _ in range(100)]


def test_a_clear_leader_and_its_two_closest_rivals_get_five_seeds_and_the_rest_two():
    rounds, sure, seeds = search({name: noisy(9 * n, n) for n, name in enumerate("ABCDE")})
    assert seeds == {"A": 5, "B": 5, "C": 5, "D": 2, "E": 2}
    assert (sure.leader, sure.separated, sure.rivals) == ("A", True, [])
    assert [(r.seeds, len(r.pool), r.interim) for r in rounds] == [
        (2, 5, False),
        (3, 3, True),
        (4, 3, True),
        (5, 5, False),
    ]
    assert Search(selection="race").cells(5) == (19, 55)


def test_a_leader_that_is_not_separated_when_the_runs_are_spent_can_be_locked():
    losses = {"A": [0, 1] * 50, "B": [1.01, 0.01] * 50, "C": noisy(9, 0)}
    rounds, sure, seeds = search(losses)
    assert 47 - 3 < seeds.total() <= 47
    assert (sure.separated, len(sure.rivals), objection(race(losses), rounds)) == (False, 1, None)


def test_a_lucky_start_does_not_win_because_the_runs_were_spent():
    losses = {name: [n, n + 1, 99 + n] for n, name in enumerate("ABC")} | {"D": [9, 10]}
    _, sure, seeds = search(losses, step=15)
    assert (seeds["D"], sure.leader, sure.ahead, sure.separated) == (2, "A", ["D"], False)


def test_an_invalid_start_is_made_up_for_within_four_seeds():
    _, sure, seeds = search(
        {"A": ["diverged", math.nan, *noisy(0, 0)], "B": noisy(9, 1), "C": ["no"]}
    )
    assert (sure.leader, sure.seeds, sure.others, seeds["A"], seeds["C"]) == ("A", 5, 1, 7, 4)


def test_a_leader_whose_runs_stay_invalid_gives_way_or_needs_an_override():
    losses = {"A": [0, 0.1, "diverged"], "B": noisy(9, 1)}
    _, sure, _ = search(losses)
    assert (sure.leader, sure.ahead, sure.separated) == ("B", ["A"], False)
    rounds, _, _ = search({"A": losses["A"]})
    assert objection(race("A"), rounds) == "A has 2 valid seeds of the 5 needed"
    rounds, sure, seeds = search({"A": ["diverged"]})
    assert (rounds[-1].leader, sure, seeds) == (None, None, {"A": 4})


def test_a_deterministic_candidate_gets_five_seeds_and_no_more():
    _, sure, seeds = search({"fixed": [0], "noisy": [-1, 1.1] * 50})
    assert (seeds, sure.separated) == ({"fixed": 5, "noisy": 38}, False)
    _, sure, seeds = search({"A": [2], "B": [1], "C": [3], "D": [4]})
    assert (sure.leader, sure.separated, sure.varies, seeds.total()) == ("B", True, False, 17)


@pytest.mark.parametrize("losses", [[1], noisy(1, 0)])
def test_twins_tie_without_spending_the_budget(losses):
    _, sure, seeds = search({"B": losses, "A": losses, "C": noisy(9, 1)})
    assert (sure.leader, sure.tied, sure.separated, seeds.total()) == ("B", ["A"], False, 15)


def test_a_composite_keeps_the_scales_of_the_first_round():
    score = Score(weights={"loss": 1, "accuracy": -2}, penalties={"flag": 3})
    rounds, _, _ = search(
        {
            "A": [
                {"loss": 1, "accuracy": 7},
                {"loss": 1, "accuracy": 7},
                {"loss": 9, "accuracy": 5, "flag": 1},
            ],
            "B": [{"loss": 3, "accuracy": 3}],
        },
        score,
    )
    # The SDs are 1 and 2, and the lower medians 1 and 3.
    by_seed = next(s.by_seed for s in rounds[-1].standings if s.candidate == "A")
    assert [by_seed[seed] for seed in range(3)] == pytest.approx([-4, -4, 8 - 2 + 3])


def test_a_metric_that_first_varies_late_counts_from_then_on():
    _, sure, _ = search({"A": [1, 1, 2], "B": [1]})
    assert (sure.leader, sure.separated) == ("B", True)
    late = [{"loss": 1, "cost": 5}] * 2 + [{"loss": 1, "cost": 6}]
    others = {name: [{"loss": n, "cost": 5}] for n, name in enumerate("BC", 9)}
    score = Score(weights={"loss": 1, "cost": 1})
    rounds, _, seeds = search({"A": late} | others | {"D": [{"loss": 99, "cost": 5}]}, score)
    first, last = (
        {s.candidate: s.by_seed[0] for s in r.standings} for r in (rounds[0], rounds[-1])
    )
    assert (first, seeds["D"]) == (last, 2)


def test_a_late_scale_also_applies_to_those_that_are_not_training():
    score = Score(weights={"loss": 1, "cost": 1})
    late = [{"loss": 1, "cost": 5}] * 2 + [{"loss": 1, "cost": 0}]
    idle = [{"loss": 2, "cost": 5}]
    rounds, _, seeds = search(dict.fromkeys("ABC", late) | {"D": idle}, score, step=3)
    at_first_seed = {s.candidate: s.by_seed[0] for s in rounds[-1].standings}
    assert seeds["D"] == 2
    assert at_first_seed["D"] - at_first_seed["A"] == pytest.approx(4 / math.sqrt(3))


def test_a_rival_that_matches_only_the_first_seeds_is_no_twin():
    losses = {"A": [0, 0.1, 0.04], "B": [0, 0.1, 0.3], "C": [0, 0.1, 0.3], "D": [0, 0.1, -99]}
    _, sure, _ = search(losses, step=3)
    assert sure.leader == "D"


def test_beside_a_deterministic_leader_only_its_rivals_train():
    rounds, _, seeds = search({"fixed": [0], "close": [1.1, -1] * 50, "far": noisy(99, 0)})
    assert seeds["far"] == 5
    assert (rounds[-2].pool, rounds[-2].interim) == (["fixed", "close"], True)


def test_rounding_does_not_settle_a_tie():
    losses = {"A": [0.1, 0.5], "B": [0.2, 0.4], "C": [7]}
    for order in ("ABC", "BAC"):
        rounds, _, _ = search({name: losses[name] for name in order}, confirm=2, max=2)
        assert rounds[-1].leaders == list(order[:2])


def test_one_valid_seed_is_neither_ranked_nor_a_rival():
    rounds, sure, _ = search({"A": [-9, "diverged"], "B": noisy(0, 0), "C": noisy(9, 1)})
    assert (rounds[0].leader, sure.leader, sure.others) == ("B", "B", 1)


@pytest.mark.parametrize("seed", [0, 3])
def test_one_diverged_run_does_not_blur_the_others(seed):
    losses = {name: noisy(-9 * n, n) for n, name in enumerate("ABCDEF")}
    losses["E"][seed] = 1e300
    _, sure, _ = search(losses)
    assert (sure.leader, sure.tied, set(sure.rivals) <= {"E"}) == ("F", [], True)
    assert 0 < sure.confidence <= 1


def test_a_late_run_that_is_beyond_any_scale_keeps_a_finite_composite():
    rounds, sure, _ = search({"A": [0, 1e-9, 1e308, 0], "B": noisy(1e-7, 0, 1e-9)})
    assert sure.leader == "B"
    assert all(math.isfinite(standing.composite_sd) for standing in rounds[-1].standings)


def test_a_step_trains_more_seeds_at_once():
    rounds, sure, seeds = search({n: noisy(9 * int(n), n) for n in "0123"}, step=4)
    assert (len(rounds), seeds["0"], sure.separated) == (2, 6, True)


@st.composite
def races(draw):
    first = draw(st.integers(2, 4))
    confirm = first + draw(st.integers(0, 4))
    seeds = {"discovery": first, "confirm": confirm, "max": confirm + draw(st.integers(0, 30))}
    seeds |= {"step": draw(st.sampled_from([1, 1, 2, 50])), "first": draw(st.sampled_from([0, 9]))}
    rule = race([f"c{n}" for n in range(draw(st.integers(1, 7)))], **seeds)
    key, invalid = draw(st.integers()), draw(st.sampled_from([0, 0, 0.3]))
    gap, levels = draw(st.sampled_from([0, 0.1, 9])), draw(st.sampled_from([1, 2, 1000]))

    def result(name, seed):
        generator = Random(f"{key} {name} {seed}")
        loss = gap * int(name[1:]) + generator.randrange(levels) / levels
        loss = math.nan if generator.random() < invalid else loss
        return Row(candidate=name, seed=seed, metrics={"loss": loss})

    return rule, result, not invalid


@given(races())
def test_a_race_costs_what_check_states_and_its_last_round_accounts_for_every_run(drawn):
    rule, result, all_valid = drawn
    rounds, results = play(rule, result)
    least, most = rule.seeds.race_cells(len(rule.candidates))
    assert len(results) <= most
    assert sorted(rounds[-1].cells) == sorted(results)
    assert all(seed in rule.seeds.numbers(rule.seeds.max) for _, seed in results)
    if all_valid:
        assert len(results) >= least
        assert objection(rule, rounds) is None
        sure = rule.certainty(rounds, results)
        assert sure.separated == (sure.confidence >= 0.95) == (not sure.rivals)


@settings(max_examples=25)
@given(races(), st.randoms(use_true_random=False))
def test_neither_the_order_of_results_nor_a_restart_after_each_changes_a_race(drawn, random):
    rule, result, _ = drawn
    rounds, expected = play(rule, result)
    results = {}
    while (selection := select(rule, results)).missing:
        assert selection.rounds == rounds[: len(selection.rounds)]
        recorded = selection.rounds[: random.randint(0, len(selection.rounds))]
        assert select(rule, results, recorded) == selection
        cell = random.choice(selection.missing)
        results[cell] = result(*cell)
    assert (selection.rounds, results) == (rounds, expected)
    assert select(rule, results, rounds) == selection
    spare = {(name, seed): result(name, seed) for name in rule.candidates for seed in range(50)}
    assert select(rule, spare).rounds == rounds


def test_the_rule_gives_the_same_bits_as_when_it_was_released():
    """`verify` replays stored races. A rule that gives anything else needs a new name."""
    rounds, sure, _ = search({f"c{n}": noisy(n / 20, n) for n in range(8)})
    played = [[round_.model_dump() for round_ in rounds], sure.confidence, sure.rivals]
    assert digests.of_json(played)[:16] == "df48cc0ca4440aa3"
