"""A time column as seconds, from counters, epochs, ISO stamps, local dates or clock times."""

import re
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import Flags, Floats, Growing, Ints
from ..tabular.chunks import Chunk
from ..tabular.dates import DAY, parse_format, parse_stamps
from ..tabular.numbers import Numbers, as_text, is_numeric, matches
from ..tabular.origin import Origin
from .spec import Layout

_MIDNIGHT = r"[ T]00:00(:00(\.0+)?)?$"
"""What follows a date that was stored as a timestamp."""
_NUMBER = re.compile(r"\s*[+-]?[\d.,]+([eE][+-]?\d+)?\s*")


class Times:
    """Collects one file's times. Whether 01/02 is in January is known only at its end."""

    def __init__(self, origin: Origin, layout: Layout, name: str, numbers: Numbers) -> None:
        self.origin, self.layout, self.name, self.numbers = origin, layout, name, numbers
        orders = [True, False] if layout.day_first is None else [layout.day_first]
        self.readings = {day_first: Growing(np.float64) for day_first in orders}
        self.zoned = Growing(bool)
        self.counted: bool | None = None
        """Whether the column holds plain numbers; None until a cell shows it."""
        self.dated = False

    def is_counter(self, column: Any) -> bool:
        if self.counted is None and not self.layout.time_format:
            if is_numeric(column) or pa.types.is_temporal(column.type):
                self.counted = is_numeric(column)
            else:
                cells = as_text(column)
                if first := cells.filter(pc.match_substring_regex(cells, r"\d"))[:1].to_pylist():
                    self.counted = bool(_NUMBER.fullmatch(first[0]))
        return bool(self.counted)

    def add(self, chunk: Chunk) -> None:
        column = chunk.columns[self.name]
        zoned = np.zeros(len(column), bool)
        seconds: Floats
        if self.is_counter(column):
            seconds = self.numbers.read(column, chunk.lines, self.name)
        elif pa.types.is_timestamp(column.type) or pa.types.is_duration(column.type):
            ticks = np.asarray(pc.cast(pc.cast(column, pa.int64()), pa.float64(), safe=False))
            seconds = ticks / {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[column.type.unit]
            self.dated = pa.types.is_timestamp(column.type)
            zoned[:] = self.dated and column.type.tz is not None
        elif pattern := self.layout.time_format:
            seconds = self._formatted(as_text(column), chunk.lines, pattern)
            self.dated, zoned[:] = True, "%z" in pattern.lower()
        else:
            self._stamps(as_text(column), chunk.lines)
            return
        self.zoned.add(zoned)
        if np.isfinite(seconds).any() and len(self.readings) > 1:
            self.readings.popitem()  # this form has no order of day and month to doubt
        for reading in self.readings.values():
            reading.add(seconds)

    def finish(self, lines: Ints) -> Floats:
        """Seconds from an arbitrary origin; NaN where a row has no time."""
        seconds, *other = (reading.finish() for reading in self.readings.values())
        known = np.isfinite(seconds)
        if not known.any():
            raise self.origin.error("no row has a time. Check `time`.", None, self.name)
        if other:
            # Only differences matter, so a log within one day reads the same either way.
            shift = other[0] - seconds
            if (differs := known & (np.abs(shift - shift[known][0]) > 1)).any():
                raise self.origin.error(
                    "the dates can be read day first or month first. "
                    "Set `day_first: true` or `day_first: false`.",
                    int(lines[differs.argmax()]),
                    self.name,
                )
        if self.counted:
            seconds *= self.layout.time_unit or self._unit(seconds[known], lines[known])
            return seconds
        if not self.dated:
            seconds[known] = _past_midnight(seconds[known])
            return seconds
        return self._in_utc(seconds, known, lines)

    def _unit(self, counts: Floats, lines: Ints) -> float:
        """Seconds per count. A count that lands in 2001–2096 as an epoch in some unit is one."""
        typical = np.median(counts)
        if 36_500 < typical < 73_000 and np.ptp(counts) < 1e-3 * len(counts):
            raise self.origin.error(
                "these numbers could be seconds or a spreadsheet's dates. "
                "Set `time_unit: 1` for seconds or `time_unit: 86400` for dates.",
                int(lines[0]),
                self.name,
            )
        if 1.99e13 < typical < 2.1e13:
            raise self.origin.error(
                "these numbers could be a count, or dates and times run together. "
                'Set `time_unit`, or `time_format: "%Y%m%d%H%M%S"`.',
                int(lines[0]),
                self.name,
            )
        return next((unit for unit in (1e-3, 1e-6, 1e-9) if 1e9 <= typical * unit < 4e9), 1.0)

    def _in_utc(self, seconds: Floats, known: Flags, lines: Ints) -> Floats:
        local = known & ~self.zoned.finish()
        if self.layout.zone and local.any():
            whole = np.floor(seconds[local])
            clock = pd.DatetimeIndex(whole.astype(np.int64).astype("datetime64[s]"))
            try:
                # Inferring summer time needs each clock reading once per pass through it.
                first = np.diff(whole, prepend=np.nan) != 0
                utc = clock[first].tz_localize(self.layout.zone, ambiguous="infer")
            except ValueError:
                raise self.origin.error(
                    f"some times are skipped or repeated by summer time in {self.layout.zone}, and "
                    "the row order does not settle them. Check `zone`, or export the times in UTC.",
                    None,
                    self.name,
                ) from None
            exact = utc.tz_convert(None).to_numpy("datetime64[s]").astype(np.int64)
            seconds[local] += exact[first.cumsum() - 1] - whole
        elif local.any() and (known & ~local).any():
            raise self.origin.error(
                "this time has no zone, and others have one. Set `zone`, such as Europe/Berlin.",
                int(lines[local.argmax()]),
                self.name,
            )
        return seconds

    def _formatted(self, cells: Any, lines: Ints, pattern: str) -> Floats:
        try:
            seconds = parse_format(pc.utf8_trim_whitespace(cells), pattern)
        except (ValueError, re.error):
            raise self.origin.error(f"`time_format` {pattern!r} is no strftime pattern.") from None
        if (bad := np.isnan(seconds) & self._has_digits(cells)).any():
            raise self._unreadable(cells, lines, bad)
        return seconds

    def _stamps(self, cells: Any, lines: Ints) -> None:
        stamps = parse_stamps(cells, self.layout.day_first)
        self.dated |= bool(stamps.dated.any())
        self.zoned.add(stamps.zoned)
        expected = self._has_digits(cells)
        for day_first in list(self.readings):
            seconds = np.where(stamps.dated == self.dated, stamps.seconds[day_first], np.nan)
            if not (bad := np.isnan(seconds) & expected).any():
                self.readings[day_first].add(np.where(expected, seconds, np.nan))
            elif len(self.readings) > 1:
                del self.readings[day_first]
            else:
                raise self._unreadable(cells, lines, bad)

    def _has_digits(self, cells: Any) -> Flags:
        markers = pa.array(list(self.numbers.markers), pa.string())
        marked = np.asarray(pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), markers), bool)
        return np.asarray(matches(cells, r"\d") & ~marked)

    def _unreadable(self, cells: Any, lines: Ints, bad: Flags) -> Exception:
        at = int(bad.argmax())
        return self.origin.error(
            f"{self.origin.show(cells[at].as_py())} is not a time in the form of the others. "
            "Mend it, check `day_first`, or set `time_format` to a strftime pattern.",
            int(lines[at]),
            self.name,
        )


