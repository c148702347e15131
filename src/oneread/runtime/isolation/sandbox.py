"""Starting a command in namespaces of its own, and holding it to its limits from outside."""

import contextlib
import json
import os
import selectors
import shutil
import site
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from oneread.errors import InputError
from oneread.runtime.isolation import hiding

_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/sys/devices/system/cpu"),
    *("/etc/ld.so.cache", "/etc/alternatives", "/etc/localtime", "/etc/fonts"),
    *("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"),
)
_STREAMS = {"/dev/fd": "/proc/self/fd"} | {
    f"/dev/{name}": f"/proc/self/fd/{n}" for n, name in enumerate(["stdin", "stdout", "stderr"])
}
_NAMESPACES = (
    *("setpriv", "--pdeathsig", "KILL", "unshare", "--user", "--map-root-user", "--mount"),
    *("--net", "--pid", "--ipc", "--uts", "--fork", "--kill-child"),
)
_ITS_FOLDERS = (
    "import json, sys; print(json.dumps([sys.prefix, sys.base_prefix] + "
    "[p for p in sys.path if p.endswith(('site-packages', 'dist-packages'))]))"
)
_TICK_SECONDS = 0.05
_MOST_OUTPUT = 1 << 20


@dataclass(frozen=True)
class Limits:
    seconds: float = 3600
    memory: int = 8 * 10**9
    """In bytes, for all processes together. The files that they write may take half as much."""
    processes: int = 256
    """With their threads."""

    def __post_init__(self) -> None:
        if not (self.seconds > 0 and self.memory > 0 and self.processes > 0):
            raise InputError("`--timeout`, `--memory` and `--processes` take numbers above 0.")


@dataclass(frozen=True)
class Ended:
    code: int
    stdout: bytes
    stderr: bytes
    """Like `stdout`, its last megabyte."""
    exceeded: str | None
    """The limit for which it was ended."""


class Sandbox:
    """Shows the system's programs, oneread, its interpreter and `python`, all read-only."""

    def __init__(self, limits: Limits, python: str | None = None) -> None:
        self.limits = limits
        self._pythons = list(dict.fromkeys([sys.executable, python or sys.executable]))
        folders = [Path(__file__).parents[2], *(f for p in self._pythons for f in _folders_of(p))]
        self.interpreter_folders = _outermost([*folders, *(f.resolve() for f in folders)])
        self._shown = _outermost([*map(Path, _SYSTEM), *self.interpreter_folders])

    def folder_showing(self, path: Path) -> Path | None:
        """The folder through which the code would see `path`, if there is one."""
        return next((f for f in self._shown if path.resolve().is_relative_to(f.resolve())), None)

    def why_not(self) -> str | None:
        """What keeps this machine from confining code, found by trying."""
        if sys.platform != "linux":
            return "it needs the namespaces of Linux"
        if hiding.methods()[0] != "namespace":
            return "ONEREAD_ISOLATION turns namespaces off"
        if missing := [name for name in ("setpriv", "unshare") if not shutil.which(name)]:
            return f"`{missing[0]}`, of util-linux, is not installed"
        ended = self._run(["true"], [], Limits(seconds=60))
        return (
            (ended.stderr.decode(errors="replace").strip() or "it failed") if ended.code else None
        )

    def run(self, command: Sequence[str], given: Sequence[Path]) -> Ended:
        """`given` are shown too. What the command writes is in memory, and gone when it ends."""
        return self._run(command, given, self.limits)

    def _run(self, command: Sequence[str], given: Sequence[Path], limits: Limits) -> Ended:
        shown = _outermost([*self._shown, *given])
        links = {
            str(step): str(Path(python).resolve())
            for python in self._pythons
            for step in _links_from(Path(python))
            if not any(step.is_relative_to(folder) for folder in shown)
        }
        with tempfile.TemporaryDirectory() as folder:
            plan = {
                "root": folder,
                "shown": [str(path) for path in shown],
                "links": links | _STREAMS,
                "room": limits.memory // 2,
                # The kernel's limits are wider, so that `_exceeded` comes first and says which.
                "memory": 2 * limits.memory + 10**9,
                "processes": 2 * limits.processes,
            }
            (file := Path(folder, "plan.json")).write_text(json.dumps(plan))
            enter = [sys.executable, "-I", "-S", str(Path(__file__).with_name("new_root.py"))]
            with subprocess.Popen(
                [*_NAMESPACES, *enter, str(file), *command],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=_variables(),
                start_new_session=True,  # without the terminal, into which it could type
            ) as process:
                try:
                    return _watch(process, limits)
                finally:
                    process.kill()


