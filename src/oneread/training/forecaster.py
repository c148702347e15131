"""A model at work on batches: arrays in, arrays out."""

from pathlib import Path

import torch
from torch import Tensor

from oneread.task import InputError

from .arrays import Flags, Floats
from .baselines.fixed import Reference, Ridge
from .baselines.neural import Supervised
from .baselines.official import Official
from .config import NEURAL, Config
from .data.normalizer import Normalizer
from .data.spec import DataSpec
from .data.windows import Batch
from .model import checkpoint
from .model.anchor import Anchor, Outlook
from .model.jepa import Encoded, Jepa
from .model.network import Network

Forecast = tuple[Floats, Floats]
"""The mean and the log-variance, each (N, H, C)."""


def tensor(array: Floats | Flags, model: Network) -> Tensor:
    return torch.from_numpy(array).to(model.horizons.device)


def encode(model: Jepa, batch: Batch) -> Encoded:
    return model.encode(tensor(batch.values, model), tensor(batch.past_actions, model))


def forecast(model: Network, batch: Batch) -> Forecast:
    return forecasts(model, batch, batch.actions)[0]


@torch.inference_mode()
def forecasts(
    model: Network, batch: Batch, *plans: Floats, outlook: Floats | None = None
) -> list[Forecast]:
    """From the batch's contexts, under each of several future actions.

    `outlook` (5, N, H, C) spares a model that adapts the work of its anchor.
    """
    values, past_actions = tensor(batch.values, model), tensor(batch.past_actions, model)
    actions = [tensor(plan, model) for plan in plans]
    if outlook is not None and isinstance(model, Jepa):
        results = model.under(values, past_actions, actions, Outlook(*tensor(outlook, model)))
    else:
        results = model.under(values, past_actions, actions)
    return [(mean.cpu().numpy(), log_var.cpu().numpy()) for mean, log_var in results]


def build(
    config: Config,
    spec: DataSpec,
    normalizer: Normalizer,
    folder: Path,
    anchor: Anchor | None = None,
) -> Network:
    """The untrained model that `config` names, which is or will be saved in `folder`."""
    if config.model in ("persistence", "drift"):
        return Reference(config.model, spec)
    if config.model == "ridge":
        return Ridge(spec)
    if config.model == "official":
        return Official(config, spec, folder)
    if config.model in NEURAL:
        return Supervised(config, spec, normalizer)
    return Jepa(config, spec, normalizer, anchor)


def restore(
    folder: Path, config: Config, spec: DataSpec, device: str
) -> tuple[Network, Normalizer]:
    """What `train` saved, ready to forecast."""
    normalizer = Normalizer.load(folder)
    trained = tuple(channel.name for channel in (*normalizer.sensors, *normalizer.actions))
    if trained != spec.sensors + spec.actions:
        raise InputError(
            f"The model was trained on {', '.join(trained)}. Give `sensors` and `actions` as they "
            "were, in that order."
        )
    stored = checkpoint.read(folder)
    if "inputs.linear.response" in stored:
        raise InputError(
            f"{checkpoint.FILE} was trained by an earlier release of the forecaster. Use it "
            "through its study, which keeps that release's code: `oneread predict STUDY FILE`."
        )
    if "adapt" not in config.model_fields_set:  # the first release's configs lack the key
        config = config.model_copy(update={"adapt": "inputs.anchor.error" in stored})
    with torch.random.fork_rng(devices=[]):
        model = build(config, spec, normalizer, folder)
    for parameter in model.parameters():
        parameter.detach().zero_()  # so that the audit's count of changes doesn't rest on chance
    if problem := checkpoint.load(model, stored).problem:
        raise InputError(
            f"{checkpoint.FILE} does not fit its config: {problem}. "
            "Use the config that it was trained with."
        )
    return model.to(device).eval(), normalizer
