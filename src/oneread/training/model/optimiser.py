"""AdamW with gradient clipping, on all of a model's weights as one vector.

A small model has dozens of small tensors, and visiting each costs more than the arithmetic.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from ..config import Config


class Optimiser:
    def __init__(self, parameters: Iterable[nn.Parameter], config: Config) -> None:
        """Call this after the first backward pass: a weight without a gradient is left alone."""
        self.clip = config.clip
        self.parameters = [parameter for parameter in parameters if parameter.grad is not None]
        self.weights = nn.utils.parameters_to_vector(self.parameters).detach()
        nn.utils.vector_to_parameters(self.weights, self.parameters)  # each becomes a view of it
        self.adamw = torch.optim.AdamW([self.weights], weight_decay=config.weight_decay, fused=True)

    def step(self, learning_rate: float) -> None:
        """Apply the gradients, and clear them."""
        gradient = torch.cat([_take_gradient(part) for part in self.parameters])
        self.weights.grad = gradient * (self.clip / (gradient.norm() + 1e-6)).clamp(max=1)
        self.adamw.param_groups[0]["lr"] = learning_rate
        self.adamw.step()


def _take_gradient(parameter: nn.Parameter) -> Tensor:
    gradient, parameter.grad = parameter.grad, None
    assert gradient is not None, "every step of a phase reaches the same weights"
    return gradient.reshape(-1)
