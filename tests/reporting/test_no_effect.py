"""A seed or a setting that changed nothing is named, and a tie by chance is not."""

import random
import struct
from itertools import product

import pytest

from oneread.platform.settings import Score
from oneread.protocol import measures
from oneread.protocol.measures import Curves
from oneread.protocol.score import Row
from oneread.reporting.views import caveats, no_effect, status
from tests.support.ledger import Ledger, candidates


def fine(*causes):
    return random.Random(repr(causes)).random()


def grid(**values):
    return [dict(zip(values, one, strict=True)) for one in product(*values.values())]


def trained(configs, train, seeds=3, metric="loss"):
    """`train` gives the metrics. Among them, `weights` is the checkpoint, and `curve` a list."""
    named = {f"C{n}": config for n, config in enumerate(configs)}
    ledger = Ledger(candidates=candidates(**named), score=Score(weights={metric: 1}))
    for (name, config), seed in product(named.items(), range(seeds)):
        metrics = train(seed, **config)
        weights, curve = metrics.pop("weights", None), metrics.pop("curve", [])
        points = [(metric, step, value) for step, value in enumerate(curve)]
        points += [(key, len(curve), value) for key, value in metrics.items()]
        row = Row(candidate=name, seed=seed, metrics=metrics)
        ledger.accept(row, weights=weights, curves=Curves.of(points, [metric]))
    return ledger


def found(*arguments, **named):
    return no_effect.of(trained(*arguments, **named).state)


def test_a_study_in_which_everything_matters_has_no_finding():
    assert found(grid(lr=[1, 2], wd=[0, 1]), lambda s, lr, wd: {"loss": fine(s, lr, wd)}) == []


def test_a_dropped_switch_is_found_by_its_checkpoints_even_with_a_coarse_score():
    def train(seed, lr, data):
        return {"loss": 0.5, "weights": f"{seed} {lr}", "unnamed": random.random()}

    configs = grid(lr=[1, 2], data=[{"augment": True}, {"augment": False}])
    assert found(configs, train) == ["data.augment"]


def test_a_fixed_seed_is_found_by_its_curves_when_checkpoints_hold_their_own_folder():
    def train(seed, decay_lr):
        curve = [4.1712, 3.2231, 2.9 + decay_lr / 8]
        timings = dict.fromkeys(["time_ms", "mfu", "score_time"], random.random())
        return {"loss": curve[-1], "curve": curve} | timings

    ledger = trained(grid(decay_lr=[True, False]), train)
    shown = status.of(ledger.state, ledger.history, None, [], None)
    assert shown.no_effect == ["seed"]
    (caveat,) = shown.caveats
    assert caveat.startswith("The seed had no effect")


@pytest.mark.parametrize("weights", [None, ""], ids=["different checkpoints", "no checkpoint"])
@pytest.mark.parametrize(
    ("value", "expected"), [(113 / 119, []), (0.9496, []), (0.31879252611209, ["seed", "depth"])]
)
def test_only_a_fine_value_is_evidence(weights, value, expected):
    def train(seed, depth):
        return {"accuracy": value, "lr": 0.000312345678, "weights": weights}

    assert found(grid(depth=[1, 2]), train, metric="accuracy") == expected


def test_a_coarse_tie_on_every_seed_is_still_said_as_a_tie():
    state = trained(grid(depth=[1]), lambda seed, depth: {"loss": 0.5}).state
    assert "same score for C0" in caveats.of_selection(state)[0]


def test_many_different_coarse_ties_are_evidence():
    def train(seed, unused):
        return {"accuracy": (100 + seed) / 119}

    assert found(grid(unused=[1, 2]), train, 3, "accuracy") == []
    assert found(grid(unused=[1, 2]), train, 6, "accuracy") == ["unused"]


@pytest.mark.parametrize("rows", [119, 360, 1797, 10_000])
def test_an_accuracy_is_coarse_in_either_precision(rows):
    shares = [right / rows for right in range(rows - 60, rows)]
    singles = [struct.unpack("f", struct.pack("f", share))[0] for share in shares]
    assert {measures.evidence("val_acc", value) for value in shares + singles} == {1}


def test_a_key_that_matters_for_some_candidates_has_an_effect():
    def train(seed, opt, momentum):
        return {"loss": fine(seed, opt, opt == "sgd" and momentum)}

    assert found(grid(opt=["adam", "sgd"], momentum=[0, 0.9]), train) == []


def test_a_seed_that_matters_for_some_candidates_has_an_effect():
    assert found(grid(noisy=[0, 1]), lambda seed, noisy: {"loss": fine(seed * noisy, noisy)}) == []


def test_one_checkpoint_that_scores_in_two_ways_shows_an_effect():
    def train(seed, k):
        return {"loss": k / 10, "weights": f"neighbours {seed}"}

    assert found(grid(k=[1, 5]), train) == []


def test_candidates_that_differ_in_several_keys():
    configs = [{"a": 1, "b": 1, "lr": 1}, {"a": 2, "lr": 1}, {"a": 3, "b": 3, "lr": 2}]
    assert found(configs, lambda seed, lr, **_: {"loss": fine(seed, lr)}) == ["a", "b"]
    configs[2]["lr"] = 1
    assert found(configs, lambda seed, a, **_: {"loss": fine(seed, a == 3)}) == []


def test_a_key_that_only_evaluate_reads_is_cleared_once_evaluate_shows_it():
    ledger = trained(grid(cut=[1, 2]), lambda seed, cut: {"loss": 1, "weights": str(seed)}, 5)
    first, second = ledger.search().lock().state.finalists
    assert no_effect.of(ledger.state) == ["cut"]
    ledger.evaluate(ledger.open([first, second]))
    other = ledger.state.result.replace(version=second.key, source_test={"error": 3.0})
    ledger.add(other)
    assert no_effect.of(ledger.state) == []
