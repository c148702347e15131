"""Numbers such as -9999 that a logger seems to write where it has no reading."""

import re

import numpy as np

from ..arrays import Floats

_NINES = re.compile(r"-?99+(\.9+)?")
_SAMPLE = 10_000


def likely_markers(readings: Floats) -> dict[str, int]:
    """The lowest and the highest value, as text with their counts, if they look like no reading.

    The other readings must vary, so that the levels of a switch or a setpoint don't count. Nor does
    0, which is as often a machine at rest.
    """
    known = readings[np.isfinite(readings)]
    if not len(known):
        return {}
    markers = {}
    for value in (known.min(), known.max()):
        rest = known[known != value]
        if not value or len(np.unique(rest[:: len(rest) // _SAMPLE + 1])) < 5:
            continue
        text, count = np.format_float_positional(value, trim="-"), len(known) - len(rest)
        low, high = float(rest.min()), float(rest.max())
        gap = max(low - float(value), float(value) - high) / (high - low)
        if _NINES.fullmatch(text):
            is_marker = gap > 1 or (count >= 3 and gap > 0.1) or value <= -999 < 0 <= low
        else:
            only_negative = value < 0 <= low and "." not in text
            is_marker = count >= 3 and gap > (0.1 if only_negative else 2)
        if is_marker:
            markers[text] = count
    return markers
