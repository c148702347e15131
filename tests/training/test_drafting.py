import numpy as np
import pandas as pd
import pytest
import yaml

from oneread import training
from oneread.task import InputError
from tests.support.r_tables import as_r_writes
from tests.training import logs

LOG = logs.recording(rows=800)
STAMPS = pd.Series(pd.date_range("2024-02-01 23:59:00", periods=800, freq="100ms"))


def drafted(tmp_path, content, **options):
    logs.write(tmp_path, {"log.csv": content}, **options)
    data = yaml.safe_load(training.draft(tmp_path / "log.csv"))["data"]
    return data, logs.check(tmp_path, data).facts


@pytest.mark.parametrize(
    ("name", "time"),
    [
        ("Zeit", STAMPS.dt.strftime("%d.%m.%Y %H:%M:%S,%f")),
        ("when", STAMPS.dt.strftime("%d/%m/%Y %H:%M:%S.%f")),
        ("Time [s]", np.arange(800) / 10),
        ("time_ms", np.arange(800) * 100),
    ],
)
def test_a_draft_of_one_german_export_runs_as_it_is(tmp_path, name, time):
    table = LOG.assign(**{name: time}, state="ok", limit=5).rename(columns={"time": "row"})
    data, facts = drafted(tmp_path, "Export 7\n\n" + table.to_csv(sep=";", decimal=","))
    assert (data["sensors"], data["actions"]) == (["current", "torque", "temp"], ["feed"])
    assert (data["time"], data["rate"]) == (name, 10)
    assert sum(part["rows"] for part in facts["splits"].values()) == 792


def test_odd_names_stay_text_and_the_steadiest_column_is_the_action(tmp_path):
    names = ["a: b # c", "no", "=1+1", "x\ny"]
    data, _ = drafted(tmp_path, LOG.drop(columns="time").set_axis(names, axis=1))
    assert data["sensors"] + data["actions"] == names