def _variables() -> dict[str, str]:
    found = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
    found |= {"HOME": "/tmp", "LANG": "C.UTF-8", "PYTHONUSERBASE": site.getuserbase()}
    return found | {"ONEREAD_ISOLATION": "python", "OMP_NUM_THREADS": "1"}


def _folders_of(python: str) -> list[Path]:
    """Without the projects that are installed as editable, which may hold anything."""
    done = subprocess.run([python, "-E", "-c", _ITS_FOLDERS], capture_output=True, cwd="/")
    if done.returncode:
        raise InputError(f"{python} does not start. Name another interpreter with `--python`.")
    return [Path(folder) for folder in json.loads(done.stdout.splitlines()[-1])]


def _outermost(paths: Sequence[Path]) -> list[Path]:
    present = {path for path in paths if path.exists()}
    return sorted(path for path in present if present.isdisjoint(path.parents))


def _links_from(path: Path) -> Iterator[Path]:
    while path.is_symlink():
        yield path
        path = Path(os.path.normpath(path.parent / path.readlink()))


def _watch(process: subprocess.Popen[bytes], limits: Limits) -> Ended:
    assert process.stdout and process.stderr
    started, looked, exceeded = time.monotonic(), 0.0, None
    output = {process.stdout.fileno(): b"", process.stderr.fileno(): b""}
    with selectors.DefaultSelector() as pipes:
        for descriptor in output:
            pipes.register(descriptor, selectors.EVENT_READ)
        while pipes.get_map() and exceeded is None:
            for key, _ in pipes.select(_TICK_SECONDS):
                if not (chunk := os.read(key.fd, _MOST_OUTPUT)):
                    pipes.unregister(key.fd)
                output[key.fd] = (output[key.fd] + chunk)[-_MOST_OUTPUT:]
            if time.monotonic() - looked > _TICK_SECONDS:
                exceeded = _exceeded(process.pid, time.monotonic() - started, limits)
                looked = time.monotonic()
    if exceeded:
        process.kill()  # the kernel then ends every process of the namespace
    stdout, stderr = output.values()
    return Ended(process.wait(), stdout, stderr, exceeded)


def _exceeded(pid: int, seconds: float, limits: Limits) -> str | None:
    if seconds > limits.seconds:
        return f"{limits.seconds:g} s (`--timeout`)"
    threads, resident, members = 0, 0, []
    with contextlib.suppress(psutil.Error):
        members = psutil.Process(pid).children(recursive=True)
    for member in members:
        with contextlib.suppress(psutil.Error):
            threads += member.num_threads()
            resident += member.memory_info().rss
    if threads > limits.processes:
        return f"{limits.processes} processes and threads (`--processes`)"
    # Forks share their pages. Counting each page once is slow, so it waits until it matters.
    if resident > limits.memory and sum(map(_own_share, members)) > limits.memory:
        return f"{limits.memory / 1e9:g} GB of memory (`--memory`)"
    return None


def _own_share(member: psutil.Process) -> int:
    with contextlib.suppress(psutil.Error):
        return int(member.memory_full_info().pss)
    with contextlib.suppress(psutil.Error):  # a process can hide its map, though not its size
        return int(member.memory_info().rss)
    return 0
