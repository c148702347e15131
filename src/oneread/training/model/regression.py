"""Fitting the source's relations, with each sensor's penalty chosen by cross-validation."""

import torch
from torch import Tensor

from .relations import Relations

FOLDS = 4
PENALTIES = ((0.001, 0.003), (0.005, 0.1), (0.03, 1.0), (0.3, 10.0))
"""Per window: on a sensor's own readings and the commands' movement, and on all else."""
MAX_COLUMNS = 1024
"""Of more features, a sensor reads those that are most correlated with its outcomes."""


def fold_weights(relations: Relations, x: Tensor, outcomes: Tensor, hidden: Tensor) -> Tensor:
    """(FOLDS, F, H, C) from features (N, F) to outcomes (N, H, C), each fitted without one fold.

    The folds are consecutive, since neighbouring windows overlap. `hidden` sensors are not read.
    """
    _, horizons, sensors = outcomes.shape
    owner, first_horizon = _layout(relations, horizons)
    # A reading's penalty follows its sensor's movement, which is tiny for a slow one.
    scale, readings = torch.ones(x.shape[1]), relations.sizes["others"]
    squares = x[:, :readings].norm(dim=0).square() / len(x)
    scale[:readings] = squares.view(sensors, -1).mean(1).repeat_interleave(relations.lags)
    usable = (scale > 1e-9) & ~torch.isin(owner, hidden.nonzero())

    known = ~outcomes.isnan()
    whole = _by_fold(x, x)
    moments = _by_fold(x, outcomes.nan_to_num().flatten(1)).unflatten(2, (horizons, sensors))
    weights = torch.zeros(FOLDS, x.shape[1], horizons, sensors)
    for sensor in range(sensors):
        counted = known[..., sensor].any(1)
        if not counted.any():
            continue
        grams = whole if counted.all() else _by_fold(x, x, counted)
        # An outcome that is absent at only some horizons counts as 0, which this makes up for.
        own = moments[..., sensor] * counted.sum() / known[..., sensor].sum(0).clamp(min=1)
        strength = own.sum(0).square().sum(1) / (grams.diagonal(dim1=1, dim2=2).sum(0) + 1e-9)
        order = strength.masked_fill(~usable, -1).argsort(descending=True, stable=True)
        columns = order[: min(int(usable.sum()), MAX_COLUMNS)].sort().values
        near = (owner[columns] == sensor) | (owner[columns] == _COMMAND)
        size = scale[columns].double() * counted.sum() * (FOLDS - 1) / FOLDS
        penalties = [torch.where(near, *pair) * size for pair in PENALTIES]
        visible = first_horizon[columns, None] <= torch.arange(horizons)
        kept = grams.index_select(1, columns).index_select(2, columns)
        weights[:, columns, :, sensor] = _best(kept, own[:, columns], penalties, visible).float()
    return weights


_COMMAND, _COMMAND_LEVEL = -1, -2


def _layout(relations: Relations, horizons: int) -> tuple[Tensor, Tensor]:
    """(F,) the sensor that each feature comes from, and the first horizon that may read it."""
    sizes, sensors = relations.sizes, torch.arange(len(relations.reach))
    owner = [
        sensors.repeat_interleave(relations.lags),
        sensors,
        torch.full([sizes["levels"] - len(sensors) - 1], _COMMAND_LEVEL),
        torch.full([1 + sizes["past"] + sizes["planned"]], _COMMAND),
    ]
    before = torch.zeros(sum(sizes.values()) - sizes["planned"], dtype=torch.long)
    planned = torch.arange(horizons).repeat_interleave(sizes["planned"] // horizons)
    return torch.cat(owner), torch.cat([before, planned])


def _by_fold(x: Tensor, y: Tensor, rows: Tensor | None = None) -> Tensor:
    """(FOLDS, F, Y) the products of x (N, F) and y (N, Y), summed over each fold's `rows`."""
    rows = torch.ones(len(x), dtype=torch.bool) if rows is None else rows
    sums = torch.zeros(FOLDS, x.shape[1], y.shape[1], dtype=torch.float64)
    for total, fold in zip(sums, torch.arange(len(x)).tensor_split(FOLDS), strict=True):
        for part in fold[rows[fold]].split(1024):  # short sums lose little in float32
            total += x[part].T @ y[part]
    return sums


def _best(grams: Tensor, moments: Tensor, penalties: list[Tensor], visible: Tensor) -> Tensor:
    """(FOLDS, F, H) the weights under the penalty with the least error on the folds left out."""
    square, outcomes = grams.sum(0) - grams, moments.sum(0) - moments
    diagonal = square.diagonal(dim1=1, dim2=2)
    bare, found = diagonal.clone(), []
    for penalty in penalties:
        diagonal.copy_(bare * (1 + 1e-5) + penalty)  # the small share outweighs any rounding
        lower = torch.linalg.cholesky(square)
        # A horizon reads a prefix of the features, so one factor serves all horizons.
        halfway = torch.linalg.solve_triangular(lower, outcomes, upper=False) * visible
        weights = torch.linalg.solve_triangular(lower.mT, halfway, upper=True)
        found.append((float((weights * (grams @ weights - 2 * moments)).sum()), weights))
    best: Tensor = min(found, key=lambda pair: pair[0])[1]
    return best
