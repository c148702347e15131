"""Windows as another machine might give them: the same events, under other gains and offsets."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from .arrays import Flags, Floats, Ints
from .data.windows import Batch
from .masks import training_masks


class Spread(NamedTuple):
    """Two SDs. An offset is in z units, and a gain acts about the train mean."""

    log_gain: float
    offset: float


VALIDATION = Spread(log_gain=0.5, offset=1.5)
SENSORS = Spread(log_gain=0.8, offset=1.5)
COMMANDS = Spread(log_gain=0.5, offset=0.5)
MACHINES = Spread(log_gain=0.8, offset=2.0)

ABROAD = 0.45
"""The share of the judge's windows that come from an imagined other machine."""
FOREIGN_COMMANDS, FOREIGN_SENSORS, INVENTED = 0.25, 0.2, 0.2
"""The shares of those with another window's commands, with some of another window's sensors, and
of their sensors that are replaced by a random process."""
MASKED, ONLY_SHARED = 0.15, 0.4
"""The shares of all the judge's windows that have gaps, and that lack the unshared sensors."""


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


def other_machines(
    batch: Batch, horizons: Ints, sd: Floats, unshared: Flags, generator: np.random.Generator
) -> tuple[Batch, Floats]:
    """What the judge learns from, and the gains (N, 1, C). `sd` (C,) is that within a window.

    The imagined machines range from near twins of the source to ones that share nothing with it.
    """
    count, steps, sensors = batch.values.shape

    def chosen(share: float, channels: int = 1) -> Flags:
        return generator.random((count, 1, channels)) < share

    abroad = chosen(ABROAD)
    series = np.concatenate([batch.values, batch.truth], 1)
    swapped = abroad & chosen(FOREIGN_SENSORS) & chosen(0.5, sensors)
    series = np.where(swapped, generator.permutation(series), series)
    rows = np.concatenate([np.arange(steps), steps - 1 + horizons])
    invented = np.nan_to_num(series[:, :1]) + sd * _processes(count, rows, sensors, generator)
    series = np.where(abroad & chosen(INVENTED, sensors), invented, series)

    distance = 2 * generator.random((count, 1, 1)) * generator.random((count, 1, sensors)) * abroad
    drawn = Shift.draw(series, MACHINES, generator)
    gain = (drawn.gain**distance).clip(0.05, 8).astype(np.float32)
    series = (series * gain + distance * drawn.offset).astype(np.float32)

    foreign = (abroad & chosen(FOREIGN_COMMANDS))[:, 0, 0]
    commands = Shift.draw(batch.actions, COMMANDS, generator).only(foreign)
    donors = np.where(foreign, generator.permutation(count), np.arange(count))
    past_actions, actions = commands(batch.past_actions[donors]), commands(batch.actions[donors])
    shifted = Batch(batch.indices, series[:, :steps], past_actions, actions, series[:, steps:])
    gaps = chosen(MASKED) & training_masks(shifted.values, "mixed", 0.35, generator)
    return shifted.hiding(gaps | (chosen(ONLY_SHARED) & unshared)), gain


def _processes(count: int, rows: Ints, sensors: int, generator: np.random.Generator) -> Floats:
    """(N, rows, C) first-order autoregressions of about unit size, at the given steps.

    They range from white noise to random walks, and from a shock at every step to rare jumps, so
    that the judge meets kinds of sensor that the source does not have.
    """
    memory = 1 - 0.005 ** generator.random((count, sensors))
    rate = 0.02 ** generator.random((count, sensors))
    size = np.sqrt(np.maximum(1 - memory**2, 1 / 8) / rate)
    series = np.zeros((rows[-1] + 1, count, sensors), np.float32)
    for step in range(1, len(series)):
        shock = generator.standard_normal(rate.shape) * (generator.random(rate.shape) < rate)
        series[step] = memory * series[step - 1] + size * shock
    return series[rows].transpose(1, 0, 2)
