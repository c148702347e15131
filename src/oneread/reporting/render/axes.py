"""Where a value lies on an axis of an SVG chart, and that axis's round ticks."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

_STEPS = 4
"""At most, from the first tick to the last."""


@dataclass(frozen=True)
class Axis:
    low: float
    high: float

    @classmethod
    def over(cls, values: Iterable[float]) -> "Axis":
        found = [value for value in values if math.isfinite(value)] or [0.0]
        return cls(min(found), max(found))

    @staticmethod
    def fitting(values: Iterable[float]) -> "Axis":
        """Logarithmic where the values are positive and span more than two powers of ten."""
        axis = Axis.over(values)
        return LogAxis(axis.low, axis.high) if 0 < axis.low < axis.high / 100 else axis

    def titled(self, title: str) -> str:
        return title

    @property
    def _half_span(self) -> float:
        return self.high / 2 - self.low / 2  # the whole span of a diverged loss could overflow

    def at(self, value: float) -> float:
        """From 0 to 100."""
        if not self._half_span or not math.isfinite(value):
            return 50.0
        return round((value / 2 - self.low / 2) / self._half_span * 100, 1)

    def ticks(self) -> list[tuple[float, str]]:
        """Each one's place and label."""
        rough = self._half_span / _STEPS * 2
        size = max(abs(self.low), abs(self.high))
        if rough <= max(size * 1e-9, 1e-300):
            return [(self.at(self.low), f"{self.low:.4g}")]
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 2.5, 5, 10) if unit * factor >= rough)
        numbers = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [(self.at(number * step), f"{number * step:.11g}") for number in numbers]


class LogAxis(Axis):
    def titled(self, title: str) -> str:
        return f"{title}, on a log scale"

    def at(self, value: float) -> float:
        return Axis(math.log10(self.low), math.log10(self.high)).at(math.log10(value))

    def ticks(self) -> list[tuple[float, str]]:
        powers = range(math.ceil(math.log10(self.low)), math.floor(math.log10(self.high)) + 1)
        shown = powers[:: math.ceil(len(powers) / (_STEPS + 1))]
        return [(self.at(10.0**power), f"{10.0**power:g}") for power in shown]
