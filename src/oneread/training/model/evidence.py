"""What one window says about the machine that it came from. Nothing here is learned.

Each sensor's readings are set against the source's response to the same commands. The difference
of their means is an offset, the slope between them is a gain, and a poor fit means that what was
learned about the commands does not hold here.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from .linear import LinearModels

SIGNS = 15
"""The width of `Evidence.signs`: seven of the sensor, their means over sensors, and its gaps."""


@dataclass(frozen=True)
class Levels:
    """The part of the evidence that the encoder needs. Pretraining needs no more."""

    linear: LinearModels
    past_actions: Tensor
    present: Tensor
    """(N, K, C) 1 for a reading, and 0 for a gap."""
    count: Tensor
    """(N, 1, C) of readings."""
    expected: Tensor
    """(N, K, C) the response."""
    mean: Tensor
    expected_mean: Tensor
    """Each (N, 1, C), over the steps with a reading; 0 without any."""

    @classmethod
    def of(cls, values: Tensor, past_actions: Tensor, linear: LinearModels) -> "Levels":
        present = (~values.isnan()).to(values.dtype)
        count = present.sum(1, keepdim=True)
        with torch.autocast(values.device.type, enabled=False):
            expected = linear.expected(past_actions)
        mean = values.nan_to_num().sum(1, keepdim=True) / count.clamp(min=1)
        expected_mean = (expected * present).sum(1, keepdim=True) / count.clamp(min=1)
        return cls(linear, past_actions, present, count, expected, mean, expected_mean)

    @property
    def offset(self) -> Tensor:
        """If the gain is the source's."""
        return self.mean - self.expected_mean


@dataclass(frozen=True)
class Evidence:
    movement: Tensor
    """(N, K, C) the readings less their mean, held across gaps."""
    expected_movement: Tensor
    """(N, K, C) the same of the response, and 0 in a gap."""
    slope: Tensor
    """(N, 1, C) of the readings on the response; near 1 where the commands hardly changed."""
    fallback: Tensor
    """(N, H, C)"""
    log_variance: Tensor
    """(N, 1, C) of the readings. It has a floor, since a flat context can end at any time."""
    signs: Tensor
    """(N, C, SIGNS) of how unfamiliar each sensor is. They are bounded, and free of units."""

    @classmethod
    def of(cls, held: Tensor, levels: Levels) -> "Evidence":
        """`held` (N, K, C) has the readings, held across gaps, and NaN before the first."""
        linear = levels.linear
        movement = (held - levels.mean).nan_to_num()
        expected = (levels.expected - levels.expected_mean) * levels.present
        count = levels.count.clamp(min=1)
        variance = (movement.square() * levels.present).sum(1, keepdim=True) / count
        commanded = expected.square().sum(1, keepdim=True) / count
        shared = (movement * expected).sum(1, keepdim=True) / count

        usual, noise = linear.variance, linear.noise
        prior = noise / 4 + 0.02  # as if this much commanded variance had been met at a gain of 1
        slope = (shared + prior) / (commanded + prior)
        size = ((variance + usual) / (commanded + noise + usual)).sqrt()
        misfit = (variance - 2 * shared + commanded).relu()
        unexplained = (variance - shared.relu().square() / (commanded + 1e-6)).relu()
        # Ratios of variances. The small terms keep a flat window from giving a ratio of 0.
        ratios = [
            size.square(),  # how much more the sensor moved than the source's would have
            misfit / noise + 0.1,  # how badly the response fits at a gain of 1
            (unexplained + noise / 10) / (variance + noise / 10),  # and at the best gain
            commanded / usual + 0.1,  # how much the commands changed, and so can tell
            variance / usual + 0.03,
            1 + linear.fast * levels.offset.square() / (linear.level_noise + 0.01),
        ]
        agreement = (slope / size).clamp(-1, 2) - 1
        own = 3 * torch.tanh(torch.cat([torch.cat(ratios, 1).log() / 2, agreement], 1) / 3)
        # Sensors that look foreign are a warning for the others, too.
        counted = levels.count.clamp(max=1) * linear.varies
        overall = (own * counted).sum(2, keepdim=True) / counted.sum(2, keepdim=True).clamp(min=1)
        gaps = 1 - levels.count / held.shape[1]
        return cls(
            movement=movement,
            expected_movement=expected,
            slope=slope,
            fallback=levels.mean + linear.extrapolate(movement),
            log_variance=(variance + usual / 10).log(),
            signs=torch.cat([own, overall.expand_as(own), gaps], 1).mT,
        )