def half_of_stamp(column: Any) -> Literal["date", "clock"] | None:
    """Whether most of a column's first cells are dates alone, or clock times alone."""
    cells = pc.replace_substring_regex(as_text(column[:100]), _MIDNIGHT, "")
    if matches(cells, r"^-?\d{0,5}(\.(\d|\d{3,}))?$").mean() > 0.5:
        return None  # plain readings, as most columns are
    any_day = pa.repeat("1/1/2000", len(cells))
    alone, joined = parse_stamps(cells), parse_stamps(with_date(any_day, cells))
    dates = (np.fmax(*alone.seconds.values()) % DAY == 0) & ~matches(cells, r":|\dT\d")
    if dates.sum() > len(cells) / 2:
        return "date"
    return "clock" if np.isfinite(joined.seconds[True]).sum() > len(cells) / 2 else None


def with_date(dates: Any, clock: Any) -> Any:
    """One column of stamps from two. A row that lacks either part has no time."""
    days = pc.replace_substring_regex(as_text(dates), _MIDNIGHT, "")
    clock = as_text(clock)
    whole = pc.and_(*(pc.match_substring_regex(part, r"\d") for part in (days, clock)))
    return pc.if_else(whole, pc.binary_join_element_wise(days, clock, " "), "")


def _past_midnight(clock: Floats) -> Floats:
    """Clock times without a date, running on where they fall from late evening to early morning."""
    wraps = np.diff(clock, prepend=clock[0]) < 3600 - DAY
    running: Floats = clock + DAY * wraps.cumsum()
    return running
