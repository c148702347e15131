import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oneread.task import InputError
from oneread.training.data import grid
from oneread.training.tabular import chunks
from tests.training import logs

CLEAN = logs.recording(rows=40)
# Twenty seconds either side of midnight, and of the end of a month.
STAMPS = pd.Series(pd.date_range("2024-01-31 23:59:40", periods=40, freq="s"))
EPOCH = 1_706_745_580 + np.arange(40)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)


def read(tmp_path, table, **settings):
    return logs.read(logs.write(tmp_path, {"log.csv": table}), {**logs.TIMED, **settings})


def assert_clean(log):
    [session] = log.sessions
    expected = CLEAN.drop(columns="time").to_numpy(np.float32)
    np.testing.assert_equal(np.hstack([session.sensors, session.actions]), expected)


def formatted(pattern, stamps=STAMPS):
    return stamps.dt.strftime(pattern)


TIMES = {
    "iso": formatted("%Y-%m-%dT%H:%M:%S.%f"),
    "utc": formatted("%Y-%m-%d %H:%M:%SZ"),
    "changing offsets": [
        stamp.tz_localize("UTC").tz_convert(zone).isoformat()
        for stamp, zone in zip(STAMPS, ["Asia/Kolkata", "America/St_Johns"] * 20, strict=True)
    ],
    "dotted": formatted("%d.%m.%y %H:%M:%S,000"),
    "day first": formatted("%d/%m/%Y %H:%M:%S"),
    "month first": formatted("%m/%d/%Y %I:%M:%S %p"),
    "month name": formatted("%d-%b-%Y %H:%M:%S"),
    "spelt out": formatted("%A, %B %d, %Y %H:%M:%S"),
    "either order within a day": formatted("01/02/2024 %H:%M:%S", STAMPS + pd.Timedelta("1h")),
    "clock": formatted("%H:%M:%S"),
    "epoch seconds": EPOCH,
    "epoch milliseconds": EPOCH * 10**3,
    "epoch nanoseconds": EPOCH * 10**9,
    "jitter": np.arange(40) + np.random.default_rng(0).uniform(-0.2, 0.2, 40),
}


@pytest.mark.parametrize("form", TIMES)
def test_a_form_of_time_gives_the_clean_grid(tmp_path, form, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 70)
    assert_clean(read(tmp_path, CLEAN.assign(time=TIMES[form])))


@pytest.mark.parametrize("time", [STAMPS, STAMPS.dt.tz_localize("Asia/Tokyo"), STAMPS - STAMPS[0]])
def test_typed_times_in_parquet(tmp_path, time):
    assert_clean(read(tmp_path, CLEAN.assign(time=time).set_index("time").to_parquet()))


def test_dates_in_a_workbook_at_midnight(tmp_path):
    CLEAN.assign(time=STAMPS).to_excel(tmp_path / "log.xlsx")
    assert_clean(logs.read(tmp_path, logs.TIMED))


AUTUMN = pd.Series(pd.date_range("2024-10-27 00:59:40Z", periods=40, freq="s"))
SETTLED = {
    "day_first": (formatted("%d/%m/%Y %H:%M:%S", STAMPS + pd.Timedelta("1D")), True, 22),
    "time_unit": (25_569 + EPOCH / 86_400, 86_400, 2),
    "time_format": (formatted("%Y%m%d-%Hh%Mm%S"), "%Y%m%d-%Hh%Mm%S", 2),
    "zone": ([*formatted("%FT%TZ")[:7], *formatted("%FT%T")[7:]], "UTC", 9),
}


@pytest.mark.parametrize("key", SETTLED)
def test_a_doubtful_time_names_the_setting_that_settles_it(tmp_path, key):
    time, value, line = SETTLED[key]
    with pytest.raises(InputError, match=f"log.csv, line {line}, column 'time': .*`{key}"):
        read(tmp_path, CLEAN.assign(time=time))
    assert_clean(read(tmp_path, CLEAN.assign(time=time), **{key: value}))


def test_digits_run_together_are_not_taken_for_seconds(tmp_path):
    table = CLEAN.assign(time=formatted("%Y%m%d%H%M%S"))
    with pytest.raises(InputError, match="time_format"):
        read(tmp_path, table)
    assert_clean(read(tmp_path, table, time_format="%Y%m%d%H%M%S"))


def test_a_zone_carries_local_times_across_the_end_of_summer_time(tmp_path):
    local = formatted("%F %T", AUTUMN.dt.tz_convert("Europe/Berlin"))
    assert_clean(read(tmp_path, CLEAN.assign(time=local), zone="Europe/Berlin"))


