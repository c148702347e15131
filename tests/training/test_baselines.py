import json
from itertools import combinations

import numpy as np
import pytest
import torch
import yaml

from oneread import training
from oneread.reporting.views.identities import DECLARED
from oneread.task import Dataset, Prediction
from oneread.training.baselines.fixed import Ridge
from oneread.training.baselines.reconstruction import STYLES, Reconstructor
from oneread.training.config import FIXED, MASKED, NEURAL, Config
from oneread.training.data.spec import parse_spec
from oneread.training.forecaster import forecast
from oneread.training.model.jepa import Jepa
from tests.training import logs

BASELINES = (*FIXED, *NEURAL, *MASKED)
SPEC = parse_spec(logs.DATA)


@pytest.fixture(scope="module")
def fitted(source, tmp_path_factory):
    found = {}
    for model in BASELINES:
        out = tmp_path_factory.mktemp("baseline") / "model"
        config = {"model": model, "pretrain_steps": 3, "finetune_steps": 25, "batch": 32}
        found[model] = out, config, logs.train(source, out, config)
    return found


@pytest.fixture(scope="module")
def references(source):
    return training.check(Dataset(**source)).facts["references"]


@pytest.mark.parametrize("model", BASELINES)
def test_a_baseline_learns_and_forecasts_from_a_log_that_lacks_a_sensor(fitted, references, model):
    folder, config, metrics = fitted[model]
    assert next(iter(metrics)) == "clean_rmse"
    if model in references:
        assert metrics["clean_rmse"] == pytest.approx(references[model], rel=1e-5)
    else:
        assert metrics["clean_rmse"] < references["persistence"]
    blind = model in ("persistence", "drift", "dlinear", "patchtst-like")
    assert (metrics["shuffled_action_rmse"] == metrics["clean_rmse"]) == blind
    assert 0.7 < metrics["coverage_90"] < 1

    log = logs.recording(20).drop(columns="torque")
    table = training.predict(Prediction(model=folder, config=config, data=logs.DATA, inputs=log))
    assert (table["lower_90"] < table["upper_90"]).all()
    assert table["observed"].tolist() == [True, False, True] * 3


def test_no_two_baselines_are_the_same_model(fitted):
    assert len({metrics["clean_rmse"] for *_, metrics in fitted.values()}) == len(BASELINES)


@pytest.mark.parametrize("model", ["gru", "lomar-style"])
def test_a_baseline_does_not_depend_on_what_ran_before(source, fitted, tmp_path, model):
    torch.manual_seed(99)
    assert logs.train(source, tmp_path / "out", fitted[model][1]) == fitted[model][2]


def test_persistence_evaluates_to_the_reference(source, fitted, tmp_path):
    folder, config, _ = fitted["persistence"]
    metrics = logs.evaluate(source, folder, tmp_path / "out", config, rehearsal=True)
    assert metrics["rmse"] == metrics["persistence_rmse"]
    assert metrics["action_sensitivity"] == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("shown", [[0, 1, 2], [0, 2]])
def test_ridge_is_the_textbook_one_on_the_known_rows_and_the_sensors_shown(source, shown):
    _, windows = logs.windows(source)
    windows.sensors[::7, 0] = np.nan
    model, batch = Ridge(SPEC), windows.take(windows.spread(None))
    model.fit(windows, batch.indices)
    parts = batch.values[..., shown], batch.past_actions, batch.actions[:, 1]
    x = np.nan_to_num(np.hstack([part.reshape(len(part), -1) for part in parts])).astype(float)
    known = np.isfinite(y := batch.truth[:, 1, 0])
    x, y = x - x[known].mean(0), y[known]
    weights = np.linalg.solve(x[known].T @ x[known] + 100 * np.eye(x.shape[1]), x[known].T @ y)
    mean, _ = forecast(model, batch.hiding(~np.isin(range(3), shown)))
    np.testing.assert_allclose(mean[:, 1, 0], x @ weights + y.mean(), atol=1e-4)


