"""The task's interpreter, and the variables and files that every one of its calls starts with."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from oneread.errors import InputError
from oneread.platform import fileset
from oneread.runtime.guest import report

_GUEST = Path(__file__).parents[1] / "guest"
_Installed = tuple[str, dict[str, list[str]]]
_THREADS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
_DEFAULTS = {
    "PYTHONUNBUFFERED": "1",  # so that the output is in the log even after a kill
    "COLUMNS": "200",  # rich and its like wrap at 80 otherwise, which breaks a metric's line
    "MPLBACKEND": "agg",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "604800",  # the relay holds a call while the workspace is away
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",  # `torch.cuda.is_available()` then leaves CUDA alone
}
# What the caller's own use of MLflow leaves in the environment.
_OTHER_RUNS = {
    f"MLFLOW_{name}"
    for name in ("RUN_ID", "EXPERIMENT_ID", "EXPERIMENT_NAME", "TRACKING_URI", "REGISTRY_URI")
}
# What tells Lightning and the like that a launcher has already started their processes.
_RANK = re.compile(
    r"SLURM_(NTASKS.*|NPROCS|PROCID|LOCALID|NODEID|GTIDS|TASKS_PER_NODE|STEP_.*|STEPID)"
    r"|OMPI_COMM_WORLD_.*|PMIX?_(RANK|SIZE)|(LOCAL_|NODE_|GROUP_)?RANK|(LOCAL_)?WORLD_SIZE"
)
_IN_A_CLEAN_RUN = ("PATH", "LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")
_STARTER = """#!/bin/sh
library={library}
case "$PYTHONPATH" in "$library" | "$library":*) ;; *)
  export PYTHONPATH="$library${{PYTHONPATH:+:$PYTHONPATH}}" ;;
esac
exec {python} "$@"
"""
_SITECUSTOMIZE = """import os, sys
if sys.version_info >= (3, 9):
    from oneread_guest import startup
    startup.run(os.path.dirname(__file__))
"""


def find(setting: str, folder: Path, given_as: str = "python:") -> str:
    """The interpreter that `python:` names: by its path, its environment's folder, or on PATH."""
    path = Path(fileset.expand(setting, folder, "python"))
    named = os.path.expandvars(setting)
    found = shutil.which(path / "bin/python" if path.is_dir() else path) or shutil.which(named)
    if found is None:
        raise InputError(
            f"`{given_as}` names {path}, which is no interpreter.\nGive the path that "
            "`python -c 'import sys; print(sys.executable)'` prints in the task's environment."
        )
    python = str(Path(found).absolute())  # not resolved: a link is how a virtual environment works
    packages(python)
    return python


def active() -> str:
    """That of the activated environment, or else oneread's own."""
    prefix = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    return (prefix and shutil.which(str(Path(prefix, "bin/python")))) or sys.executable


def packages(python: str) -> str:
    """An interpreter's version and installed packages, in the form of a requirements file."""
    return _installed(python)[0]


def modules(python: str) -> dict[str, list[str]]:
    """By name, the top-level modules of each package that an interpreter has."""
    return _installed(python)[1]


def _installed(python: str) -> _Installed:
    folders = Path(python).parents[1].glob("lib/python*/*-packages")
    return _packages(python, tuple(folder.stat().st_mtime_ns for folder in folders))


@cache
def _packages(python: str, changed_at: tuple[int, ...]) -> _Installed:
    """A notebook or a Dask worker outlives a `pip install`, which `changed_at` shows."""
    if python == sys.executable:
        from oneread.runtime.guest import packages as own

        return own.environment(), own.modules()
    version = "import sys; sys.exit(sys.version_info < (3, 9) and 'It is older than Python 3.9.')"
    for arguments in (["-c", version], [str(_GUEST / "packages.py")]):
        try:
            done = subprocess.run([python, *arguments], capture_output=True, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            reason = getattr(error, "stderr", b"").decode(errors="replace").strip()[-300:]
            raise InputError(
                f"{python} cannot run a task. {reason or error}\n"
                "Name an interpreter of Python 3.9 or later."
            ) from None
    environment, by_package = json.loads(done.stdout.splitlines()[-1])
    return environment, by_package


def install_guest(library: Path, python: str) -> None:
    """Fill the folder that goes on the task's import path."""
    shutil.copytree(_GUEST, library / "oneread_guest")
    (library / "sitecustomize.py").write_text(_SITECUSTOMIZE)
    if python != sys.executable:
        (library / "oneread").mkdir()
        for name in ("__init__.py", "errors.py", "moved.py", "task.py"):
            shutil.copy(_GUEST.parents[1] / name, library / "oneread")


def write_starters(folder: Path, library: Path, path: str) -> None:
    """A shell script may set PYTHONPATH afresh. With `folder` first on PATH, the Python that it
    then starts still finds `library`, through which oneread sees what is imported."""
    folder.mkdir(exist_ok=True)
    for name in ("python", "python3"):
        if python := shutil.which(name, path=path):
            text = _STARTER.format(library=shlex.quote(str(library)), python=shlex.quote(python))
            (folder / name).write_bytes(os.fsencode(text))
            (folder / name).chmod(0o755)


def places(python: str) -> list[Path]:
    """Where a task's programs and libraries are likely to be."""
    names = ("HOME", "PATH", "PYTHONPATH", "LD_LIBRARY_PATH")
    listed = [path for name in names for path in os.environ.get(name, "").split(os.pathsep)]
    return [Path(path) for path in [python, sys.executable, *sys.path, *listed] if path]


def rank_variables() -> dict[str, str]:
    """They describe the job that oneread or its worker runs in, and not the task."""
    return {name: value for name, value in os.environ.items() if _RANK.fullmatch(name)}


def variables(library: Path, relay: str, cpus: int | None, home: Path | None) -> dict[str, str]:
    """With `home`, next to nothing is inherited from this process."""
    dropped = {*_OTHER_RUNS, *rank_variables(), report.FILE}
    inherited = {name: value for name, value in os.environ.items() if name not in dropped}
    if home:
        inherited = {k: v for k, v in inherited.items() if k in _IN_A_CLEAN_RUN}
        inherited["HOME"] = str(home)
    threads = dict.fromkeys(_THREADS, inherited.get("OMP_NUM_THREADS") or "1")
    found = _DEFAULTS | threads | inherited
    # The order of a set of labels must be the same wherever a model is trained and evaluated.
    found["PYTHONHASHSEED"] = "0"
    if cpus:
        found |= dict.fromkeys(_THREADS, str(cpus))
    # The working folder, with its unhashed code, stays off the import path.
    paths = [path for path in inherited.get("PYTHONPATH", "").split(os.pathsep) if path]
    found["PYTHONPATH"] = os.pathsep.join([str(library), *paths])
    found["MLFLOW_TRACKING_URI"] = found["ONEREAD_RELAY"] = relay
    direct = inherited.get("no_proxy") or inherited.get("NO_PROXY")
    found["no_proxy"] = f"{direct},127.0.0.1" if direct else "127.0.0.1"
    return found
