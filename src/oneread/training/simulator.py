"""A simulated pair of milling machines, for the demo and for tests. No figure from it is real.

Commands drive lagged axes and a spindle; a cutting load that the commands do not reveal adds to
the torques; motors warm slowly. The target has other gains and offsets, and ten of the sensors.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .arrays import Floats

SHARED = (
    *("spindle_current", "spindle_torque", "spindle_power", "x_current", "x_torque"),
    *("y_current", "y_torque", "z_current", "z_torque", "z_power"),
)
SENSORS = (
    *SHARED,
    *("spindle_motor_temp", "x_motor_temp", "y_motor_temp", "z_motor_temp"),
    *("spindle_dc_voltage", "spindle_mod_depth", "ambient_temp"),
)
ACTIONS = ("a_spindle_speed", "a_feed_x", "a_feed_y", "a_feed_z")
ACTION_LOW = np.array([0.0, -3000.0, -3000.0, -1500.0])
ACTION_HIGH = np.array([12000.0, 3000.0, 3000.0, 1500.0])
"""In rpm and mm/min."""

_NOISE = np.array([0.35, 0.2, 0.1, *[0.09, 0.18] * 3, 0.012, *[0.03] * 4, 0.4, 0.6, 0.02])


@dataclass(frozen=True)
class State:
    """N machines at one moment."""

    speed: Floats
    """(N, 4) of the spindle and the axes, as shares of ACTION_HIGH."""
    load: Floats
    """(N,) how hard the material is being cut."""
    heat: Floats
    """(N, 4) each motor's degrees above the room."""
    room: Floats
    """(N,) °C"""

    @classmethod
    def at_rest(cls, count: int, generator: np.random.Generator) -> "State":
        return cls(
            speed=np.zeros((count, 4)),
            load=generator.uniform(0.5, 1.5, count),
            heat=generator.uniform(2, 16, (count, 1)) + generator.uniform(0, 4, (count, 4)),
            room=generator.normal(22, 2, count),
        )


@dataclass(frozen=True)
class Machine:
    gain: Floats
    offset: Floats
    """Each (17,): how this machine's sensors read."""

    def step(
        self, state: State, actions: Floats, generator: np.random.Generator
    ) -> tuple[State, Floats]:
        """The state and the readings (N, 17) of N machines after a second of actions (N, 4)."""
        count = len(actions)
        push = np.clip(actions, ACTION_LOW, ACTION_HIGH) / ACTION_HIGH - state.speed
        speed = state.speed + push * [0.5, 0.8, 0.8, 0.8]
        load = np.maximum(1 + 0.97 * (state.load - 1) + generator.normal(0, 0.06, count), 0)
        spin, feeds = speed[:, 0], speed[:, 1:]
        cut = load * np.linalg.norm(feeds, axis=1) * np.tanh(6 * spin)

        spindle_torque = 2.5 * spin + 5 * cut + 4 * push[:, 0]
        axis_torque = 0.8 * np.tanh(12 * feeds) + (2.5 + 2 * cut[:, None]) * feeds + push[:, 1:]
        axis_torque[:, 2] += 6  # the Z axis carries the head
        currents = np.column_stack([2 + 1.6 * np.abs(spindle_torque), 0.55 * axis_torque])
        power = 1.25 * spindle_torque * spin
        heat = state.heat + (currents**2 * [0.2, 4, 4, 1] - state.heat) / 900
        room = state.room + generator.normal(0, 0.004, count)
        readings = np.column_stack(
            [
                *(currents[:, 0], spindle_torque, power),
                np.stack([currents[:, 1:], axis_torque], axis=2).reshape(count, 6),
                0.05 * axis_torque[:, 2] * feeds[:, 2],
                room[:, None] + heat,
                *(600 - 1.2 * power, 3 + 80 * spin + 2 * cut, room),
            ]
        )
        readings = readings + generator.normal(0, _NOISE, readings.shape)
        return State(speed, load, heat, room), readings * self.gain + self.offset


SOURCE = Machine(np.ones(len(SENSORS)), np.zeros(len(SENSORS)))
TARGET = Machine(
    gain=np.array([1.15, 0.9, 1.1, 0.85, 1.1, 1.2, 0.9, 1.05, 0.95, 1.15, *[1.0] * 7]),
    offset=np.array([0.6, -0.3, 0.1, 0.1, -0.2, -0.1, 0.25, -0.3, 0.5, 0, *[-8.0] * 4, -20, 2, -8]),
)


def program(steps: int, generator: np.random.Generator) -> Floats:
    """Commands (steps, 4) as a part program gives them: straight moves, pauses and tool changes."""
    commands = np.zeros((steps, 4))
    at, spindle = 0, generator.uniform(0.25, 1)
    while at < steps:
        length = int(generator.integers(5, 26))
        if generator.random() < 0.1:
            spindle = generator.uniform(0.25, 1)
        else:
            feeds = generator.uniform(-1, 1, 3) * (generator.random(3) < [0.7, 0.7, 0.35])
            commands[at : at + length] = np.append(spindle, feeds) * ACTION_HIGH
        at += length
    return commands.round()


def run(machine: Machine, commands: Floats, generator: np.random.Generator) -> Floats:
    """Readings (N, steps, 17) of N machines that start at rest, under commands (N, steps, 4)."""
    state, rows = State.at_rest(len(commands), generator), []
    for actions in commands.swapaxes(0, 1):
        state, readings = machine.step(state, actions, generator)
        rows.append(readings)
    return np.stack(rows, axis=1)


def write(folder: Path, seed: int = 0) -> dict[str, Any]:
    """Write `source/*.csv` and `target/*.csv` under `folder`, and return their `data:` block."""
    generator = np.random.default_rng(seed)
    for side, machine, sensors, unit, lengths in (
        ("source", SOURCE, SENSORS, "session", generator.integers(140, 300, 62)),
        ("target", TARGET, SHARED, "run", generator.integers(300, 500, 7)),
    ):
        commands = np.stack([program(lengths.max(), generator) for _ in lengths])
        readings = run(machine, commands, generator)[:, :, : len(sensors)]
        (folder / side).mkdir(parents=True, exist_ok=True)
        for at, length in enumerate(lengths):
            table = np.column_stack(
                [np.arange(length), commands[at, :length], readings[at, :length]]
            )
            path = folder / side / f"simulated_{unit}_{at + 1:02}.csv"
            header = ",".join(["time", *ACTIONS, *sensors])
            np.savetxt(path, table, "%.6g", ",", header=header, comments="")
    return {
        "simulated": True,
        "sensors": list(SENSORS),
        "shared": list(SHARED),
        "actions": list(ACTIONS),
        "time": "time",
        "rate": 1,
    }
