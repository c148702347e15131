"""From latents to a mean and a log-variance per horizon and sensor, in z units."""

import math

import torch
from torch import Tensor, nn

from .evidence import SIGNS
from .inputs import Context
from .layers import mlp

LOG_VAR_RANGE = (-9.0, 7.0)
LEAST_VARIANCE = 1e-10
"""A sensor that never moves would otherwise drive its log-variance down without end."""
CARRIED_STEPS, RESIDUAL_STEPS = 8, 4
JUDGE_WIDTH = 16
PACE = 3.0
"""Lets the weights that are one to a sensor and horizon travel far enough in a hundred steps."""
TRUST_LOGIT, SLOPE_LOGIT, RESPONSE_SHARE = 2.0, -1.0, 0.7
"""Where training starts: mostly trusting the commands, and mostly at the source's gain."""


def _readout(dim: int, sensors: int) -> nn.Linear:
    # A sensor with a reading and one without are different questions, with separate outputs.
    out = nn.Linear(dim, 4 * sensors)
    with torch.no_grad():
        out.weight *= 0.1
    return out


class ForecastHead(nn.Module):
    """For a model that takes the readings as they come, or through RevIN."""

    def __init__(self, dim: int, steps: int, horizons: int, sensors: int) -> None:
        super().__init__()
        self.out = _readout(dim, sensors)
        # Each sensor's own past, linearly: the latent is too narrow to carry every level exactly.
        self.carry = nn.Parameter(torch.zeros(sensors, min(steps, CARRIED_STEPS) + 1, horizons))

    def forward(self, latents: Tensor, context: Context, spread: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_var, blind_mean, blind_log_var = self.out(latents).float().chunk(4, -1)
        trace = (context.held - context.level).nan_to_num()
        past = torch.cat([trace.mean(1, keepdim=True), trace[:, -CARRIED_STEPS:]], 1)
        horizons = latents.shape[-2]
        carried = torch.einsum("nkc,ckh->nhc", past, self.carry[..., :horizons])
        spread = spread[:horizons]
        moved = context.level + carried + spread * context.scale * mean
        mean = torch.where(context.seen, moved, blind_mean)
        log_var = torch.where(context.seen, log_var, blind_log_var).clamp(*LOG_VAR_RANGE)
        return mean, log_var + 2 * (spread.log() + context.scale.log()) * context.seen


class AdaptiveHead(nn.Module):
    """Forecasts what the source would read, and gives that the window's own gain and offset.

    A small network, the judge, is the same for every sensor. From the evidence it sets how much of
    the window's slope to take as the gain, how far to trust this forecast over the fallback, and
    how much to widen the interval.
    """

    def __init__(self, dim: int, steps: int, horizons: int, sensors: int) -> None:
        super().__init__()
        self.out = _readout(dim, sensors)
        terms = 1 + min(steps, CARRIED_STEPS) + min(steps, RESIDUAL_STEPS)
        self.carry = nn.Parameter(torch.zeros(sensors, terms, horizons))
        self.per_sensor = nn.Parameter(torch.zeros(4, horizons, sensors))
        self.judge = mlp(SIGNS, JUDGE_WIDTH, 1 + 2 * horizons)
        with torch.no_grad():  # an untrained head stays close to a head of zeros
            for name in ("out.bias", "judge.2.weight", "judge.2.bias"):
                self.get_parameter(name).mul_(0.1)
            self.out.weight *= 0.5

    def forward(
        self, latents: Tensor, context: Context, spread: Tensor, expected: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`expected` (N, H, C) is the source's response to the planned commands."""
        levels, evidence, horizons = context.levels, context.evidence, latents.shape[-2]
        assert levels is not None
        mean, log_var, blind_mean, blind_log_var = self.out(latents).chunk(4, -1)
        of_response, of_fallback, trust_bias, fallback_bias = PACE * self.per_sensor[:, :horizons]
        believed, trust, widening = self.judge(evidence.signs).mT.split([1, *[len(spread)] * 2], 1)
        trust = torch.sigmoid(TRUST_LOGIT + 2 * trust[:, :horizons] + trust_bias)
        spread, fallback = spread[:horizons], evidence.fallback[:, :horizons]

        gain = 1 + torch.sigmoid(SLOPE_LOGIT + 2 * believed) * (evidence.slope - 1)
        offset = context.level - (gain - 1) * levels.expected_mean
        # Each sensor's own past, linearly: its readings, and what the commands leave unexplained.
        level = levels.mean - offset
        recent = slice(-RESIDUAL_STEPS, None)
        residual = evidence.movement[:, recent] - gain * evidence.expected_movement[:, recent]
        trace = evidence.movement[:, -CARRIED_STEPS:] + level
        past = torch.cat([level, trace, residual * levels.present[:, recent]], 1)
        carried = torch.einsum("nkc,ckh->nhc", past, self.carry[..., :horizons])
        carried = carried + of_fallback * (fallback - offset)
        response = (RESPONSE_SHARE + of_response) * expected
        informed = offset + carried + gain * (response + spread * mean)

        # The variance is fitted to the mean, and must not move it.
        weight, disagreement = trust.detach(), (informed - fallback).detach().square()
        log_var = torch.lerp(
            evidence.log_variance + fallback_bias,
            log_var.clamp(*LOG_VAR_RANGE) + 2 * spread.log(),
            weight,
        )
        doubt = weight * (1 - weight) * disagreement  # as in a mixture of the two
        log_var = (log_var.exp() + doubt + LEAST_VARIANCE).log() + widening[:, :horizons]
        log_var = log_var.clamp(min=math.log(LEAST_VARIANCE))
        return (
            torch.where(context.seen, fallback.lerp(informed, trust), response + blind_mean),
            torch.where(context.seen, log_var, blind_log_var.clamp(*LOG_VAR_RANGE)),
        )
