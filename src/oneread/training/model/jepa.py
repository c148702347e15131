"""The action-conditioned JEPA: encoder, EMA target encoder, predictor and two heads."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..config import Config
from ..data.normalizer import Normalizer
from ..data.spec import DataSpec
from .anchor import Anchor, Outlook
from .heads import ForecastHead, ResidualHead
from .inputs import Context, Inputs
from .layers import Attention, Block, mlp
from .network import Network, between


def block_of(config: Config, *, post_norm: bool = False) -> Block:
    hidden = config.feedforward * config.dim
    return Block(config.dim, config.heads, hidden, config.dropout, post_norm=post_norm)


def _latent_norm(config: Config) -> nn.Module:
    if config.latent_norm:
        return nn.LayerNorm(config.dim, elementwise_affine=False)
    return nn.Identity()


class Encoder(nn.Module):
    """One token per `patch` steps of all channels. The last token is the window's latent."""

    def __init__(self, config: Config, steps: int, features: int) -> None:
        super().__init__()
        self.patch = min(config.patch, steps)
        self.embed = nn.Linear(self.patch * features, config.dim)
        self.position = nn.Parameter(0.1 * torch.randn(math.ceil(steps / self.patch), config.dim))
        post_norm = config.encoder_norm == "post"
        self.blocks = nn.ModuleList(
            block_of(config, post_norm=post_norm) for _ in range(config.encoder_depth)
        )
        self.norm = _latent_norm(config)

    def forward(self, features: Tensor) -> Tensor:
        """(N, steps, F) to (N, tokens, D). Fewer steps than the context take its last positions."""
        if spare := -features.shape[1] % self.patch:
            features = F.pad(features, (0, 0, spare, 0))
        x: Tensor = self.embed(features.reshape(len(features), -1, self.embed.in_features))
        x = x + self.position[-x.shape[1] :]
        for block in self.blocks:
            x = block(x)
        tokens: Tensor = self.norm(x)
        return tokens


class Predictor(nn.Module):
    """One latent per horizon, directly. No horizon sees the actions that come after it."""

    def __init__(self, config: Config, horizons: int, features: int) -> None:
        super().__init__()
        dim, depth = config.dim, config.predictor_depth
        self.injection = config.action_injection
        self.horizon = nn.Parameter(0.3 * torch.randn(horizons, dim))
        self.embed = mlp(features, 2 * dim, dim)
        self.memory_norm = nn.LayerNorm(dim)
        self.blocks = nn.ModuleList(block_of(config) for _ in range(depth))
        self.injectors = nn.ModuleList()
        if self.injection == "film":
            self.injectors.extend(nn.Linear(dim, 2 * dim) for _ in range(depth))
        elif self.injection == "cross_attention":
            self.injectors.extend(Attention(dim, config.heads) for _ in range(depth))
        self.norm = _latent_norm(config)

    def forward(self, tokens: Tensor, actions: Tensor) -> Tensor:
        """tokens (N, T, D) and action features (N, H, F) to latents (N, H, D)."""
        horizons = actions.shape[1]
        order = torch.arange(horizons, device=tokens.device, dtype=torch.float32)
        # Causal, and leaning to a horizon's own action so that attention starts out useful.
        ahead = order - order[:, None]
        recent = (2 * ahead).masked_fill(ahead > 0, -math.inf)
        bias = F.pad(recent, (tokens.shape[1], 0))
        memory, plan = self.memory_norm(tokens), self.embed(actions)
        x: Tensor = tokens[:, -1:] + self.horizon[:horizons]
        if self.injection == "token":
            x = x + plan
        for at, block in enumerate(self.blocks):
            if self.injection == "film":
                gain, shift = self.injectors[at](plan).chunk(2, -1)
                x = x * (1 + gain) + shift
            elif self.injection == "cross_attention":
                x = x + self.injectors[at](F.layer_norm(x, x.shape[-1:]), plan, recent)
            x = block(x, memory, bias)
        latents: Tensor = self.norm(x)
        return latents


@dataclass(frozen=True)
class Encoded:
    context: Context
    tokens: Tensor
    """(N, T, D)"""

    @property
    def latent(self) -> Tensor:
        return self.tokens[:, -1]


