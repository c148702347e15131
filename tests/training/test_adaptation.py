"""A model that has learned one machine, shown another."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import yaml

from oneread.task import InputError
from oneread.training.config import Config, parse_config
from oneread.training.data.spec import parse_spec
from oneread.training.forecaster import forecast, restore
from oneread.training.metrics import Errors
from oneread.training.model.linear import LinearModels
from oneread.training.shifts import partly_shifted
from oneread.training.views import shifted_batches
from tests.training import logs

SPEC = parse_spec(logs.DATA)


@pytest.fixture(scope="module")
def model(trained):
    return restore(trained[0], Config(**trained[1]), SPEC, "cpu")[0]


@pytest.fixture(scope="module")
def data(source):
    return logs.windows(source)


@pytest.fixture(scope="module")
def batch(data):
    return data[1].take(data[1].spread(200))


def on_current(model, batch, gain=1, offset=0):
    """The errors on `current`, and its mean log-variance, when it reads with a gain and offset."""
    gain, offset = np.float32([gain, 1, 1]), np.float32([offset, 0, 0])
    mean, log_var = forecast(model, replace(batch, values=gain * batch.values + offset))
    errors = Errors.of(gain * batch.truth + offset, mean, log_var).at(channel=0)
    return errors, log_var[..., 0].mean()


@pytest.mark.parametrize(("gain", "offset"), [(1, 2), (1, -30), (0.5, 1), (2, -1)])
def test_commands_still_move_a_sensor_that_has_another_gain_and_offset(model, batch, gain, offset):
    errors, _ = on_current(model, batch, gain, offset)
    persistence = Errors.of(batch.truth, batch.values[:, -1:]).at(channel=0).rmse
    assert errors.rmse < 0.7 * gain * persistence
    assert errors.coverage_90 > 0.7


@pytest.mark.parametrize("offset", [-7, -700])
def test_a_slow_sensor_is_followed_to_any_level_and_hardly_moves_the_rest(model, batch, offset):
    shift = np.float32([0, 0, offset])
    moved = forecast(model, replace(batch, values=batch.values + shift))[0] - shift
    here, there = Errors.of(batch.truth, forecast(model, batch)[0]), Errors.of(batch.truth, moved)
    assert all(there.at(channel=c).rmse < 1.15 * here.at(channel=c).rmse for c in range(3))


def test_intervals_widen_when_the_context_is_unfamiliar(model, batch):
    usual = on_current(model, batch)[1]
    unrelated = replace(batch, past_actions=batch.past_actions[::-1].copy())
    assert on_current(model, batch, offset=5)[1] > usual + 0.2
    assert on_current(model, batch, gain=4)[1] > usual + 1
    assert on_current(model, unrelated)[1] > usual + 1


def test_a_forecast_depends_on_its_own_window_alone(model, batch):
    values = batch.values.copy()
    values[1:] = 3 * values[1:] - 5
    among_others, among_its_own = (
        forecast(model, replace(batch, values=values)),
        forecast(model, batch),
    )
    np.testing.assert_array_equal(np.stack(among_others)[:, 0], np.stack(among_its_own)[:, 0])


@pytest.mark.parametrize("reading", [0, 1e6, np.nan])
def test_a_flat_or_empty_context_gets_an_interval_of_some_width(model, batch, reading):
    mean, log_var = forecast(model, replace(batch, values=np.full_like(batch.values, reading)))
    assert np.isfinite(mean).all() and np.isfinite(log_var).all()
    assert np.exp(log_var[..., 0] / 2).min() > 0.05


def test_the_response_is_fitted_on_the_readings_that_exist(source):
    normalizer, windows = logs.windows(source)
    clean = windows.take(windows.spread(50))
    windows.sensors[::2, 0] = np.nan
    linear = LinearModels(normalizer, SPEC)
    linear.fit(windows)
    expected = linear.expected(linear.terms(torch.from_numpy(clean.past_actions))).mT
    assert (expected.numpy() - clean.values)[..., 0].std() < 0.2  # the noise alone is 0.17
    assert not expected[..., 2].any()  # the temperature is slow


def test_a_shift_reaches_the_context_and_the_truth_alike(batch):
    shifted, gain = partly_shifted(batch, 0.5, np.random.default_rng(0))
    before, after = (b.truth - b.values[:, -1:] for b in (batch, shifted))
    np.testing.assert_allclose(after, gain * before, atol=1e-4)
    moved = (shifted.values != batch.values).any((1, 2))
    foreign = (shifted.actions != batch.actions).any((1, 2))
    assert (moved.mean(), foreign.mean()) == pytest.approx((0.5, 0.25), abs=0.08)
    assert moved[foreign].all()


def test_shift_rmse_tells_a_model_that_adapts_from_one_that_does_not(source, trained, tmp_path):
    _, config, adapting = trained
    plain = logs.train(source, tmp_path / "out", config | {"adapt": False})
    assert adapting["clean_rmse"] < adapting["shift_rmse"] < 0.7 * plain["shift_rmse"]
    assert adapting["shift_coverage_90"] > 0.8 > plain["shift_coverage_90"]


def test_the_validation_shifts_follow_the_study_and_nothing_else(data):
    reseeded = parse_spec({**logs.DATA, "val_masks": {"seed": 1}})
    first, again, other = (
        next(shifted_batches(data[1], s)).truth.sum() for s in (SPEC, SPEC, reseeded)
    )
    assert first == again != other


def test_every_candidate_adapts_under_cpu_and_none_under_paper():
    for overrides in logs.CANDIDATES.values():
        assert parse_config(overrides).adapts
        assert not parse_config({"profile": "paper", **overrides}).adapts


def test_a_checkpoint_whose_config_has_no_word_of_adapting_still_loads(source, tmp_path):
    logs.train(source, tmp_path / "out", logs.QUICK | {"adapt": False})
    assert restore(tmp_path / "out", Config(**logs.QUICK), SPEC, "cpu")[0].inputs.anchor is None
    with pytest.raises(InputError, match="does not fit its config"):
        restore(tmp_path / "out", Config(**logs.QUICK, adapt=True), SPEC, "cpu")


@pytest.mark.parametrize(
    ("example", "folder", "ridge_at_home", "persistence_abroad", "abroad"),
    [("ett", "ett", 0.452, 0.911, 0.76), ("mazak", "nist_mazak", 0.639, 0.708, 0.60)],
)
def test_the_defaults_match_ridge_at_home_and_carry_over_to_another_real_machine(
    tmp_path, example, folder, ridge_at_home, persistence_abroad, abroad
):
    root = logs.real_data(folder)
    study = yaml.safe_load((logs.REPOSITORY / "examples" / example / "study.yaml").read_text())
    source, target = (
        {"files": [root / study[side].partition("/")[2]], "root": root, "data": study["data"]}
        for side in ("source", "target")
    )
    assert logs.train(source, tmp_path / "model", {})["clean_rmse"] < ridge_at_home
    metrics = logs.evaluate(target, tmp_path / "model", tmp_path / "out", {})
    assert metrics["persistence_rmse"] == pytest.approx(persistence_abroad, abs=5e-4)
    assert metrics["rmse"] < abroad
    assert metrics["coverage_90"] > 0.85
