"""The corrected verdict, and the rules that give it. All scores here are simulated."""

import itertools
import math
from collections import Counter
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from benchmarks import selection
from oneread.errors import VerificationError
from oneread.platform import digests
from oneread.platform.settings import Score, Search
from oneread.protocol import tails
from oneread.protocol.evidence import Column
from oneread.protocol.examples import NotRead, ScoreFiles
from oneread.protocol.rules import CURRENT, RULES
from oneread.protocol.rules.rule import objection, select
from oneread.protocol.score import Row
from tests.support.ledger import LOSS, play


class Played:
    """A search to its end. Each candidate is a function of the seed, or its one result: a loss,
    a list of them by example, or a `Row`'s fields."""

    def __init__(self, rule="race", score=LOSS, seeds=None, top=5, **candidates):
        search = Search(selection=rule, seeds={} if seeds is None else seeds)
        self.rule = RULES[CURRENT[rule]](list(candidates), score, search.seeds, top)
        self.content, self.results = {}, {}
        for step in self.rule.play(self.results, files=self.files):
            for name, seed in step.missing:
                given = candidates[name]
                fields = self.fields(given(seed) if callable(given) else given)
                self.results[name, seed] = Row(candidate=name, seed=seed, **fields)
        self.rounds, self.seeds = step.rounds, Counter(name for name, _ in self.results)
        self.sure = self.rule.certainty(self.rounds, self.results)

    @property
    def files(self):
        return ScoreFiles(lambda _, column: self.content[column.digest])

    def fields(self, result):
        if not isinstance(result, dict):
            result = {"loss": result}
        fields = {"metrics": {}, "by_example": {}}
        facts = {"pairing": ""} | result.get("column", {})
        for name, value in result.items():
            if name in Row.model_fields:
                fields[name] = value
            elif name != "column":
                fields["metrics"][name] = float(np.mean(value))
                if np.ndim(value):
                    content = np.array(value, "<f8").tobytes()
                    self.content[digest := digests.of_bytes(content)] = content
                    column = {"digest": digest, "examples": len(value)} | facts
                    fields["by_example"][name] = Column(**column)
        return fields


def around(mean, size=1):
    return lambda seed: mean + size * (seed % 5 - 2)


def split(wins, losses, size=60):
    """Errors of two candidates that differ on `wins + losses` examples."""
    same = [n % 2 for n in range(size - wins - losses)]
    return {"A": [0] * wins + [1] * losses + same, "B": [1] * wins + [0] * losses + same}


@pytest.mark.parametrize("freedom", [1, 2, 4, 8.5, 30, 1000])
@pytest.mark.parametrize("z", [1.5, 2.24, 3.3])
def test_the_tail_of_t_is_scipys_or_a_little_heavier(z, freedom):
    t = stats.t.isf(stats.norm.sf(z), freedom)
    assert z * (0.89 if freedom < 4 else 0.985) < tails.t_to_z(t, freedom) < z * 1.002
    assert tails.t_to_z(tails.z_to_t(z, freedom), freedom) == pytest.approx(z, rel=1e-8)


def test_the_verdict_matches_values_worked_out_by_hand():
    # Each has S = 10, so e = 0.5, the gap's error is 1, and there are 8 degrees of freedom.
    sure = Played("fixed", seeds=5, A=around(0), B=around(1)).sure
    assert sure.within == pytest.approx(stats.t.isf(stats.norm.sf(2.24), 8) - 1, abs=0.01)
    z = stats.norm.isf(stats.t.sf(1, 8))
    assert sure.confidence == pytest.approx(1 - 2 * stats.norm.sf(z * 1.96 / 2.24), abs=0.002)
    assert (sure.covers, sure.rivals, sure.needs) == (["seeds"], ["B"], {"seeds": 48})
    assert sure.sentence == (
        "A had the best mean validation score over 5 seeds, but was not separated from B (on this "
        "validation data, allowing for seeds only; confidence 0.59, and separation takes 0.95). "
        "With 95 % confidence, no candidate is better by more than 1.8 in loss. More seeds would "
        "decide it: about 48 seeds each, if the lead is as large as it looks."
    )


def test_within_is_in_the_metrics_own_units_whatever_its_weight():
    plain = Played("fixed", seeds=5, A=around(0), B=around(1)).sure
    turned = Played("fixed", Score(weights={"loss": -7}), 5, A=around(0, 9), B=around(-9, 9)).sure
    assert (turned.leader, turned.within) == ("A", pytest.approx(9 * plain.within))


