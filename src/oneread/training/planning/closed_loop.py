"""Episodes on the simulated source machine. They say nothing about a real one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from oneread.task import InputError, Planning, Refused

from ..arrays import Floats
from ..data.normalizer import Normalizer, from_z, to_z
from ..data.spec import DataSpec, parse_spec
from ..forecaster import tensor
from ..model.jepa import Jepa
from ..model.runtime import reproducible
from ..simulator import ACTION_HIGH, ACTIONS, SENSORS, SOURCE, State, program
from .request import action_range
from .solvers import Problem, durations, solve, world_model

SOLVES = 2
LOOKAHEAD = 4
"""A solve plans over the horizons up to this many steps, and all of its plan is carried out."""
GOAL = ("spindle_torque", "x_torque", "y_torque", "z_torque")
LIMITED, HEADROOM = "spindle_power", 1.0
"""It may exceed the higher of its values at the start and at the goal by this many kW."""
TOLERANCE = 0.3
"""An episode succeeds if it ends within this RMS distance of the goal, in train SDs."""
SETTLING = 8
HOLD_STILL = "hold-still"


@dataclass(frozen=True)
class Episodes:
    """Channels are in the simulator's order and units."""

    state: State
    readings: Floats
    commands: Floats
    """(N, K, 17) and (N, K, 4): the past."""
    goal: Floats
    """(N, 17) where some constant command takes each machine, so that it can be reached."""
    ceiling: Floats

    @classmethod
    def draw(cls, count: int, context: int, seed: int) -> "Episodes":
        generator = np.random.default_rng([seed, 0])
        commands = np.stack([program(context, generator) for _ in range(count)])
        state, readings = _run(State.at_rest(count, generator), commands, generator)
        shares = generator.uniform([0.25, -1, -1, -1], 1, (count, 1, len(ACTIONS)))
        goal = _run(state, (shares * ACTION_HIGH).repeat(SETTLING, 1), generator)[1][:, -1]
        ceiling = np.maximum(readings[:, -1], goal)[:, SENSORS.index(LIMITED)] + HEADROOM
        return cls(state, readings, commands, goal, ceiling)


def episodes(planning: Planning) -> list[dict[str, Any]]:
    spec = parse_spec(planning.data)
    ours = {*GOAL, LIMITED} <= set(spec.sensors) <= set(SENSORS) and spec.actions == ACTIONS
    if not (spec.simulated and ours and spec.rate == 1):
        raise Refused(
            "Closed-loop episodes run on oneread's simulator, and this study's data is not the "
            "simulator's. For one plan, give `--state FILE` and `--goal SENSOR=VALUE`."
        )
    if planning.episodes < 1:
        raise InputError("Run at least one episode.")
    drawn = Episodes.draw(planning.episodes, spec.context, planning.seed)
    rows = []
    with reproducible(planning.seed, planning.device):
        model, normalizer, interfaces = world_model(planning, spec)
        for interface in (*interfaces, HOLD_STILL):
            measures = _play(model, normalizer, spec, drawn, interface, planning.seed)
            rows += [
                {"interface": interface, "episode": at}
                | {name: float(values[at]) for name, values in measures.items()}
                for at in range(planning.episodes)
            ]
    return rows


def _run(state: State, commands: Floats, generator: np.random.Generator) -> tuple[State, Floats]:
    rows = []
    for actions in commands.swapaxes(0, 1):
        state, readings = SOURCE.step(state, actions, generator)
        rows.append(readings)
    return state, np.stack(rows, 1)


def _play(
    model: Jepa, normalizer: Normalizer, spec: DataSpec, drawn: Episodes, interface: str, seed: int
) -> dict[str, Floats]:
    # Every interface meets the same machines and the same noise.
    noise, sampler = np.random.default_rng([seed, 1]), torch.Generator().manual_seed(seed)
    columns = [SENSORS.index(name) for name in spec.sensors]

    def in_z(readings: Floats) -> Floats:
        return to_z(readings[..., columns], normalizer.sensors)

    goal = in_z(np.where(np.isin(SENSORS, GOAL), drawn.goal, np.nan))
    highest = np.where(np.array(SENSORS) == LIMITED, drawn.ceiling[:, None], np.inf)
    sensor_limits = in_z(np.stack([np.full_like(highest, -np.inf), highest]))
    action_limits = to_z(action_range(normalizer.actions, {}), normalizer.actions)
    horizons = max(sum(horizon <= LOOKAHEAD for horizon in spec.horizons), 1)
    held = durations(model, horizons)[:, 0].cpu().numpy()

    state, readings, commands = drawn.state, drawn.readings, drawn.commands
    candidates = latency = 0.0
    for _ in range(SOLVES):
        if interface == HOLD_STILL:
            ahead = commands[:, -1:].repeat(held.sum(), 1)
        else:
            past = to_z(commands[:, -spec.context :], normalizer.actions)
            parts = in_z(readings[:, -spec.context :]), past, goal, action_limits, sensor_limits
            values, past_actions, wanted, allowed, safe = (tensor(part, model) for part in parts)
            problem = Problem(values, past_actions, wanted, allowed, safe, horizons)
            solution = solve(model, problem, interface, sampler)
            ahead = from_z(solution.plans.numpy(), normalizer.actions).repeat(held, 1)
            candidates += solution.candidates / SOLVES
            latency += solution.latency_ms / SOLVES
        state, seen = _run(state, ahead, noise)
        readings, commands = np.hstack([readings, seen]), np.hstack([commands, ahead])

    error = np.sqrt(np.nanmean((in_z(readings[:, -1]) - goal) ** 2, 1))
    power = readings[:, spec.context :, SENSORS.index(LIMITED)]
    return {
        "success": (error <= TOLERANCE).astype(float),
        "final_error": error,
        "limit_violations": (power > drawn.ceiling[:, None]).sum(1),
        "candidate_sequences": np.full(len(error), candidates),
        "planner_latency_ms": np.full(len(error), latency),
    }
