"""The optimisation loop that both phases share."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from oneread.task import InvalidRun

from ..arrays import Ints
from ..config import Config
from . import checkpoint
from .network import Network
from .optimiser import Optimiser
from .runtime import mixed_precision

WARMUP = 0.05


@dataclass(frozen=True)
class Phase:
    name: str
    max_steps: int | None
    losses: Callable[[Ints], Mapping[str, Tensor]]
    """From the indices of train windows to named terms, of which `loss` is minimised."""
    score: Callable[[], float]
    """On held-out windows; the lowest chooses the checkpoint."""


def learning_rate(config: Config, step: int, total: int) -> float:
    """A linear rise to `lr` and a linear fall to nothing. Steps count from 1."""
    warmup = math.ceil(WARMUP * total)
    return config.lr * min(step / warmup, (total - step + 1) / (total - warmup + 1))


def momentum(config: Config, step: int, total: int) -> float:
    if not config.ema_schedule:
        return config.ema
    progress = (step - 1) / max(total - 1, 1)
    return config.ema_start + (config.ema_end - config.ema_start) * progress


def shuffled_batches(windows: int, size: int, generator: np.random.Generator) -> Iterator[Ints]:
    """Full batches without end, each epoch in a new order."""
    while True:
        order = generator.permutation(windows)
        yield from order[: windows - windows % size].reshape(-1, size)


def optimise(
    model: Network,
    phase: Phase,
    config: Config,
    windows: int,
    generator: np.random.Generator,
    log: Callable[..., None],
) -> int:
    """Leave the model at its best checkpoint, in evaluation mode, and return that step."""
    size = min(config.batch, windows)
    epoch = windows // size
    total = min(config.epochs * epoch, phase.max_steps or config.epochs * epoch)
    optimiser = None
    precision = mixed_precision(config.mixed_precision, model.horizons.device)
    best, best_step, best_weights, waited = math.inf, 0, None, 0
    recent: list[Tensor] = []
    model.zero_grad()
    model.train()
    for step, indices in enumerate(shuffled_batches(windows, size, generator), 1):
        with precision:
            terms = phase.losses(indices)
        terms["loss"].backward()
        optimiser = optimiser or Optimiser(model.parameters(), config)
        optimiser.step(learning_rate(config, step, total))
        model.update_target(momentum(config, step, total))
        recent.append(torch.stack([term.detach() for term in terms.values()]))
        if step % (config.validate_every or epoch) and step < total:
            continue
        model.eval()
        with torch.no_grad():
            score = phase.score()
        means = dict(zip(terms, torch.stack(recent).mean(0).tolist(), strict=True))
        log(step, **{f"{phase.name}/{k}": v for k, v in {**means, "val": score}.items()})
        recent.clear()
        waited += 1
        if score < best:
            best, best_step, best_weights, waited = score, step, checkpoint.weights(model), 0
        if step == total or waited >= config.patience or not math.isfinite(score):
            break
        model.train()
    if best_weights is None:
        raise InvalidRun(f"the held-out score in {phase.name} is not finite; try a lower lr")
    model.load_state_dict(best_weights)
    return best_step
