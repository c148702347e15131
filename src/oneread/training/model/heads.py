"""From latents to a mean and a log-variance per horizon and sensor, in z units."""

import torch
from torch import Tensor, nn

from .inputs import Context

LOG_VAR_RANGE = (-9.0, 7.0)
CARRIED_STEPS = 8
PACE = 0.5
"""Scales what the network adds to the anchor, so that a few noisy steps cannot spoil that."""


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


class ResidualHead(nn.Module):
    """Adds to the anchor's forecast, as far as the anchor trusts the source in this window."""

    def __init__(self, dim: int, sensors: int) -> None:
        super().__init__()
        self.out = _readout(dim, sensors)

    def forward(self, latents: Tensor, context: Context, commands: Tensor) -> tuple[Tensor, Tensor]:
        """`commands` (N, H, A) are each held up to their horizon."""
        anchor, window, horizons = context.anchor, context.window, latents.shape[-2]
        assert anchor is not None and window is not None
        start, start_log_var = anchor.under(window, context.outlook, commands)
        seen, unseen = (PACE * self.out(latents)).chunk(2, -1)
        mean, log_var = torch.where(context.seen.repeat(1, 1, 2), seen, unseen).chunk(2, -1)
        trust = context.outlook.trust[:, :horizons]
        size = torch.where(context.seen, trust * anchor.error[:horizons].sqrt(), 1.0)
        return start + size * mean, start_log_var + trust * log_var.clamp(*LOG_VAR_RANGE)
