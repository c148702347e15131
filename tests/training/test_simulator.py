import numpy as np

from oneread import training
from oneread.task import Dataset
from oneread.training import simulator
from tests.training import logs


def test_the_pair_has_the_published_shape_and_says_that_it_is_simulated(simulated):
    folder, data = simulated
    assert [len(data[key]) for key in ("sensors", "shared", "actions")] == [17, 10, 4]
    audit = logs.check(folder / "source", data)
    assert [part["sessions"] for part in audit.facts["splits"].values()] == [42, 11, 9]
    assert audit.report.startswith("The data is simulated.")
    assert audit.warnings == []
    source, target = (
        training.fingerprints(Dataset(**logs.files(folder / side, data), side=side))
        for side in ("source", "target")
    )
    digests = [digest for session in source + target for digest in session]
    assert (len(source), len(target), len(set(digests))) == (62, 7, len(digests))
    assert all(path.name.startswith("simulated") for path in folder.rglob("*.csv"))


def test_a_seed_gives_the_same_files(simulated, tmp_path):
    name = "target/simulated_run_07.csv"
    for seed, same in ((0, True), (1, False)):
        simulator.write(tmp_path, seed)
        assert ((tmp_path / name).read_bytes() == (simulated[0] / name).read_bytes()) == same


def test_machines_step_together_and_answer_their_own_actions():
    rng = np.random.default_rng(0)
    state = simulator.State.at_rest(3, rng)
    actions = np.array([[0, 0, 0, 0], [9000, 2000, 0, 0], [9000, -2000, 0, 0]])
    for _ in range(6):
        state, readings = simulator.SOURCE.step(state, actions, rng)
    idle, forward, backward = readings[:, simulator.SENSORS.index("x_torque")]
    assert backward < -2 < idle < 2 < forward