class Jepa(Network):
    def __init__(
        self,
        config: Config,
        spec: DataSpec,
        normalizer: Normalizer,
        anchor: Anchor | None = None,
    ) -> None:
        """A model that adapts needs a fitted `anchor`, unless its weights are to be loaded."""
        super().__init__(spec)
        sensors, actions, horizons = len(spec.sensors), len(spec.actions), len(spec.horizons)
        if config.adapts:
            anchor = anchor or Anchor(normalizer, spec)
        self.inputs = Inputs(normalizer, config, anchor)
        self.encoder = Encoder(config, spec.context, 2 * (sensors + actions))
        self.target_encoder = copy.deepcopy(self.encoder).requires_grad_(False).eval()
        self.predictor = Predictor(config, horizons, 4 * actions)
        self.head = (
            ResidualHead(config.dim, sensors)
            if config.adapts
            else ForecastHead(config.dim, spec.context, horizons, sensors)
        )
        self.action_head = None
        if config.action_weight and config.model == "jepa":
            self.action_head = mlp(2 * config.dim, config.dim, actions)

    def train(self, mode: bool = True) -> "Jepa":
        super().train(mode)
        self.target_encoder.eval()  # dropout would make the targets noisy
        return self

    def forward(
        self, values: Tensor, past_actions: Tensor, actions: Tensor
    ) -> tuple[Tensor, Tensor]:
        return self.under(values, past_actions, [actions])[0]

    def under(
        self,
        values: Tensor,
        past_actions: Tensor,
        plans: Sequence[Tensor],
        outlook: Outlook | None = None,
    ) -> list[tuple[Tensor, Tensor]]:
        """`outlook` is the anchor's for these windows, if it has been worked out before."""
        context = replace(self.inputs.context(values, past_actions), known_outlook=outlook)
        encoded = Encoded(context, self.encoder(context.features))
        return [self.forecast(encoded, self.predict(encoded, plan), plan) for plan in plans]

    def encode(self, values: Tensor, past_actions: Tensor) -> Encoded:
        """values (N, K, C) and past_actions (N, K, A)."""
        context = self.inputs.context(values, past_actions)
        return Encoded(context, self.encoder(context.features))

    def predict(self, encoded: Encoded, actions: Tensor) -> Tensor:
        """Latents (N, H, D) under actions (N, H, A), each the mean up to its horizon.

        Actions for only the first horizons give the latents of those.
        """
        both = torch.stack([actions, between(actions, self.horizons)], 2)
        features = self.inputs.actions(both).flatten(2)
        latents: Tensor = self.predictor(encoded.tokens, features)
        return latents

    def forecast(self, encoded: Encoded, latents: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the log-variance, each (N, H, C), from the latents under these actions."""
        given = between(actions, self.horizons) if self.inputs.anchor else self.inputs.spread
        with torch.autocast(latents.device.type, enabled=False):
            mean, log_var = self.head(latents.float(), encoded.context, given)
        return mean, log_var

    @torch.no_grad()
    def targets(self, outcomes: Tensor, context: Context) -> Tensor:
        """Latents (N, H, D) of outcomes (N, H, patch, C) that follow an unmasked context.

        The actions are flagged absent: a target that held them could be predicted by copying.
        """
        n, horizons, patch, _ = outcomes.shape
        unknown = outcomes.new_full((n, 1, self.inputs.action_map.shape[1]), math.nan)
        known = outcomes.masked_fill((self.inputs.relative & ~context.seen)[:, None], math.nan)
        sensors = self.inputs.sensors(known, context.level[:, None], context.scale[:, None])
        actions = self.inputs.actions(unknown)[:, None].expand(-1, horizons, patch, -1)
        tokens: Tensor = self.target_encoder(torch.cat([sensors, actions], -1).flatten(0, 1))
        return tokens.view(n, horizons, -1)

    def goals(self, rows: Tensor, context: Context) -> Tensor:
        """Latents (N, H, D) of staying at each of rows (N, H, C)."""
        return self.targets(rows[:, :, None].expand(-1, -1, self.encoder.patch, -1), context)

    def recover_actions(self, latent: Tensor, targets: Tensor) -> Tensor:
        """The mean actions (N, H, A) that lead from latent (N, D) to targets (N, H, D)."""
        assert self.action_head is not None
        actions: Tensor = self.action_head(
            torch.cat([latent[:, None].expand_as(targets), targets], -1)
        )
        return actions

    @torch.no_grad()
    def update_target(self, momentum: float) -> None:
        torch._foreach_lerp_(*self._target_and_online, 1 - momentum)

    @cached_property
    def _target_and_online(self) -> tuple[list[Tensor], list[Tensor]]:
        return list(self.target_encoder.parameters()), list(self.encoder.parameters())
