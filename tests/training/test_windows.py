"""Splits, normalizers and windows: the parts through which held-out rows could leak."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oneread.task import InputError
from oneread.training.data.normalizer import Channel, Normalizer, Sensor
from oneread.training.data.sessions import Session
from oneread.training.data.spec import Split, parse_spec
from oneread.training.data.splits import split_sessions
from oneread.training.data.windows import Windows

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
UNIT = {"mean": 0, "sd": 1, "center": 0, "scale": 1, "constant": False, "low": -1, "high": 1}
IDENTITY = Normalizer(
    kind="zscore",
    sensors=[Sensor(name="s", **UNIT, change=[1])],
    actions=[Channel(name="a", **UNIT)],
)


def session(group, values=(0,), stem="file"):
    column = np.array(values, np.float32)[:, None]
    return Session(str(group), str(group), stem, column, -column)


def spec(**settings):
    return parse_spec({"sensors": ["s"], "actions": ["a"], **settings})


@seeded
@given(
    st.lists(st.integers(1, 40), min_size=1, max_size=5),
    st.integers(2, 9),
    st.sets(st.integers(1, 12), min_size=1),
)
def test_windows_are_exactly_those_that_fit_within_a_session(lengths, context, horizons):
    horizons = sorted(horizons)
    sessions = [session(at, 1000 * at + np.arange(length)) for at, length in enumerate(lengths)]
    windows = Windows(sessions, IDENTITY, spec(context=context, horizons=horizons))
    lasts = [
        1000 * at + last
        for at, length in enumerate(lengths)
        for last in range(context - 1, length - horizons[-1])
    ]
    last, ahead = np.array(lasts)[:, None], np.array(horizons)
    batch = windows.take(np.arange(len(windows)))
    np.testing.assert_equal(batch.values[..., 0], last + np.arange(1 - context, 1))
    np.testing.assert_equal(batch.past_actions, -batch.values)
    np.testing.assert_equal(batch.truth[..., 0], last + ahead)
    np.testing.assert_allclose(batch.actions[..., 0], -(last + (ahead + 1) / 2))
    np.testing.assert_equal(windows.outcomes(batch.indices, 2)[:, :, -1], batch.truth)


def test_windows_take_no_more_room_than_their_rows():
    windows = Windows([session(0, np.arange(50_000))], IDENTITY, spec(context=1000))
    held = sum(part.nbytes for part in vars(windows).values() if isinstance(part, np.ndarray))
    assert held < 30 * 50_000


@seeded
@given(st.lists(st.integers(0, 40)), st.floats(0.01, 0.49), st.floats(0.01, 0.49), st.integers())
def test_splits_are_disjoint_by_group_and_blind_to_order(groups, val, test, seed):
    sessions = [session(group) for group in [0, 1, 2, *groups]]
    split = Split(val=val, test=test, seed=seed)
    splits = split_sessions(sessions, split)
    parts = [{s.group for s in part} for part in splits]
    assert all(parts)
    assert sum(map(len, parts)) == len({0, 1, 2, *groups})
    assert sum(map(len, splits)) == len(sessions)
    assert [{s.group for s in part} for part in split_sessions(sessions[::-1], split)] == parts


def test_the_split_seed_matters():
    sessions = [session(group) for group in range(62)]
    first, second = ({s.group for s in split_sessions(sessions, Split(seed=n)).val} for n in (0, 1))
    assert first != second


def test_a_list_names_groups_or_whole_files():
    sessions = [session(1), session(2), session("x#1", stem="x"), session("x#2", stem="x")]
    splits = split_sessions(sessions, Split(val=[2], test=["X"]))
    assert [[s.group for s in part] for part in splits] == [["1"], ["2"], ["x#1", "x#2"]]


@pytest.mark.parametrize(
    ("groups", "split", "message"),
    [
        ("ab", {}, r"2 group\(s\).*rows: 400"),
        (["mon", "tue", "wed"], {"val": ["tues"], "test": ["wed"]}, "Did you mean 'tue'"),
        ("abc", {"val": ["a"], "test": ["a"]}, "in both val and test"),
        ("abc", {"val": ["a", "b"], "test": ["c"]}, "no group to train on"),
    ],
)
def test_an_impossible_split_is_refused(groups, split, message):
    with pytest.raises(InputError, match=message):
        split_sessions([session(group) for group in groups], Split(**split))


def test_normalizers_match_values_worked_out_by_hand(tmp_path):
    train = [session(0, [1, 2, np.nan]), session(1, [3, 4, 10])]
    normalizer = Normalizer.fit(train, spec(horizons=[1]), "robust")
    [sensor] = normalizer.sensors
    assert (sensor.mean, sensor.sd) == pytest.approx((4, 10**0.5))
    assert (sensor.center, sensor.scale) == pytest.approx((3, 2 / 1.349))
    assert sensor.change == pytest.approx([(38 / 3 / 10) ** 0.5])
    normalizer.save(tmp_path)
    assert Normalizer.load(tmp_path) == normalizer


def test_the_robust_scale_has_a_floor():
    [sensor] = Normalizer.fit([session(0, [0] * 9 + [10])], spec(), "robust").sensors
    assert sensor.scale == pytest.approx(0.05 * 3)
