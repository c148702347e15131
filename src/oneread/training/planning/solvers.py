"""The three planning interfaces, for N problems at once and in z units.

A plan (H, A) holds one command from each horizon to the next, which is all that the model resolves.
"""

import time
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from oneread.task import InputError, Planning, Refused

from ..config import MASKED, parse_config
from ..data.normalizer import Normalizer
from ..data.spec import DataSpec
from ..forecaster import restore
from ..metrics import Z_90
from ..model.jepa import Encoded, Jepa

ELITE_SHARE = 0.1
LIMIT_WEIGHT = 1e3
"""Per SD beyond a sensor's limit: enough that no progress toward the goal pays for a breach."""
ROWS = 1536
"""Candidates per model call. More would fall out of a CPU's cache."""


@dataclass(frozen=True)
class Search:
    samples: int
    iterations: int
    spread: float
    """The first iteration's SD, as a share of each action's range."""


SEARCHES = {"guarded": Search(128, 3, 0.25), "cem": Search(300, 30, 0.5)}
INTERFACES = ("direct", *SEARCHES)


@dataclass(frozen=True)
class Problem:
    values: Tensor
    past_actions: Tensor
    goal: Tensor
    """(N, C) NaN for a sensor that may do as it likes."""
    action_limits: Tensor
    """(2, A) the lowest and the highest."""
    sensor_limits: Tensor
    """(2, N, C) infinite where there is none."""
    horizons: int
    """How many of the model's horizons to plan over."""


@dataclass(frozen=True)
class Solution:
    plans: Tensor
    """(N, H, A)"""
    candidates: int
    cost_calls: int
    """Each per problem, as counted."""
    latency_ms: float
    """The batch's time over its size."""


def world_model(planning: Planning, spec: DataSpec) -> tuple[Jepa, Normalizer, list[str]]:
    """The model, its normalizer, and the interface asked for or else all that it allows."""
    config, asked = parse_config(planning.config), planning.interface
    if asked not in (None, *INTERFACES):
        raise InputError(f"There is no interface {asked!r}. Choose from {', '.join(INTERFACES)}.")
    if config.model not in ("jepa", *MASKED):
        raise Refused(f"Planning needs a latent world model, not {config.model}. Lock a JEPA.")
    model, normalizer = restore(planning.model, config, spec, planning.device)
    assert isinstance(model, Jepa)
    # From scratch, and without a refit, the head is there but random.
    has_head = model.action_head is not None and (config.head != "scratch" or config.refits_actions)
    allowed = list(INTERFACES) if has_head else ["cem"]
    if asked and asked not in allowed:
        raise Refused(
            f"`{asked}` needs the action-recovery head, and this model was trained without one. "
            "Use `--interface cem`, or lock a pretrained candidate with an `action_weight`."
        )
    return model, normalizer, [asked] if asked else allowed


def durations(model: Jepa, horizons: int) -> Tensor:
    """(H, 1) the steps that each of a plan's commands is held for."""
    return F.pad(model.horizons[:horizons], (0, 0, 1, 0)).diff(dim=0)


def imagine(model: Jepa, encoded: Encoded, plans: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and log-variance (S, N, H, C) under S plans for each of N encoded contexts."""
    held = durations(model, plans.shape[2])
    means = (plans * held).cumsum(2) / held.cumsum(0)
    repeated = Encoded(encoded.context, encoded.tokens.repeat(len(plans), 1, 1))
    latents = model.predict(repeated, means.flatten(0, 1))
    return model.forecast(encoded, latents.unflatten(0, plans.shape[:2]), means)


class Cost:
    """The squared distance from the goal, averaged over the plan's steps, plus any breach."""

    def __init__(self, model: Jepa, encoded: Encoded, problem: Problem) -> None:
        self.model, self.encoded, self.problem = model, encoded, problem
        self.calls = self.candidates = 0
        self.watched = (~problem.goal.isnan() | problem.sensor_limits.isfinite().any(0)).any(0)

    def __call__(self, plans: Tensor) -> Tensor:
        """(S, N) for plans (S, N, H, A)."""
        self.calls += 1
        self.candidates += len(plans)
        return torch.cat([self._of(part) for part in plans.split(max(ROWS // plans.shape[1], 1))])

    def _of(self, plans: Tensor) -> Tensor:
        mean, log_var = (x[..., self.watched] for x in imagine(self.model, self.encoded, plans))
        goal = self.problem.goal[:, None, self.watched]
        low, high = self.problem.sensor_limits[:, :, None, self.watched]
        held = durations(self.model, self.problem.horizons)
        distance = ((mean - goal).square() * held / held.sum()).nansum((2, 3))
        beyond = torch.maximum(low - mean, mean - high)
        # A search finds where the model is wrong, so a limit within the 90 % interval costs too.
        risk = (beyond + Z_90 * (log_var / 2).exp()).relu()
        return distance + (LIMIT_WEIGHT * beyond.relu() + risk).sum((2, 3))


@torch.no_grad()
def solve(model: Jepa, problem: Problem, interface: str, generator: torch.Generator) -> Solution:
    began = time.perf_counter()
    encoded = model.encode(problem.values, problem.past_actions)
    cost = Cost(model, encoded, problem)
    if interface == "cem":
        plans = problem.action_limits.mean(0).expand(len(problem.goal), problem.horizons, -1)
    else:
        plans = _direct(model, encoded, problem)
    if interface in SEARCHES:
        plans = _cem(cost, plans, problem.action_limits, SEARCHES[interface], generator)
    plans = plans.cpu()  # waits for a GPU, so that the time is the real one
    elapsed = 1000 * (time.perf_counter() - began)
    return Solution(plans, cost.candidates, cost.calls, elapsed / len(plans))


def _direct(model: Jepa, encoded: Encoded, problem: Problem) -> Tensor:
    """The actions that the head recovers between the present's latent and the goal's."""
    goal = model.goals(problem.goal[:, None], encoded.context)
    # The head is not told the horizon, so its one answer is held throughout.
    actions = model.recover_actions(encoded.latent, goal)
    return actions.clamp(*problem.action_limits).expand(-1, problem.horizons, -1)


def _cem(
    cost: Cost, mean: Tensor, limits: Tensor, search: Search, generator: torch.Generator
) -> Tensor:
    """The best plan seen. The first centre is a candidate, so the result never costs more."""
    low, high = limits
    best, sd = mean, search.spread * (high - low)
    for _ in range(search.iterations):
        noise = torch.randn(search.samples, *mean.shape, generator=generator).to(mean)
        plans = (mean + sd * noise).clamp(low, high)
        plans[0] = best
        order = cost(plans).topk(round(ELITE_SHARE * search.samples), 0, largest=False).indices
        elites = plans.take_along_dim(order[:, :, None, None], 0)
        best, mean, sd = elites[0], elites.mean(0), elites.std(0)
    return best
