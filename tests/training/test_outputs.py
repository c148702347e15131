import warnings

import numpy as np
import pandas as pd

from oneread.training.outputs import plot_errors, plot_forecast


def drawn(folder, name):
    errors = {"rmse": [1.0], "persistence_rmse": [2.0]}
    labels = {"horizon": 1, "channel": name, "run": name}
    tables = {unit: pd.DataFrame({unit: [label], **errors}) for unit, label in labels.items()}
    plot_errors(tables, "Errors", False, folder / "errors.png")
    ahead = pd.DataFrame([labels | {"mean": 0.0, "lower_90": -1.0, "upper_90": 1.0}])
    plot_forecast(ahead, {name: np.zeros(4)}, f"For {name}", False, folder / "forecast.png")
    return [(folder / file).read_bytes() for file in ("errors.png", "forecast.png")]


def test_chinese_names_are_drawn_as_themselves_and_not_as_boxes(tmp_path):
    with warnings.catch_warnings(action="error"):  # matplotlib warns of each box
        temperature, load = drawn(tmp_path, "温度"), drawn(tmp_path, "负载")
    assert temperature[0] != load[0]
    assert temperature[1] != load[1]
