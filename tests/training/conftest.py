import pytest

from oneread.training import simulator
from tests.training import logs

LEARNS = {"pretrain_steps": 10, "finetune_steps": 60, **logs.CANDIDATES["M03"]}


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """The arguments that name eight small sessions."""
    folder = logs.write(tmp_path_factory.mktemp("source"), [logs.recording(n) for n in range(8)])
    return {**logs.files(folder), "cache": tmp_path_factory.mktemp("cache")}


@pytest.fixture(scope="session")
def trained(source, tmp_path_factory):
    """The folder, config and metrics of a model that has learned `source`."""
    out = tmp_path_factory.mktemp("trained") / "model"
    return out, LEARNS, logs.train(source, out, LEARNS)


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    return folder, simulator.write(folder)


@pytest.fixture(scope="session")
def world(simulated, tmp_path_factory):
    """The folder and config of a model that has learned the simulated source, and what it read."""
    (folder, data), out = simulated, tmp_path_factory.mktemp("world")
    source = {**logs.files(folder / "source", data), "cache": out}
    source["files"] = source["files"][:24]
    config = {**LEARNS, "action_refit_steps": 150}
    logs.train(source, out / "model", config)
    return out / "model", config, source
