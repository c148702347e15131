"""A context, taken apart into levels and movements, with its gaps filled."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from .linear import LinearModels, hold


@dataclass(frozen=True)
class Window:
    """Pretraining needs only `offset`, so the rest is worked out when it is asked for."""

    linear: LinearModels
    past_actions: Tensor
    """(N, K, A)"""
    terms: Tensor
    """(N, 3A, K) of the past commands."""
    expected: Tensor
    """(N, C, K) the source's response to those commands."""
    surplus: Tensor
    """(N, C, K) the readings less the response; NaN in a gap."""
    gaps: Tensor
    """(N, C) the share of the steps that have no reading."""
    offset: Tensor
    """(N, C) the mean surplus; 0 for a sensor without readings."""

    @classmethod
    def of(cls, values: Tensor, past_actions: Tensor, linear: LinearModels) -> "Window":
        """values (N, K, C) and past_actions (N, K, A) in z units, NaN where absent."""
        with torch.autocast(values.device.type, enabled=False):
            terms = linear.terms(past_actions)
            expected = linear.expected(terms)
        surplus = values.mT.contiguous() - expected
        count = (0 * surplus + 1).nansum(2)
        offset = surplus.nansum(2) / count.clamp(min=1)
        gaps = 1 - count / surplus.shape[2]
        return cls(linear, past_actions, terms, expected, surplus, gaps, offset)

    @cached_property
    def filled(self) -> Tensor:
        """(N, C, K) the readings. A gap gets the response plus the surplus that was last read."""
        offset = self.offset[..., None]
        return self.expected + offset + (hold(self.surplus) - offset).nan_to_num()

    @cached_property
    def level(self) -> Tensor:
        """(N, C) the mean of the filled readings."""
        return self.filled.mean(2)

    @cached_property
    def movement(self) -> Tensor:
        """(N, C, K) the filled readings less their level."""
        return self.filled - self.level[..., None]

    @cached_property
    def command_level(self) -> Tensor:
        """(N, 3A, 1) the mean of each term."""
        return self.terms.mean(2, keepdim=True)

    @cached_property
    def fallback(self) -> Tensor:
        """(H, N, C) the fallback's forecast, less the level."""
        return self.linear.extrapolate(self.movement)
