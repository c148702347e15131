"""The forecast that the JEPA starts from, and that a study's cells share."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import save_file

from oneread.task import InputError
from oneread.training import shared_work
from oneread.training.anchoring import anchor_forecast, fit_anchor
from oneread.training.config import Config
from oneread.training.data.normalizer import Normalizer
from oneread.training.data.sessions import Session
from oneread.training.data.spec import parse_spec
from oneread.training.data.windows import Windows
from oneread.training.forecaster import restore
from oneread.training.metrics import Errors
from oneread.training.model import regression
from tests.training import logs

SENSORS = ["lead", "echo", "driven", "reverting"]
DATA = {**logs.DATA, "sensors": SENSORS, "shared": ["echo", "driven", "reverting"]}
SPEC = parse_spec(DATA)
LEAD, ECHO, DRIVEN, REVERTING = range(4)


def session(seed, rows=400):
    """Noise, its echo four steps later, a sensor that follows the feed, and one that sinks to 0."""
    rng = np.random.default_rng(seed)
    lead, feed = rng.normal(size=(2, rows))
    reverting = pd.Series(rng.normal(size=rows)).ewm(alpha=0.2, adjust=False).mean()
    sensors = np.stack([lead, np.roll(lead, 4), np.roll(feed, 1), 3 * reverting], 1)
    sensors = sensors + rng.normal(0, 0.1, sensors.shape)
    return Session(str(seed), str(seed), str(seed), np.float32(sensors), np.float32(feed[:, None]))


def fitted(sessions):
    """The anchor, and a batch from other sessions of the same machine."""
    normalizer = Normalizer.fit(sessions, SPEC)
    val = Windows([session(100 + n) for n in range(3)], normalizer, SPEC)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("oneread.training.anchoring.JUDGED_VALUES", 60_000)  # quicker
        anchor = fit_anchor(normalizer, SPEC, Windows(sessions, normalizer, SPEC))
    return anchor, val.take(val.spread(None))


def rmse(anchor, batch, channel, horizon=None):
    mean = anchor_forecast(anchor, batch, np.array(SPEC.horizons))
    return Errors.of(batch.truth, mean).at(horizon, channel).rmse


@pytest.fixture(scope="module")
def home():
    return fitted([session(n) for n in range(8)])


def test_at_home_it_reads_other_sensors_commands_and_levels(home):
    assert rmse(*home, ECHO) < 0.22  # the noise of the two sensors alone is 0.14
    assert rmse(*home, DRIVEN, horizon=1) < 0.2
    best = np.sqrt(1 - 0.8**8)  # four steps on, for one who knows the level that it sinks to
    assert rmse(*home, REVERTING, horizon=2) < 1.06 * best


def test_it_stops_leaning_on_a_relation_that_the_window_shows_to_be_broken(home):
    anchor, batch = home
    past, planned = batch.past_actions[::-1].copy(), batch.actions[::-1].copy()
    # Following these commands all the same would give about the square root of 2.
    assert rmse(anchor, replace(batch, past_actions=past, actions=planned), DRIVEN) < 1.2


def test_without_the_unshared_sensor_the_others_lose_only_what_it_told(home):
    anchor, batch = home
    reduced = batch.hiding(np.arange(4) == LEAD)
    assert 0.9 < rmse(anchor, reduced, ECHO) < 1.08
    assert rmse(anchor, reduced, DRIVEN) == pytest.approx(rmse(*home, DRIVEN), abs=0.03)


def test_a_horizon_sees_no_later_command(home):
    anchor, batch = home
    changed = replace(batch, actions=batch.actions + np.float32([[0], [0], [1]]))
    before, after = (anchor_forecast(anchor, b, np.array(SPEC.horizons)) for b in (batch, changed))
    np.testing.assert_array_equal(before[:, :2], after[:, :2])
    assert (before[:, 2, DRIVEN] != after[:, 2, DRIVEN]).all()


@pytest.mark.parametrize("absent", ["in half the sessions", "in a fifth of the rows"])
def test_a_sensor_with_gaps_in_train_is_fitted_on_the_readings_that_exist(absent):
    sessions, rng = [session(n) for n in range(8)], np.random.default_rng(0)
    for at, one in enumerate(sessions):
        share = at % 2 if "sessions" in absent else 0.2
        one.sensors[rng.random(len(one)) < share, ECHO] = np.nan
    assert rmse(*fitted(sessions), ECHO) < 0.3


def test_of_too_many_features_a_sensor_keeps_those_that_tell_most(monkeypatch):
    monkeypatch.setattr(regression, "MAX_COLUMNS", 24)  # of 65
    assert rmse(*fitted([session(n) for n in range(8)]), ECHO) < 0.5


def test_cells_fit_one_anchor_until_the_readings_change(tmp_path, monkeypatch):
    fits = []
    monkeypatch.setattr(shared_work, "fit_anchor", lambda *a: fits.append(a) or fit_anchor(*a))

    def train(name, config, seed=0, first=0):
        folder = logs.write(tmp_path / "data", [logs.recording(first + n, 40) for n in range(5)])
        source = {**logs.files(folder), "cache": tmp_path / "cache"}
        logs.train(source, tmp_path / name, logs.QUICK | config, seed)
        return len(fits)

    assert train("first", {}) == train("other", {"normalizer": "robust"}, seed=1) == 1
    assert train("changed", {}, first=1) == 2


def test_a_val_split_too_large_to_cache_gives_the_same_metrics(source, tmp_path, monkeypatch):
    cached = logs.train(source, tmp_path / "cached", logs.QUICK)
    monkeypatch.setattr(shared_work, "MAX_OUTLOOK_VALUES", 0)
    assert logs.train(source, tmp_path / "direct", logs.QUICK) == pytest.approx(cached)


def test_the_checkpoint_of_the_earlier_adaptive_model_points_to_its_study(source, tmp_path):
    logs.windows(source)[0].save(tmp_path)
    save_file({"inputs.linear.response": torch.zeros(1)}, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match="earlier release"):
        restore(tmp_path, Config(), parse_spec(logs.DATA), "cpu")
