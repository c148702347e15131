"""Two linear models of the source, fitted in closed form before any training.

The *response* is what a sensor usually reads under the latest commands. The *fallback* forecasts a
sensor from its own movement in the window, and so follows any gain and offset exactly.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..arrays import Floats
from ..data.grid import hold
from ..data.normalizer import Normalizer
from ..data.spec import DataSpec
from ..data.windows import BATCH, Windows

FIT_WINDOWS = 2048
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
    """(F + 1, C) the intercept last. Zero for a slow sensor, which its last reading foretells."""
    fallback: Tensor
    """(C, lags, H)"""
    variance: Tensor
    """(C,) a sensor's usual variance within a window."""
    noise: Tensor
    """(C,) the same of what the response leaves unexplained."""
    level_noise: Tensor
    """(C,) the mean square of that remainder's mean over a window."""
    fast: Tensor
    varies: Tensor
    idle: Tensor
    """(A, 1) a command of 0, in z units."""
    limits: Tensor
    commanded: Tensor
    steps_ahead: Tensor
    """(H, COMMAND_LAGS) what each horizon reads of the last past commands and the planned ones."""

    def __init__(self, normalizer: Normalizer, spec: DataSpec) -> None:
        super().__init__()
        sensors, lags = len(spec.sensors), min(spec.context, FALLBACK_LAGS)
        features = 3 * COMMAND_LAGS * len(spec.actions) + 1
        self.register_buffer("response", torch.zeros(features, sensors))
        self.register_buffer("fallback", torch.zeros(sensors, lags, len(spec.horizons)))
        for name in ("variance", "noise", "level_noise"):
            self.register_buffer(name, torch.ones(sensors))
        # A step after the context has the command planned for its horizon, or for the next one.
        horizons = torch.tensor(spec.horizons)
        ahead = horizons[:, None] + torch.arange(1 - COMMAND_LAGS, 1)
        planned = torch.where(ahead > 0, torch.bucketize(ahead, horizons), ahead - 1)
        actions = normalizer.actions
        constants = {
            "fast": torch.tensor([not sensor.slow for sensor in normalizer.sensors]),
            "varies": torch.tensor([not sensor.constant for sensor in normalizer.sensors]),
            "idle": torch.tensor([[-action.mean / action.sd] for action in actions]),
            "limits": torch.tensor([[[a.low] for a in actions], [[a.high] for a in actions]]),
            "commanded": torch.tensor([[float(not action.constant)] for action in actions]),
            "steps_ahead": planned + COMMAND_LAGS - 1,
        }
        for name, constant in constants.items():
            self.register_buffer(name, constant, persistent=False)

    def expected(self, past_actions: Tensor) -> Tensor:
        """The response (N, K, C) to the context's actions (N, K, A)."""
        return self._respond(self._features(past_actions))

    def expected_ahead(self, past_actions: Tensor, commands: Tensor) -> Tensor:
        """The response (..., N, H, C) to commands (..., N, H, A), each held up to its horizon."""
        recent = past_actions[:, 1 - COMMAND_LAGS :].expand(*commands.shape[:-2], -1, -1)
        terms = self._terms(torch.cat([recent, commands], -2))
        steps = self.steps_ahead[: commands.shape[-2]]
        lagged = terms.index_select(-2, steps.flatten()).reshape(*commands.shape[:-1], -1)
        return self._respond(lagged)

    def extrapolate(self, movement: Tensor) -> Tensor:
        """The fallback (N, H, C) from readings (N, K, C), both less the window's mean."""
        return torch.einsum("nkc,ckh->nhc", movement[:, -self.fallback.shape[1] :], self.fallback)

    def _respond(self, features: Tensor) -> Tensor:
        return F.linear(features, self.response[:-1].T, self.response[-1])

    def _features(self, past_actions: Tensor) -> Tensor:
        """(N, K, F) the terms of each step and of those before it. The first step repeats."""
        terms = self._terms(past_actions)
        flat = torch.cat([*[terms[:, :1]] * (COMMAND_LAGS - 1), terms], 1).flatten(1)
        return flat.unfold(1, COMMAND_LAGS * terms.shape[2], terms.shape[2]).contiguous()

    def _terms(self, commands: Tensor) -> Tensor:
        """Drives answer to a command's value, to its size and, through friction, to its sign."""
        # Actions first: a CPU is slow on a last dimension that is short.
        rows = commands.flatten(0, -2).T.contiguous().nan_to_num()
        within = rows.clamp(*self.limits)
        beyond = (rows - within) * self.commanded
        # Far beyond the commands of training, a square root is a safer guess than a line.
        value = within + beyond * (1 + beyond.abs() / 4).rsqrt()
        speed = value - self.idle
        terms = [value, speed.abs() - self.idle.abs(), torch.tanh(DIRECTION_GAIN * speed)]
        return torch.cat(terms).T.reshape(*commands.shape[:-1], -1)

    def fit(self, train: Windows) -> None:
        """On the CPU, before the model moves to its device."""
        lags, parts = self.fallback.shape[1], []
        indices = train.spread(FIT_WINDOWS)
        for batch in train.batches(indices):
            commands = torch.from_numpy(batch.past_actions[:, -COMMAND_LAGS:])
            features = F.pad(self._features(commands)[:, -1], (0, 1), value=1.0).numpy()
            mean = _mean(batch.values, 1)
            movement = np.nan_to_num(hold(batch.values) - mean)[:, -lags:]
            parts.append((features, batch.values[:, -1], movement, batch.truth - mean))
        features, readings, movement, outcomes = map(np.concatenate, zip(*parts, strict=True))
        self.response.copy_(_ridge(features, readings, RESPONSE_PENALTY) * self.fast)
        for at, own in enumerate(self.fallback):
            own.copy_(_ridge(movement[..., at], outcomes[..., at], FALLBACK_PENALTY))
        # No sensor behaves quite the same on another machine, so each goes halfway to the mean.
        self.fallback.lerp_(self.fallback.sum(0) / self.varies.sum().clamp(min=1), 0.5)
        self._fit_spreads(train)

    def _fit_spreads(self, train: Windows) -> None:
        parts = []
        for batch in train.batches(train.spread(4 * BATCH)):
            rest = batch.values - self.expected(torch.from_numpy(batch.past_actions)).numpy()
            parts.append([_variance(batch.values), _variance(rest), _mean(rest, 1) ** 2])
        spreads = np.nan_to_num(_mean(np.concatenate(parts, 1), 1), nan=1.0) + MIN_VARIANCE
        buffers = self.variance, self.noise, self.level_noise
        for buffer, spread in zip(buffers, spreads, strict=True):
            buffer.copy_(torch.from_numpy(spread).flatten())


def _mean(values: Floats, axis: int) -> Floats:
    """Of what is present; NaN, without a warning, where nothing is."""
    count = np.isfinite(values).sum(axis, keepdims=True, dtype=np.float32)
    return np.asarray(np.nansum(values, axis, keepdims=True) / np.where(count, count, np.nan))


def _variance(values: Floats) -> Floats:
    return _mean((values - _mean(values, 1)) ** 2, 1)


def _ridge(features: Floats, outcomes: Floats, penalty: float) -> Tensor:
    """Weights (F, Y) from features (N, F) to outcomes (N, Y), each fitted where it is known."""
    x, y = torch.from_numpy(features).double(), torch.from_numpy(outcomes).double()
    gram, moments = x.T @ x, x.T @ y.nan_to_num()
    gram += (penalty * gram.diagonal().mean() + MIN_VARIANCE) * torch.eye(len(gram))
    weights: Tensor = torch.linalg.solve(gram, moments)
    for column in y.isnan().any(0).nonzero()[:, 0]:
        absent = x[y[:, column].isnan()]
        weights[:, column] = torch.linalg.solve(gram - absent.T @ absent, moments[:, column])
    return weights.float()
