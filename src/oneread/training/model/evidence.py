"""What one window says about the machine that it came from. Nothing here is learned.

Each sensor's readings are set against the source's response to the same commands. The difference
of their means is an offset, the slope between them is a gain, and a poor fit means that what was
learned about the commands does not hold here.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from .relations import LEVELS, OTHERS
from .window import Window

SIGNS = 35
"""Of a sensor: 11 of how unfamiliar it is and their means over sensors, 4 of the whole window, and
9 of the shape of its readings."""
RECENT_STEPS = 8


class Sizes(NamedTuple):
    """Mean squares within a window, each (N, C). A `Usual` holds their means on the source."""

    variance: Tensor
    noise: Tensor
    """Of the movement that the response leaves unexplained."""
    roughness: Tensor
    """Of the changes from step to step."""
    offset: Tensor
    others: Tensor
    levels: Tensor
    """Of these two parts of the source's relations."""


class Usual(nn.Module):
    """What the source's windows are like."""

    sizes: Tensor
    """(6, C) the fields of `Sizes`."""
    commands: Tensor
    """(A,) each command's variance within a window."""

    def __init__(self, sensors: int, actions: int) -> None:
        super().__init__()
        self.register_buffer("sizes", torch.ones(len(Sizes._fields), sensors))
        self.register_buffer("commands", torch.ones(actions))


class Evidence:
    """Each tensor is (N, C), unless it says otherwise."""

    def __init__(self, window: Window, parts: Tensor, usual: Usual) -> None:
        """`parts` (4, H, N, C) are those of the source's relations."""
        self.window, self.usual, self.usual_commands = window, Sizes(*usual.sizes), usual.commands
        movement, actions = window.movement, window.past_actions.shape[2]
        expected = window.expected - window.expected.mean(2, keepdim=True)
        self.changes = movement.diff(dim=2, prepend=movement[..., :1])
        self.commanded, self.shared = _mean(expected, expected), _mean(movement, expected)
        variance = _mean(movement, movement)
        self.sizes = Sizes(
            variance=variance,
            noise=(variance - 2 * self.shared + self.commanded).relu(),
            roughness=_mean(self.changes, self.changes),
            offset=window.offset.square(),
            others=parts[OTHERS].square().mean(0),
            levels=parts[LEVELS].square().mean(0),
        )
        commands = (window.terms - window.command_level)[:, :actions]
        self.command_variance = _mean(commands, commands)
        """(N, A)"""
        prior = self.usual.noise / 4 + 0.02  # as if this much variance had been met at a gain of 1
        self.slope = (self.shared + prior) / (self.commanded + prior)
        """Of the readings on the response; near 1 where the commands hardly changed."""
        self.sd = (variance + self.usual.variance / 1000).sqrt()
        self.typical = _typical(movement, self.sd)
        """Where most of the movement lies: unlike the mean, it ignores spikes."""

    def signs(self) -> Tensor:
        """(SIGNS, N, C) what the judge sees. The signs are bounded, and free of units."""
        window, own = self.window, _bounded(self._unfamiliarity())
        # Sensors that look foreign are a warning for the others, too.
        counted = (window.gaps < 1) * window.linear.varies
        overall = (own * counted).sum(2) / counted.sum(1).clamp(min=1)
        common = torch.cat([overall, _bounded(self._of_the_window())])
        return torch.cat([own, common[..., None].expand(-1, *counted.shape), self._shape()])

    def _unfamiliarity(self) -> Tensor:
        sizes, usual, commanded = self.sizes, self.usual, self.commanded
        # Ratios of variances. The small terms keep a flat window from giving a ratio of 0.
        gain = (sizes.variance + usual.variance) / (commanded + usual.noise + usual.variance)
        unexplained = (sizes.variance - self.shared.relu().square() / (commanded + 1e-6)).relu()
        ratios = [
            gain,  # how much more the sensor moved than the source's would have
            sizes.noise / usual.noise + 0.1,  # how badly the response fits at a gain of 1
            (unexplained + usual.noise / 10) / (sizes.variance + usual.noise / 10),  # at any gain
            commanded / usual.variance + 0.1,  # how much the commands changed, and so can tell
            sizes.variance / usual.variance + 0.03,
            sizes.roughness / usual.roughness + 0.03,
            sizes.offset / (usual.offset + 0.01) + 1,
            self.window.level.square() + 1,
            sizes.levels / usual.levels + 1,
            sizes.others / usual.others + 0.3,
        ]
        agreement = (self.slope * gain.rsqrt()).clamp(-1, 2) - 1
        return torch.cat([torch.stack(ratios).log() / 2, agreement[None]])

    def _of_the_window(self) -> Tensor:
        """(4, N) how unusual the commands are, and how much is absent."""
        window, actions = self.window, len(self.usual_commands)
        commanded = window.linear.commanded[:, 0]
        level = window.command_level[:, :actions, 0].square() + 1
        variance = self.command_variance / (self.usual_commands + 1e-3) + 0.3
        unusual = (torch.stack([level, variance]).log() * commanded).mean(2) / 2
        absent = [window.past_actions[:, -1].isnan().float().mean(1), window.gaps.mean(1)]
        return torch.cat([unusual, torch.stack(absent)])

    def _shape(self) -> Tensor:
        """Whether the readings wander, jump or spike, which decides what their past is worth."""
        window, recent = self.window, self.changes[..., -RECENT_STEPS:]
        last, roughness = window.movement[..., -1], self.sizes.roughness
        floored = roughness + self.usual.variance / 1000
        spread = (window.movement - self.typical[..., None]).abs().mean(2)
        distances = torch.stack([last, last - self.typical, recent[..., -1], spread]).abs()
        ratios = [roughness / self.sd.square() + 0.05, _mean(recent, recent) / floored + 0.1]
        evenness = self.changes.abs().mean(2) * floored.rsqrt()
        rest = torch.stack([evenness, window.gaps, window.surplus[..., -1].isnan().float()])
        return _bounded(torch.cat([distances / self.sd, torch.stack(ratios).log() / 2, rest]))


def _mean(first: Tensor, second: Tensor) -> Tensor:
    """The mean product over the steps."""
    return (first * second).mean(2)


def _bounded(signs: Tensor) -> Tensor:
    return 3 * torch.tanh(signs / 3)


def _typical(movement: Tensor, sd: Tensor) -> Tensor:
    """A mean that weighs readings by their closeness to it. A median would take much longer."""
    center, width = torch.zeros_like(sd), sd.square()[..., None] / 8
    for _ in range(2):
        distance = movement - center[..., None]
        weight = torch.addcmul(width, distance, distance).reciprocal()
        center = _mean(weight, movement) / weight.mean(2)
    return center
