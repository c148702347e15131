from dataclasses import replace

import numpy as np
import pytest
import torch

from oneread.training.config import Config
from oneread.training.data.normalizer import Normalizer
from oneread.training.data.spec import parse_spec
from oneread.training.data.windows import Windows
from oneread.training.forecaster import forecast
from oneread.training.model import checkpoint
from oneread.training.model.health import latent_health
from oneread.training.model.jepa import Jepa
from oneread.training.model.loop import Phase, momentum, optimise
from oneread.training.model.losses import forecast_losses, vicreg
from oneread.training.model.optimiser import Optimiser
from oneread.training.phases import pretraining
from tests.training import logs

SPEC = parse_spec(logs.DATA)
FULL = Config(schema_weight=0.1, action_weight=0.05, pretrain_steps=3)


@pytest.fixture(scope="module")
def data(source):
    sessions = logs.read(source["root"]).sessions
    normalizer = Normalizer.fit(sessions, SPEC)
    return normalizer, Windows(sessions, normalizer, SPEC)


def build(data, config=FULL, seed=0):
    torch.manual_seed(seed)
    return Jepa(config, SPEC, data[0])


def ssl(model, data, config=FULL):
    return pretraining(model, config, SPEC, data[1], data[1], np.random.default_rng(0))


def test_ssl_gives_no_gradient_to_the_head_or_the_target_encoder(data):
    model = build(data)
    ssl(model, data).losses(np.arange(32))["loss"].backward()
    reached = {name.split(".")[0] for name, p in model.named_parameters() if p.grad is not None}
    assert reached == {"encoder", "predictor", "action_head"}


def test_pretraining_leaves_the_head_as_it_was(data):
    model = build(data)
    before = checkpoint.weights(model)
    optimise(model, ssl(model, data), FULL, 100, np.random.default_rng(0), lambda *a, **k: None)
    for name, tensor in checkpoint.weights(model).items():
        assert torch.equal(tensor, before[name]) == name.startswith(("head.", "inputs.")), name


def test_targets_are_detached_and_free_of_dropout_and_actions(data):
    model = build(data, Config(dropout=0.5)).train()
    batch = data[1].take(np.arange(8))
    values, actions = torch.tensor(batch.values), torch.tensor(batch.past_actions)
    outcomes = torch.tensor(data[1].outcomes(batch.indices, 4), requires_grad=True)
    first, second = (
        model.targets(outcomes, model.inputs.context(values, past)) for past in (actions, -actions)
    )
    assert not first.requires_grad
    assert torch.equal(first, second)


def test_the_target_encoder_is_a_moving_average(data):
    model = build(data)
    old = model.target_encoder.embed.weight.clone()
    assert torch.equal(old, model.encoder.embed.weight)
    with torch.no_grad():
        model.encoder.embed.weight += 1
    model.update_target(0.9)
    torch.testing.assert_close(model.target_encoder.embed.weight, old + 0.1)


def test_the_momentum_is_fixed_or_follows_its_schedule():
    fixed = Config(ema=0.996, ema_start=0.99, ema_end=0.9999)
    scheduled = fixed.model_copy(update={"ema_schedule": True})
    assert [momentum(fixed, step, 101) for step in (1, 101)] == [0.996, 0.996]
    found = [momentum(scheduled, step, 101) for step in (1, 51, 101)]
    assert found == pytest.approx([0.99, 0.99495, 0.9999])


def test_the_checkpoint_is_the_one_with_the_best_held_out_score(data):
    config = Config(validate_every=1, patience=2)
    model, seen = build(data, config), []

    def score():
        seen.append(checkpoint.weights(model))
        return [3.0, 1.0, 2.0, 1.5, 0.0][len(seen) - 1]

    phase = Phase("pretrain", 5, ssl(model, data, config).losses, score)
    step = optimise(model, phase, config, 100, np.random.default_rng(0), lambda *a, **k: None)
    assert (step, len(seen)) == (2, 4)
    assert all(torch.equal(t, seen[1][name]) for name, t in checkpoint.weights(model).items())


def test_a_step_on_one_vector_is_torchs_clipped_adamw_on_each_tensor(data):
    ours, theirs = build(data), build(data)
    adamw, optimiser = torch.optim.AdamW(theirs.parameters(), 0.01, weight_decay=0.01), None
    for step in range(3):
        for model in (ours, theirs):
            generator = torch.Generator().manual_seed(step)
            for parameter in model.encoder.parameters():
                parameter.grad = torch.randn(parameter.shape, generator=generator) / 50**step
        optimiser = optimiser or Optimiser(ours.parameters(), FULL)
        optimiser.step(0.01)
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), FULL.clip)
        adamw.step()
    torch.testing.assert_close(checkpoint.weights(ours), checkpoint.weights(theirs))


def test_vicreg_matches_values_worked_out_by_hand():
    # Both dimensions have variance 0.5 and are equal, so their covariance is 0.5 too.
    latents = torch.tensor([[[0.0, 0.0]], [[1.0, 1.0]]])
    assert float(vicreg(latents)) == pytest.approx(25 * (1 - 0.5001**0.5) + 0.25, rel=1e-5)


