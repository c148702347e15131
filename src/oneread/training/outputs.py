"""Tables and plots for people. Names come from users' files, and stay text in both."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from .arrays import Floats
from .fonts import fonts_for

MAX_PANELS = 24
MAX_BARS = 40

_MODEL, _REFERENCE = "#1f5fa8", "#9a9a9a"
_STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""

    def as_text(cell: object) -> object:
        formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{cell}" if formula else cell

    table.map(as_text).to_csv(path, index=False, lineterminator="\n")


@contextmanager
def _figure(
    size: tuple[float, float], title: str, names: Iterable[object], simulated: bool, path: Path
) -> Iterator[tuple[Figure, Callable[[object], str]]]:
    """The figure, and a function that gives the label for each of `names`."""
    fonts, spelled = fonts_for([title, *map(str, names)])
    with mpl.rc_context(_STYLE | {"font.family": fonts}):
        figure = Figure(size, layout="constrained")
        figure.suptitle(spelled(f"{title} (simulated data)" if simulated else title))
        yield figure, lambda name: _short(spelled(str(name)))
        figure.savefig(path, dpi=110)


def _short(text: str) -> str:
    return text if len(text) <= 32 else f"{text[:15]}…{text[-16:]}"


def plot_errors(
    tables: Mapping[str, pd.DataFrame], title: str, simulated: bool, path: Path
) -> None:
    """The model against persistence by horizon, channel and run."""
    rows = min(max(len(tables["channel"]), len(tables["run"])), MAX_BARS)
    size = 12, max(3.6, 1.2 + 0.24 * rows)
    names = [*tables["channel"]["channel"], *tables["run"]["run"]]
    with _figure(size, title, names, simulated, path) as (figure, label):
        curve, *panels = figure.subplots(1, 3)
        table = tables["horizon"]
        curve.plot(table["horizon"], table["rmse"], "o-", color=_MODEL, label="model")
        reference = table["persistence_rmse"]
        curve.plot(table["horizon"], reference, "o-", color=_REFERENCE, label="persistence")
        curve.set(xlabel="horizon (steps)", ylabel="RMSE (source-train z units)", ylim=(0, None))
        curve.locator_params(axis="x", integer=True)
        curve.legend(frameon=False)
        for axes, unit in zip(panels, ("channel", "run"), strict=True):
            table = tables[unit]
            if len(table) > MAX_BARS:
                axes.set_title(f"the worst {MAX_BARS} of {len(table)}")
                table = table.nlargest(MAX_BARS, "rmse")
            at = np.arange(len(table))
            axes.barh(at - 0.2, table["rmse"], 0.4, color=_MODEL)
            axes.barh(at + 0.2, table["persistence_rmse"], 0.4, color=_REFERENCE)
            axes.set_yticks(at, [label(name) for name in table[unit]])
            axes.set_xlabel(f"RMSE by {unit}")
            axes.invert_yaxis()


def plot_forecast(
    table: pd.DataFrame, history: Mapping[str, Floats], title: str, simulated: bool, path: Path
) -> None:
    """One session's context and forecast, a panel for each channel in `history`."""
    names = list(history)[:MAX_PANELS]
    if len(names) < len(history):
        title += f", the first {len(names)} of {len(history)} channels"
    columns = min(len(names), 3)
    rows = math.ceil(len(names) / columns)
    size = max(4 * columns, 6), 0.8 + 1.9 * rows
    with _figure(size, title, names, simulated, path) as (figure, label):
        for at, name in enumerate(names, 1):
            axes = figure.add_subplot(rows, columns, at)
            ahead, past = table[table["channel"] == name], history[name]
            axes.plot(np.arange(1 - len(past), 1), past, ".-", color="#444444", linewidth=1)
            axes.plot(ahead["horizon"], ahead["mean"], ".-", color=_MODEL)
            band = (ahead["lower_90"], ahead["upper_90"])
            axes.fill_between(ahead["horizon"], *band, color=_MODEL, alpha=0.2, linewidth=0)
            axes.set_title(label(name) + ("" if np.isfinite(past).any() else " (no reading)"))
            axes.ticklabel_format(axis="y", useOffset=False)
        figure.supxlabel("steps from the last reading; the band is the 90 % interval")
