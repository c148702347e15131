"""Intervals over a target's rows."""

import json
import math
import statistics

import numpy as np
import pytest

from oneread import InputError, task
from oneread.protocol import bootstrap
from oneread.protocol.bootstrap import Resampled


def entry(values, estimate=None, metric="m", draws="same"):
    estimate = (
        statistics.fmean(v for v in values if v is not None) if estimate is None else estimate
    )
    return Resampled(metric=metric, rows=9, draws=draws, estimate=estimate, values=values)


def written(folder):
    return bootstrap.parse((folder / bootstrap.FILE).read_bytes())


def aucs(labels, scores, counts):
    """One for each row of `counts`, which says how often each case was drawn."""
    order = np.argsort(scores)
    positive, negative = counts[:, order] * labels[order], counts[:, order] * ~labels[order]
    return (positive * negative.cumsum(1)).sum(1) / (positive.sum(1) * negative.sum(1))


@pytest.mark.parametrize(("rows", "truth", "share"), [(200, 0.76, 0.5), (120, 0.9, 0.35)])
def test_the_interval_of_an_auc_covers_the_truth(tmp_path, rows, truth, share):
    drawn = []
    task.bootstrap(rows, lambda i: drawn.append(np.bincount(i, minlength=rows)) or 0, tmp_path)
    counts, random, covered = np.array(drawn), np.random.default_rng(0), []
    shift = statistics.NormalDist().inv_cdf(truth) * math.sqrt(2)
    for _ in range(400):
        labels = random.random(rows) < share
        estimate, *values = aucs(labels, random.normal(size=rows) + shift * labels, counts).tolist()
        low, high = bootstrap.interval(entry(values, estimate))
        covered.append(low <= truth <= high)
    assert 0.92 <= np.mean(covered) <= 0.97


def test_every_model_meets_the_same_resamples_and_only_figures_are_written(tmp_path):
    errors = np.array([3.25, 1.0, 4.0, 1.5, 9.0])
    assert task.bootstrap(5, lambda i: {"a": errors[i].mean()}, tmp_path, 50) == {"a": 3.75}
    task.bootstrap(5, lambda i: {"b": errors[i].mean() + 1}, tmp_path, 50)
    first, second = written(tmp_path)
    assert len(set(first.values)) > 10
    assert bootstrap.difference(second, first).values == pytest.approx([1] * 50)
    stored = json.loads((tmp_path / bootstrap.FILE).read_text())
    assert set(stored[0]) == {"metric", "rows", "draws", "estimate", "values"}


def test_a_measure_that_often_fails_gets_a_reason_and_no_interval(tmp_path):
    def measure(indices):
        if 0 not in indices:
            raise IndexError("The confusion matrix has one class.")
        return {"auc": indices.mean()}

    task.bootstrap(30, measure, tmp_path, 100)
    (found,) = written(tmp_path)
    assert bootstrap.interval(found) is None
    assert f"no number on {found.values.count(None)} of 100" in bootstrap.why_no_interval(found)


def test_a_metric_that_never_varies_gets_no_interval():
    assert "the same on every resample" in bootstrap.why_no_interval(entry([1.0] * 100))


@pytest.mark.parametrize(("size", "measure"), [(0, len), (3, lambda i: [1, 2])])
def test_a_wrong_call_is_explained(tmp_path, size, measure):
    with pytest.raises(InputError, match="`bootstrap` needs"):
        task.bootstrap(size, measure, tmp_path)


@pytest.mark.parametrize(
    ("name", "metrics", "attributed"),
    [
        ("", {"auc": 0.5, "loss": 2}, ["auc"]),
        ("", {"auc": 0.5, "accuracy": 0.5}, []),
        ("", {"loss": 2}, []),
        ("auc", {"loss": 2}, ["auc"]),
        ("auc", {"auc": 50}, []),
    ],
)
def test_an_interval_goes_only_to_the_metric_that_was_resampled(name, metrics, attributed):
    found, notes = bootstrap.attribute([entry([0.4, 0.6], metric=name)], metrics)
    assert (list(found), len(notes)) == (attributed, 1 - len(attributed))


def test_models_are_combined_only_on_the_same_resamples():
    assert bootstrap.mean([entry([1, 2, None]), entry([3, 6, 1])]).values == [2, 4, None]
    assert bootstrap.difference(entry([0.1 + 0.2]), entry([0.3])).values == [0]
    assert bootstrap.difference(entry([1, 2]), entry([1, 2], draws="other")) is None


def test_a_name_that_two_calls_gave_gets_no_interval():
    found, (note,) = bootstrap.attribute([entry([0.4, 0.6]), entry([0.1, 0.9])], {"m": 0.5})
    assert (found, "two calls" in note) == ({}, True)
