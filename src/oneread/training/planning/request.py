"""One plan for a user's log, goal and limits, in physical units."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from oneread.task import InputError, Planning

from ..arrays import Floats
from ..data.normalizer import Channel, from_z, to_z
from ..data.spec import DataSpec, parse_spec
from ..data.windows import Windows
from ..forecaster import encode, tensor
from ..metrics import Z_90
from ..model.runtime import reproducible
from ..prediction import last_window, read_sessions
from ..tabular.names import nearest
from .solvers import Problem, imagine, solve, world_model

Limits = Mapping[str, tuple[float, float]]
_FREE = (-math.inf, math.inf)


def plan(planning: Planning) -> dict[str, Any]:
    spec, goal, limits = parse_spec(planning.data), planning.goal, planning.limits
    _check(planning, spec)
    present, _ = last_window(read_sessions(planning.state, spec)[0][-1], spec)
    with reproducible(planning.seed, planning.device), torch.no_grad():
        model, normalizer, allowed = world_model(planning, spec)
        interface = "guarded" if "guarded" in allowed else allowed[0]
        batch = next(Windows([present], normalizer, spec).batches())
        action_limits = action_range(normalizer.actions, limits)
        wanted = np.array([[goal.get(name, math.nan) for name in spec.sensors]])
        low, high = bounds = np.array([limits.get(name, _FREE) for name in spec.sensors]).T
        problem = Problem(
            values=tensor(batch.values, model),
            past_actions=tensor(batch.past_actions, model),
            goal=tensor(to_z(wanted, normalizer.sensors), model),
            action_limits=tensor(to_z(action_limits, normalizer.actions), model),
            sensor_limits=tensor(to_z(bounds[:, None], normalizer.sensors), model),
            horizons=len(spec.horizons),
        )
        solution = solve(model, problem, interface, torch.Generator().manual_seed(planning.seed))
        outcome = imagine(model, encode(model, batch), solution.plans[None].to(planning.device))
    z, log_var = (part[0, 0].cpu().numpy() for part in outcome)
    margin = Z_90 * np.exp(log_var / 2)
    mean, lower, upper = (from_z(z + side * margin, normalizer.sensors) for side in (0, -1, 1))
    # Clipped again, since the way back from z units rounds.
    actions = from_z(solution.plans[0].numpy(), normalizer.actions).clip(*action_limits)
    within = (low <= mean) & (mean <= high)
    starts = (0, *spec.horizons)
    return {
        **({"simulated": True} if spec.simulated else {}),
        "interface": interface,
        "candidate_sequences": solution.candidates,
        "cost_calls": solution.cost_calls,
        "planner_latency_ms": round(solution.latency_ms, 2),
        "limits_hold": bool(within.all()),
        "limits_hold_90": bool(((low <= lower) & (upper <= high)).all()),
        "actions": [
            {
                "action": name,
                "from_step": starts[h] + 1,
                "to_step": end,
                "value": float(actions[h, a]),
            }
            for a, name in enumerate(spec.actions)
            for h, end in enumerate(spec.horizons)
        ],
        "predicted": [
            {
                "sensor": name,
                "horizon": horizon,
                "mean": float(mean[h, c]),
                "lower_90": float(lower[h, c]),
                "upper_90": float(upper[h, c]),
                "goal": goal.get(name),
                "within_limits": bool(within[h, c]),
                "observed": bool(np.isfinite(batch.values[0, :, c]).any()),
            }
            for c, name in enumerate(spec.sensors)
            if name in goal or name in limits
            for h, horizon in enumerate(spec.horizons)
        ],
    }


def action_range(actions: Sequence[Channel], limits: Limits) -> Floats:
    """(2, A) the limits, within the range seen in training: the model knows nothing beyond it."""
    seen = from_z(np.array([(action.low, action.high) for action in actions]).T, actions)
    asked = np.array([limits.get(action.name, _FREE) for action in actions]).T
    for action, (least, most), (low, high) in zip(actions, seen.T, asked.T, strict=True):
        rounding = 1e-6 * action.sd
        if low > most + rounding or high < least - rounding:
            raise InputError(
                f"The limits on {action.name!r}, {low:g} to {high:g}, lie outside its range in "
                f"training, {least:g} to {most:g}. Widen them, and check their unit."
            )
    return np.asarray(seen.clip(*asked))


def _check(planning: Planning, spec: DataSpec) -> None:
    if planning.state is None or not planning.goal:
        raise InputError("A plan needs a log of the present and a goal for at least one sensor.")
    for name, value in planning.goal.items():
        if name not in spec.sensors:
            hint = nearest(name, spec.sensors) or f" Choose from {', '.join(spec.sensors)}."
            raise InputError(f"The goal names {name!r}, which is not a sensor.{hint}")
        if not math.isfinite(value):
            raise InputError(f"The goal for {name!r} is {value}. Give a finite number.")
    channels = spec.sensors + spec.actions
    for name, (low, high) in planning.limits.items():
        if name not in channels:
            hint = nearest(name, channels) or f" Choose from {', '.join(channels)}."
            raise InputError(f"A limit names {name!r}, which is no sensor or action.{hint}")
        if not (low <= high and low < math.inf and high > -math.inf):
            raise InputError(
                f"The limits on {name!r} are {low:g} to {high:g}. Give low, then high."
            )
        if name in planning.goal and not low <= planning.goal[name] <= high:
            raise InputError(f"The goal for {name!r} is outside its own limits. Change either.")