def test_rows_out_of_order_repeated_or_untimed_are_mended_and_counted(tmp_path):
    extra = CLEAN.iloc[[5, 6]].assign(current=99.0, time=[5, None])
    log = read(tmp_path, pd.concat([CLEAN[20:], CLEAN[:20], extra]))
    assert_clean(log)
    assert (log.counts["duplicate_rows"], log.counts["untimed_rows"]) == (1, 1)
    assert log.counts["unordered_rows"] > 0


def test_a_coarse_clock_is_not_taken_for_duplicates(tmp_path):
    coarse = CLEAN.assign(time=CLEAN["time"] // 2)
    with pytest.raises(InputError, match=r"line 3, column 'time': .*`duplicates: average`"):
        read(tmp_path, coarse)
    for rule, expected in (("first", CLEAN["temp"][0]), ("average", CLEAN["temp"][:2].mean())):
        [session] = read(tmp_path, coarse, duplicates=rule).sessions
        assert (len(session), session.sensors[0, 2]) == (20, pytest.approx(expected))


def test_sensors_are_averaged_and_actions_held(tmp_path):
    table = CLEAN.assign(time=np.arange(40) / 2, current=np.arange(40), feed=np.arange(40))
    log = read(tmp_path, table.drop([4, 5]))
    np.testing.assert_equal(log.sessions[0].sensors[:4, 0], [0.5, 2.5, np.nan, 6.5])
    assert log.sessions[0].actions[:4, 0].tolist() == [1, 3, 3, 7]
    assert log.counts == {"rows_read": 38, "averaged_rows": 19, "empty_steps": 1, "held_actions": 1}


@pytest.mark.parametrize(("gap", "lengths"), [(5, [44]), (6, [20, 20])])
def test_a_gap_over_max_gap_starts_a_session(tmp_path, gap, lengths):
    table = CLEAN.assign(time=CLEAN["time"] + (gap - 1) * (CLEAN["time"] >= 20))
    assert [len(session) for session in read(tmp_path, table).sessions] == lengths


def test_a_time_in_1970_is_set_apart_or_refused(tmp_path):
    table = pd.concat([CLEAN.assign(time=EPOCH), CLEAN[:1]])
    log = read(tmp_path, table)
    assert_clean(log)
    assert log.counts["short_session_rows"] == 1
    with pytest.raises(InputError, match=r"line 42, column 'time': .*limit.*`max_gap`"):
        read(tmp_path, table, max_gap=1e12)


@seeded
@given(st.integers(1, 50), st.integers(1, 20), st.sampled_from([0.1, 1, 10]), st.integers(0, 999))
def test_resampling_a_jittered_trace_gives_block_means(per_step, steps, rate, seed):
    rng = np.random.default_rng(seed)
    count, step = per_step * steps, 1 / rate / per_step
    seconds = 1.7e9 + (np.arange(count) + rng.uniform(-0.2, 0.2, count)) * step
    blocks = rng.normal(size=(steps, per_step))
    at = grid.grid_steps(seconds, rate, step)
    np.testing.assert_allclose(grid.average(blocks.ravel(), at), blocks.mean(1))
    np.testing.assert_equal(grid.latest(blocks.ravel(), at), blocks[:, -1])


@seeded
@given(st.lists(st.tuples(st.integers(0, 3), st.none() | st.integers(-9, 9)), min_size=1))
def test_resampling_with_holes_agrees_with_pandas(rows):
    steps = np.cumsum([advance for advance, _ in rows])
    values = np.array([value for _, value in rows], float)
    groups, index = pd.Series(values).groupby(steps), range(steps[-1] + 1)
    np.testing.assert_allclose(grid.average(values, steps), groups.mean().reindex(index))
    held = grid.hold(grid.latest(values, steps)[:, None])[:, 0]
    np.testing.assert_equal(held, groups.last().reindex(index).ffill().to_numpy())


@pytest.mark.parametrize("name", ["log.csv", "log.parquet", "log.xlsx"])
@pytest.mark.parametrize("dates", [STAMPS.dt.date, STAMPS.dt.floor("D"), formatted("%d/%m/%Y")])
def test_a_column_of_dates_goes_with_the_clock(tmp_path, name, dates):
    table = CLEAN.assign(day=dates, time=STAMPS.dt.time)[::-1]
    table = pd.concat([table, table[:1].assign(time=None)])
    log = logs.read(logs.write(tmp_path, {name: table}), {**logs.TIMED, "date": "day"})
    assert_clean(log)
    assert log.counts["untimed_rows"] == 1
