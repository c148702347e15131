"""The task's interpreter, and the variables and files that every one of its calls starts with."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from oneread.errors import InputError
from oneread.platform import fileset

_GUEST = Path(__file__).parents[1] / "guest"
_THREADS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
_DEFAULTS = {
    "PYTHONHASHSEED": "0",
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
    return (prefix and shutil.which(Path(prefix, "bin/python"))) or sys.executable


@cache
def packages(python: str) -> str:
    """An interpreter's version and installed packages, in the form of a requirements file."""
    if python == sys.executable:
        from oneread.runtime.guest.packages import environment

        return environment()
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
    return done.stdout.decode()


def install_guest(library: Path, python: str) -> None:
    """Fill the folder that goes on the task's import path."""
    shutil.copytree(_GUEST, library / "oneread_guest")
    (library / "sitecustomize.py").write_text(_SITECUSTOMIZE)
    if python != sys.executable:
        (library / "oneread").mkdir()
        for name in ("__init__.py", "errors.py", "moved.py", "task.py"):
            shutil.copy(_GUEST.parents[1] / name, library / "oneread")


def variables(library: Path, relay: str, cpus: int | None, home: Path | None) -> dict[str, str]:
    """With `home`, next to nothing is inherited from this process."""
    inherited = {name: value for name, value in os.environ.items() if name not in _OTHER_RUNS}
    if home:
        needed = ("PATH", "LD_LIBRARY_PATH")
        inherited = {k: v for k, v in inherited.items() if k in needed} | {"HOME": str(home)}
    threads = dict.fromkeys(_THREADS, inherited.get("OMP_NUM_THREADS") or "1")
    found = _DEFAULTS | threads | inherited
    if cpus:
        found |= dict.fromkeys(_THREADS, str(cpus))
    # The working folder, with its unhashed code, stays off the import path.
    paths = [path for path in inherited.get("PYTHONPATH", "").split(os.pathsep) if path]
    found["PYTHONPATH"] = os.pathsep.join([str(library), *paths])
    found["MLFLOW_TRACKING_URI"] = found["ONEREAD_RELAY"] = relay
    direct = inherited.get("no_proxy") or inherited.get("NO_PROXY")
    found["no_proxy"] = f"{direct},127.0.0.1" if direct else "127.0.0.1"
    return found
