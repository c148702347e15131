"""What training, scoring and prediction ask of any model."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..data.spec import DataSpec
from ..data.windows import Batch, Windows
from ..metrics import Errors

MIN_VARIANCE = 1e-8


def between(actions: Tensor, horizons: Tensor) -> Tensor:
    """The mean action from each horizon to the next, from actions (..., H, A) that are each the
    mean up to one of the horizons (H, 1). It says more about where a command ends up."""
    horizons = horizons[: actions.shape[-2]]
    totals = F.pad(actions * horizons, (0, 0, 1, 0))
    return totals.diff(dim=-2) / F.pad(horizons, (0, 0, 1, 0)).diff(dim=0)


class Network(nn.Module):
    """From values (N, K, C), past actions (N, K, A) and actions (N, H, A) to a mean and a
    log-variance, each (N, H, C). All in z units, with NaN for absent inputs."""

    horizons: Tensor
    reads_actions = True

    def __init__(self, spec: DataSpec) -> None:
        super().__init__()
        self.register_buffer("horizons", torch.tensor(spec.horizons)[:, None], persistent=False)

    @property
    def size(self) -> int:
        return sum(p.numel() for p in self.parameters() if p.requires_grad)

    def under(
        self, values: Tensor, past_actions: Tensor, plans: Sequence[Tensor]
    ) -> list[tuple[Tensor, Tensor]]:
        """The forecast under each of several future actions."""
        if self.reads_actions:
            return [self(values, past_actions, actions) for actions in plans]
        return [self(values, past_actions, plans[0])] * len(plans)

    def batches(self, windows: Windows) -> Iterator[Batch]:
        """Every window once, in batches that the model may be shown."""
        return windows.batches()

    def update_target(self, momentum: float) -> None:
        """Called after each optimiser step, for a model that keeps a moving average."""


class PointForecaster(Network):
    """Forecasts a mean. Its variance is one figure per horizon and sensor, from its errors."""

    log_var: Tensor

    def __init__(self, spec: DataSpec) -> None:
        super().__init__(spec)
        self.register_buffer("log_var", torch.zeros(len(spec.horizons), len(spec.sensors)))

    def mean(self, values: Tensor, past_actions: Tensor, actions: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(
        self, values: Tensor, past_actions: Tensor, actions: Tensor
    ) -> tuple[Tensor, Tensor]:
        # The errors were measured with readings. A sensor without any gets the train variance.
        seen = ~values.isnan().all(1, keepdim=True)
        return self.mean(values, past_actions, actions).float(), self.log_var * seen

    def fit_variance(self, errors: Errors) -> None:
        self.log_var.copy_(torch.from_numpy(np.log(errors.mean_squares + MIN_VARIANCE)).float())