def test_a_column_of_runs_becomes_the_session(tmp_path):
    data, facts = drafted(tmp_path, LOG.assign(run_id=LOG["time"] // 100, time=LOG["time"] % 100))
    assert data["session"] == "run_id"
    assert facts["splits"]["train"]["sessions"] == 5


def test_a_file_without_signals_is_refused(tmp_path):
    with pytest.raises(InputError, match="two columns of numbers that vary"):
        drafted(tmp_path, LOG[["time", "temp"]])


def test_a_draft_of_a_umich_file_runs(tmp_path):
    data, facts = drafted(
        tmp_path, (logs.real_data("umich_cnc") / "experiment_12.csv").read_bytes()
    )
    assert "X1_CommandVelocity" in data["actions"]
    assert "X1_CurrentFeedback" in data["sensors"]
    assert facts["reading"]["rows_read"] == 2276


@pytest.mark.parametrize("step", [60, 900, 0.3, 1 / 1024, 1 / 29.97])
def test_the_drafted_rate_keeps_every_row_of_a_regular_log_on_its_own_step(tmp_path, step):
    data, facts = drafted(tmp_path, LOG.assign(time=np.round(np.arange(800) * step, 7)))
    assert data["rate"] == pytest.approx(1 / step, rel=1e-12)
    assert facts["reading"].keys().isdisjoint(["averaged_rows", "empty_steps"])


def test_jitter_and_gaps_leave_the_rate_round(tmp_path):
    time = np.arange(800) / 10 + np.random.default_rng(0).uniform(-0.02, 0.02, 800)
    assert drafted(tmp_path, LOG.assign(time=time + np.arange(800) // 200 * 77))[0]["rate"] == 10


@pytest.mark.parametrize("form", ["%d.%m.%Y", "%B %d, %Y", "%Y-%m-%d 00:00:00"])
def test_dates_and_clock_times_in_two_columns_are_one_time(tmp_path, form):
    stamps = pd.Timestamp("2024-02-01 08:00") + pd.to_timedelta(
        np.arange(800) // 160 * 86400 + np.arange(800) % 160, "s"
    )
    parts = {"Datum": stamps.strftime(form), "Uhr": stamps.strftime("%H:%M:%S")}
    data, facts = drafted(tmp_path, LOG.drop(columns="time").assign(**parts))
    assert (data["date"], data["time"], data["rate"]) == ("Datum", "Uhr", 1)
    assert sum(part["sessions"] for part in facts["splits"].values()) == 5


@pytest.mark.parametrize(
    ("name", "readings"),
    [("T", LOG["temp"]), ("T", np.sqrt(LOG["time"])), ("cycle_time", LOG["temp"])],
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_sensor_with_a_name_like_a_times_is_a_sensor(tmp_path, name, readings, order):
    columns = [*["timestamp", name][::order], "current", "feed"]
    data, _ = drafted(tmp_path, LOG.assign(timestamp=STAMPS, **{name: readings})[columns])
    assert (data["time"], data["sensors"]) == ("timestamp", [name, "current"])


def test_each_column_that_is_left_out_has_its_own_reason(tmp_path):
    table = LOG.assign(t=np.arange(800) / 3, n=np.arange(800), limit=5, state="ok", load="5 A")
    text = training.draft(logs.write(tmp_path, {"log.csv": table}) / "log.csv")
    for line in ("t: a clock", "n: a counter", "limit: constant", "state: text", "load: not all"):
        assert f"#   {line}" in text


HOURS = pd.date_range("2024-03-13 18:00", periods=800, freq="h")
DATED = LOG.drop(columns="time").assign(Date=HOURS.strftime("%d/%m/%Y"))


@pytest.mark.parametrize("form", ["%H.%M.%S", "%H.%M", "%H-%M-%S", "%H%M%S", "%Hh%M"])
def test_clock_times_without_colons_go_with_their_dates(tmp_path, form):
    data, facts = drafted(tmp_path, DATED.assign(Time=HOURS.strftime(form)), sep=";")
    assert (data["date"], data["time"], data["rate"]) == ("Date", "Time", pytest.approx(1 / 3600))
    assert "averaged_rows" not in facts["reading"]


@pytest.mark.parametrize(
    ("step", "options", "unit", "rate"),
    [
        (1 / 24, {}, 86400, 1 / 3600),
        (1 / 86400, {"sep": ";", "decimal": ","}, 86400, 1),
        (0.1, {}, None, 10),
    ],
)
def test_a_spreadsheets_dates_are_told_from_seconds(tmp_path, step, options, unit, rate):
    table = LOG.assign(time=np.round(45364.75 + step * np.arange(800), 10))
    data, facts = drafted(tmp_path, table, **options)
    assert (data.get("time_unit"), data["rate"]) == (unit, pytest.approx(rate))
    assert facts["reading"].keys().isdisjoint(["averaged_rows", "empty_steps"])


@pytest.mark.parametrize("clock", [{}, {"Time": HOURS.hour}, {"load": HOURS.strftime("%H.%M")}])
def test_a_date_without_a_clear_clock_never_averages_a_day(tmp_path, clock):
    data, facts = drafted(tmp_path, DATED.assign(**clock))
    assert "time" not in data
    assert sum(part["rows"] for part in facts["splits"].values()) == 792


@pytest.mark.parametrize("form", ["write.csv2", "write.table"])
def test_a_log_from_r_is_drafted_as_the_clean_one(tmp_path, form):
    # R writes midnight as the date alone.
    table = LOG.assign(time=HOURS.astype(str).str.removesuffix(" 00:00:00"))
    table.loc[5, "temp"] = np.nan
    data, facts = drafted(tmp_path, as_r_writes(table, form))
    assert (data["time"], data["sensors"]) == ("time", ["current", "torque", "temp"])
    assert (facts["reading"]["rows_read"], facts["reading"]["word_cells"]) == (800, 1)


@pytest.mark.parametrize("separator", ",; ")
def test_a_log_without_a_header_gets_names_and_keeps_its_first_row(tmp_path, separator):
    data, facts = drafted(tmp_path, LOG, header=False, sep=separator)
    assert data["columns"] == [f"column_{n}" for n in range(1, 6)]
    assert facts["reading"]["rows_read"] == 800


def test_a_named_encoding_goes_into_the_draft(tmp_path):
    LOG.rename(columns={"current": "ток"}).to_csv(tmp_path / "log.csv", encoding="cp1251")
    data = yaml.safe_load(training.draft(tmp_path / "log.csv", "cp1251"))["data"]
    assert (data["sensors"][0], data["encoding"]) == ("ток", "cp1251")
    assert logs.check(tmp_path, data).facts["reading"]["rows_read"] == 800
