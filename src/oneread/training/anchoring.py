"""Fitting the anchor on the train split. The result depends on no candidate and no seed."""

from collections.abc import Iterator
from itertools import cycle, islice

import numpy as np
import torch
from torch import Tensor

from .arrays import Floats, Ints
from .config import Config
from .data.normalizer import Normalizer
from .data.spec import DataSpec
from .data.windows import Batch, Windows
from .model.anchor import Anchor, Case, Judge
from .model.evidence import Evidence, Sizes
from .model.linear import MIN_VARIANCE
from .model.loop import learning_rate
from .model.losses import forecast_losses
from .model.network import between
from .model.optimiser import Optimiser
from .model.regression import FOLDS, fold_weights
from .model.window import Window
from .shifts import other_machines

MAX_VALUES = 32_000_000
"""Windows times features that the relations are fitted on."""
USUAL_WINDOWS = 8192
JUDGED_VALUES = 480_000
"""Windows times sensors times horizons that the judge learns from."""
DRAWS_OF_A_WINDOW = 8
JUDGE = Config(batch=512, lr=0.01, clip=0.3, epochs=10)
JUDGE_STEPS = 400


def fit_anchor(normalizer: Normalizer, spec: DataSpec, train: Windows) -> Anchor:
    """On the CPU. It leaves torch's random state as it found it."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        anchor = Anchor(normalizer, spec)
        anchor.linear.fit(train)
        weights = _fit_relations(anchor, train)
        _fit_usual(anchor, train, weights)
        _fit_judge(anchor.judge, _examples(anchor, train, weights))
        anchor.relations.set_weights(weights.mean(0))
    return anchor


def anchor_forecast(anchor: Anchor, batch: Batch, horizons: Ints) -> Floats:
    """(N, H, C) the anchor's mean, without any network."""
    window, commands, _ = _read(anchor, batch, horizons)
    return anchor.under(window, anchor.outlook(window), commands)[0].numpy()


def anchor_outlook(anchor: Anchor, batch: Batch) -> Floats:
    """(5, N, H, C) the fields of the anchor's outlook."""
    values, past_actions = torch.from_numpy(batch.values), torch.from_numpy(batch.past_actions)
    return torch.stack(anchor.outlook(Window.of(values, past_actions, anchor.linear))).numpy()


def _read(anchor: Anchor, batch: Batch, horizons: Ints) -> tuple[Window, Tensor, Tensor]:
    """The window, its planned commands, and (N, H, C) what the fallback leaves of the truth."""
    values, past, actions, truth = map(
        torch.from_numpy, (batch.values, batch.past_actions, batch.actions, batch.truth)
    )
    window = Window.of(values, past, anchor.linear)
    left = truth - (window.level + window.fallback).transpose(0, 1)
    return window, between(actions, torch.from_numpy(horizons)[:, None]), left


def _fit_relations(anchor: Anchor, train: Windows) -> Tensor:
    """(FOLDS, V, F, H, C) the weights that were fitted without each fold."""
    relations = anchor.relations
    width = sum(relations.sizes.values())
    indices = train.spread(MAX_VALUES // width)
    features = torch.empty(len(indices), width)
    outcomes = torch.empty(len(indices), *anchor.error.shape)

    def fit(hidden: Tensor) -> Tensor:
        start = 0
        for batch in train.batches(indices):
            window, commands, left = _read(anchor, batch.hiding(hidden.numpy()), train.horizons)
            rows = slice(start, start := start + len(left))
            features[rows], outcomes[rows] = relations.features(window, commands), left
        if not hidden.any():
            relations.set_range(features)
        return fold_weights(relations, features, outcomes, hidden)

    of_all = fit(torch.zeros_like(relations.unshared))
    return torch.stack([of_all, fit(relations.unshared) if relations.unshared.any() else of_all], 1)


def _left_out(anchor: Anchor, train: Windows, weights: Tensor, indices: Ints) -> Iterator[Batch]:
    """The windows in batches, with the relations set to weights that were not fitted on them.

    On its own windows a fit looks better than it is, and the judge would trust it too far.
    """
    for fold, own in enumerate(weights):
        anchor.relations.set_weights(own)
        yield from train.batches(indices[indices * FOLDS // len(train) == fold])


def _fit_usual(anchor: Anchor, train: Windows, weights: Tensor) -> None:
    sizes, commands, errors = [], [], []
    for batch in _left_out(anchor, train, weights, train.spread(USUAL_WINDOWS)):
        window, planned, left = _read(anchor, batch, train.horizons)
        parts = anchor.relations.parts(window)
        evidence, unseen = Evidence(window, parts, anchor.usual), window.gaps == 1
        sizes.append(torch.stack(evidence.sizes).masked_fill(unseen, torch.nan).transpose(0, 1))
        commands.append(evidence.command_variance)
        error = left - parts.sum(0).transpose(0, 1) - anchor.relations.effect(window, planned)
        errors.append(error.square().masked_fill(unseen[:, None], torch.nan))
    buffers = anchor.usual.sizes, anchor.usual.commands, anchor.error
    for buffer, found in zip(buffers, (sizes, commands, errors), strict=True):
        buffer.copy_(torch.cat(found).nanmean(0).nan_to_num(1.0) + MIN_VARIANCE)


def _examples(anchor: Anchor, train: Windows, weights: Tensor) -> list[Tensor]:
    """For each sensor of many windows, in the last dimension: the fields of its case, the effect
    of the planned commands, the move that was right, and the unit of its errors."""
    generator = np.random.default_rng(0)
    count = min(max(JUDGED_VALUES // anchor.error.numel(), 256), DRAWS_OF_A_WINDOW * len(train))
    usual_sd = Sizes(*anchor.usual.sizes).variance.sqrt().numpy()
    # Sensors that are easy to forecast have something to teach, too, but less than the others.
    error = anchor.error.mean(0)
    unit = error.mean().sqrt() * (error / error.mean() + 0.02) ** 0.25
    unshared, found = anchor.relations.unshared.numpy(), []
    for batch in _left_out(anchor, train, weights, generator.integers(len(train), size=count)):
        shifted, gain = other_machines(batch, train.horizons, usual_sd, unshared, generator)
        window, planned, left = _read(anchor, shifted, train.horizons)
        effect = anchor.relations.effect(window, planned).transpose(0, 1)
        units = unit * torch.from_numpy(gain[:, 0]).clamp(min=1)
        example = *anchor.case(window), effect, left.transpose(0, 1), units
        found.append([one.flatten(-2) for one in example])
    order = torch.randperm(count * len(unit))
    return [torch.cat(column, -1)[..., order] for column in zip(*found, strict=True)]


def _fit_judge(judge: Judge, examples: list[Tensor]) -> None:
    batches = list(zip(*(column.split(JUDGE.batch, -1) for column in examples), strict=True))
    total, optimiser = min(JUDGE_STEPS, JUDGE.epochs * len(batches)), None
    judge.requires_grad_(True)
    for step, batch in enumerate(islice(cycle(batches), total), 1):
        *case, effect, move, unit = (column.contiguous() for column in batch)
        mean, log_var = judge(Case(*case)).under(effect)
        forecast_losses(mean / unit, log_var - 2 * unit.log(), move / unit)["loss"].backward()
        optimiser = optimiser or Optimiser(judge.parameters(), JUDGE)
        optimiser.step(learning_rate(JUDGE, step, total))
    judge.requires_grad_(False)
