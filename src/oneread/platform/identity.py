"""Who is acting, on which machine, with which software."""

import getpass
import os
import socket
import subprocess
from pathlib import Path

import psutil

from oneread.platform.values import Value


def user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"


def host() -> str:
    return socket.gethostname()


class Process(Value):
    host: str
    pid: int
    started: float
    """Seconds after boot, which tells the process from a later one with the same id."""

    @classmethod
    def current(cls) -> "Process":
        return cls(host=host(), pid=os.getpid(), started=_started(psutil.Process()))

    def is_dead(self) -> bool:
        """True only where that is certain, which is on its own machine."""
        if self.host != host():
            return False
        try:
            process = psutil.Process(self.pid)
            return process.status() == "zombie" or abs(_started(process) - self.started) > 2
        except psutil.NoSuchProcess:
            return True
        except psutil.AccessDenied:
            return False


def _started(process: psutil.Process) -> float:
    return process.create_time() - psutil.boot_time()


class Revision(Value):
    commit: str | None = None
    dirty: bool | None = None

    @classmethod
    def of(cls, folder: Path) -> "Revision":
        """The state of the git checkout around `folder`; empty where there is none."""
        commit = git(folder, "rev-parse", "HEAD")
        if commit is None:
            return cls()
        return cls(commit=commit, dirty=bool(git(folder, "status", "--porcelain", "-uno")))


def git(folder: Path, *arguments: str) -> str | None:
    command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
    try:
        return os.fsdecode(subprocess.run(command, capture_output=True, check=True).stdout).strip()
    except (OSError, subprocess.CalledProcessError):
        return None
