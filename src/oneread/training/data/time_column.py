"""Which column of an unknown log is its time, for a draft."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from oneread.task import InputError

from ..arrays import Floats
from ..tabular.chunks import Chunk
from ..tabular.dates import DAY, parse_stamps
from ..tabular.names import fold
from ..tabular.numbers import Numbers, as_text, matches, parse_numbers
from ..tabular.origin import Origin
from .rows import Labels
from .sessions import MAX_CLASHES
from .spec import Layout
from .times import Times, half_of_stamp, with_date

_TIME = re.compile(r"(time|datetime|zeit|uhrzeit)_?(stamp|stempel)?(_?(utc|s|sec|ms))?|t_m?s")
_MAYBE_TIME = re.compile(rf".*_({_TIME.pattern})|ts(_m?s)?|t")
"""`cycle_time` may be a reading, and `T` a temperature."""


def find_time(
    origin: Origin, sample: Chunk, session: str | None
) -> tuple[str | None, Floats | None, dict[str, Any]]:
    """The first column that reads as a clock, by its content or its name; its seconds; and the
    settings that it needs. A column of dates that goes with it is moved into it."""
    date = _join_date(sample)
    for name in sorted(sample.columns, key=lambda name: _plain(name) in ("t", "ts")):
        unit = _unit(name, sample.columns[name])
        for day_first in (None, True):
            with suppress(InputError, pa.ArrowException):
                layout = Layout(day_first=day_first, time_unit=unit)
                seconds = _seconds(origin, sample, name, layout)
                if seconds is None or _is_too_coarse(sample, name, seconds, session):
                    break
                duplicates = "average" if np.mean(np.diff(seconds) == 0) > MAX_CLASHES else None
                settings = {"day_first": day_first, "duplicates": duplicates, "time_unit": unit}
                settings["date"] = date
                return name, seconds, {key: value for key, value in settings.items() if value}
    return None, None, {}


def is_second_clock(name: str, values: Floats) -> bool:
    """Whether a column of numbers, other than the time, keeps time too."""
    if _plain(name) in ("t", "ts"):  # a temperature may only rise, but not by equal steps
        steps = np.diff(values)
        usual = np.median(steps)
        return bool(usual > 0 and np.mean(np.abs(steps - usual) < usual / 4) > 0.8)
    return (_is_named_as_time(name) or fold(name) == "date") and _runs_one_way(values)


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "_", fold(name)).strip("_")


def _is_named_as_time(name: str) -> bool:
    return bool(_TIME.fullmatch(_plain(name)) or _MAYBE_TIME.fullmatch(_plain(name)))


def _unit(name: str, column: Any) -> float | None:
    """Milliseconds by its name, or days if it has a spreadsheet's dates of 2000 to 2099."""
    if _plain(name).endswith("_ms"):
        return 0.001
    cells = as_text(column[:100])
    days = np.fmax(parse_numbers(cells, "."), parse_numbers(cells, ","))
    if len(days) < 3 or not (_is_named_as_time(name) and 36_500 < np.median(days) < 73_000):
        return None
    # A step of whole seconds is an odd fraction of a day, and a log in seconds has round steps.
    step = float(np.median(np.diff(days)))
    is_round = abs(step - round(step, 4)) < 1e-7
    is_whole = round(step * DAY) > 0 and abs(step * DAY - round(step * DAY)) < 0.01
    return round(DAY) if is_whole and not is_round else None


def _join_date(sample: Chunk) -> str | None:
    """Move a column of dates into one of clock times, if there are both, and give its name."""
    kinds = {name: half_of_stamp(column) for name, column in sample.columns.items()}
    if not (date := next((name for name in kinds if kinds[name] == "date"), None)):
        return None
    for clock in (name for name in kinds if kinds[name] == "clock"):
        cells = as_text(sample.columns[clock])
        joined = with_date(sample.columns[date], cells)
        if (numbers := matches(cells, r"^\s*\d+(\.\d+)?\s*$")).any():
            # 18.30 and 183000 may as well be readings.
            times = np.fmax(*parse_stamps(joined).seconds.values())
            if not _TIME.fullmatch(_plain(clock)) or np.isnan(times[numbers]).any():
                continue
        del sample.columns[date]
        sample.columns[clock] = joined
        return date
    return None


def _seconds(origin: Origin, sample: Chunk, name: str, layout: Layout) -> Floats | None:
    numbers = Numbers(origin, None)
    times = Times(origin, layout, name, numbers)
    if is_counter := times.is_counter(sample.columns[name]):
        if not _is_named_as_time(name):
            return None
        numbers.settle(sample, sample.columns)
    times.add(sample)
    seconds = times.finish(sample.lines)
    if is_counter and not _TIME.fullmatch(_plain(name)) and not _runs_one_way(seconds):
        return None
    return seconds


def _is_too_coarse(sample: Chunk, name: str, seconds: Floats, session: str | None) -> bool:
    """As a time, it would average whole days or more into a step, or several days into one."""
    known = np.isfinite(seconds)
    if len(np.unique(seconds[known])) <= max(1, len(seconds) / 2000):
        return True
    owners = Labels().encode(as_text(sample.columns[session])) if session else 0 * seconds
    distinct = len(np.unique(np.column_stack([owners, seconds])[known], axis=0))
    if distinct >= (1 - MAX_CLASHES) * known.sum():
        return False
    kinds = {other: half_of_stamp(column) for other, column in sample.columns.items()}
    # Beside a date, a number that comes round again is a time of day in a form that is not read.
    return kinds[name] == "date" or ("date" in kinds.values() and not _runs_on(seconds))


def _runs_on(seconds: Floats) -> bool:
    steps = np.diff(seconds[np.isfinite(seconds)])
    return not ((steps > 0).any() and (steps < 0).any())


def _runs_one_way(values: Floats) -> bool:
    """As a clock does, which may restart now and then."""
    steps = np.diff(values[np.isfinite(values)])
    return bool(min((steps > 0).sum(), (steps < 0).sum()) <= np.count_nonzero(steps) / 20)
