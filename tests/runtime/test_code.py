"""The code that runs is the snapshot's, or else it is hashed and named."""

import json
import os
from dataclasses import replace

import pytest

from oneread import Refused
from oneread.platform import digests
from oneread.runtime.environment import interpreter
from oneread.runtime.pool import Pool
from tests.support.lab import bare_python
from tests.support.runner import NO_EVALUATE, setup_of, train, write

pytestmark = pytest.mark.slow

MODULE = "def train(trial):\n    from mine.net import LOSS\n    return {'loss': LOSS}" + NO_EVALUATE
SCRIPT = "from mine.net import LOSS\nprint('loss', LOSS)"
KINDS = {"module": "task.py", "command": {"train": "python script.py"}}
each_kind = pytest.mark.parametrize("kind", KINDS)
# As setuptools writes it for `pip install -e .`, where a path alone would show too much.
FINDER = """
import importlib.util, sys
class Finder:
    def find_spec(self, name, path=None, target=None):
        if name == "mine":
            return importlib.util.spec_from_file_location(name, {file!r})
sys.meta_path.append(Finder())
"""


@pytest.fixture
def project(tmp_path):
    package = {"lib/mine/__init__.py": "", "lib/mine/net.py": "LOSS = 1"}
    return write(tmp_path / "project", package | {"task.py": MODULE, "script.py": SCRIPT})


@pytest.fixture
def python(tmp_path):
    return bare_python(tmp_path / "env")


def site_packages(python):
    return next(python.parents[1].glob("lib/*/site-packages"))


def installed_from(folder, files):
    origin = {"url": folder.as_uri(), "dir_info": {}}
    return {
        "mine-1.dist-info/METADATA": "Name: mine\nVersion: 1\n",
        "mine-1.dist-info/direct_url.json": json.dumps(origin),
        "mine-1.dist-info/RECORD": "".join(f"{name},,\n" for name in files),
    } | files


@each_kind
@pytest.mark.parametrize("way", ["path file", "finder", "link", "PYTHONPATH", "linked path"])
def test_an_edit_or_deletion_never_reaches_a_run_however_the_project_is_found(
    project, python, tmp_path, kind, way
):
    if way == "path file":
        write(site_packages(python), {"mine.pth": str(project / "lib")})
    elif way == "link":
        (site_packages(python) / "mine").symlink_to(project / "lib/mine")
    elif way == "finder":
        finder = FINDER.format(file=str(project / "lib/mine/__init__.py"))
        write(site_packages(python), {"mine.pth": "import finder", "finder.py": finder})
    else:
        (tmp_path / "link").symlink_to(project)
        folder = project if way == "PYTHONPATH" else tmp_path / "link"
        os.environ["PYTHONPATH"] += f"{os.pathsep}{folder / 'lib'}"
    with Pool(setup_of(project, KINDS[kind], python=str(python))) as pool:
        (project / "lib/mine/net.py").write_text("LOSS = 2")
        edited = pool.run(train(0))
        (project / "lib/mine/net.py").unlink()
        assert (edited.metrics, edited.outside) == ({"loss": 1}, {})
        assert pool.run(train(1)).metrics == {"loss": 1}


def test_an_installed_copy_of_the_project_gives_way_to_the_snapshot(project, python):
    (project / "lib").rename(project / "src")
    stale = {"mine/__init__.py": "", "mine/net.py": "LOSS = 0"}
    write(site_packages(python), installed_from(project, stale))
    with Pool(setup_of(project, KINDS["command"], python=str(python))) as pool:
        outcome = pool.run(train())
    assert outcome.metrics == {"loss": 1}
    assert outcome.environment.splitlines()[1:] == ["# mine==1, installed from a folder"]


def test_a_src_folder_is_found_where_nothing_puts_it_on_the_path(project, python):
    (project / "lib").rename(project / "src")
    with Pool(setup_of(project, python=str(python))) as pool:
        assert pool.run(train()).metrics == {"loss": 1}


def test_a_shell_script_that_sets_pythonpath_is_still_watched(project):
    write(project, {"run.sh": f"export PYTHONPATH='{project}/lib'\npython script.py"})
    with Pool(setup_of(project, {"train": "sh run.sh"})) as pool:
        (project / "lib/mine/net.py").write_text("LOSS = 2")
        assert pool.run(train()).metrics == {"loss": 1}


def test_python_that_cannot_be_watched_is_said(project):
    with Pool(setup_of(project, {"train": "python -I -c \"print('loss 1')\""})) as pool:
        assert "cannot see which code it imports" in pool.run(train()).notes[0]


