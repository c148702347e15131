"""Digests of a sensor's trace that survive renaming, re-saving and cutting.

A trace is cut into every run of 16 readings. Runs that could recur by chance are set aside, and of
the rest those with the lowest hashes are kept. Two traces that share a good part of their rows then
share some of those, wherever each starts and ends.
"""

import hashlib

import numpy as np

from ..arrays import Flags, Floats, Ints

RUN = 16
KEPT = 12
DIGITS = 4
"""Significant digits that count, so that another number format gives the same digests."""
MIN_DISTINCT = 10
MIN_TURNS = 5
"""Noise turns up and down; ramps, counters and smooth commands hardly do."""

_BLOCK = 1 << 18
_MIX = np.uint64(0x9E3779B97F4A7C15)


def sketch(trace: Floats) -> list[str]:
    found: set[tuple[int, str]] = set()
    for start in range(0, len(trace), _BLOCK):
        found.update(_lowest(_rounded(trace[start : start + _BLOCK + RUN - 1])))
    return [digest for _, digest in sorted(found)[:KEPT]]


def whole(traces: list[Floats]) -> list[str]:
    """One digest of all the traces that vary, for a session too smooth to have a sketch."""
    rounded = [_rounded(trace) for trace in traces]
    digests = sorted(_digest(codes) for codes in rounded if np.count_nonzero(np.diff(codes)) >= RUN)
    return [hashlib.sha256("".join(digests).encode()).hexdigest()[:32]] if digests else []


def _rounded(trace: Floats) -> Ints:
    """Each reading to DIGITS digits, as an integer that sorts as the reading does."""
    values = trace[np.isfinite(trace)].astype(np.float64)
    size = np.maximum(np.abs(values), 1e-45)
    exponent = np.floor(np.log10(size) + 1e-6)
    # Not one half: readings with a digit more would land on the tie, and round either way.
    digits = np.floor(size / 10 ** (exponent - DIGITS + 1) + 0.4537)
    codes = (exponent + 50) * 9 * 10 ** (DIGITS - 1) + digits
    return np.asarray(np.sign(values) * codes, np.int64)


def _lowest(codes: Ints) -> list[tuple[int, str]]:
    if len(codes) < RUN:
        return []
    hashes, span = codes.astype(np.uint64), 1
    while span < RUN:
        mixed = hashes[:-span] * _MIX
        hashes, span = (mixed ^ (mixed >> np.uint64(29))) + hashes[span:], span * 2
    hashes *= _MIX
    slope = np.sign(np.diff(codes))
    lively = np.flatnonzero(_per_run(slope[1:] * slope[:-1] < 0, RUN - 2) >= MIN_TURNS)
    if len(lively) > 100 * KEPT:
        lively = lively[np.argpartition(hashes[lively], 100 * KEPT)[: 100 * KEPT]]
    runs = codes[lively[:, None] + np.arange(RUN)]
    varied = (np.diff(np.sort(runs), axis=1) != 0).sum(1) + 1 >= MIN_DISTINCT
    keys, first = np.unique(hashes[lively][varied], return_index=True)
    chosen = zip(keys[:KEPT].tolist(), runs[varied][first[:KEPT]], strict=True)
    return [(key, _digest(run)) for key, run in chosen]


def _per_run(flags: Flags, length: int) -> Ints:
    total = np.append(0, flags.cumsum())
    return np.asarray(total[length:] - total[:-length])


def _digest(codes: Ints) -> str:
    return hashlib.sha256(codes.astype("<i8").tobytes()).hexdigest()[:32]
