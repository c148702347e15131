import math

import numpy as np
import pytest

from oneread.training import references
from oneread.training.data.windows import Batch
from oneread.training.metrics import Errors

# Two windows, two horizons, two channels; the errors are 1 0 2 0 0 -3 and 4, with one truth absent.
TRUTH = np.array([[[0.0, 1.0], [2.0, 3.0]], [[4.0, 5.0], [np.nan, 7.0]]])
MEAN = np.array([[[1.0, 1.0], [4.0, 3.0]], [[4.0, 2.0], [99.0, 11.0]]])
LOG_VAR = np.full_like(MEAN, math.log(4))


def test_metrics_match_values_worked_out_by_hand():
    errors = Errors.of(TRUTH, MEAN, LOG_VAR)
    assert errors.count == 7
    assert errors.rmse == pytest.approx(math.sqrt(30 / 7))
    assert errors.mae == pytest.approx(10 / 7)
    assert errors.r2 == pytest.approx(1 - 30 / (8 + 20))
    assert errors.nll == pytest.approx(0.5 * (math.log(8 * math.pi) + 30 / 7 / 4))
    assert errors.coverage_90 == pytest.approx(6 / 7)
    assert errors.worst_horizon_rmse == pytest.approx(math.sqrt(20 / 3))
    assert errors.at(channel=0).rmse == pytest.approx(math.sqrt(5 / 3))


def test_batches_pool_as_one_and_not_as_a_mean_of_means():
    parts = [Errors.of(TRUTH[at], MEAN[at], LOG_VAR[at]) for at in ([0], [1])]
    pooled = sum(parts, Errors.none())
    assert pooled.rmse == pytest.approx(math.sqrt(30 / 7))
    assert pooled.r2 == pytest.approx(1 - 30 / 28)


def test_a_forecast_that_is_not_finite_is_never_skipped():
    assert math.isnan(Errors.of(TRUTH, np.where(MEAN == 1, np.nan, MEAN)).rmse)


def test_references_use_the_readings_that_exist():
    values = np.array([[[1, np.nan, np.nan], [2, 4, np.nan], [3, 2, np.nan], [4, np.nan, np.nan]]])
    batch, horizons = Batch(None, values, None, None, None), np.array([1, 3])
    assert references.persistence(batch, horizons).tolist() == [[[4, 2, 0], [4, 2, 0]]]
    assert references.drift(batch, horizons).tolist() == [[[5, -2, 0], [7, -6, 0]]]
