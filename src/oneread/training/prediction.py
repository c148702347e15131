"""Forecasting from the end of a user's log, in physical units."""

import tempfile
from collections.abc import Hashable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from oneread.task import InputError, Prediction

from .config import parse_config
from .data.drafting import clock_column
from .data.grid import hold
from .data.normalizer import from_z
from .data.rows import read_rows, wanted_columns
from .data.sessions import Session, cut_sessions
from .data.spec import DataSpec, EveryRows, Layout, Reading, SideName, parse_spec
from .data.windows import Windows
from .forecaster import forecast, restore
from .metrics import Z_90
from .model.runtime import reproducible
from .outputs import plot_forecast
from .tabular.chunks import read_chunks
from .tabular.header import Wanted
from .tabular.origin import Origin, in_words


def predict(prediction: Prediction) -> pd.DataFrame:
    """A row per session, horizon and sensor.

    `attrs` has what the reader left out: `reading` counts it, and `notes` says it.
    """
    config, spec = parse_config(prediction.config), parse_spec(prediction.data)
    sessions, attrs = read_sessions(prediction.inputs, spec)
    ends, sources = zip(*(last_window(session, spec) for session in sessions), strict=True)
    with reproducible(0, prediction.device):
        model, normalizer = restore(prediction.model, config, spec, prediction.device)
        forecasts = [forecast(model, batch) for batch in Windows(ends, normalizer, spec).batches()]
    mean, log_var = (np.concatenate(parts) for parts in zip(*forecasts, strict=True))
    margin = Z_90 * np.exp(log_var / 2)

    levels = [[end.name for end in ends], list(spec.horizons), list(spec.sensors)]
    table = pd.MultiIndex.from_product(levels, names=["session", "horizon", "channel"]).to_frame(
        index=False
    )
    for column, z in (("mean", mean), ("lower_90", mean - margin), ("upper_90", mean + margin)):
        table[column] = from_z(z, normalizer.sensors).ravel()
    observed = np.stack([np.isfinite(end.sensors).any(0) for end in ends])
    table["observed"] = np.broadcast_to(observed[:, None], mean.shape).ravel()
    table["actions"] = np.repeat(np.ravel(sources), len(spec.sensors))
    if spec.simulated:
        table["simulated"] = True
    table.attrs = attrs

    if prediction.out:
        last = ends[-1]
        order = np.argsort(~observed[-1], kind="stable")
        history = {spec.sensors[at]: last.sensors[: spec.context, at] for at in order}
        shown = table[table["session"] == last.name]
        path = prediction.out / "forecast.png"
        plot_forecast(shown, history, f"Forecast for {last.name}", spec.simulated, path)
    return table


def read_sessions(inputs: Any, spec: DataSpec) -> tuple[list[Session], dict[Hashable, Any]]:
    if isinstance(inputs, str | Path):
        return _read_file(Path(inputs), Path(inputs).name, spec)
    if not isinstance(inputs, pd.DataFrame):
        raise InputError(
            f"Cannot forecast from a {type(inputs).__name__}. Pass a file's path, or a DataFrame "
            "with one column per channel and one row per time step."
        )
    # As a file, a DataFrame gets every rule and message of the one reader.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "input.csv"
        inputs.to_csv(path, index=any(inputs.index.names))
        return _read_file(path, "input", spec, plain=True)


def _read_file(
    path: Path, name: str, spec: DataSpec, *, plain: bool = False
) -> tuple[list[Session], dict[Hashable, Any]]:
    origin = Origin(path, name)
    reading = _best_reading(origin, spec, plain)
    sessions = cut_sessions(read_rows(origin, reading), origin, Path(name).stem, reading)
    found = in_words(origin.counts)
    if not sessions:
        raise origin.error(f"no sensor reading to forecast from ({found}). Check its column names.")
    notes = [f"{name}: {found}.", *_lacks(origin, reading)]
    return sessions, {"reading": dict(origin.counts), "notes": notes}


def _lacks(origin: Origin, reading: Reading) -> Iterator[str]:
    """Without its time, a file that is newest first or at another rate would be misread."""
    wanted, time = wanted_columns(reading), reading.layout.time
    present = _columns(origin, wanted)
    if absent := [name for name in wanted.optional if name not in present]:
        yield f"It lacks the columns {', '.join(absent)}."
    if time in absent:
        if other := clock_column(Origin(origin.path, origin.name), reading.layout.encoding):
            raise origin.error(
                f"no column {time!r}, and {other!r} looks like a time. Rename it to {time!r}, or "
                "remove it if the rows are in order and one step apart."
            )
        yield f"Its rows are taken as in order, at {reading.rate:g} Hz."


def _best_reading(origin: Origin, spec: DataSpec, plain: bool) -> Reading:
    """The source's layout, unless the target's finds more of the channels and the time."""
    sides: tuple[SideName, ...] = ("source", "target")
    readings = [_lenient(spec.reading(side), plain) for side in sides]

    def found(own: Reading) -> int:
        useful = {*spec.sensors, *spec.actions, own.layout.time}
        return len(useful & _columns(origin, wanted_columns(own)))

    reading = max(readings, key=found)
    # A renamed column's `scale` goes with its old name. The study's name implies the study's unit.
    rename = reading.layout.rename
    old_names = replace(wanted_columns(reading), optional=list(rename), rename={})
    old = _columns(origin, old_names) if rename else set()
    unscaled = set(rename.values()) - {rename[name] for name in old}
    scale = {name: by for name, by in reading.layout.scale.items() if name not in unscaled}
    return reading.model_copy(update={"layout": reading.layout.model_copy(update={"scale": scale})})


def _columns(origin: Origin, wanted: Wanted) -> set[str]:
    """Those of the wanted columns that the file has. Its faults are left to the real read."""
    uncounted = Origin(origin.path, origin.name)
    with suppress(InputError), closing(read_chunks(uncounted, wanted)) as chunks:
        for chunk in chunks:
            return set(chunk.columns)
    return set()


def _lenient(reading: Reading, plain: bool) -> Reading:
    """Every column optional, every sensor welcome, and no session too short."""
    reading = reading.model_copy(update={"unread": (), "min_rows": 1, "secret": False})
    wanted = wanted_columns(reading)
    changes: dict[str, Any] = {"optional": (*wanted.required, *wanted.optional), "group": None}
    if isinstance(reading.layout.session, EveryRows):
        changes["session"] = None
    if plain:
        changes |= dict.fromkeys(("encoding", "separator", "decimal")) | {"columns": ()}
    layout: Layout = reading.layout.model_copy(update=changes)
    return reading.model_copy(update={"layout": layout})


def last_window(session: Session, spec: DataSpec) -> tuple[Session, list[str]]:
    """The one window whose context ends at the last reading, and where each horizon's actions
    come from: later rows of the log, the last command held, or, for some action, nowhere."""
    end = int(np.flatnonzero(np.isfinite(session.sensors).any(1))[-1]) + 1
    planned = len(session) - end
    padding = ((spec.context, spec.horizons[-1]), (0, 0))
    sensors, actions = (
        np.pad(table, padding, constant_values=np.nan)[end : end + spec.span]
        for table in (session.sensors, session.actions)
    )
    actions = hold(actions)
    absent = np.isnan(actions[spec.context]).any()
    sources = ["absent" if absent else "planned" if h <= planned else "held" for h in spec.horizons]
    return replace(session, sensors=sensors, actions=actions), sources
