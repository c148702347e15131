"""Two small linear models of the source, fitted in closed form.

The *response* is what a sensor usually reads under the latest commands. The *fallback* forecasts a
sensor from its own movement in the window, and so follows any gain and offset exactly.

Series have their steps last here, because a CPU is slow on a last dimension that is short.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..data.normalizer import Normalizer
from ..data.spec import DataSpec
from ..data.windows import Windows

FIT_WINDOWS = 2048
TERMS = 3
"""Drives answer to a command's value, to its size and, through friction, to its sign."""
COMMAND_LAGS = 3
"""The response reads the commands of this many steps: the present one and those before it."""
FALLBACK_LAGS = 64
DIRECTION_GAIN = 8.0
"""A command an eighth of an SD from 0 already counts as mostly "on"."""
RESPONSE_PENALTY, FALLBACK_PENALTY = 0.001, 0.01
"""Per window, and as shares of a feature's mean square."""
MIN_VARIANCE = 1e-6


class LinearModels(nn.Module):
    response: Tensor
    """(C, F + 1) the intercept last. Zero for a slow sensor, which its last reading foretells."""
    fallback: Tensor
    """(C, lags, H)"""
    fast: Tensor
    varies: Tensor
    idle: Tensor
    """(A, 1) a command of 0, in z units."""
    limits: Tensor
    commanded: Tensor

    def __init__(self, normalizer: Normalizer, spec: DataSpec) -> None:
        super().__init__()
        sensors, lags = len(spec.sensors), min(spec.context, FALLBACK_LAGS)
        features = TERMS * COMMAND_LAGS * len(spec.actions) + 1
        self.register_buffer("response", torch.zeros(sensors, features))
        self.register_buffer("fallback", torch.zeros(sensors, lags, len(spec.horizons)))
        actions = normalizer.actions
        constants = {
            "fast": torch.tensor([not sensor.slow for sensor in normalizer.sensors]),
            "varies": torch.tensor([not sensor.constant for sensor in normalizer.sensors]),
            "idle": torch.tensor([[-action.mean / action.sd] for action in actions]),
            "limits": torch.tensor([[[a.low] for a in actions], [[a.high] for a in actions]]),
            "commanded": torch.tensor([[float(not action.constant)] for action in actions]),
        }
        for name, constant in constants.items():
            self.register_buffer(name, constant, persistent=False)

    def terms(self, commands: Tensor) -> Tensor:
        """(..., 3A, steps) the values, sizes and signs of commands (..., steps, A)."""
        rows = commands.mT.contiguous().nan_to_num()
        within = rows.clamp(*self.limits)
        beyond = (rows - within) * self.commanded
        # Far beyond the commands of training, a square root is a safer guess than a line.
        value = within + beyond * (1 + beyond.abs() / 4).rsqrt()
        speed = value - self.idle
        size = speed.abs() - self.idle.abs()
        return torch.cat([value, size, torch.tanh(DIRECTION_GAIN * speed)], -2)

    def expected(self, terms: Tensor) -> Tensor:
        """The response (N, C, K) to the terms (N, 3A, K) of a context's commands."""
        weights = self.response[:, :-1].expand(len(terms), -1, -1)
        return torch.baddbmm(self.response[:, -1:], weights, _lagged(terms))

    def extrapolate(self, movement: Tensor) -> Tensor:
        """The fallback (H, N, C) from readings (N, C, K), both less the window's mean."""
        return own_past(movement, self.fallback)

    def fit(self, train: Windows) -> None:
        lags, parts = self.fallback.shape[1], []
        for batch in train.batches(train.spread(FIT_WINDOWS)):
            values = torch.from_numpy(batch.values).mT
            commands = _lagged(self.terms(torch.from_numpy(batch.past_actions)))[..., -1]
            mean = values.nanmean(2, keepdim=True)
            movement = (hold(values) - mean).nan_to_num()[..., -lags:]
            outcomes = torch.from_numpy(batch.truth).mT - mean
            parts.append((F.pad(commands, (0, 1), value=1.0), values[..., -1], movement, outcomes))
        commands, readings, movement, outcomes = map(torch.cat, zip(*parts, strict=True))
        self.response.copy_((_ridge(commands, readings, RESPONSE_PENALTY) * self.fast).T)
        for at, own in enumerate(self.fallback):
            own.copy_(_ridge(movement[:, at], outcomes[:, at], FALLBACK_PENALTY))
        # No sensor behaves quite the same on another machine, so each goes halfway to the mean.
        self.fallback.lerp_(self.fallback.sum(0) / self.varies.sum().clamp(min=1), 0.5)


def own_past(series: Tensor, weights: Tensor) -> Tensor:
    """(H, N, C) each sensor's last steps in series (N, C, K), times its weights (C, lags, H)."""
    recent = series[..., -weights.shape[1] :]
    return torch.bmm(recent.transpose(0, 1), weights).permute(2, 1, 0).contiguous()


def hold(series: Tensor) -> Tensor:
    """Each NaN in series (N, C, K) replaced by the latest number before it, if there is one."""
    gappy = series.sum(2).isnan().nonzero(as_tuple=True)  # the others skip the slow scan
    if not len(gappy[0]):
        return series
    part, steps = series[gappy], torch.arange(series.shape[2], device=series.device)
    return series.index_put(gappy, part.gather(1, (~part.isnan() * steps).cummax(1).values))


def _lagged(terms: Tensor) -> Tensor:
    """(N, F, K) the terms of each step and of those before it. The first step repeats."""
    padded = torch.cat([*[terms[..., :1]] * (COMMAND_LAGS - 1), terms], 2)
    return torch.cat([padded[..., lag : lag + terms.shape[2]] for lag in range(COMMAND_LAGS)], 1)


def _ridge(features: Tensor, outcomes: Tensor, penalty: float) -> Tensor:
    """Weights (F, Y) from features (N, F) to outcomes (N, Y), each fitted where it is known."""
    x, y = features.double(), outcomes.double()
    gram, moments = x.T @ x, x.T @ y.nan_to_num()
    gram += (penalty * gram.diagonal().mean() + MIN_VARIANCE) * torch.eye(len(gram))
    weights: Tensor = torch.linalg.solve(gram, moments)
    for column in y.isnan().any(0).nonzero()[:, 0]:
        absent = x[y[:, column].isnan()]
        weights[:, column] = torch.linalg.solve(gram - absent.T @ absent, moments[:, column])
    return weights.float()