def test_right_or_wrong_scores_are_never_separated_where_an_exact_paired_test_would_not():
    claims = 0
    for wins, losses in itertools.product(range(4, 23), (0, 1, 2, 3, 5, 8)):
        for size in (wins + losses, 300):
            sure = Played("fixed", seeds=1, **split(wins, losses, size)).sure
            exact = stats.binomtest(wins, wins + losses).pvalue
            assert exact <= 0.05 if sure.separated else exact > 0.002, (wins, losses, size)
            assert sure.separated == (sure.confidence >= 0.95) == (not sure.rivals)
            claims += sure.separated
    assert claims > 90


@given(st.lists(st.sampled_from([-1, -0.4, 0.2, 0.2, 0.6, 1, 1, 1]), min_size=2, max_size=14))
def test_nor_are_their_means_over_seeds(differences):
    sure = Played("fixed", seeds=1, A=[0] * len(differences), B=differences).sure
    totals = np.zeros(1)
    for difference in differences:
        totals = np.concatenate([totals - difference, totals + difference])
    assert not sure.separated or (abs(totals) >= abs(sum(differences)) - 1e-9).mean() <= 0.05


@pytest.mark.parametrize(("wins", "separated"), [(5, False), (12, True)])
def test_resamples_of_a_count_get_the_same_care(wins, separated):
    draws = np.random.default_rng(0).integers(60, size=(1000, 60))
    column = {"resampled": True, "examples": 60}
    resampled = {
        name: {"loss": np.array(errors)[draws].mean(1), "column": column}
        for name, errors in split(wins, 0).items()
    }
    sure, exact = (Played("fixed", seeds=1, **c).sure for c in (resampled, split(wins, 0)))
    assert (sure.separated, exact.separated, sure.covers) == (separated, separated, ["examples"])
    assert sure.within == pytest.approx(exact.within, abs=0.01)


def test_agreeing_on_every_example_is_no_proof_of_being_equal():
    sure = Played(**split(0, 0)).sure
    assert (sure.word, sure.within) == ("tied", pytest.approx(3 / 60, rel=0.1))


def test_a_lead_that_only_rounding_gives_is_not_counted():
    errors = split(6, 0)
    flattered = {"loss": errors["B"], "metrics": {"loss": np.mean(errors["B"]) + 0.04}}
    assert not Played("fixed", seeds=1, A=errors["A"], B=flattered).sure.separated


@pytest.mark.parametrize("rule", ["fixed", "race"])
def test_scores_that_no_seed_changes_are_not_tested(rule):
    sure = Played(rule, A=1, B=2, C=around(50)).sure
    assert (sure.word, sure.covers, sure.separated) == ("not tested", [], False)
    assert (sure.confidence, sure.within, sure.rivals) == (None, None, ["B", "C"])
    assert "not tested" in sure.sentence
    assert Played(rule, A=around(0)).sure.word == "not tested"
    behind = Played(rule, A=1, B=around(50), C=99).sure
    assert (behind.covers, behind.separated, behind.rivals) == (["seeds"], False, ["C"])


def test_a_race_gives_no_seeds_to_a_model_that_the_seed_does_not_change():
    race = Played(**{name: {"loss": n, "model": name} for n, name in enumerate("ABC")})
    assert (race.seeds.total(), objection(race.rule, race.rounds)) == (6, None)
    race = Played(A={"loss": 0, "model": "a"}, B=around(0.1))
    assert (race.seeds["A"], race.seeds["B"] > 20) == (2, True)
    assert Played(**split(9, 1)).seeds == {"A": 2, "B": 2}


def test_one_model_shows_nothing_where_the_seed_changes_the_score_of_one_model():
    race = Played(
        lucky=lambda seed: {"loss": 0.1 if seed < 2 else 0.5, "model": "a"},
        good=lambda seed: {"loss": 0.2 + seed % 2 / 100, "model": "b"},
    )
    assert race.rounds[-1].leader == "good"


def test_equal_scores_from_different_models_still_get_their_seeds():
    race = Played(A=lambda seed: {"loss": 0, "model": str(seed)}, B=around(9))
    assert race.seeds["A"] == 5
    assert Played(A=[0, 1], B=lambda seed: [9, seed]).seeds["A"] == 5


def test_a_race_stops_where_the_examples_are_the_limit_and_goes_on_where_seeds_are():
    noise = np.random.default_rng(0).normal(size=200)
    noise -= noise.mean()

    def race(spread):
        return Played(
            A=lambda seed: noise + around(0, spread)(seed),
            B=lambda seed: around(0.01, spread)(seed) - noise,
        )

    limited, noisy = race(0.01), race(1)
    assert (limited.seeds.total(), noisy.seeds.total() > 40) == (10, True)
    assert (limited.sure.limit, noisy.sure.limit) == ("examples", "seeds")


def test_as_many_examples_as_the_verdict_asks_for_decide_it():
    errors = split(9, 5)
    sure = Played(**errors).sure
    assert "More examples would decide it: about 500 examples" in sure.sentence
    times = math.ceil(sure.needs["examples"] / 60)
    assert Played(**{name: values * times for name, values in errors.items()}).sure.separated


