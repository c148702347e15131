import math

import numpy as np
import pandas as pd
import pytest

from oneread.training.few_shot import partition
from tests.training import logs

DATA = {**logs.DATA, "few_shot": True}


def test_supports_are_nested_and_share_no_row_with_the_scored_windows(source):
    _, windows = logs.windows(source)
    supports, later = partition(windows)
    assert [len(support) for support in supports.values()] == [0, 8 * 3, 8 * 6, 8 * 13]
    assert set(supports[5]) < set(supports[10]) < set(supports[20])
    used, scored = (windows.starts[at, None] + np.arange(12) for at in (supports[20], later))
    assert not np.isin(scored, used).any()
    assert len(later) == 8 * (69 - 13 - 11)


@pytest.mark.parametrize("model", ["jepa", "ridge"])
def test_support_helps_on_another_machine_and_changes_nothing_else(
    source, trained, tmp_path, model
):
    folder, config, _ = trained
    if model == "ridge":
        logs.train(source, folder := tmp_path / "model", config := {"model": model})
    stored = {path: path.read_bytes() for path in folder.iterdir()}
    tables = [logs.recording(20 + n, 300).eval("current = 10 - current") for n in range(2)]
    target = logs.write(tmp_path / "target", tables)
    metrics = logs.evaluate(logs.files(target, DATA), folder, tmp_path / "a", config)
    curve = pd.read_csv(tmp_path / "a/few_shot.csv")
    assert curve["support_percent"].tolist() == [0, 5, 10, 20]
    assert curve["scored_windows"].nunique() == 1
    # The JEPA has less to gain: within a window, it already sees that the current is reversed.
    assert (
        metrics["few_shot/rmse_20"]
        < {"jepa": 0.98, "ridge": 0.8}[model] * metrics["few_shot/rmse_0"]
    )
    assert (
        logs.evaluate(logs.files(target), folder, tmp_path / "b", config).items() < metrics.items()
    )
    assert stored == {path: path.read_bytes() for path in folder.iterdir()}


def test_a_run_too_short_for_support_keeps_its_main_result(trained, tmp_path):
    target = logs.files(logs.write(tmp_path / "target", [logs.recording(20, 14)]), DATA)
    metrics = logs.evaluate(target, trained[0], tmp_path / "out", trained[1])
    assert metrics["few_shot/rmse_0"] == pytest.approx(metrics["rmse"])
    assert math.isnan(metrics["few_shot/rmse_20"])
