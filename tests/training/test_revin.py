from dataclasses import replace

import numpy as np
import pytest
import torch

from oneread.training import simulator
from oneread.training.config import Config
from oneread.training.data.sessions import Session
from oneread.training.data.spec import parse_spec
from oneread.training.data.windows import Windows
from oneread.training.forecaster import build, forecast, restore
from oneread.training.metrics import Errors
from oneread.training.model.inputs import Inputs
from tests.training import logs


@pytest.fixture(scope="module")
def gappy(source):
    normalizer, windows = logs.windows(source)
    batch = windows.take(windows.spread(32))
    return normalizer, batch.hiding(np.arange(24).reshape(8, 3) % 5 == 0)


@pytest.mark.parametrize("model", ["jepa", "itransformer-like"])
def test_above_the_floor_a_forecast_follows_any_gain_and_offset(gappy, tmp_path, model):
    normalizer, batch = gappy
    torch.manual_seed(0)
    config = Config(model=model, revin=True, revin_floor=1e-3)
    network = build(config, parse_spec(logs.DATA), normalizer, tmp_path).eval()
    for parameter in network.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    gain, offset = np.float32([3, 0.5, 8]), np.float32([-4, 2, 1])
    mean, log_var = forecast(network, batch)
    moved, moved_log_var = forecast(network, replace(batch, values=gain * batch.values + offset))
    np.testing.assert_allclose(moved, gain * mean + offset, atol=2e-3)
    if model == "jepa":
        np.testing.assert_allclose(moved_log_var, log_var + 2 * np.log(gain), atol=2e-3)


def test_the_statistics_are_of_present_readings_and_undo_themselves(gappy):
    normalizer, batch = gappy
    values = torch.from_numpy(batch.values.copy())
    values[:, :, 1] = torch.nan
    inputs = Inputs(normalizer, Config(revin=True, revin_floor=1e-3))
    context = inputs.context(values, torch.from_numpy(batch.past_actions))
    current = batch.values[..., 0]
    np.testing.assert_allclose(context.level[:, 0, 0], np.nanmean(current, 1), atol=1e-6)
    np.testing.assert_allclose(context.scale[:, 0, 0], np.nanstd(current, 1), atol=1e-6)
    assert (context.level[..., 1] == 0).all() and (context.scale[..., 1] == 1).all()

    seen = context.features[..., :3]
    unsquashed = seen * (seen.abs() / 8 + (1 + seen**2 / 64).sqrt())
    restored = context.level + context.scale * inputs.spread[-1] * unsquashed
    np.testing.assert_allclose(restored[~values.isnan()], values[~values.isnan()], atol=1e-4)


def test_a_spindle_start_after_a_flat_context_stays_within_a_nat(world, tmp_path):
    control, config, source = world
    spec = parse_spec(source["data"])
    commands = np.zeros((16, spec.span, 4))
    commands[:, spec.context :, 0] = np.linspace(4000, 11000, 16)[:, None]
    readings = simulator.run(simulator.SOURCE, commands, np.random.default_rng(0))
    readings[:, : spec.context] = readings[:, spec.context - 1, None]
    sessions = [Session("a", "a", "a", *pair) for pair in zip(readings, commands, strict=True)]

    def nll(model, **settings):
        network, normalizer = restore(model, Config(**config, **settings), spec, "cpu")
        batch = next(Windows(sessions, normalizer, spec).batches())
        return Errors.of(batch.truth, *forecast(network, batch)).nll

    logs.train(
        source, revin := tmp_path / "revin", config | {"revin": True, "action_refit_steps": 0}
    )
    assert abs(nll(revin, revin=True) - nll(control)) < 1
    assert nll(revin, revin=True, revin_floor=1e-3) > nll(control) + 10
