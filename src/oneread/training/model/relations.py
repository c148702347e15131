"""The source's relations among all channels: a ridge regression on what the fallback leaves.

Its forecast comes in four parts, which another machine can break one at a time. They are what
follows from a sensor's own movement, from the other sensors' movement, from the levels of all
channels, and from the commands' movement, past and planned.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..data.spec import DataSpec
from .linear import TERMS, own_past
from .window import Window

PARTS = OWN, OTHERS, LEVELS, COMMANDS = range(4)
MAX_READINGS = 768
"""Steps times channels. A context with more is read only over its last steps."""
SHAPE_LAGS = 4
"""The sizes and signs of commands are read over this many steps, and their values over all."""


class Relations(nn.Module):
    """There are V = 2 sets of weights: for all sensors, and for the shared ones alone."""

    own: Tensor
    """(V, C, lags, H)"""
    others: Tensor
    """(V, C × lags, H × C) zero from a sensor to itself."""
    levels: Tensor
    """(V, C + 3A + 1, H × C) the intercept last."""
    past: Tensor
    """(V, features of past commands, H × C)"""
    planned: Tensor
    """(V, H × 3A, H × C) zero from a command to the horizons before it."""
    reach: Tensor
    """(C, 1) each sensor's largest movement in training."""
    level_range: Tensor
    """(2, C + 3A) the lowest and highest levels in training."""
    unshared: Tensor

    def __init__(self, spec: DataSpec) -> None:
        super().__init__()
        sensors, actions, horizons = len(spec.sensors), len(spec.actions), len(spec.horizons)
        self.lags = min(spec.context, max(MAX_READINGS // (sensors + actions), 1))
        self.sizes = {
            "others": sensors * self.lags,
            "levels": sensors + TERMS * actions + 1,
            "past": actions * (self.lags + (TERMS - 1) * min(spec.context, SHAPE_LAGS)),
            "planned": horizons * TERMS * actions,
        }
        """The number of features behind each matrix of weights, in the order of `features`."""
        unshared = torch.tensor([name not in spec.shared for name in spec.sensors])
        self.register_buffer("unshared", unshared)
        self.register_buffer("own", torch.zeros(2, sensors, self.lags, horizons))
        for name, size in self.sizes.items():
            self.register_buffer(name, torch.zeros(2, size, horizons * sensors))
        self.register_buffer("reach", torch.zeros(sensors, 1))
        self.register_buffer("level_range", torch.zeros(2, self.sizes["levels"] - 1))

    def features(self, window: Window, commands: Tensor) -> Tensor:
        """(N, F) all that the weights are fitted on."""
        readings = window.movement[..., -self.lags :].flatten(1)
        levels = F.pad(_levels(window), (0, 1), value=1.0)
        return torch.cat([readings, levels, self._past(window), _planned(window, commands)], 1)

    def set_range(self, features: Tensor) -> None:
        readings, levels, _, _ = features.split(list(self.sizes.values()), 1)
        extremes = torch.stack(readings.aminmax(dim=0)).abs().amax(0)
        self.reach.copy_(extremes.view(-1, self.lags).amax(1, keepdim=True))
        self.level_range.copy_(torch.stack(levels[:, :-1].aminmax(dim=0)))

    def set_weights(self, weights: Tensor) -> None:
        """weights (V, F, H, C) on `features`."""
        parts = weights.clone().split(list(self.sizes.values()), 1)
        own = parts[0].unflatten(1, (-1, self.lags)).diagonal(dim1=1, dim2=4)
        self.own.copy_(own.permute(0, 3, 1, 2))
        own.zero_()
        for name, part in zip(self.sizes, parts, strict=True):
            self.get_buffer(name).copy_(part.flatten(2))

    def parts(self, window: Window) -> Tensor:
        """(4, H, N, C) the parts, under commands that stay at the context's mean."""
        # A sensor that is far outside its range on another machine must not drown the others.
        readings = window.movement[..., -self.lags :].clamp(-self.reach, self.reach).flatten(1)
        levels = F.pad(_levels(window).clamp(*self.level_range), (0, 1), value=1.0)
        past, (views, reduced) = self._past(window), self._views(window)
        found = []
        for view in views:
            across = [readings @ self.others[view], levels @ self.levels[view]]
            stacked = torch.stack([*across, past @ self.past[view]])
            stacked = stacked.unflatten(2, (-1, len(self.reach))).transpose(1, 2)
            found.append(torch.cat([own_past(window.movement, self.own[view])[None], stacked]))
        return found[0] if len(found) == 1 else torch.where(reduced, found[1], found[0])

    def effect(self, window: Window, commands: Tensor) -> Tensor:
        """(..., N, H, C) what commands (..., N, H, A), each held up to its horizon, add."""
        features, (views, reduced) = _planned(window, commands), self._views(window)
        outputs = commands.shape[-2] * len(self.reach)
        found = [features @ self.planned[view, : features.shape[-1], :outputs] for view in views]
        effect = found[0] if len(found) == 1 else torch.where(reduced, found[1], found[0])
        return torch.unflatten(effect, -1, (-1, len(self.reach)))

    def _views(self, window: Window) -> tuple[list[int], Tensor]:
        """The sets of weights that are needed, and (N, 1) the windows that need the second."""
        reduced = (window.gaps[:, self.unshared] == 1).all(1, keepdim=True)
        return reduced.long().unique().tolist(), reduced

    def _past(self, window: Window) -> Tensor:
        actions = window.past_actions.shape[2]
        moved = window.terms - window.command_level
        values, shapes = moved[:, :actions, -self.lags :], moved[:, actions:, -SHAPE_LAGS:]
        return torch.cat([values.flatten(1), shapes.flatten(1)], 1)


def _levels(window: Window) -> Tensor:
    return torch.cat([window.level, window.command_level[..., 0]], 1)


def _planned(window: Window, commands: Tensor) -> Tensor:
    return (window.linear.terms(commands) - window.command_level).mT.flatten(-2)
