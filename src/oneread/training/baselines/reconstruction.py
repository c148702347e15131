"""Masked-reconstruction pretraining in the style of five methods. None is a reproduction.

They pretrain the JEPA's encoder and are fine-tuned as it is, so that only the objective differs.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..arrays import Flags, Floats, Ints
from ..config import Config
from ..data.spec import DataSpec
from ..data.windows import Batch, Windows
from ..masks import MaskKind, training_masks
from ..model.jepa import Jepa
from ..model.loop import Phase
from ..model.network import Network

Mask = Callable[[Floats, int, np.random.Generator], tuple[Flags, Flags]]
"""From values (N, K, C) and the patch length to what is hidden, and what is scored."""


def _scattered(values: Floats, patch: int, generator: np.random.Generator) -> tuple[Flags, Flags]:
    return training_masks(values, "random", 0.5, generator), np.ones(values.shape, bool)


def _of_kind(kind: MaskKind, ratio: float) -> Mask:
    def mask(values: Floats, patch: int, generator: np.random.Generator) -> tuple[Flags, Flags]:
        hidden = training_masks(values, kind, ratio, generator)
        return hidden, hidden

    return mask


def _patches(values: Floats, patch: int, generator: np.random.Generator) -> tuple[Flags, Flags]:
    n, steps, _ = values.shape
    tokens = training_masks(np.zeros((n, math.ceil(steps / patch), 1)), "random", 0.4, generator)
    hidden = np.broadcast_to(tokens.repeat(patch, 1)[:, -steps:], values.shape).copy()
    return hidden, hidden


def _local(values: Floats, patch: int, generator: np.random.Generator) -> tuple[Flags, Flags]:
    n, steps, _ = values.shape
    length = math.ceil(steps / 2)
    offset = np.arange(steps)[:, None] - generator.integers(steps - length + 1, size=(n, 1, 1))
    inside = (offset >= 0) & (offset < length)
    hidden = training_masks(values, "random", 0.6, generator)
    return hidden | ~inside, hidden & inside


def _values(series: Tensor) -> Tensor:
    return series[..., None]


def _earlier(series: Tensor, steps: int) -> Tensor:
    return F.pad(series, (0, 0, steps, 0), value=math.nan)[:, :-steps]


def _values_and_changes(series: Tensor) -> Tensor:
    return torch.stack([series, series - _earlier(series, 1)], -1)


def _wavelets(series: Tensor) -> Tensor:
    """The undecimated Haar transform: details at two scales, and what is left."""
    bands = []
    for steps in (1, 2):
        smooth = (series + _earlier(series, steps)) / 2
        bands.append(series - smooth)
        series = smooth
    return torch.stack([*bands, series], -1)


def _standardised(series: Tensor) -> Tensor:
    centered = series - series.nanmean(1, keepdim=True)
    return (centered * (centered.square().nanmean(1, keepdim=True) + 0.01).rsqrt())[..., None]


@dataclass(frozen=True)
class Style:
    mask: Mask
    target: Callable[[Tensor], Tensor]
    """From the unmasked series (N, K, C) to what is reconstructed (N, K, C, bands)."""
    views: int = 1
    """How many masked copies are encoded. Their tokens are averaged."""


STYLES = {
    "simmtm-style": Style(_scattered, _values, views=3),
    "patchformer-style": Style(_patches, _values),
    "emit-style": Style(_of_kind("event", 0.3), _values_and_changes),
    "mmr-style": Style(_of_kind("block", 0.5), _wavelets),
    "lomar-style": Style(_local, _standardised),
}


class Reconstructor(Network):
    """The model's own encoder, under a linear decoder that is dropped after pretraining."""

    def __init__(self, model: Jepa, config: Config, spec: DataSpec) -> None:
        super().__init__(spec)
        self.config, self.style = config, STYLES[config.model]
        self.inputs, self.encoder = model.inputs, model.encoder
        per_step = self.style.target(torch.zeros(1, 1, len(spec.sensors))).numel()
        self.decoder = nn.Linear(config.dim, self.encoder.patch * per_step)

    def loss(self, batch: Batch, generator: np.random.Generator) -> Tensor:
        device, patch = self.horizons.device, self.encoder.patch
        values, past = (torch.from_numpy(x).to(device) for x in (batch.values, batch.past_actions))
        views, scored = [], torch.zeros_like(values, dtype=torch.bool)
        for _ in range(self.style.views):
            masks = self.style.mask(batch.values, patch, generator)
            hidden, own = (torch.from_numpy(mask).to(device) for mask in masks)
            shown = self.inputs.context(values.masked_fill(hidden, math.nan), past)
            views.append(self.encoder(shown.features))
            scored |= own
        series = self.inputs.context(values, past).features[..., : values.shape[2]]
        target = self.style.target(series.masked_fill(values.isnan(), math.nan))
        decoded: Tensor = self.decoder(torch.stack(views).mean(0))
        guess = decoded.reshape(len(values), -1, *target.shape[2:])[:, -values.shape[1] :]
        counted = scored[..., None] & ~target.isnan()
        return ((guess - target.nan_to_num()).square() * counted).sum() / counted.sum().clamp(min=1)

    def phase(self, train: Windows, val: Windows, generator: np.random.Generator) -> Phase:
        def losses(indices: Ints) -> dict[str, Tensor]:
            return {"loss": self.loss(train.take(indices), generator)}

        def score() -> float:
            same_masks = np.random.default_rng(0)
            indices = val.spread(self.config.selection_windows)
            parts = (float(self.loss(b, same_masks)) * len(b.indices) for b in val.batches(indices))
            return sum(parts) / len(indices)

        return Phase("pretrain", self.config.pretrain_steps, losses, score)
