"""The forecast that the JEPA starts from. It is fitted once, and all cells of a study share it.

The anchor adds terms to the fallback. Most are parts of the source's relations, and the rest lead
toward other summaries of the sensor's own readings. The *judge*, a small network that is the same
for every sensor, weighs each term by what the window says of its machine.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..data.normalizer import Normalizer
from ..data.spec import DataSpec
from .evidence import SIGNS, Evidence, Usual
from .layers import mlp
from .linear import LinearModels
from .relations import COMMANDS, PARTS, Relations
from .window import Window

JUDGE_WIDTH = 32
SUMMARIES, VARIANCES = 3, 5
LATEST_STEPS = 4
MAX_TRUST, TRUST_LOGIT = 1.1, 1.5
"""An untrained judge takes 0.9 of each part. It can reach 1 without saturating."""
LEAST_VARIANCE = 1e-10
"""A sensor that never moves would otherwise drive its log-variance down without end."""


class Case(NamedTuple):
    """What the judge is given. Any shape can take the place of (N, C)."""

    signs: Tensor
    """(SIGNS, N, C)"""
    parts: Tensor
    """(4, H, N, C) of the source's relations."""
    summaries: Tensor
    """(3, H, N, C) the last reading, the latest ones and the typical one, less the fallback."""
    slope: Tensor
    """(N, C) of the readings on the source's response, less 1."""
    variances: Tensor
    """(3, H, N, C) the source's squared error, the window's variance, and 1 without readings."""


class Outlook(NamedTuple):
    """A forecast, but for the effect of the planned commands. All five have one shape."""

    mean: Tensor
    variance: Tensor
    effect_weight: Tensor
    """The trust in the commands' part, times the window's gain."""
    effect_doubt: Tensor
    """The variance that the effect adds, as a share of its square."""
    trust: Tensor
    """The mean weight of the source's relations."""

    def under(self, effect: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the log-variance."""
        variance = torch.addcmul(self.variance, self.effect_doubt, effect.square())
        return torch.addcmul(self.mean, self.effect_weight, effect), variance.log()


class Judge(nn.Module):
    def __init__(self, horizons: int) -> None:
        super().__init__()
        self.outputs = [1, len(PARTS), 1, SUMMARIES, VARIANCES]
        self.net = mlp(SIGNS, JUDGE_WIDTH, sum(self.outputs) * horizons)
        with torch.no_grad():
            self.get_parameter("net.2.weight").mul_(0.1)
            self.get_parameter("net.2.bias").zero_()

    def forward(self, case: Case) -> Outlook:
        """(H, N, C) with the mean as a move from the fallback."""
        logits = self.net(case.signs.flatten(1).T).T.reshape(-1, *case.parts.shape[1:])
        logits = logits + 2 * logits.mean(1, keepdim=True)  # the horizons learn from each other
        overall, by_part, believed, by_summary, by_variance = logits.split(self.outputs)
        trust = MAX_TRUST * torch.sigmoid(TRUST_LOGIT + overall + by_part)
        extra = trust[COMMANDS] * torch.sigmoid(believed[0] - 1) * case.slope
        from_source = (trust * case.parts).sum(0) + extra * case.parts[COMMANDS]
        move = from_source + (torch.tanh(by_summary / 3) * case.summaries).sum(0)
        # The interval also widens with the part of the source's relations that is in doubt.
        doubt = (case.parts[:COMMANDS].sum(0) * (1 - trust.detach().mean(0))).square()
        shares = (by_variance / 2 - 1).clamp(-12, 8).exp()
        variance = (shares[:-2] * case.variances).sum(0) + shares[-2] * doubt + LEAST_VARIANCE
        return Outlook(move, variance, trust[COMMANDS] + extra, shares[-1], trust.mean(0))


class Anchor(nn.Module):
    error: Tensor
    """(H, C) the mean squared error of the source's relations, on windows left out of their fit."""

    def __init__(self, normalizer: Normalizer, spec: DataSpec) -> None:
        super().__init__()
        self.linear, self.relations = LinearModels(normalizer, spec), Relations(spec)
        self.usual = Usual(len(spec.sensors), len(spec.actions))
        self.judge = Judge(len(spec.horizons)).requires_grad_(False)
        self.register_buffer("error", torch.ones(len(spec.horizons), len(spec.sensors)))

    def case(self, window: Window) -> Case:
        parts = self.relations.parts(window)
        evidence, movement = Evidence(window, parts, self.usual), window.movement
        summaries = [movement[..., -1], movement[..., -LATEST_STEPS:].mean(2), evidence.typical]
        # The floor is there because a flat context can end at any time.
        variance = evidence.sizes.variance + evidence.usual.variance / 10
        variances = self.error[:, None], variance, (window.gaps == 1).float()
        return Case(
            signs=evidence.signs(),
            parts=parts,
            summaries=torch.stack(summaries)[:, None] - window.fallback,
            slope=(evidence.slope - 1).clamp(-1, 4),
            variances=torch.stack(torch.broadcast_tensors(*variances)),
        )

    def outlook(self, window: Window) -> Outlook:
        """(N, H, C)"""
        move, *rest = self.judge(self.case(window))
        mean = window.level + window.fallback + move
        return Outlook(*(one.transpose(0, 1) for one in (mean, *rest)))

    def under(self, window: Window, outlook: Outlook, commands: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the log-variance under commands (..., N, H, A), each held to its horizon."""
        asked = Outlook(*(one[:, : commands.shape[-2]] for one in outlook))
        return asked.under(self.relations.effect(window, commands))
