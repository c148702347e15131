"""What the networks see of a window. Nothing here is trained.

Another machine's temperatures can sit many SDs from the source's. So the networks see a slow
sensor only as its movement around its last reading, and its forecast is that reading plus a change.
Shifting a slow sensor then shifts its forecast by as much, and changes nothing else.

How a fast sensor is seen depends on the model:
- One that adapts moves it to the level that the source has under the same commands.
- Under RevIN it is seen around its mean. Every sensor is then in units of its SD in the window.
- Otherwise it is seen as it is, until its mean lies beyond every reading in training.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from ..config import Config
from ..data.normalizer import Channel, Normalizer
from .anchor import Anchor, Outlook
from .linear import hold
from .window import Window

MIN_CHANGE = 1e-3
"""In z units: keeps a sensor that never moved in training from being scaled up without bound."""
MAX_MOVEMENT = 6.0
"""In usual changes: a slow sensor that is restless on another machine must not drown the rest."""


@dataclass(frozen=True)
class Context:
    features: Tensor
    """(N, K, 2C + 2A) values and presence flags, of sensors and then of actions."""
    held: Tensor
    """(N, K, C) readings, held across gaps; NaN before the first."""
    level: Tensor
    """(N, 1, C) what the networks do not see of a sensor."""
    scale: Tensor
    """(N, 1, C) what RevIN divides by, and a forecast is multiplied by; 1 without RevIN."""
    seen: Tensor
    """(N, 1, C) whether the context has any reading of the sensor."""
    anchor: Anchor | None
    window: Window | None
    """Only a model that adapts has these two, and an outlook."""
    known_outlook: Outlook | None = None

    @cached_property
    def outlook(self) -> Outlook:
        assert self.anchor is not None and self.window is not None
        return self.known_outlook or self.anchor.outlook(self.window)


class Inputs(nn.Module):
    slow: Tensor
    relative: Tensor
    """(C,) the sensors that mean nothing to the networks without a level."""
    spread: Tensor
    """(H, C) the size of what is left to forecast, given the level."""
    reach: Tensor
    limits: Tensor
    sensor_map: Tensor
    action_map: Tensor

    def __init__(
        self, normalizer: Normalizer, config: Config, anchor: Anchor | None = None
    ) -> None:
        super().__init__()
        self.anchor = anchor
        self.floor = config.revin_floor if config.revin else None
        slow = torch.tensor([sensor.slow for sensor in normalizer.sensors])
        varies = torch.tensor([not sensor.constant for sensor in normalizer.sensors])
        change = torch.tensor([sensor.change for sensor in normalizer.sensors]).T
        spread = torch.where(slow, change.clamp(min=MIN_CHANGE), 1.0)
        relative = torch.stack([torch.zeros(len(slow)), 1 / spread[-1]])
        buffers = {
            "slow": slow,
            "relative": slow | config.revin,
            "spread": spread,
            "reach": torch.where(slow, MAX_MOVEMENT * spread[-1], torch.inf) * varies,
            "limits": torch.tensor([(sensor.low, sensor.high) for sensor in normalizer.sensors]).T,
            "sensor_map": torch.where(slow, relative, _from_z(normalizer.sensors)),
            "action_map": _from_z(normalizer.actions),
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer, persistent=False)

    def context(self, values: Tensor, actions: Tensor) -> Context:
        """values (N, K, C) and actions (N, K, A) in z units, NaN where absent."""
        held = hold(values.mT).mT
        last = held[:, -1:]
        window = Window.of(values, actions, self.anchor.linear) if self.anchor else None
        if window:
            center, scale = window.offset[:, None], torch.ones_like(last)
        elif self.floor is None:
            mean = held.nanmean(1, keepdim=True)
            beyond = (mean - mean.clamp(self.limits[0], self.limits[1])).abs().clamp(max=1)
            center, scale = beyond * mean, torch.ones_like(last)
        else:
            center = values.nanmean(1, keepdim=True)
            sd = (values - center).square().nanmean(1, keepdim=True).sqrt()
            # A flat context says little about what follows it, so its SD must not set the scale.
            scale = (sd / self.spread[-1]).clamp(min=self.floor).nan_to_num(1.0)
        level = torch.where(self.slow, last, center).nan_to_num()
        features = torch.cat([self.sensors(values, level, scale), self.actions(actions)], -1)
        return Context(features, held, level, scale, ~last.isnan(), self.anchor, window)

    def sensors(self, values: Tensor, level: Tensor, scale: Tensor) -> Tensor:
        return _flagged(((values - level) / scale).clamp(-self.reach, self.reach), self.sensor_map)

    def actions(self, actions: Tensor) -> Tensor:
        return _flagged(actions, self.action_map)


def _from_z(channels: Sequence[Channel]) -> Tensor:
    """(2, C) the offset and gain from z units to the candidate's normalizer.

    A channel that was constant in training gets no gain: the weights that read it are untrained.
    """
    pairs = [
        ((c.mean - c.center) / c.scale, 0.0 if c.constant else c.sd / c.scale) for c in channels
    ]
    return torch.tensor(pairs).T


def _flagged(values: Tensor, affine: Tensor) -> Tensor:
    scaled = torch.addcmul(affine[0], values, affine[1])
    # Linear near zero and a square root far out, so that one spike cannot swamp a token.
    squashed = scaled * (1 + scaled.abs() / 4).rsqrt()
    return torch.cat([squashed.nan_to_num(), values.isnan().to(values.dtype)], -1)
