"""Building a new Python environment from a result's record of packages."""

import re
import shutil
import subprocess
import sys
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from oneread.errors import InputError, OnereadError
from oneread.platform.words import count, some
from oneread.runtime.environment import interpreter

# Nothing but a name and a version may reach pip, since the lock can be a stranger's.
_PIN = re.compile(r"([A-Za-z0-9][\w.-]*)==[\w.!+-]+", re.ASCII)
_PYTHON = re.compile(r"# Python ((\d+\.\d+)\S*) on (.*)")


@dataclass(frozen=True)
class Built:
    python: str | None
    """None if the lock names no Python, as for a command in another language."""
    summary: str
    differences: list[str]
    """Between the lock and what was built."""


def pins_of(lock: str, without: Collection[str] = ()) -> tuple[list[str], list[str]]:
    """The pins to install, and those left out by `without`. oneread itself is never fetched: a task
    is given `import oneread` in any interpreter."""
    pins, left_out, unwanted = [], [], set(map(_canonical, without))
    for line in filter(None, map(str.strip, lock.splitlines())):
        if line.startswith("#"):
            continue
        if (match := _PIN.fullmatch(line)) is None:
            raise InputError(f"The environment lock has {line!r:.80}, which is not NAME==VERSION.")
        if (name := _canonical(match[1])) in unwanted:
            left_out.append(line)
        elif name != "oneread":
            pins.append(line)
    return pins, left_out


def names_python(lock: str) -> bool:
    return _PYTHON.match(lock) is not None


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def build(lock: str, folder: Path, base: str | None, without: Collection[str]) -> Built:
    """`base` is the interpreter to start from; by default one of the lock's version."""
    locked = _PYTHON.match(lock)
    if locked is None:
        return Built(None, "the lock names no Python and no package, so nothing was installed", [])
    pins, left_out = pins_of(lock, without)
    own = f"{sys.version_info.major}.{sys.version_info.minor}"
    base = base or (None if locked[2] == own else shutil.which(f"python{locked[2]}"))
    python = str(folder / "bin/python")
    _run(
        [base or sys.executable, "-m", "venv", *([] if pins else ["--without-pip"]), str(folder)],
        "No environment could be made. Name an interpreter that has `venv` with `--python`.",
    )
    if pins:
        (listed := folder / "pins.txt").write_text("\n".join(pins))
        _run(
            [python, "-I", "-m", "pip", "install", "--no-deps", "--no-compile", "-r", str(listed)],
            "The environment lock does not install. Leave out a package that the task does not "
            "need with `--without NAME`, or tell pip where it is, as with PIP_EXTRA_INDEX_URL.",
        )
        # `venv` brings these along, and the authors' environment may have had neither.
        if extra := sorted(
            {"pip", "setuptools"} - {_canonical(pin.split("==")[0]) for pin in pins}
        ):
            _run([python, "-I", "-m", "pip", "uninstall", "--yes", *extra], "Run it again.")
    header = interpreter.packages(python).splitlines()[0]
    differences = [f"left out: {some(left_out)}"] if left_out else []
    if header != locked[0]:
        differences.append(f"{header.removeprefix('# ')}, for {locked[0].removeprefix('# ')}")
    summary = f"{count(len(pins), 'package')} installed from the lock into a new environment"
    return Built(python, summary, differences)


def _run(command: list[str], remedy: str) -> None:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        lines = (done.stderr or done.stdout).strip().splitlines() or ["It printed nothing."]
        errors = [line for line in lines if line.startswith("ERROR")] or lines
        raise OnereadError(f"{errors[-1]:.300}\n{remedy}")
