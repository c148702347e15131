"""Names for the array types. Shapes use N for rows or windows, K for context steps, H for
horizons, C for sensors, A for actions and D for the latent width."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]


class Growing:
    """A flat array built from parts. It grows in place; concatenating needs twice the room."""

    def __init__(self, dtype: DTypeLike) -> None:
        self._dtype = dtype
        self._bytes = bytearray()

    def add(self, part: NDArray[Any]) -> None:
        self._bytes += part.astype(self._dtype, copy=False).tobytes()

    def finish(self) -> NDArray[Any]:
        return np.frombuffer(self._bytes, self._dtype)
