"""A time column as seconds, from counters, epochs, ISO stamps, local dates or clock times."""

import re
from collections import Counter
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import Flags, Floats, Growing, Ints
from .numbers import Numbers, as_text, is_numeric
from .origin import Origin
from .spec import Layout
from .tables import Chunk

DAY = 86_400.0
_MIDNIGHT = r"[ T]00:00(:00(\.0+)?)?$"
"""What follows a date that was stored as a timestamp."""

_STAMP = (
    r"(?i)^(?:[a-z]+,? )??"
    r"(?:(?P<a>\d{1,4}|[a-z]{3,9})(?P<mark>[-/. ]) ?(?P<b>\d{1,2}|[a-z]{3,9})"
    r"[-/., ] ?(?P<c>\d{1,4}))?"
    r"[T_, ]*"
    r"(?:(?P<hour>\d{1,3}):(?P<minute>\d\d)(?::(?P<second>\d\d?(?:[.,]\d+)?))? ?(?P<half>[ap]m)?)?"
    r" ?(?P<utc>z|utc|gmt)? ?(?:(?P<sign>[+-])(?P<zh>\d\d):?(?P<zm>\d\d)?)?$"
)
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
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
        text = pd.Series(cells.to_pylist()).str.strip()
        try:
            stamps = pd.to_datetime(text, format=pattern, errors="coerce", utc=True)
        except (ValueError, re.error):
            raise self.origin.error(f"`time_format` {pattern!r} is no strftime pattern.") from None
        seconds = (stamps - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy(float)
        if (bad := np.isnan(seconds) & self._has_digits(cells)).any():
            raise self._unreadable(cells, lines, bad)
        return seconds

    def _stamps(self, cells: Any, lines: Ints) -> None:
        cells = pc.utf8_trim(pc.replace_substring_regex(cells, "[\\s\u00a0\u202f]+", " "), " '")
        parts = pc.extract_regex(cells, _STAMP)

        def text(name: str) -> Any:
            return pc.utf8_lower(pc.fill_null(pc.struct_field(parts, name), ""))

        def has(name: str, value: str | None = None) -> Flags:
            same = np.asarray(pc.equal(text(name), value or ""), dtype=bool)
            return same if value else ~same

        def number(name: str) -> Floats:
            digits = pc.replace_substring(pc.utf8_lpad(text(name), 1, "0"), ",", ".")
            return np.asarray(pc.cast(digits, pa.float64()))

        dated, hour, minute, second = has("a"), number("hour"), number("minute"), number("second")
        self.dated |= bool(dated.any())
        hour = np.where(has("half"), hour % 12 + 12 * has("half", "pm"), hour)
        offset = (number("zh") * 60 + number("zm")) * np.where(has("sign", "-"), -60, 60)
        clock = hour * 3600 + minute * 60 + second - offset
        fits = (
            (minute < 60) & (second < 61) & ((dated & (hour <= 24)) if self.dated else has("hour"))
        )
        clock = np.where(fits, clock, np.nan)
        self.zoned.add(has("utc") | has("sign"))

        dates = pc.binary_join_element_wise(*map(text, ("a", "b", "c", "mark")), "|")
        dates = pc.dictionary_encode(dates)
        expected = self._has_digits(cells)
        for day_first in list(self.readings):
            dots = self.layout.day_first is None
            days = [_day(date, day_first, dots) for date in dates.dictionary.to_pylist()]
            seconds = clock + np.array(days)[np.asarray(dates.indices)] * DAY
            if not (bad := np.isnan(seconds) & expected).any():
                self.readings[day_first].add(np.where(expected, seconds, np.nan))
            elif len(self.readings) > 1:
                del self.readings[day_first]
            else:
                raise self._unreadable(cells, lines, bad)

    def _has_digits(self, cells: Any) -> Flags:
        markers = pa.array(list(self.numbers.markers), pa.string())
        marked = np.asarray(pc.is_in(pc.utf8_lower(cells), markers), dtype=bool)
        return np.asarray(np.asarray(pc.match_substring_regex(cells, r"\d")) & ~marked, dtype=bool)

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
    cells = [cell.strip() for cell in as_text(column[:100]).to_pylist()]
    stamps = [re.match(_STAMP, re.sub(_MIDNIGHT, "", cell)) for cell in cells]
    halves = Counter((bool(stamp["a"]), bool(stamp["hour"])) for stamp in stamps if stamp)
    if halves[True, False] > len(cells) / 2:
        return "date"
    return "clock" if halves[False, True] > len(cells) / 2 else None


def with_date(dates: Any, clock: Any) -> Any:
    """One column of stamps from two. A row that lacks either part has no time."""
    days, clock = pc.replace_substring_regex(as_text(dates), _MIDNIGHT, ""), as_text(clock)
    whole = pc.and_(*(pc.match_substring_regex(part, r"\d") for part in (days, clock)))
    return pc.if_else(whole, pc.binary_join_element_wise(days, clock, " "), "")


def _day(date: str, day_first: bool, dots_mean_day_first: bool) -> float:
    """Days since 1970 of `a|b|c|separator`: 0 for no date, NaN for an impossible one."""
    a, b, c, mark = date.split("|")
    if not a:
        return 0.0
    if a.isdigit() and len(a) == 4:
        year, month, day = a, b, c
    elif b.isalpha() or (a.isdigit() and (day_first or (mark == "." and dots_mean_day_first))):
        day, month, year = a, b, c
    else:
        month, day, year = a, b, c
    try:
        number = int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1
        stamp = np.datetime64(f"{int(year) + 2000 * (len(year) < 3):04}-{number:02}-{int(day):02}")
    except ValueError:
        return np.nan
    return float(stamp.astype(np.int64))


def _past_midnight(clock: Floats) -> Floats:
    """Clock times without a date, running on where they fall from late evening to early morning."""
    wraps = np.diff(clock, prepend=clock[0]) < 3600 - DAY
    running: Floats = clock + DAY * wraps.cumsum()
    return running
