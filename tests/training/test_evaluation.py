import numpy as np
import pandas as pd
import pytest

from oneread import training
from oneread.task import Dataset, InputError
from oneread.training import simulator
from oneread.training.data.normalizer import Normalizer
from tests.training import logs


def test_the_target_is_scored_on_its_shared_sensors_in_source_units(trained, tmp_path):
    model, config, _ = trained
    tables = {"=1+1.csv": logs.recording(20), "$x_{a$.csv": logs.recording(21, rows=50)}
    target = logs.files(logs.write(tmp_path / "target", tables))
    metrics = logs.evaluate(target, model, tmp_path / "out", config)

    sd = {sensor.name: sensor.sd for sensor in Normalizer.load(model).sensors}
    errors = [
        (table[name][end + horizon] - table[name][end]) / sd[name]
        for table in tables.values()
        for name in ("current", "temp")
        for end in range(7, len(table) - 4)
        for horizon in (1, 2, 4)
    ]
    assert metrics["persistence_rmse"] == pytest.approx(np.sqrt(np.mean(np.square(errors))), 1e-5)
    assert metrics["windows"] == 69 + 39
    assert list(metrics)[:3] == ["rmse", "persistence_rmse", "mae"]
    assert metrics["action_sensitivity"] > 0.2
    assert not (tmp_path / "out/few_shot.csv").exists()
    assert metrics.keys() >= {"rmse", "mae", "r2", "nll", "coverage_90"}

    units = pd.read_csv(tmp_path / "out/units.csv")
    assert list(units) == ["run", "rmse", "mae", "r2", "nll", "coverage_90"]
    runs = units.merge(pd.read_csv(tmp_path / "out/runs.csv"), on="run")
    assert runs["run"].tolist() == ["$x_{a$", "'=1+1"]
    assert np.average(runs["rmse"] ** 2, weights=runs["windows"]) == pytest.approx(
        metrics["rmse"] ** 2
    )
    assert pd.read_csv(tmp_path / "out/per_horizon.csv")["horizon"].tolist() == [1, 2, 4]
    assert pd.read_csv(tmp_path / "out/per_channel.csv")["channel"].tolist() == ["current", "temp"]
    assert (tmp_path / "out/errors.png").read_bytes().startswith(b"\x89PNG")

    lacking = {name: table.drop(columns="torque") for name, table in tables.items()}
    target = logs.files(logs.write(tmp_path / "lacking", lacking))
    assert logs.evaluate(target, model, tmp_path / "out2", config) == metrics


def test_a_rehearsal_scores_the_test_split_as_if_it_were_the_target(source, trained, tmp_path):
    model, config, _ = trained
    tested = training.check(Dataset(**source)).facts["splits"]["test"]["groups"]
    target = {**source, "files": [path for path in source["files"] if path.stem in tested]}
    rehearsed = logs.evaluate(source, model, tmp_path / "a", config, rehearsal=True)
    assert rehearsed == logs.evaluate(target, model, tmp_path / "b", config)


def test_a_model_under_another_config_is_refused(source, trained, tmp_path):
    with pytest.raises(InputError, match="does not fit its config"):
        logs.evaluate(source, trained[0], tmp_path / "out", {"width": 16})


def test_slow_channels_seven_sigma_away_still_beat_persistence(world, tmp_path):
    model, config, source = world
    data = {**source["data"], "shared": source["data"]["sensors"]}
    sensors = Normalizer.load(model).sensors
    slow = np.array([sensor.name.endswith("_temp") for sensor in sensors])
    offset = np.where(slow, [-7 * sensor.sd for sensor in sensors], simulator.TARGET.offset)
    offset[simulator.SENSORS.index("spindle_dc_voltage")] = 0
    rng = np.random.default_rng(1)
    commands = np.stack([simulator.program(200, rng) for _ in range(4)])
    readings = simulator.run(simulator.Machine(simulator.TARGET.gain, offset), commands, rng)
    tables = [
        pd.DataFrame(table, columns=data["sensors"] + data["actions"]).reset_index(names="time")
        for table in np.concatenate([readings, commands], axis=2)
    ]
    target = logs.files(logs.write(tmp_path / "target", tables), data)

    metrics = logs.evaluate(target, model, tmp_path / "out", config)
    assert metrics["rmse"] < 0.75 * metrics["persistence_rmse"]
    channels = pd.read_csv(tmp_path / "out/per_channel.csv")
    assert channels["simulated"].all()
    assert channels["rmse"][slow].max() < 0.05


def test_a_fast_channel_beyond_all_training_readings_is_followed(trained, tmp_path):
    model, config, _ = trained
    table = logs.recording(20)
    table["current"] += 7 * Normalizer.load(model).sensors[0].sd
    target = logs.files(logs.write(tmp_path / "target", [table]))
    metrics = logs.evaluate(target, model, tmp_path / "out", config)
    assert metrics["rmse"] < metrics["persistence_rmse"]
