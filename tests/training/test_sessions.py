import numpy as np
import pandas as pd
import pytest
import yaml

from oneread import training
from oneread.task import InputError
from oneread.training import simulator
from oneread.training.data.rows import read_rows
from oneread.training.data.spec import parse_spec
from oneread.training.tabular.origin import Origin
from tests.training import logs
from tests.training.logs import DATA, TIMED

LOG = logs.recording(rows=60)
PUBLISHED = yaml.safe_load((logs.REPOSITORY / "examples/ds01-ds03/study.yaml").read_text())


def outline(tmp_path, tables, data):
    sessions = logs.read(logs.write(tmp_path, tables), data).sessions
    return [(session.name, session.group, len(session)) for session in sessions]


def test_a_file_is_a_session_named_by_its_stem(tmp_path):
    tables = {"a/x.csv": LOG, "b/x.csv": LOG, "v1.2.csv.gz": LOG, "short.csv": LOG[:11]}
    found = outline(tmp_path, {**tables, "~$x.xlsx": b"\0", ".DS_Store": b"\0"}, DATA)
    assert found == [("a/x", "a/x", 60), ("b/x", "b/x", 60), ("v1.2", "v1.2", 60)]


def test_a_session_that_resumes_stays_in_its_group(tmp_path):
    table = LOG.assign(run=["1"] * 15 + [" b"] * 10 + ["B"] * 15 + ["1.0"] * 20)
    found = outline(tmp_path, [table], {**DATA, "session": "run"})
    assert found == [("1#1", "1", 15), ("b", "b", 25), ("1#2", "1", 20)]


