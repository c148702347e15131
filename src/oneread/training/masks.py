"""Which readings of a context to hide.

A mask is a pure function of the context and of uniform noise. Training draws that noise from a
running generator, and validation from one generator per window.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np

from .arrays import Flags, Floats, Ints

MaskKind = Literal["random", "block", "channel", "event", "mixed"]

SHORTEST_BLOCK, LONGEST_BLOCK = 2, 12
EVENT_SHARE = 0.2


def training_masks(
    values: Floats, kind: MaskKind, ratio: float, generator: np.random.Generator
) -> Flags:
    """True where `values` (N, K, C) is to be hidden; new on every call."""
    noise = generator.random((len(values), _draws(values)), dtype=np.float32)
    return _masks(values, kind, ratio, noise)


def validation_masks(
    values: Floats, kind: MaskKind, ratio: float, seed: int, indices: Ints
) -> Flags:
    """The same for a window's index every time, in any batch and for any candidate."""
    noise = np.empty((len(values), _draws(values)), np.float32)
    for row, index in zip(noise, indices.tolist(), strict=True):
        np.random.default_rng([seed, index]).random(dtype=np.float32, out=row)
    return _masks(values, kind, ratio, noise)


def _draws(values: Floats) -> int:
    _, steps, channels = values.shape
    return int(2 + steps * max(channels, 2))


def _masks(values: Floats, kind: MaskKind, ratio: float, noise: Floats) -> Flags:
    choice, rounding, noise = noise[:, 0], noise[:, 1], noise[:, 2:]
    orders = list(_ORDERS.values()) if kind == "mixed" else [_ORDERS[kind]]
    hidden = np.zeros(values.shape, bool)
    for number, order in enumerate(orders):
        rows = np.flatnonzero((choice * len(orders)).astype(int) == number)
        if len(rows):
            hidden[rows] = _lowest(order(values[rows], noise[rows]), ratio, rounding[rows])
    return hidden


def _lowest(scores: Floats, ratio: float, rounding: Floats) -> Flags:
    """The lowest `ratio` of each window's scores. Rounding at random keeps the mean share exact."""
    flat = scores.reshape(len(scores), -1)
    count = (ratio * flat.shape[1] + rounding).astype(int)
    lowest = np.empty(flat.shape, bool)
    np.put_along_axis(lowest, flat.argsort(1), np.arange(flat.shape[1]) < count[:, None], 1)
    return lowest.reshape(scores.shape)


def _points(values: Floats, noise: Floats) -> Floats:
    return noise[:, : values[0].size].reshape(values.shape)


def _channels(values: Floats, noise: Floats) -> Floats:
    return noise[:, None, : values.shape[2]]


def _blocks(values: Floats, noise: Floats) -> Floats:
    steps = np.arange(values.shape[1])
    lengths, turns = noise[:, : len(steps)], noise[:, len(steps) : 2 * len(steps)]
    ends = (SHORTEST_BLOCK + lengths * (LONGEST_BLOCK - SHORTEST_BLOCK + 1)).astype(int).cumsum(1)
    block = (ends[:, None, :] <= steps[:, None]).sum(2)
    # The small ramp keeps a block's steps together, so that the last block is cut, not thinned.
    scores: Floats = np.take_along_axis(turns, block, 1) + 1e-9 * steps
    return scores[:, :, None]


def _events(values: Floats, noise: Floats) -> Floats:
    steps = values.shape[1]
    slope = np.nansum(np.abs(np.diff(values, axis=1, prepend=values[:, :1])), axis=2)
    rank = (-slope).argsort(1, kind="stable").argsort(1)
    scores: Floats = noise[:, :steps] - (rank < round(EVENT_SHARE * steps))
    return scores[:, :, None]


# Each gives the order in which a window's readings are hidden, broadcastable to (N, K, C).
_ORDERS: dict[str, Callable[[Floats, Floats], Floats]] = {
    "random": _points,
    "block": _blocks,
    "channel": _channels,
    "event": _events,
}
