"""Whether latents have collapsed."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

MIN_RANK_SHARE = 0.10
MIN_SD_SHARE = 0.05


@dataclass(frozen=True)
class Health:
    rank_share: float
    """The effective rank, exp of the entropy of the normalised singular values, over D."""
    sd_share: float
    """The narrowest dimension's SD over the mean SD."""
    sd: float
    correlation: float
    """The mean absolute correlation between two dimensions."""

    @property
    def collapsed(self) -> bool:
        return not (self.rank_share >= MIN_RANK_SHARE and self.sd_share >= MIN_SD_SHARE)


def latent_health(latents: Tensor) -> Health:
    """Of latents (N, H, D). Each horizon is centred alone: telling horizons apart is not health."""
    latents = latents.cpu().double()  # in this order: Apple's GPUs have no float64
    centered = (latents - latents.mean(0)).flatten(0, 1)
    covariance = centered.T @ centered / len(centered)
    sd, dim = covariance.diagonal().sqrt(), len(covariance)
    if not 0 < sd.mean() < math.inf:
        return Health(0.0, 0.0, 0.0, 0.0)
    singular = torch.linalg.eigvalsh(covariance).clamp(min=0).sqrt()
    rank = torch.special.entr(singular / singular.sum()).sum().exp()
    correlation = (covariance / torch.outer(sd, sd)).nan_to_num().abs().fill_diagonal_(0)
    return Health(
        rank_share=float(rank) / dim,
        sd_share=float(sd.min() / sd.mean()),
        sd=float(sd.mean()),
        correlation=float(correlation.sum()) / (dim * (dim - 1)),
    )