def test_interleaved_sessions_are_told_apart_by_time(tmp_path):
    table = LOG.assign(run=["a", "b"] * 30, time=LOG["time"] // 2, day="mon")
    found = outline(tmp_path, [table], {**TIMED, "session": "run", "group": "day"})
    assert found == [("a", "mon", 30), ("b", "mon", 30)]


def test_a_long_log_is_cut_by_rows(tmp_path):
    found = outline(tmp_path, {"x.csv": LOG}, {**DATA, "session": {"rows": 25}})
    assert found == [("x#1", "x#1", 25), ("x#2", "x#2", 25)]


def test_rows_either_side_of_filtered_ones_are_not_joined(tmp_path):
    table = LOG.assign(state=["3.00E+00"] * 20 + ["5"] * 10 + ["3"] * 30)
    found = outline(tmp_path, [table], {**DATA, "source": {"keep": {"state": 3}}})
    assert [length for *_, length in found] == [20, 30]


def test_an_empty_session_cell_is_refused_until_dropped(tmp_path):
    table, data = LOG.assign(run=["a"] * 30 + [""] * 30), {**DATA, "session": "run"}
    with pytest.raises(InputError, match="line 32, column 'run': the cell is empty"):
        outline(tmp_path, [table], data)
    assert outline(tmp_path, [table], {**data, "drop": {"run": ""}}) == [("a", "a", 30)]


def test_each_side_has_its_own_names_and_units(tmp_path):
    table = LOG.drop(columns="torque").rename(columns={"current": "I_mA"})
    data = {**DATA, "target": {"rename": {"I_mA": "current"}, "scale": {"current": 0.001}}}
    [session] = logs.read(logs.write(tmp_path, [table]), data, "target").sessions
    np.testing.assert_allclose(session.sensors[:, 0], LOG["current"] / 1000, rtol=1e-6)
    assert np.isnan(session.sensors[:, 1]).all()


def native(preset, rows):
    """Simulated readings under a preset's column names, and under the study's."""
    rng = np.random.default_rng(rows)
    commands = simulator.program(rows, rng)
    table = np.hstack([simulator.run(simulator.SOURCE, commands[None], rng)[0], commands])
    table = pd.DataFrame(table, columns=simulator.SENSORS + simulator.ACTIONS)
    rename = parse_spec({"source": {"preset": preset}}).reading("source").layout.rename
    return pd.DataFrame({old: table[new] for old, new in rename.items()}), table


def test_the_ds01_layout(tmp_path):
    table, truth = native("thws", 470)
    seconds = np.arange(470) + 6 * (np.arange(470) >= 170)
    table["time"] = pd.Timestamp("2024-03-12 08:00") + pd.to_timedelta(seconds, "s")
    paths = ["/A_MPF"] * 100 + ["/B_MPF"] * 140 + ["/X/_N_MA_JOG_STEP1_MPF"] * 80
    table["Program_path"] = paths + ["/A_MPF"] * 150
    table["Program_status"] = [3.0] * 360 + [5.0] * 30 + [3.0] * 80
    table = pd.concat([table, table[:1]])
    log = logs.read(logs.write(tmp_path, {"simulated.csv": table.to_csv()}), PUBLISHED["data"])
    assert [len(session) for session in log.sessions] == [100, 70, 70, 80]
    first = np.hstack([log.sessions[0].sensors, log.sessions[0].actions])
    np.testing.assert_allclose(first, truth[:100], rtol=1e-6)
    counted = [log.counts[key] for key in ("filtered_rows", "duplicate_rows", "short_sessions")]
    assert counted == [110, 1, 1]


@pytest.mark.parametrize("restart", [False, True])
def test_the_ds03_layout(tmp_path, restart):
    table, truth = native("joanneum", 60)
    for name, factor in (
        ("Power_", 1000),
        ("CommandedSpeed_SP", 6),
        ("CommandedSpeed_[XYZ]", 1 / 60),
    ):
        table[table.filter(regex=name).columns] *= factor
    table = table.loc[table.index.repeat(10)]
    cycle = np.arange(600)
    parts = table.assign(Cycle=cycle % 300 if restart else cycle, part=1 + cycle // 300)
    tables = {
        "Enerman_Alu/Enerman_Alu_full.csv": parts,
        "Enerman_Alu/Enerman_Alu_chunk1.csv": parts,
        "WG_Vorderseite_PLA_part1.csv": table.assign(Cycle=cycle),
        "WG_Vorderseite_PLA_part2.csv": table.assign(Cycle=cycle + (cycle >= 200)),
        "raw.zip": b"PK\x03\x04",
    }
    small = {"context": 8, "horizons": [1], "min_rows": 9}
    data = {**PUBLISHED["data"], **small, "target": {"preset": "joanneum", "time_unit": 0.1}}
    log = logs.read(logs.write(tmp_path, tables), data, "target")
    assert [(session.group, len(session)) for session in log.sessions] == [
        *[("Enerman_Alu", 30)] * 2,
        *(("WG_Vorderseite_PLA", length) for length in (60, 20, 40)),
    ]
    truth[list(simulator.SENSORS[10:])] = np.nan
    whole = np.hstack([log.sessions[2].sensors, log.sessions[2].actions])
    np.testing.assert_allclose(whole, truth, rtol=1e-5)
    assert log.counts["ignored_files"] == 2


def test_the_published_study_resolves():
    spec = parse_spec(PUBLISHED["data"])
    assert (len(spec.sensors), len(spec.shared), len(spec.actions)) == (17, 10, 4)
    assert spec.reading("target").layout.time_unit == 0.002
    assert training.resolve(PUBLISHED["base"], PUBLISHED["data"])["width"] == 256


def test_the_thws_preset_finds_its_columns_in_the_real_header():
    path = logs.real_data("thws_format") / "ten_rows.csv"
    rows = read_rows(Origin(path, path.name), parse_spec(PUBLISHED["data"]).reading("source"))
    running = pd.read_csv(path).query("Program_status == 3")
    assert len(rows.channels) == 21
    assert len(rows.lines) == len(running) > 0
    np.testing.assert_allclose(rows.channels["z_motor_temp"], running["Z_Axis_Motor_temperature"])
    assert yaml.safe_load(training.draft(path))["data"]["source"] == {"preset": "thws"}
