"""The objectives of the two phases."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ..config import NLL_WEIGHT, Aggregation, Config
from .jepa import Jepa

VARIANCE_WEIGHT, COVARIANCE_WEIGHT = 25.0, 1.0


def vicreg(latents: Tensor) -> Tensor:
    """The variance and covariance terms of latents (N, G, D), over N, averaged over G."""
    n, _, dim = latents.shape
    with torch.autocast(latents.device.type, enabled=False):
        centered = (latents.float() - latents.float().mean(0)).transpose(0, 1)
        covariance = centered.mT @ centered / max(n - 1, 1)
    variance = covariance.diagonal(dim1=1, dim2=2)
    too_narrow = F.relu(1 - (variance + 1e-4).sqrt()).mean()
    off_diagonal = (covariance.square().sum((1, 2)) - variance.square().sum(1)).mean() / dim
    return VARIANCE_WEIGHT * too_narrow + COVARIANCE_WEIGHT * off_diagonal


def aggregate(latents: Tensor, how: Aggregation) -> Tensor:
    return latents.mean(1, keepdim=True) if how == "pooled" else latents


def ssl_losses(
    model: Jepa,
    config: Config,
    *,
    values: Tensor,
    hidden: Tensor,
    dropped: Tensor,
    past_actions: Tensor,
    actions: Tensor,
    outcomes: Tensor,
) -> dict[str, Tensor]:
    """Each term, and their weighted sum as `loss`. None of them reaches the forecast head.

    `hidden` is the mask of the view that predicts, and `dropped` that of the reduced schema.
    """
    encoded = model.encode(values.masked_fill(hidden, torch.nan), past_actions)
    predicted = model.predict(encoded, actions)
    whole = model.inputs.context(values, past_actions)
    targets = model.targets(outcomes, whole)
    guess, goal = (aggregate(latents.float(), config.targets) for latents in (predicted, targets))
    terms = {"latent": (config.latent_weight, F.smooth_l1_loss(guess, goal))}
    if config.vicreg_weight:
        # The targets' term has no gradient. It counts where the checkpoint is chosen.
        online = vicreg(encoded.latent[:, None]) + vicreg(aggregate(predicted, config.vicreg))
        spread = online / 2 + vicreg(aggregate(targets, config.vicreg))
        terms["vicreg"] = (config.vicreg_weight, spread)
    if config.schema_weight:
        with torch.no_grad():
            full = model.encoder(whole.features)[:, -1]
        reduced = model.encode(values.masked_fill(dropped, torch.nan), past_actions).latent
        terms["schema"] = (config.schema_weight, F.mse_loss(reduced.float(), full.float()))
    if config.action_weight:
        error, known = _error(model.recover_actions(encoded.latent, targets), actions)
        terms["action"] = (config.action_weight, error.square().sum() / known.sum().clamp(min=1))
    loss = torch.stack([weight * term for weight, term in terms.values()]).sum()
    return {"loss": loss, **{name: term for name, (_, term) in terms.items()}}


def forecast_losses(mean: Tensor, log_var: Tensor, truth: Tensor) -> dict[str, Tensor]:
    """Squared error fits the mean, and the NLL of the detached error fits the variance.

    One NLL for both lets the model give up on hard windows by widening their intervals.
    """
    error, known = _error(mean, truth)
    count = known.sum().clamp(min=1)
    mse = error.square().sum() / count
    nll = 0.5 * ((log_var + error.detach().square() * (-log_var).exp()) * known).sum() / count
    return {"loss": mse + NLL_WEIGHT * nll, "mse": mse, "nll": nll}


def _error(estimate: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    """The error, zero where the truth is absent, and where it is not."""
    known = ~truth.isnan()
    return (estimate - truth.nan_to_num()) * known, known
