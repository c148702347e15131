"""The numbers that a command's patterns find in its output, as it is printed."""

import math
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass

from oneread.platform.commands import Pattern, Take
from oneread.protocol.outcome import Point

_FULL_CURVE = 50_000
"""After this many points a curve keeps every second match, then every fourth, and so on."""
# `(\S+)` also takes in what is around a number, as in `{'loss': np.float64(0.5)}` or `98%,`.
_WRAPPED = re.compile(
    r"""(?:[A-Za-z_][\w.]*\(|[\s(\[{'"])*"""
    r"([-+]?(?:\d+\.?\d*(?:e[-+]?\d+)?|\.\d+(?:e[-+]?\d+)?|nan|inf(?:inity)?))"
    r"""(?:,\s*(?:dtype|device|grad_fn|requires_grad)=.*)?[\s)\]}'",;:.%|]*""",
    re.IGNORECASE,
)


def number_in(text: str) -> float | None:
    match = _WRAPPED.fullmatch(text[:1000])
    return float(match[1]) if match and len(text) <= 1000 else None


@dataclass
class _Found:
    """What one pattern has matched so far."""

    take: Take
    value: float | None = None
    lowest: float = math.inf
    highest: float = -math.inf
    unreadable: str | None = None
    """A match that is no number, and that may stand for the result."""
    matches: int = 0
    points: int = 0

    def add(self, text: str) -> float | None:
        if (number := number_in(text)) is None:
            # A word such as a table's heading hides no better value, though it may be the last.
            if self.take == "last" or any(map(str.isdigit, text)):
                self.unreadable = text
        elif self.take == "last":
            self.value, self.unreadable = number, None
        elif self.value is None or math.isnan(self.value):
            self.value = number
        else:  # as in a script's `if loss < best`, a later NaN is never the best
            self.value = min(self.value, number) if self.take == "min" else max(self.value, number)
        if number is not None:
            self.lowest, self.highest = min(self.lowest, number), max(self.highest, number)
        return number


class Matches:
    def __init__(self, patterns: Mapping[str, Pattern], training: bool = True) -> None:
        """Only training has checkpoints to choose among. The best of the numbers that `evaluate`
        prints would be its easiest batch, so there the last one counts."""
        self._given = patterns
        self._patterns = {name: re.compile(given.pattern) for name, given in patterns.items()}
        self._found = {
            name: _Found(given.take if training else "last") for name, given in patterns.items()
        }

    def add(self, lines: list[str]) -> list[Point]:
        """Returns the points for the curves."""
        points, now = [], int(time.time() * 1000)
        for name, pattern in self._patterns.items():
            found = self._found[name]
            for line in filter(pattern.search, lines):
                for text in filter(None, pattern.findall(line)):
                    if (number := found.add(text)) is not None:
                        if found.matches % (1 << found.points // _FULL_CURVE) == 0:
                            points.append((name, number, now, found.matches))
                            found.points += 1
                        found.matches += 1
        return points

    @property
    def values(self) -> dict[str, float]:
        readable = {name: f.value for name, f in self._found.items() if f.unreadable is None}
        return {name: value for name, value in readable.items() if value is not None}

    @property
    def unreadable(self) -> dict[str, str]:
        return {name: f.unreadable for name, f in self._found.items() if f.unreadable is not None}

    @property
    def not_taken(self) -> list[str]:
        """The metrics for which `take:` would have chosen another match."""
        return [
            name
            for name, found in self._found.items()
            if (take := self._given[name].take) != found.take
            and found.value not in (None, found.lowest if take == "min" else found.highest)
        ]
