import json

import numpy as np
import pytest

from oneread import training
from oneread.task import Dataset, InputError
from oneread.training import audit
from oneread.training.data.markers import likely_markers
from oneread.training.data.normalizer import Normalizer
from oneread.training.data.spec import parse_spec
from oneread.training.data.splits import Splits
from oneread.training.data.windows import Windows
from tests.training import logs

DATA = {**logs.DATA, "split": {"val": ["run_3"], "test": ["run_4"]}}


@pytest.fixture
def tables():
    return [logs.recording(n) for n in range(5)]


def test_the_facts_match_a_direct_computation(tmp_path, tables):
    found = logs.check(logs.write(tmp_path, tables), DATA)
    assert json.loads(json.dumps(found.facts, allow_nan=False)) == found.facts
    train_facts = found.facts["splits"]["train"]
    assert [train_facts[key] for key in ("sessions", "rows", "windows")] == [3, 240, 207]

    train = np.concatenate([table[DATA["sensors"]] for table in tables[:3]])
    z = (tables[3][DATA["sensors"]].to_numpy() - train.mean(0)) / train.std(0)
    cases = [(z[end + h], z[end], z[end - 7], h) for end in range(7, 76) for h in (1, 2, 4)]
    errors = {
        "persistence": [truth - last for truth, last, _, _ in cases],
        "drift": [truth - last - h * (last - first) / 7 for truth, last, first, h in cases],
        "mean": [truth for truth, *_ in cases],
    }
    expected = {name: np.sqrt(np.mean(np.square(error))) for name, error in errors.items()}
    assert found.facts["references"] == pytest.approx(expected, rel=1e-5)
    squares = np.square(errors["persistence"]).sum(0)
    torque = found.facts["channels"]["torque"]
    assert torque["error_share"]["persistence"] == pytest.approx(squares[1] / squares.sum(), 1e-5)
    assert torque["refit"]["val"]["mean"] == pytest.approx(z[:, 1].mean(), abs=1e-5)
    assert f"persistence {expected['persistence']:.3f}" in found.report
    assert found.warnings == []


def test_doubtful_channels_and_losses_are_warned_of(tmp_path, tables):
    for table in tables:
        table["temp"] = 20.0
        table.loc[:50, "torque"] = np.nan
    tables[3]["current"] += 10
    tables += [logs.recording(n, rows=11) for n in (7, 8)]
    warnings = "\n".join(logs.check(logs.write(tmp_path, tables), DATA).warnings)
    for expected in (
        "'temp' is constant",
        "'torque' is absent in 64%",
        "'current' sits +",
        "22 rows",
    ):
        assert expected in warnings


def test_a_likely_marker_is_named_even_where_the_grid_averages_it_away(tmp_path):
    tables = [logs.recording(n, rows=200) for n in range(5)]
    for table in tables:
        table.loc[table["time"] % 50 < 9, "current"] = -200
    data = {**DATA, "time": "time", "rate": 0.25}
    folder = logs.write(tmp_path / "logs", tables)
    for _ in ("parsed", "cached"):
        found = training.check(Dataset(**logs.files(folder, data), cache=tmp_path / "cache"))
        assert "'current' (180 of 1,000 rows)" in found.warnings[0]
        assert "`missing: [-200]`" in found.warnings[0]
    mended = logs.check(folder, {**data, "missing": [-200]})
    assert not any("`missing" in warning for warning in mended.warnings)
    assert mended.facts["channels"]["current"]["mean"] == pytest.approx(5, abs=0.3)


@pytest.mark.parametrize(
    ("usual", "odd", "expected"),
    [
        (np.linspace(2, 1479, 50), [-200] * 9, {"-200": 9}),
        (np.linspace(-20, 30, 50), [-99.9] * 3 + [6553.5] * 4, {"6553.5": 4}),
        (np.linspace(-20, 30, 50), [-99.9] * 3, {"-99.9": 3}),
        (np.linspace(0, 50_000, 50), [-999], {"-999": 1}),
        (np.linspace(0, 5, 50), [9999, np.nan], {"9999": 1}),
        (np.linspace(0, 5, 50), [731.2], {}),  # a spike
        (np.linspace(1490, 1510, 50), [0] * 20, {}),  # at rest
        (np.linspace(0, 98, 50), [99] * 20, {}),  # at its limit
        ([0, 10, 20] * 20, [-200] * 20, {}),  # levels
        ([], [np.nan], {}),
    ],
)
def test_only_a_value_that_stands_apart_is_a_likely_marker(usual, odd, expected):
    assert likely_markers(np.array([*usual, *odd], np.float32)) == expected


@pytest.mark.parametrize("rows", [slice(None), slice(5, 70)])
def test_a_recording_in_two_splits_is_refused(tmp_path, tables, rows):
    tables[3] = tables[0][rows]
    with pytest.raises(InputError, match=r"'run_0' \(train\) and 'run_3' \(val\) are the same"):
        logs.check(logs.write(tmp_path, tables), DATA)


def test_a_shared_stretch_is_a_warning(tmp_path, tables):
    tables[3][:30] = tables[0][:30]
    assert "a stretch of readings" in logs.check(logs.write(tmp_path, tables), DATA).warnings[0]


def test_a_recording_twice_in_one_split_is_a_warning(tmp_path, tables):
    tables[1] = tables[0]
    assert "counts twice" in logs.check(logs.write(tmp_path, tables), DATA).warnings[0]


def test_a_channel_without_a_number_is_refused(tmp_path, tables):
    with pytest.raises(InputError, match="'temp' has no number in the train split"):
        logs.check(logs.write(tmp_path, [table.assign(temp="hot") for table in tables]), DATA)


def test_the_leakage_audits_can_fail(source, monkeypatch):
    spec, sessions = parse_spec(logs.DATA), logs.read(source["root"]).sessions
    leaky = Normalizer.fit(sessions, spec)
    windows = Windows(sessions, leaky, spec)
    windows.starts[68] += 1
    with pytest.raises(InputError, match="crosses a session"):
        audit.audit_windows("train", windows, spec)
    with pytest.raises(InputError, match="in both train and test"):
        audit.audit_groups(Splits(sessions[:2], sessions[2:3], sessions[1:2]))
    monkeypatch.setattr(Normalizer, "fit", lambda *_: leaky)
    with pytest.raises(InputError, match=r"normalizer of .* is not train's"):
        training.check(Dataset(**source))


def test_resolution_gives_the_smallest_p_and_the_detectable_effect():
    assert "p = 0.016" in training.resolution(7)
    assert "about 1.3 times" in training.resolution(7)
    assert "no difference can reach 0.05" in training.resolution(5)
    assert "no difference can reach" not in training.resolution(6)
    assert "no test" in training.resolution(1)
