"""A model at work on batches: arrays in, arrays out."""

from pathlib import Path

import torch
from torch import Tensor

from oneread.task import InputError

from ..arrays import Flags, Floats
from ..config import Config
from ..data.normalizer import Normalizer
from ..data.spec import DataSpec
from ..data.windows import Batch
from . import checkpoint
from .jepa import Encoded, Jepa


def tensor(array: Floats | Flags, model: Jepa) -> Tensor:
    return torch.from_numpy(array).to(model.horizons.device)


def encode(model: Jepa, batch: Batch) -> Encoded:
    return model.encode(tensor(batch.values, model), tensor(batch.past_actions, model))


@torch.no_grad()
def forecast(model: Jepa, batch: Batch, encoded: Encoded | None = None) -> tuple[Floats, Floats]:
    """The mean and the log-variance, each (N, H, C). `encoded` saves encoding the batch again."""
    encoded = encoded or encode(model, batch)
    mean, log_var = model.forecast(encoded, model.predict(encoded, tensor(batch.actions, model)))
    return mean.cpu().numpy(), log_var.cpu().numpy()


def restore(folder: Path, config: Config, spec: DataSpec, device: str) -> tuple[Jepa, Normalizer]:
    """What `train` saved, ready to forecast."""
    normalizer = Normalizer.load(folder)
    trained = tuple(channel.name for channel in (*normalizer.sensors, *normalizer.actions))
    if trained != spec.sensors + spec.actions:
        raise InputError(
            f"The model was trained on {', '.join(trained)}. Give `sensors` and `actions` as they "
            "were, in that order."
        )
    with torch.random.fork_rng(devices=[]):
        model = Jepa(config, spec, normalizer)
    for parameter in model.parameters():
        parameter.detach().zero_()  # so that the audit's count of changes doesn't rest on chance
    if problem := checkpoint.load(model, checkpoint.read(folder)).problem:
        raise InputError(
            f"{checkpoint.FILE} does not fit its config: {problem}. "
            "Use the config that it was trained with."
        )
    return model.to(device).eval(), normalizer