@each_kind
def test_outside_code_is_hashed_and_a_change_is_refused(project, tmp_path, kind):
    lab = (project / "lib").rename(tmp_path / "lab")
    os.environ["PYTHONPATH"] += f"{os.pathsep}{lab}"
    setup, file = setup_of(project, KINDS[kind]), lab / "mine/net.py"
    with Pool(setup) as pool:
        first, second = pool.run(train(0)), pool.run(train(1))
        expected = {
            "mine/__init__.py": digests.NOTHING,
            "mine/net.py": digests.of_bytes("LOSS = 1"),
        }
        assert first.outside == second.outside == expected
        assert first.outside_paths["mine/net.py"] == str(file)
        stamp = file.stat().st_mtime_ns
        file.write_text("LOSS = 2")
        os.utime(file, ns=(stamp, stamp))  # cached bytecode would now pass for current
        with pytest.raises(Refused, match=r"net\.py from outside its snapshot"):
            pool.run(train(2))
    with Pool(replace(setup, outside=expected)) as pool, pytest.raises(Refused, match="changed"):
        pool.run(train())
    with Pool(setup) as pool:
        assert pool.run(train()).metrics == {"loss": 2}


@pytest.mark.parametrize(
    "loading",
    [
        "import runpy; runpy.run_path(FILE)",
        "import importlib.util as u; s = u.spec_from_file_location('m', FILE); "
        "s.loader.exec_module(u.module_from_spec(s))",
        "import subprocess, sys; subprocess.run([sys.executable, FILE])",
        "import subprocess, sys; subprocess.run([sys.executable, FILE], env=dict(A='b'))",
    ],
)
def test_a_file_that_is_run_by_its_path_is_named_or_held_to_the_snapshot(
    project, tmp_path, loading
):
    write(tmp_path, {"other.py": "print('loss 1')"})
    write(
        project,
        {"own.py": "print('loss 1')", "script.py": f"import sys; FILE = sys.argv[1]\n{loading}"},
    )
    own, other = ({"file": str(path)} for path in (project / "own.py", tmp_path / "other.py"))
    with Pool(setup_of(project, {"train": "python script.py {config.file}"})) as pool:
        assert list(pool.run(train(0, other)).outside) == ["other.py"]
        assert pool.run(train(1, own)).outside == {}
        (project / "own.py").write_text("print('loss 0')")
        with pytest.raises(Refused, match="edited since it was declared"):
            pool.run(train(2, own))


def test_packages_in_a_target_folder_are_installed_and_not_outside(project, tmp_path):
    files = {"mine/__init__.py": "", "mine/net.py": "LOSS = 3"}
    folder = write(tmp_path / "packages", installed_from(tmp_path / "elsewhere", files))
    os.environ["PYTHONPATH"] += f"{os.pathsep}{folder}"
    with Pool(setup_of(project, KINDS["command"])) as pool:
        outcome = pool.run(train())
    assert (outcome.metrics, outcome.outside) == ({"loss": 3}, {})


@pytest.mark.parametrize("variable", ["VIRTUAL_ENV", "CONDA_PREFIX"])
def test_a_command_runs_in_the_activated_environment(project, python, variable):
    os.environ.pop("VIRTUAL_ENV", None)
    os.environ[variable] = str(python.parents[1])
    write(site_packages(python), {"only_here.py": "LOSS = 7"})
    write(project, {"script.py": "from only_here import LOSS\nprint('loss', LOSS)"})
    with Pool(setup_of(project, KINDS["command"], python=None)) as pool:
        assert pool.run(train()).metrics == {"loss": 7}


def test_a_later_install_shows_in_a_process_that_lives_on(python):
    assert "late" not in interpreter.packages(str(python))
    write(site_packages(python), {"late-2.dist-info/METADATA": "Name: late\nVersion: 2\n"})
    assert "late==2" in interpreter.packages(str(python))


def test_a_task_inherits_neither_a_hash_seed_nor_its_workers_rank(tmp_path):
    os.environ.update(PYTHONHASHSEED="6640", SLURM_NTASKS="1", SLURM_PROCID="0", SLURM_JOB_ID="7")
    found = interpreter.variables(tmp_path, "relay", None, None)
    assert found["PYTHONHASHSEED"] == "0"
    assert [name for name in found if name.startswith("SLURM")] == ["SLURM_JOB_ID"]
