"""Windows as another machine might give them: the same events, under other gains and offsets."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from .arrays import Flags, Floats
from .data.windows import Batch


class Spread(NamedTuple):
    """Two SDs. An offset is in z units, and a gain acts about the train mean."""

    log_gain: float
    offset: float


VALIDATION = Spread(log_gain=0.5, offset=1.5)
SENSORS = Spread(log_gain=0.8, offset=1.5)
COMMANDS = Spread(log_gain=0.5, offset=0.5)


@dataclass(frozen=True)
class Shift:
    gain: Floats
    offset: Floats
    """Each (N, 1, channels)."""

    @classmethod
    def draw(cls, like: Floats, spread: Spread, generator: np.random.Generator) -> Self:
        """For each window and channel of `like` (N, steps, channels)."""
        noise = generator.standard_normal((2, *like[:, :1].shape), dtype=np.float32)
        return cls(np.exp(spread.log_gain * noise[0]), spread.offset * noise[1])

    def only(self, chosen: Flags) -> Self:
        """The shift of the chosen windows, and none of the others."""
        chosen = chosen[:, None, None]
        return type(self)(np.where(chosen, self.gain, 1), np.where(chosen, self.offset, 0))

    def __call__(self, values: Floats) -> Floats:
        return values * self.gain + self.offset


def shift_sensors(batch: Batch, shift: Shift) -> Batch:
    return replace(batch, values=shift(batch.values), truth=shift(batch.truth))


def partly_shifted(
    batch: Batch, share: float, generator: np.random.Generator
) -> tuple[Batch, Floats]:
    """The batch with the sensors of about `share` of its windows shifted, and their gains.

    Half of those get another window's commands, shifted too. They explain nothing, and so teach
    the model when to ignore commands.
    """
    lots = generator.random(len(batch.indices))
    sensors = Shift.draw(batch.values, SENSORS, generator).only(lots < share)
    foreign = lots < share / 2
    commands = Shift.draw(batch.actions, COMMANDS, generator).only(foreign)
    donors = np.arange(len(lots)) - foreign
    shifted = replace(
        shift_sensors(batch, sensors),
        past_actions=commands(batch.past_actions[donors]),
        actions=commands(batch.actions[donors]),
    )
    return shifted, sensors.gain