def test_absent_truth_and_the_variance_do_not_move_the_mean():
    mean = torch.tensor([1.0, 5.0], requires_grad=True)
    truth = torch.tensor([0.0, torch.nan])
    forecast_losses(mean, torch.tensor([-3.0, 0.0]), truth)["loss"].backward()
    assert mean.grad.tolist() == [2.0, 0.0]


def test_health_tells_each_kind_of_collapse():
    latents = torch.randn(400, 3, 32, generator=torch.Generator().manual_seed(0))
    assert latent_health(latents).rank_share > 0.95
    assert not latent_health(latents).collapsed
    plane = latents[..., :2] @ latents[0, :2]
    assert latent_health(plane).rank_share == pytest.approx(2 / 32, rel=0.05)
    dead = latents * (torch.arange(32) > 0)
    for bad in (plane, dead, latents[:1].expand(400, -1, -1), latents * torch.nan):
        assert latent_health(bad).collapsed


def test_the_load_audit_finds_each_fault(data):
    stored = checkpoint.weights(build(data, seed=1))
    key = "encoder.embed.weight"
    for changes, problem in (
        ({"extra": stored[key]}, "1 unexpected tensors, such as extra"),
        ({key: stored[key][1:]}, f"1 mismatched tensors, such as {key}"),
        ({key: stored[key] * torch.nan}, f"1 mismatched tensors, such as {key}"),
        ({}, None),
    ):
        assert checkpoint.load(build(data), stored | changes).problem == problem
    assert checkpoint.load(build(data, seed=1), stored).problem == "no weight changed"
    del stored[key]
    assert checkpoint.load(build(data), stored).problem == f"1 missing tensors, such as {key}"


def test_a_fresh_head_is_not_loaded(data):
    model, stored = build(data), checkpoint.weights(build(data, seed=1))
    assert checkpoint.load(model, stored, skip=("head.",)).problem is None
    assert torch.equal(model.encoder.embed.weight, stored["encoder.embed.weight"])
    assert not torch.equal(model.head.out.weight, stored["head.out.weight"])


@pytest.mark.parametrize("injection", ["token", "film", "cross_attention"])
def test_a_horizon_sees_its_actions_and_nothing_later(data, injection):
    model = build(data, Config(action_injection=injection, predictor_layers=2)).eval()
    batch = data[1].take(np.arange(8))
    changed = replace(batch, actions=batch.actions + np.float32([[0], [1], [0]]), truth=None)
    before, after = forecast(model, batch)[0], forecast(model, changed)[0]
    assert (before[:, 0] == after[:, 0]).all()
    assert (before[:, 1] != after[:, 1]).any()


def test_an_absent_reading_is_not_a_reading_of_the_mean(data):
    model, batch = build(data).eval(), data[1].take(np.arange(8))
    gap = np.arange(8)[:, None] == 2
    zeroed = replace(batch, values=np.where(gap, np.float32(0), batch.values))
    hidden = forecast(model, batch.hiding(gap))[0]
    assert np.isfinite(hidden).all()
    assert not np.allclose(hidden[..., :2], forecast(model, zeroed)[0][..., :2])


def test_without_an_anchor_shifting_a_slow_sensor_shifts_its_forecast_and_nothing_else(data):
    model, normalizer = build(data, Config(adapt=False)).eval(), data[0]
    assert [sensor.slow for sensor in normalizer.sensors] == [False, False, True]
    batch, shift = data[1].take(np.arange(60)), np.float32([0, 0, -7])
    mean, log_var = forecast(model, batch)
    moved_mean, moved_log_var = forecast(model, replace(batch, values=batch.values + shift))
    np.testing.assert_allclose(moved_mean, mean + shift, atol=1e-3)
    np.testing.assert_allclose(moved_log_var, log_var, atol=1e-2)


def test_both_losses_run_in_bfloat16(data):
    model, batch = build(data), data[1].take(np.arange(32))
    with torch.autocast("cpu", torch.bfloat16):
        loss = ssl(model, data).losses(batch.indices)["loss"]
        mean, _ = forecast(model, batch)
    loss.backward()
    assert mean.dtype == np.float32
    assert model.encoder.embed.weight.grad.isfinite().all()


def test_channels_that_were_constant_in_training_cannot_upset_the_others(source):
    sessions = [
        replace(s, sensors=s.sensors * np.float32([1, 0, 1]), actions=0 * s.actions)
        for s in logs.read(source["root"]).sessions
    ]
    normalizer = Normalizer.fit(sessions, SPEC)
    model = Jepa(FULL, SPEC, normalizer).eval()
    batch = Windows(sessions, normalizer, SPEC).take(np.arange(8))
    ramp = np.float32(np.arange(8)[:, None] * [0, 50, 0])
    moved = replace(batch, values=batch.values + ramp, actions=batch.actions + 5000)
    assert (forecast(model, moved)[0][..., ::2] == forecast(model, batch)[0][..., ::2]).all()
