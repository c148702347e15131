import numpy as np
import pandas as pd
import pytest

from oneread import training
from oneread.task import Dataset, InputError
from tests.training import logs
from tests.training.logs import TIMED

RUN = logs.recording(rows=300)


def dataset(folder, tables, side="target", cache=None, **settings):
    found = logs.files(logs.write(folder, tables), {**TIMED, **settings})
    return Dataset(**found, side=side, cache=cache)


def digests(*arguments, **settings):
    sessions = training.fingerprints(dataset(*arguments, **settings))
    return {digest for session in sessions for digest in session}


SAME = {
    "re-saved": ({"x.txt": RUN.iloc[:, ::-1].to_csv(sep=";", decimal=",")}, {}),
    "fewer digits": ({"x.csv": RUN.to_csv(float_format="%.4g")}, {}),
    "parquet": ({"x.parquet": RUN.astype(np.float32).to_parquet()}, {}),
    "shuffled": ([RUN.sample(frac=1, random_state=0)], {}),
    "a part": ([RUN[100:160]], {}),
    "within a longer log": ([pd.concat([logs.recording(1), RUN]).assign(time=range(380))], {}),
    "another grid and unit": ([RUN], {"rate": 0.25, "scale": {"current": 2, "temp": 2}}),
    "other sensors": ([RUN], {"sensors": ["torque"], "shared": ["torque"]}),
    "renamed columns": (
        [RUN.add_prefix("m2_")],
        {"rename": {f"m2_{name}": name for name in RUN}},
    ),
}


@pytest.mark.parametrize("change", SAME)
def test_the_same_recording_is_recognised(tmp_path, change):
    tables, settings = SAME[change]
    assert digests(tmp_path / "a", [RUN]) & digests(tmp_path / "b", tables, **settings)


def test_a_source_that_holds_the_target_is_recognised(tmp_path):
    source = digests(tmp_path / "a", [logs.recording(1), RUN], "source")
    assert source & digests(tmp_path / "b", [RUN])


def test_runs_of_one_program_do_not_collide(tmp_path):
    def run(seed):
        rng, steps = np.random.default_rng(seed), np.arange(300)
        return logs.recording(seed, 300).assign(
            feed=RUN["torque"],  # commands that look like noise, and repeat exactly
            dither=RUN["current"],
            position=np.sin(steps / 9),
            counter=steps,
            temp=20 + (rng.random(300) < 0.05),
        )

    first, second = (digests(tmp_path / str(n), [run(n), run(n + 1)]) for n in (1, 3))
    assert first
    assert not first & second


def test_a_smooth_recording_is_still_recognised(tmp_path):
    smooth = RUN.assign(current=np.arange(300), torque=1, temp=2, feed=3)
    other = smooth.assign(current=np.arange(300) + 1)
    first = digests(tmp_path / "a", [smooth])
    assert first == digests(tmp_path / "b", {"x.tsv": smooth.to_csv(sep="\t")}) != set()
    assert not first & digests(tmp_path / "c", [other])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (RUN.drop(columns="temp"), "run_0.csv, line 1: no column 'temp'"),
        (RUN.assign(temp="UNAVAILABLE"), "'temp' holds no number"),
        (RUN[:5], "no usable session"),
    ],
)
def test_sealing_checks_the_structure(tmp_path, table, message):
    with pytest.raises(InputError, match=message):
        digests(tmp_path, [table])


def test_odd_units_names_channels_and_keeps_nothing_of_the_target(tmp_path):
    source = dataset(tmp_path / "a", [RUN], "source")
    other = logs.recording(1, 300)
    other = other.assign(current=other["current"] * 1000, temp=other["temp"] * 3, torque=0.001)
    other["feed"] /= 60
    target = dataset(tmp_path / "b", [other], cache=tmp_path / "cache")
    assert training.odd_units(source, target) == ["current", "feed"]
    assert len(training.fingerprints(target)) == 1
    assert not (tmp_path / "cache").exists()