def test_ridge_gives_the_known_figure_on_umich(tmp_path):
    metrics = logs.train(logs.umich_source(None), tmp_path / "out", {"model": "ridge"})
    assert metrics["clean_rmse"] == pytest.approx(0.702, abs=5e-4)


def test_masking_and_target_set_the_styles_apart():
    values = np.random.default_rng(0).normal(0, 0.1, (40, 32, 3)).astype(np.float32)
    values[:, 20:] += 9
    masks = {n: s.mask(values, 4, np.random.default_rng(0)) for n, s in STYLES.items()}
    assert tuple(masks) == MASKED
    assert not any(np.array_equal(a[0], b[0]) for a, b in combinations(masks.values(), 2))
    assert masks["simmtm-style"][1].all()
    patches = masks["patchformer-style"][0].reshape(40, 8, -1)
    assert (patches.all(2) == patches.any(2)).all()
    assert masks["emit-style"][0][:, 20].all()
    assert np.diff(masks["mmr-style"][0], axis=1).mean() < 0.2
    assert all(np.ptp(np.flatnonzero(scored.any(1))) < 16 for scored in masks["lomar-style"][1])

    series = torch.from_numpy(values)
    targets = {name: style.target(series)[:, 3:].numpy() for name, style in STYLES.items()}
    np.testing.assert_allclose(targets["mmr-style"].sum(-1), values[:, 3:], atol=1e-5)
    np.testing.assert_allclose(targets["emit-style"][..., 1], np.diff(values, axis=1)[:, 2:])
    moved = STYLES["lomar-style"].target(2 * series + 5)[:, 3:]
    np.testing.assert_allclose(moved, targets["lomar-style"], atol=1e-3)


@pytest.mark.parametrize("style", MASKED)
def test_reconstruction_trains_the_encoder_alone_whatever_the_gaps(source, style):
    (normalizer, windows), config = logs.windows(source), Config(model=style, patch=3)
    windows.sensors[::5, 0] = np.nan
    model = Jepa(config, SPEC, normalizer)
    batch = windows.take(np.arange(16))
    Reconstructor(model, config, SPEC).loss(batch, np.random.default_rng(0)).backward()
    gradients = {name: p.grad for name, p in model.named_parameters() if p.grad is not None}
    assert {name.split(".")[0] for name in gradients} == {"encoder"}
    assert all(gradient.isfinite().all() for gradient in gradients.values())


@pytest.mark.parametrize("model", ["jepa", *BASELINES])
def test_an_identity_is_whole_and_names_only_metrics_that_exist(fitted, trained, model):
    _, config, metrics = fitted.get(model, trained)
    identity = training.identity(config, logs.DATA)
    assert identity.keys() == set(DECLARED)
    assert identity["architecture"].startswith(model)
    assert (identity["learning_rate"] == "n/a") == (model in FIXED)
    named = {part.split('"')[0] for part in json.dumps(identity).split("metric:")[1:]}
    assert named == {name for name in metrics if name.endswith(("best_step", "windows"))}


def test_an_identity_follows_the_settings():
    assert "anchor" in training.identity({}, logs.DATA)["architecture"]
    config = {"head": "scratch", "revin": True, "lr": 0.5}
    identity = training.identity(config, {**logs.DATA, "simulated": True})
    assert identity["loss_weights"] == {"mse": 1, "nll": 0.1}
    assert identity["learning_rate"] == 0.5
    assert "RevIN" in identity["architecture"]
    assert identity["dataset"].startswith("simulated")


def test_the_example_comparisons_resolve_and_cover_every_baseline():
    models = set()
    for name in (
        "umich/baselines",
        "umich/revin",
        "ds01-ds03/revin",
        "ett/baselines",
        "ett/official",
    ):
        arms = yaml.safe_load((logs.REPOSITORY / f"examples/{name}.yaml").read_text())["arms"]
        models |= {training.resolve(arm, logs.DATA)["model"] for arm in arms.values()}
    assert models == {"jepa", "official", *BASELINES}
