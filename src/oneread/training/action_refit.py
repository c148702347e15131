"""Fitting the action head again after fine-tuning, for planning.

Only pretraining trains the head, and fine-tuning then moves the latents that it reads. Here the
encoders are frozen, so no forecast changes.
"""

import numpy as np
import torch
from torch import Tensor

from .config import Config
from .data.windows import Windows
from .forecaster import encode, tensor
from .model.jepa import Jepa
from .model.loop import learning_rate, shuffled_batches

WINDOWS = 4096


def refit_action_head(
    model: Jepa, config: Config, train: Windows, generator: np.random.Generator
) -> None:
    assert model.action_head is not None
    latents, goals, actions = _examples(model, train, generator)
    optimizer = torch.optim.AdamW(
        model.action_head.parameters(), weight_decay=config.weight_decay, fused=True
    )
    batches = shuffled_batches(len(latents), min(config.batch, len(latents)), generator)
    for step, indices in zip(range(1, config.action_refit_steps + 1), batches, strict=False):
        optimizer.param_groups[0]["lr"] = learning_rate(config, step, config.action_refit_steps)
        optimizer.zero_grad()
        truth = actions[indices]
        error = model.recover_actions(latents[indices], goals[indices]) - truth.nan_to_num()
        (error.square() * ~truth.isnan()).mean().backward()
        optimizer.step()


@torch.no_grad()
def _examples(model: Jepa, train: Windows, generator: np.random.Generator) -> list[Tensor]:
    """Each outcome is shown as a goal is: one row, of only some of the sensors."""
    parts = []
    for batch in train.batches(train.spread(WINDOWS)):
        encoded = encode(model, batch)
        share = generator.random((*batch.truth.shape[:2], 1))
        unnamed = generator.random(batch.truth.shape) < share
        goal = tensor(np.where(unnamed, np.float32(np.nan), batch.truth), model)
        goals = model.goals(goal, encoded.context)
        parts.append((encoded.latent, goals, tensor(batch.actions, model)))
    return [torch.cat(column) for column in zip(*parts, strict=True)]
