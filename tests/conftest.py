import os
import runpy
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings

from oneread.registry.storage import Storage
from tests.support.lab import Lab, find_program
from tests.support.services import Server, Stack

OFFLINE = Path(__file__).parent / "support/offline"
runpy.run_path(str(OFFLINE / "sitecustomize.py"))
os.environ["PYTHONPATH"] = str(OFFLINE)
for _name in [name for name in os.environ if name.startswith(("MLFLOW_TRACKING", "ONEREAD_WORK"))]:
    del os.environ[_name]
os.environ.update(
    MLFLOW_DISABLE_TELEMETRY="true",
    MLFLOW_HTTP_REQUEST_MAX_RETRIES="0",
    MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR="false",
)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# `lab`, `backend` and `server` all start from `empty_workspace`.
SLOW_FIXTURES = {"empty_workspace", "stack", "trained"}
AWKWARD_NAME = "my [stüdy] 50%"


def pytest_itemcollected(item):
    if SLOW_FIXTURES.intersection(item.fixturenames):
        item.add_marker("slow")


@pytest.fixture(autouse=True)
def _own_environment():
    before = dict(os.environ)
    yield
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture(scope="session")
def _each_plot_drawn_once():
    """Most studies of the tests have the same rounds, and a plot is a fifth of a study's time."""
    from oneread.reporting.render import plots

    draw, drawn = plots.png, {}

    def remembering(chart):
        if (key := repr(chart)) not in drawn:
            drawn[key] = draw(chart)
        return drawn[key]

    with mock.patch.object(plots, "png", remembering):
        yield


@pytest.fixture(scope="session")
def empty_workspace(tmp_path_factory, _each_plot_drawn_once):
    folder = tmp_path_factory.mktemp("empty") / "workspace"
    Storage(folder).close()
    return folder


@pytest.fixture
def lab(tmp_path, empty_workspace):
    """A scripted study on its own embedded workspace. The folder's name is an awkward one."""
    made = Lab(tmp_path / AWKWARD_NAME)
    shutil.copytree(empty_workspace, made.folder / ".oneread")
    return made


@pytest.fixture(scope="session")
def _stages(tmp_path_factory, empty_workspace):
    """The study of `lab` after each step of the protocol, run once for all tests."""
    folder = tmp_path_factory.mktemp("stages")
    made, copies = Lab(folder / "study"), {}
    shutil.copytree(empty_workspace, made.folder / ".oneread")
    with mock.patch.dict(os.environ):
        for step in ("search", "lock", "evaluate"):
            getattr(made.study, step)()
            copies[step] = made.copy(folder / step)
    return copies


@pytest.fixture
def searched(_stages, tmp_path):
    return _stages["search"].copy(tmp_path / AWKWARD_NAME)


@pytest.fixture
def locked(_stages, tmp_path):
    return _stages["lock"].copy(tmp_path / AWKWARD_NAME)


@pytest.fixture
def evaluated(_stages, tmp_path):
    return _stages["evaluate"].copy(tmp_path / AWKWARD_NAME)


@pytest.fixture(scope="session")
def server(tmp_path_factory, empty_workspace):
    folder = tmp_path_factory.mktemp("served") / "workspace"
    shutil.copytree(empty_workspace, folder)
    with Server(folder) as running:
        yield running


@pytest.fixture(scope="session")
def stack():
    with Stack() as running:
        yield running


@dataclass
class Backend:
    kind: str
    workspace: object
    storage: Storage
    """The server's own access, for tests that play the owner of the disk."""
    folder: Path

    def lab(self, **settings):
        number = len(list(self.folder.glob("study*")))
        return Lab(self.folder / f"study{number}", self.workspace, **settings)

    def flip(self, location, name):
        """Change one byte of a stored file."""
        content = bytearray(self.storage.files.read(location, name))
        content[-1] ^= 1
        self.storage.files.write(location, {name: bytes(content)})


@pytest.fixture(params=["embedded", "stack" if find_program("weed", "version") else "served"])
def backend(request, tmp_path, empty_workspace):
    """SQLite and files called directly, and PostgreSQL and S3 over HTTP. A server on SQLite mixes
    the two; it stands in where the stack cannot run, and tests marked `everywhere` get it too."""
    if request.param == "embedded":
        workspace = shutil.copytree(empty_workspace, tmp_path / "work space")
        storage = Storage(workspace)
    elif request.param == "served":
        running = request.getfixturevalue("server")
        workspace, storage = running.url, Storage(running.folder)
    else:
        running = request.getfixturevalue("stack")
        own = running.environment
        os.environ.update({k: v for k, v in own.items() if k.startswith(("AWS_", "MLFLOW_S3"))})
        os.environ["MLFLOW_TRACKING_USERNAME"] = "admin"
        os.environ["MLFLOW_TRACKING_PASSWORD"] = own["ONEREAD_ADMIN_PASSWORD"]
        workspace = running.url
        storage = Storage(running.folder, own["ONEREAD_DATABASE"], own["ONEREAD_ARTIFACTS"])
    yield Backend(request.param, workspace, storage, tmp_path)
    storage.close()


@pytest.fixture
def public_folder():
    """Not below TMPDIR, which may be in /dev/shm: Landlock closes the folders above a target to
    new files, and a task needs that one for shared memory."""
    folder = Path(tempfile.mkdtemp(dir="/tmp"))
    yield folder
    shutil.rmtree(folder)
