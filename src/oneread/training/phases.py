"""Pure self-supervised pretraining, and fine-tuning to forecast."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from .arrays import Flags, Floats, Ints
from .config import Config
from .data.spec import DataSpec
from .data.windows import Batch, Windows
from .forecaster import forecast, tensor
from .masks import training_masks, validation_masks
from .metrics import Errors
from .model.jepa import Jepa
from .model.loop import Phase
from .model.losses import forecast_losses, ssl_losses
from .model.network import Network
from .shifts import partly_shifted

ACTION_DROPOUT = 0.05
"""Among masked windows, so that a log that lacks an action is not new to the model."""


def study_masks(batch: Batch, spec: DataSpec) -> Flags:
    policy = spec.val_masks
    return validation_masks(batch.values, policy.kind, policy.ratio, policy.seed, batch.indices)


def pretraining(
    model: Jepa,
    config: Config,
    spec: DataSpec,
    train: Windows,
    val: Windows,
    generator: np.random.Generator,
) -> Phase:
    drop = 1 - config.schema_keep

    def terms(windows: Windows, batch: Batch, hidden: Flags, dropped: Flags) -> dict[str, Tensor]:
        return ssl_losses(
            model,
            config,
            values=tensor(batch.values, model),
            hidden=tensor(hidden, model),
            dropped=tensor(dropped, model),
            past_actions=tensor(batch.past_actions, model),
            actions=tensor(batch.actions, model),
            outcomes=tensor(windows.outcomes(batch.indices, model.encoder.patch), model),
        )

    def losses(indices: Ints) -> dict[str, Tensor]:
        batch = train.take(indices)
        hidden = training_masks(batch.values, config.mask, config.mask_ratio, generator)
        dropped = training_masks(batch.values[:, :1], "channel", drop, generator)
        return terms(train, batch, hidden, dropped)

    def score() -> float:
        # VICReg measures spread within a batch, so each must sample the whole split.
        indices = np.random.default_rng(0).permutation(val.spread(config.selection_windows))
        total = 0.0
        for batch in val.batches(indices):
            seed = spec.val_masks.seed + 1
            dropped = validation_masks(batch.values[:, :1], "channel", drop, seed, batch.indices)
            loss = terms(val, batch, study_masks(batch, spec), dropped)["loss"]
            total += float(loss) * len(batch.indices)
        return total / len(indices)

    return Phase("pretrain", config.pretrain_steps, losses, score)


def finetuning(
    model: Network, config: Config, train: Windows, val: Windows, generator: np.random.Generator
) -> Phase:
    def losses(indices: Ints) -> dict[str, Tensor]:
        batch = _partly_masked(train.take(indices), config, generator)
        if config.adapts:
            return supervised_losses(
                model, *partly_shifted(batch, config.finetune_shifted, generator)
            )
        return supervised_losses(model, batch)

    def score() -> float:
        batches = val.batches(val.spread(config.selection_windows))
        return sum((Errors.of(b.truth, *forecast(model, b)) for b in batches), Errors.none()).rmse

    return Phase("finetune", config.finetune_steps, losses, score)


def supervised_losses(
    model: Network, batch: Batch, gain: Floats | None = None
) -> dict[str, Tensor]:
    """Errors are divided by any `gain` above 1, so that amplified windows do not drown the rest."""
    inputs = (tensor(part, model) for part in (batch.values, batch.past_actions, batch.actions))
    (mean, log_var), truth = model(*inputs), tensor(batch.truth, model)
    if gain is None:
        return forecast_losses(mean, log_var, truth)
    unit = tensor(gain, model).clamp(min=1)
    return forecast_losses(mean / unit, log_var - 2 * unit.log(), truth / unit)


def _partly_masked(batch: Batch, config: Config, generator: np.random.Generator) -> Batch:
    # A batch is in random order, so its first windows are a fair sample.
    count = round(config.finetune_masked * len(batch.indices))
    hidden = np.zeros(batch.values.shape, bool)
    hidden[:count] = training_masks(batch.values[:count], config.mask, config.mask_ratio, generator)
    unknown = np.zeros(batch.actions[:, :1].shape, np.float32)
    unknown[:count][generator.random(unknown[:count].shape) < ACTION_DROPOUT] = np.nan
    return replace(
        batch.hiding(hidden),
        past_actions=batch.past_actions + unknown,
        actions=batch.actions + unknown,
    )
