"""Supervised baselines. They get the JEPA's inputs, optimiser, steps and choice of checkpoint.

A body maps the values and flags of sensors (N, K, 2C), past actions (N, K, 2A) and future actions
(N, H, 2A) to each sensor's move from its level (N, H, C).
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..config import Config
from ..data.normalizer import Normalizer
from ..data.spec import DataSpec
from ..model.inputs import Inputs
from ..model.jepa import block_of
from ..model.layers import Block, mlp
from ..model.network import PointForecaster

TREND_STEPS = 25


def _features(spec: DataSpec) -> int:
    return 2 * (len(spec.sensors) + len(spec.actions))


def _series(features: Tensor) -> Tensor:
    """Values and flags (N, steps, 2C) by channel: (N, C, steps, 2)."""
    return torch.unflatten(features, 2, (2, -1)).permute(0, 3, 1, 2)


class Readout(nn.Module):
    """From a summary (N, D) of the context and each horizon's own action."""

    def __init__(self, dim: int, spec: DataSpec) -> None:
        super().__init__()
        self.horizon = nn.Parameter(0.3 * torch.randn(len(spec.horizons), dim))
        self.out = mlp(dim + 2 * len(spec.actions), 2 * dim, len(spec.sensors))

    def forward(self, summary: Tensor, actions: Tensor) -> Tensor:
        moves: Tensor = self.out(torch.cat([summary[:, None] + self.horizon, actions], -1))
        return moves


class Mlp(nn.Module):
    def __init__(self, config: Config, spec: DataSpec) -> None:
        super().__init__()
        self.body = mlp(spec.context * _features(spec), config.feedforward * config.dim, config.dim)
        self.readout = Readout(config.dim, spec)

    def forward(self, sensors: Tensor, past_actions: Tensor, actions: Tensor) -> Tensor:
        summary = self.body(torch.cat([sensors, past_actions], -1).flatten(1))
        moves: Tensor = self.readout(summary, actions)
        return moves


class Gru(nn.Module):
    def __init__(self, config: Config, spec: DataSpec) -> None:
        super().__init__()
        self.body = nn.GRU(_features(spec), config.dim, batch_first=True)
        self.readout = Readout(config.dim, spec)

    def forward(self, sensors: Tensor, past_actions: Tensor, actions: Tensor) -> Tensor:
        _, state = self.body(torch.cat([sensors, past_actions], -1))
        moves: Tensor = self.readout(state[-1], actions)
        return moves


class DLinear(nn.Module):
    """A linear map of each sensor's moving average, and one of the rest, shared by all sensors."""

    def __init__(self, config: Config, spec: DataSpec) -> None:
        super().__init__()
        self.trend, self.rest = (nn.Linear(spec.context, len(spec.horizons)) for _ in range(2))

    def forward(self, sensors: Tensor, past_actions: Tensor, actions: Tensor) -> Tensor:
        series = _series(sensors)[..., 0]
        padded = F.pad(series, (TREND_STEPS // 2,) * 2, mode="replicate")
        trend = F.avg_pool1d(padded, TREND_STEPS, 1)
        moves: Tensor = self.trend(trend) + self.rest(series - trend)
        return moves.mT


class PatchTstLike(nn.Module):
    """One transformer over patches, applied to each sensor alone."""

    def __init__(self, config: Config, spec: DataSpec) -> None:
        super().__init__()
        # It runs once per sensor, so it has half the width and depth, and patches twice as long.
        dim = config.heads * math.ceil(config.dim / config.heads / 2)
        self.patch = min(2 * config.patch, spec.context)
        tokens = math.ceil(spec.context / self.patch)
        self.embed = nn.Linear(2 * self.patch, dim)
        self.position = nn.Parameter(0.1 * torch.randn(tokens, dim))
        sizes = dim, config.heads, config.feedforward * dim, config.dropout
        self.blocks = nn.Sequential(
            *(Block(*sizes) for _ in range(max(config.encoder_depth // 2, 1)))
        )
        self.out = nn.Linear(tokens * dim, len(spec.horizons))

    def forward(self, sensors: Tensor, past_actions: Tensor, actions: Tensor) -> Tensor:
        series = F.pad(_series(sensors), (0, 0, -sensors.shape[1] % self.patch, 0))
        patches = series.reshape(-1, len(self.position), 2 * self.patch)
        tokens = self.blocks(self.embed(patches) + self.position)
        moves: Tensor = self.out(tokens.reshape(*series.shape[:2], -1))
        return moves.mT


class ITransformerLike(nn.Module):
    """A token for each channel's whole series, and attention across channels."""

    def __init__(self, config: Config, spec: DataSpec) -> None:
        super().__init__()
        self.sensor = nn.Linear(2 * spec.context, config.dim)
        self.action = nn.Linear(2 * (spec.context + len(spec.horizons)), config.dim)
        self.channel = nn.Parameter(0.3 * torch.randn(_features(spec) // 2, config.dim))
        self.blocks = nn.Sequential(*(block_of(config) for _ in range(config.encoder_depth)))
        self.out = nn.Linear(config.dim, len(spec.horizons))

    def forward(self, sensors: Tensor, past_actions: Tensor, actions: Tensor) -> Tensor:
        readings = self.sensor(_series(sensors).flatten(2))
        commands = self.action(_series(torch.cat([past_actions, actions], 1)).flatten(2))
        tokens = self.blocks(torch.cat([readings, commands], 1) + self.channel)
        moves: Tensor = self.out(tokens[:, : readings.shape[1]])
        return moves.mT


BODIES = {
    "dlinear": DLinear,
    "mlp": Mlp,
    "gru": Gru,
    "patchtst-like": PatchTstLike,
    "itransformer-like": ITransformerLike,
}


class Supervised(PointForecaster):
    def __init__(self, config: Config, spec: DataSpec, normalizer: Normalizer) -> None:
        super().__init__(spec)
        self.inputs = Inputs(normalizer, config)
        self.body = BODIES[config.model](config, spec)
        self.reads_actions = not isinstance(self.body, DLinear | PatchTstLike)

    def mean(self, values: Tensor, past_actions: Tensor, actions: Tensor) -> Tensor:
        context = self.inputs.context(values, past_actions)
        sensors, past = context.features.tensor_split([2 * values.shape[2]], -1)
        moves: Tensor = self.body(sensors, past, self.inputs.actions(actions))
        return context.level + self.inputs.spread[-1] * context.scale * moves.float()
