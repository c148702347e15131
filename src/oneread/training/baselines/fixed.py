"""Baselines that need no optimiser, and so give the same on every seed."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from oneread.task import InputError

from ..arrays import Ints
from ..config import RIDGE_ALPHA
from ..data.spec import DataSpec
from ..data.windows import Batch, Windows
from ..model.network import PointForecaster
from ..references import REFERENCES

MAX_FEATURES = 10_000


class Reference(PointForecaster):
    """Persistence or linear drift, exactly as `check` scores them."""

    reads_actions = False

    def __init__(self, name: str, spec: DataSpec) -> None:
        super().__init__(spec)
        self.rule = REFERENCES[name]

    def mean(self, values: Tensor, past_actions: Tensor, actions: Tensor) -> Tensor:
        context, past, ahead = (part.cpu().numpy() for part in (values, past_actions, actions))
        unknown = np.full((len(values), *self.log_var.shape), np.nan)
        batch = Batch(np.arange(len(values)), context, past, ahead, unknown)
        mean = self.rule(batch, self.horizons[:, 0].cpu().numpy())
        return torch.from_numpy(mean).float().to(values.device)


class Ridge(PointForecaster):
    """One ridge per horizon, on the flattened context and that horizon's mean action.

    An absent input counts as the train mean. That would be unfair on a target that lacks whole
    sensors, so a second ridge reads the shared sensors alone, and takes such windows.
    """

    unshared: Tensor
    columns: Tensor
    """(2, H, F) the features that the full and the shared ridge read at each horizon."""

    def __init__(self, spec: DataSpec) -> None:
        super().__init__(spec)
        horizons, actions = len(spec.horizons), len(spec.actions)
        unshared = torch.tensor([name not in spec.shared for name in spec.sensors])
        readings, past = spec.context * len(unshared), spec.context * (len(unshared) + actions)
        features = past + horizons * actions + 1
        if features > MAX_FEATURES:
            raise InputError(
                f"Ridge would have {features:,} features, and takes {MAX_FEATURES:,}. Shorten "
                "`context`, declare fewer sensors, or use `model: dlinear`."
            )
        columns = torch.ones(2, horizons, features, dtype=torch.bool)
        columns[1, :, :readings] = ~unshared.repeat(spec.context)
        columns[:, :, past:-1] = torch.eye(horizons).bool().repeat_interleave(actions, 1)
        self.register_buffer("unshared", unshared, persistent=False)
        self.register_buffer("columns", columns, persistent=False)
        self.weight = nn.Parameter(torch.zeros(*columns.shape, len(unshared)), requires_grad=False)

    @property
    def size(self) -> int:
        return int(self.columns[0].sum()) * len(self.unshared)

    def mean(self, values: Tensor, past_actions: Tensor, actions: Tensor) -> Tensor:
        features = _features(values, past_actions, actions)
        full, shared = torch.einsum("nf,vhfc->vnhc", features, self.weight)
        reduced = values[:, :, self.unshared].isnan().flatten(1).all(1)
        return torch.where(reduced[:, None, None], shared, full)

    def fit(self, windows: Windows, indices: Ints) -> None:
        """The penalty pulls toward the present weights: zero at first, the source's in few-shot."""
        gram, moments = _sums(windows, indices)
        known = np.concatenate([np.isfinite(batch.truth) for batch in windows.batches(indices)])
        weight = self.weight.cpu().double()
        for horizon in range(known.shape[1]):
            # Sensors whose truth is absent in the same windows share one system of equations.
            alike: dict[bytes, list[int]] = {}
            for sensor in np.flatnonzero(known[:, horizon].any(0)).tolist():
                alike.setdefault(known[:, horizon, sensor].tobytes(), []).append(sensor)
            for sensors in alike.values():
                absent = indices[~known[:, horizon, sensors[0]]]
                own = gram - _sums(windows, absent)[0] if len(absent) else gram
                for view, columns in enumerate(self.columns[:, horizon].cpu()):
                    rows = columns.nonzero()
                    penalty = RIDGE_ALPHA * torch.eye(len(rows), dtype=own.dtype)
                    penalty[-1, -1] = 0  # the intercept
                    square, present = own[rows, rows.T], weight[view, horizon]
                    left = moments[horizon][rows, sensors] - square @ present[rows, sensors]
                    present[rows, sensors] += torch.linalg.solve(square + penalty, left)
        self.weight.copy_(weight.float())


def _features(*inputs: Tensor) -> Tensor:
    flat = torch.cat([part.flatten(1) for part in inputs], 1)
    return F.pad(flat.nan_to_num(), (0, 1), value=1.0)


def _sums(windows: Windows, indices: Ints) -> tuple[Tensor, Tensor]:
    """The features' products with themselves (F, F) and with the known truth (H, F, C)."""
    gram = moments = torch.zeros((), dtype=torch.float64)
    for batch in windows.batches(indices):
        inputs = batch.values, batch.past_actions, batch.actions
        x = _features(*map(torch.from_numpy, inputs)).double()
        truth = torch.from_numpy(batch.truth).double().nan_to_num()
        gram, moments = gram + x.T @ x, moments + torch.einsum("nf,nhc->hfc", x, truth)
    return gram, moments
