"""Dates and clock times as seconds since 1970."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .numbers import matches

DAY = 86_400.0

_ISO_DATE = r"^\d{4}-?\d\d-?\d\d"
# pandas has no fast parser for other stamps, and none for a clock that reads 24:00 or 100:00:00.
# So it gets their dates, of which a log has few.
_STAMP = (
    r"^(?:[a-z]+,? )??"
    r"(?P<date>(?:\d{1,4}|[a-z]{3,9})[-/. ] ?(?:w?\d{1,2}|[a-z]{3,9})[-/., ] ?\d{1,4})?[t_, ]*"
    r"(?:(?P<hour>\d{1,3}):(?P<minute>[0-5]\d)(?::(?P<second>(?:[0-5]?\d|60)(?:[.,]\d+)?))?"
    r" ?(?P<half>[ap]m)?)?"
    r" ?(?P<utc>z|utc|gmt)? ?(?:(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?$"
)
# Only after a date are 18.00.00, 18-00-00, 180000, 18.00 and 18h00 known to be clock times.
_DATE_THEN = r"^(.{5,}\d[ T_])"
_OTHER_CLOCKS = {
    _DATE_THEN + r"(\d\d?)[.-](\d\d)[.-](\d\d)": r"\1\2:\3:\4",
    _DATE_THEN + r"(\d\d)(\d\d)(\d\d)$": r"\1\2:\3:\4",
    _DATE_THEN + r"(\d\d?)[.h](\d\d)$": r"\1\2:\3",
}
_EITHER_ORDER = (
    "%Y %m %d",
    "%Y %b %d",
    "%d %b %Y",
    "%d %b %y",
    "%b %d %Y",
    "%b %d %y",
    "%G W%V %u",
)
_FORMATS = {True: ("%d %m %Y", "%d %m %y"), False: ("%m %d %Y", "%m %d %y")}


@dataclass(frozen=True)
class Stamps:
    seconds: dict[bool, NDArray[np.float64]]
    """By whether the day comes first in 01/02/2024. NaN for a cell that is no time in that order;
    a clock time without a date counts from its midnight."""
    dated: NDArray[np.bool_]
    zoned: NDArray[np.bool_]


def parse_stamps(cells: Any, day_first: bool | None = None) -> Stamps:
    """In the given order of day and month. With None in both, but 01.02.2024 is in February."""
    cells = pc.utf8_trim(pc.replace_substring_regex(cells, "[\\s\u00a0\u202f]+", " "), " '")
    if not matches(cells, r"\d:\d\d:|^$").all():
        for clock_form, with_colons in _OTHER_CLOCKS.items():
            cells = pc.replace_substring_regex(cells, clock_form, with_colons)
    iso = parse_format(pc.if_else(matches(cells, _ISO_DATE), cells, None), "ISO8601")
    is_iso = ~np.isnan(iso)
    parts = pc.extract_regex(pc.utf8_lower(pc.if_else(is_iso, None, cells)), _STAMP)

    def part(name: str) -> Any:
        return pc.fill_null(pc.struct_field(parts, name), "")

    def has(name: str, value: str | None = None) -> NDArray[np.bool_]:
        found = pc.equal(part(name), value) if value else pc.not_equal(part(name), "")
        return np.asarray(found, bool)

    def number(name: str) -> NDArray[np.float64]:
        digits = pc.replace_substring(pc.utf8_lpad(part(name), 1, "0"), ",", ".")
        return np.asarray(pc.cast(digits, pa.float64()))

    dated, hour = has("date"), number("hour")
    hour = np.where(has("half"), hour % 12 + 12 * has("half", "pm"), hour)
    offset = number("zone_hour") * 3600 + number("zone_minute") * 60
    offset[has("sign", "-")] *= -1
    clock = hour * 3600 + number("minute") * 60 + number("second") - offset
    clock[np.where(dated, hour > 24, ~has("hour"))] = np.nan

    dates = pc.dictionary_encode(part("date"))
    seconds = {}
    for order in [True, False] if day_first is None else [day_first]:
        midnights = _midnights(dates.dictionary, _FORMATS[order])
        if day_first is None and not order:
            dotted = matches(dates.dictionary, r"^\d+\.")
            midnights[dotted] = _midnights(dates.dictionary.filter(dotted), _FORMATS[True])
        local = clock + np.where(dated, midnights[np.asarray(dates.indices)], 0)
        seconds[order] = np.where(is_iso, iso, local)
    zoned = has("utc") | has("sign") | (is_iso & matches(cells, _ISO_DATE + ".*[Z+-]"))
    return Stamps(seconds, dated | is_iso, zoned)


def parse_format(cells: Any, pattern: str) -> NDArray[np.float64]:
    """NaN where a cell does not fit the strftime pattern. A time without a zone counts as UTC."""
    stamps = pd.to_datetime(cells.to_pandas(), format=pattern, errors="coerce", utc=True)
    return np.array((stamps - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds(), float)


def _midnights(dates: Any, formats: Iterable[str]) -> NDArray[np.float64]:
    """Only three letters of a month's name count, so that `Sept` and `Januar` are read."""
    words = pc.replace_substring_regex(dates, r"([a-z]{3})[a-z]*", r"\1")
    words = pc.replace_substring_regex(words, r"[-/., ]+", " ")
    seconds = np.full(len(dates), np.nan)
    for pattern in (*formats, *_EITHER_ORDER):
        if (unread := np.isnan(seconds) & matches(words, ".")).any():
            seconds[unread] = parse_format(words.filter(unread), pattern)
    return seconds
