"""Student's t and the normal scale, in arithmetic that rounds alike on every machine.

`verify` recomputes verdicts to the bit, and `math.log` and `math.exp` differ between C libraries.
"""

import functools
import math
from collections.abc import Callable

from oneread.protocol.certainty import normal_cdf

_LOG_2 = 0.6931471805599453
_LARGEST = 1e100


def t_to_z(t: float, freedom: float) -> float:
    """The z with the tail of this t, by Wallace's formula. With few degrees of freedom the
    formula errs on the low side, from z = 1.5 on."""
    if freedom > 1e6:
        return t
    size = min(abs(t), _LARGEST)
    z = math.sqrt(freedom * _log(1 + size * size / freedom)) * _shrink(freedom)
    return math.copysign(z, t)


def z_to_t(z: float, freedom: float) -> float:
    """The inverse of `t_to_z`, for a positive z."""
    if freedom > 1e6:
        return z
    size = z / _shrink(freedom)
    return math.sqrt(freedom * _exp_less_one(size * size / freedom))


@functools.cache
def z_above(tail: float) -> float:
    """The z that a normal variable exceeds with this probability, which is below one half."""
    return _first(lambda z: 1 - normal_cdf(z) <= tail, 0.0, 7.0)


def _first(holds: Callable[[float], bool], low: float, high: float) -> float:
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high


def _shrink(freedom: float) -> float:
    return (8 * freedom + 1) / (8 * freedom + 3)


def _log(x: float) -> float:
    """For x ≥ 1, as a power of two and the series of 2 artanh."""
    mantissa, exponent = math.frexp(x)
    ratio = (2 * mantissa - 1) / (2 * mantissa + 1)
    square, series = ratio * ratio, 0.0
    for odd in (19, 17, 15, 13, 11, 9, 7, 5, 3, 1):
        series = series * square + 1 / odd
    return (exponent - 1) * _LOG_2 + 2 * ratio * series


def _exp_less_one(x: float) -> float:
    total = term = x
    step = 1
    while term > 1e-17 * total:
        step += 1
        term *= x / step
        total += term
    return total
