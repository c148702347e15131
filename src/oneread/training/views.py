"""The val windows in each of the ways that validation shows them to a model."""

from collections.abc import Callable, Iterator

import numpy as np

from .arrays import Flags
from .data.spec import DataSpec
from .data.windows import Batch, Windows
from .shifts import VALIDATION, Shift, shift_sensors

SHIFT_WINDOWS = 1024


def views(
    val: Windows, spec: DataSpec, masks: Callable[[Batch], Flags]
) -> Iterator[tuple[str, Batch]]:
    """Each view's name and batches. They are the same for every candidate and seed."""
    unshared = np.array([name not in spec.shared for name in spec.sensors])
    for batch in val.batches():
        yield "clean", batch
        if unshared.any():
            yield "schema_drop", batch.hiding(unshared)
        yield "masked", batch.hiding(masks(batch))
    for batch in shifted_batches(val, spec):
        yield "shift", batch


def shifted_batches(val: Windows, spec: DataSpec) -> Iterator[Batch]:
    """Each window has its own gains and offsets."""
    generator = np.random.default_rng([spec.val_masks.seed, 0, 1])
    for batch in val.batches(val.spread(SHIFT_WINDOWS)):
        yield shift_sensors(batch, Shift.draw(batch.values, VALIDATION, generator))
