"""Names for the array types. Shapes use N for rows or windows, K for context steps, H for
horizons, C for sensors, A for actions and D for the latent width."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
