import numpy as np
import pandas as pd
import pytest

from oneread import training
from oneread.task import InputError, Prediction
from tests.training import logs

LOG = logs.recording(30, rows=40)


@pytest.fixture
def predict(trained):
    def predict(inputs, out=None, **settings):
        data = {**logs.DATA, **settings}
        config = training.resolve(trained[1], data)
        return training.predict(
            Prediction(model=trained[0], config=config, data=data, inputs=inputs, out=out)
        )

    return predict


def channel(table, name):
    return table[table["channel"] == name]


def test_a_file_and_a_frame_give_one_forecast_in_physical_units(predict, tmp_path):
    logs.write(tmp_path, {"$a_{.csv": LOG}, sep=";", decimal=",")
    table = predict(tmp_path / "$a_{.csv", tmp_path)
    assert table.drop(columns="session").equals(predict(LOG).drop(columns="session"))
    assert table["horizon"].tolist() == [1, 1, 1, 2, 2, 2, 4, 4, 4]
    assert ((table["lower_90"] < table["mean"]) & (table["mean"] < table["upper_90"])).all()
    np.testing.assert_allclose(channel(table, "temp")["mean"], LOG["temp"].iloc[-1], atol=0.3)
    assert set(table["actions"]) == {"held"}
    assert (tmp_path / "forecast.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("feed", [-80, 80])
def test_rows_with_only_actions_are_the_plan(predict, feed):
    table = channel(predict(pd.concat([LOG, pd.DataFrame({"feed": [feed] * 2})])), "current")
    assert table["actions"].tolist() == ["planned", "planned", "held"]
    # The model is given the mean feed of steps 3 and 4, and in training that left step 4 in doubt.
    truth = 5 + 0.03 * feed
    np.testing.assert_allclose(table["mean"][:2], truth, atol=0.5)
    assert table["mean"].iloc[2] == pytest.approx(truth, abs=1.5)


def test_any_subset_of_channels_and_a_short_log_will_do(predict):
    full, table = predict(LOG), predict(LOG[["current"]][-3:])
    assert table["observed"].tolist() == [True, False, False] * 3
    assert set(table["actions"]) == {"absent"}
    blind, seen = (channel(t, "temp").eval("upper_90 - lower_90") for t in (table, full))
    assert (blind > 5 * seen).all()
    assert table.attrs["reading"]["absent_columns"] == 3


def test_each_session_gets_its_own_forecast(predict):
    other = logs.recording(31, rows=20)
    both = predict(pd.concat([LOG.assign(run="a"), other.assign(run="b")]), session="run")
    np.testing.assert_allclose(both[both["session"] == "b"]["mean"], predict(other)["mean"], 1e-4)


@pytest.mark.parametrize("side", ["source", "target"])
def test_a_sides_names_bring_its_units(predict, side):
    layout = {side: {"rename": {"I": "current"}, "scale": {"current": 0.001}}}
    native = LOG.rename(columns={"current": "I"}).assign(I=LOG["current"] * 1000)
    for table in (native, LOG):
        np.testing.assert_allclose(predict(table, **layout)["mean"], predict(LOG)["mean"], 1e-4)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (LOG[["feed"]], "no sensor reading"),
        (LOG[["time"]], "no column 'current'"),
        ([1, 2], "Cannot forecast from a list"),
        ("nowhere.csv", "nowhere.csv: the file cannot be read"),
    ],
)
def test_unusable_input_is_refused(predict, inputs, message):
    with pytest.raises(InputError, match=message):
        predict(inputs)


def test_a_time_under_another_name_is_not_passed_over(predict):
    newest_first = LOG[::-1].rename(columns={"time": "Zeit"})
    with pytest.raises(InputError, match="no column 'time', and 'Zeit' looks like a time"):
        predict(newest_first, time="time")
    on_target = predict(newest_first, time="time", target={"time": "Zeit"})
    untimed = predict(LOG.drop(columns="time"), time="time")
    assert on_target.equals(untimed)
    assert untimed.attrs["notes"][1:] == [
        *("It lacks the columns time.", "Its rows are taken as in order, at 1 Hz.")
    ]