@pytest.mark.parametrize(
    ("other", "said"),
    [
        (0.9, "B seed 0 has no scores by example for `loss`"),
        ([1] * 59, "B seed 0 has `loss` for other examples than A seed 0 (59 against 60)"),
        ({"loss": [1] * 60, "column": {"pairing": "x"}}, "for other examples"),
        ({"loss": 0.9, "unusable": "the file is empty"}, "in B seed 0 the file is empty"),
    ],
)
def test_scores_that_do_not_pair_are_named_and_never_covered(other, said):
    sure = Played(A=split(9, 0)["A"], B=other).sure
    assert (sure.covers, sure.separated, said in sure.sentence) == ([], False, True)


def test_every_metric_of_the_score_needs_its_examples():
    score, errors = Score(weights={"loss": 1, "cost": 1}), split(20, 0)
    both = {name: {"loss": values, "cost": values} for name, values in errors.items()}
    assert Played(score=score, **both).sure.separated
    partly = Played(score=score, **{name: one | {"cost": 1} for name, one in both.items()}).sure
    assert (partly.covers, "for `cost`" in partly.sentence) == ([], True)


def test_scores_from_train_are_called_optimistic():
    folds = {n: {"loss": v, "column": {"out_of_fold": True}} for n, v in split(20, 0).items()}
    assert "optimistic" in Played(**folds).sure.sentence
    assert "optimistic" not in Played(**split(20, 0)).sure.sentence


def test_a_run_that_diverges_late_leaves_a_verdict():
    def wild(seed):
        return [1e140, 0, 0] if seed == 3 else [seed * 1e-200, 0, 0]

    sure = Played(A=wild, B=lambda seed: [9e-200, seed * 1e-200, 0]).sure
    assert (sure.leader, sure.separated, math.isfinite(sure.within)) == ("B", False, True)


def test_recorded_rounds_need_no_file_and_a_changed_file_is_found():
    race = Played(**split(9, 1))
    assert select(race.rule, race.results, race.rounds).rounds == race.rounds
    with pytest.raises(NotRead):
        select(race.rule, race.results)
    race.content = dict.fromkeys(race.content, bytes(480))
    with pytest.raises(VerificationError, match="A seed 0"):
        select(race.rule, race.results, files=race.files)


def drawn(key, gap, invalid=0.0, examples=0):
    def result(seed):
        generator = Random(f"{key} {seed}")
        if generator.random() < invalid:
            return math.nan
        losses = [gap + generator.random() for _ in range(examples or 1)]
        return losses if examples else losses[0]

    return result


@settings(max_examples=25)
@given(st.integers(1, 5), st.sampled_from([0, 0.2, 9]), st.sampled_from([0, 0.3]), st.data())
def test_a_search_is_the_same_from_any_recorded_round(size, gap, invalid, data):
    key, examples = data.draw(st.integers()), data.draw(st.sampled_from([0, 20]))
    candidates = {f"c{n}": drawn((key, n), gap * n, invalid, examples) for n in range(size)}
    race, fixed = Played(**candidates), Played("fixed", top=2, **candidates)
    for one in (race, fixed):
        recorded = one.rounds[: data.draw(st.integers(0, len(one.rounds)))]
        assert select(one.rule, one.results, recorded, one.files).rounds == one.rounds
    least, most = race.rule.seeds.race_cells(size)
    assert (0 if invalid else least) <= len(race.results) <= most
    assert sorted(race.rounds[-1].cells) == sorted(race.results)
    published = RULES["fixed"](list(candidates), LOSS, fixed.rule.seeds, 2)
    rounds, _ = play(published, lambda *cell: fixed.results[cell])
    assert rounds == [round_.replace(lead=None) for round_ in fixed.rounds]


def test_two_equal_candidates_are_seldom_separated():
    """A small sample, with a bound to match. The first race gave 37 %."""
    assert selection.on_noise([0, 0], "race", 50)["claims"] < 0.12


def test_the_rules_give_the_same_bits_as_when_they_were_released():
    """`verify` replays stored searches. A rule that gives anything else needs a new name."""

    def exact(n):  # in 64ths, so that NumPy's mean is the same on every machine
        return lambda seed: [round(64 * v) / 64 for v in drawn(n, n / 50, examples=32)(seed)]

    kinds = [{f"c{n}": drawn(n, n / 20) for n in range(8)}, {f"c{n}": exact(n) for n in range(4)}]
    played = [Played(rule, **candidates) for rule in CURRENT for candidates in kinds]
    rounds = [[round_.model_dump() for round_ in one.rounds] for one in played]
    assert digests.of_json(rounds)[:16] == "2493ff5c4d0ba324"
