import json
from collections import Counter
from dataclasses import replace

import pandas as pd
import pytest
from safetensors.numpy import load_file

from oneread import training
from oneread.task import InputError, Planning, Refused
from oneread.training.model.jepa import Jepa
from tests.training import logs


@pytest.fixture(scope="module")
def request_(source, trained):
    folder, config, _ = trained
    state, goal = source["files"][0], {"current": 7.0}
    return Planning(model=folder, config=config, data=logs.DATA, state=state, goal=goal)


@pytest.fixture(scope="module")
def simulation(world):
    folder, config, source = world
    return Planning(model=folder, config=config, data=source["data"], episodes=8)


@pytest.fixture
def calls(monkeypatch):
    """The rows that each part of the model is given."""
    counts = Counter()

    def count(name):
        real = getattr(Jepa, name)

        def counted(model, *arguments):
            counts[name] += len(arguments[-1])
            return real(model, *arguments)

        monkeypatch.setattr(Jepa, name, counted)

    count("encode"), count("predict"), count("recover_actions")
    return counts


@pytest.mark.parametrize(
    ("interface", "sequences", "costs", "head"),
    [("direct", 0, 0, 1), ("guarded", 384, 3, 1), ("cem", 9000, 30, 0)],
)
def test_each_interface_spends_exactly_its_budget(
    request_, simulation, calls, interface, sequences, costs, head
):
    result = training.plan(replace(request_, interface=interface))
    assert (result["candidate_sequences"], result["cost_calls"]) == (sequences, costs)
    assert calls["predict"] == sequences + 1  # the forecast that is shown with the plan

    calls.clear()
    rows = training.episodes(replace(simulation, interface=interface, episodes=2))
    assert calls == Counter(encode=4, predict=4 * sequences, recover_actions=4 * head)
    assert [row["candidate_sequences"] for row in rows] == [sequences] * 2 + [0] * 2


def test_a_plan_is_in_physical_units_and_repeats(request_):
    result, again = (training.plan(replace(request_, interface="cem")) for _ in range(2))
    assert json.loads(json.dumps(result))["actions"] == again["actions"]
    # current = 5 + 0.03 feed
    assert [row["value"] for row in result["actions"]] == pytest.approx([67] * 3, abs=25)
    assert [row["mean"] for row in result["predicted"]] == pytest.approx([7] * 3, abs=0.2)
    assert [(a["from_step"], a["to_step"]) for a in result["actions"]] == [(1, 1), (2, 2), (3, 4)]


@pytest.mark.parametrize("interface", ["direct", "guarded", "cem"])
def test_action_limits_bind(request_, interface):
    result = training.plan(replace(request_, interface=interface, limits={"feed": (-90, -80.1)}))
    assert all(-90 <= row["value"] <= -80.1 for row in result["actions"])


def test_a_sensor_limit_outranks_the_goal_and_an_impossible_one_is_reported(request_):
    def torque(limit):
        result = training.plan(replace(request_, interface="cem", limits={"torque": limit}))
        return result["limits_hold"], [r["mean"] for r in result["predicted"][3:]]

    (_, free), (holds, bound) = torque((-1e9, 1e9)), torque((-1e9, 400))
    assert holds and max(bound) <= 400 < max(free)
    assert not torque((1e5, 1e6))[0]


@pytest.mark.parametrize("config", [{}, {"action_weight": 0.05, "head": "scratch"}])
def test_without_a_trained_head_only_cem_is_allowed(source, request_, tmp_path, config):
    logs.train(source, tmp_path / "model", logs.QUICK | config)
    headless = replace(request_, model=tmp_path / "model", config=config)
    for interface in ("direct", "guarded"):
        with pytest.raises(Refused, match="needs the action-recovery head"):
            training.plan(replace(headless, interface=interface))
    assert [training.plan(own)["interface"] for own in (headless, request_)] == ["cem", "guarded"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"goal": {}}, "needs a log of the present and a goal"),
        ({"goal": {"curent": 1}}, "Did you mean 'current'"),
        ({"goal": {"current": float("nan")}}, "finite"),
        ({"limits": {"fed": (0, 1)}}, "Did you mean 'feed'"),
        ({"limits": {"feed": (1, 0)}}, "low, then high"),
        ({"limits": {"feed": (500, 600)}}, "outside its range in training"),
        ({"limits": {"current": (0, 1)}}, "outside its own limits"),
        ({"interface": "mpc"}, "no interface 'mpc'"),
    ],
)
def test_a_bad_request_is_named(request_, changes, message):
    with pytest.raises(InputError, match=message):
        training.plan(replace(request_, **changes))


def test_episodes_need_the_simulator_and_plans_a_world_model(request_, simulation):
    for data in ({**logs.DATA, "simulated": True}, {**simulation.data, "simulated": False}):
        with pytest.raises(Refused, match="not the simulator's"):
            training.episodes(replace(simulation, data=data))
    with pytest.raises(Refused, match="world model, not ridge"):
        training.plan(replace(request_, config={"model": "ridge"}))


def test_closed_loop_control_beats_holding_still_and_follows_its_seed(simulation):
    def play(**changes):
        rows = training.episodes(replace(simulation, **changes))
        return pd.DataFrame(rows).drop(columns="planner_latency_ms").set_index("interface")

    table = play()
    error = table.groupby("interface", sort=False)["final_error"].mean()
    assert error.index.tolist() == ["direct", "guarded", "cem", "hold-still"]
    assert error["cem"] < 0.4 * error["hold-still"]
    assert error["guarded"] < error["direct"] < error["hold-still"]
    assert table.loc["guarded"].equals(play(interface="guarded").loc["guarded"])
    assert not table.loc["direct"].equals(play(interface="direct", seed=1).loc["direct"])


def test_refitting_the_action_head_changes_nothing_else(source, tmp_path):
    config = {**logs.QUICK, "action_weight": 0.05}
    refitted = logs.train(source, tmp_path / "a", config | {"action_refit_steps": 3})
    assert refitted == logs.train(source, tmp_path / "b", config)
    a, b = (load_file(tmp_path / name / "model.safetensors") for name in "ab")
    assert {name.split(".")[0] for name in a if (a[name] != b[name]).any()} == {"action_head"}
