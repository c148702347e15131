"""`new_root.py PLAN.json COMMAND…` replaces the file system, drops all rights, and runs a command.

It is the first process of new user, mount, network and process namespaces. `mount` itself cannot
make a folder read-only together with the mounts inside it, so the kernel is called directly.
"""

import ctypes
import fcntl
import json
import os
import resource
import socket
import struct
import sys
from pathlib import Path
from typing import Any

_libc = ctypes.CDLL(None, use_errno=True)
_READ_ONLY, _NO_SETUID, _NO_DEVICES, _NO_EXEC, _BIND, _RECURSIVE = 1, 2, 4, 8, 4096, 16384
_MOUNT_SETATTR, _AT_FDCWD, _AT_RECURSIVE = 442, -100, 0x8000  # from Linux 5.12
_DETACH, _SIOCSIFFLAGS, _UP = 2, 0x8914, 1
_NO_RIGHTS = (
    *("setpriv", "--no-new-privs", "--bounding-set=-all", "--inh-caps=-all"),
    *("--ambient-caps=-all", "--securebits=+noroot,+noroot_locked", "--"),
)
_OWN_FILES = {
    "etc/passwd": "oneread:x:0:0::/tmp:/bin/sh\n",
    "etc/group": "oneread:x:0:\n",
    "etc/hosts": "127.0.0.1 localhost\n",
}


def _call(name: str, *arguments: object) -> None:
    given = [os.fsencode(a) if isinstance(a, str | Path) else a for a in arguments]
    if getattr(_libc, name)(*given) != 0:
        sys.exit(f"{name} {arguments[:3]}: {os.strerror(ctypes.get_errno())}")


def _show(path: Path, at: Path) -> None:
    at.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir():
        at.mkdir(exist_ok=True)
    else:
        at.touch()
    _call("mount", path, at, None, _BIND | _RECURSIVE, None)
    attributes = struct.pack("4Q", _READ_ONLY | _NO_SETUID, 0, 0, 0)
    _call("syscall", _MOUNT_SETATTR, _AT_FDCWD, at, _AT_RECURSIVE, attributes, len(attributes))


def build(plan: dict[str, Any]) -> None:
    root = Path(plan["root"])
    room = f"size={plan['room']},nr_inodes=1m,mode=755"
    _call("mount", "tmpfs", root, "tmpfs", _NO_SETUID | _NO_DEVICES, room)
    for name in ("tmp", "dev/shm", "proc", "etc"):
        (root / name).mkdir(parents=True)
    for name, text in _OWN_FILES.items():
        (root / name).write_text(text)
    for path in plan["shown"]:
        _show(Path(path), root / path.lstrip("/"))
    for path, leads_to in plan["links"].items():
        (link := root / path.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(leads_to)
    # For this namespace alone. In a further one the code would have rights again.
    Path("/proc/sys/user/max_user_namespaces").write_text("0")
    # Read-only, since a custodian who is root could otherwise have the kernel's settings changed.
    flags = _READ_ONLY | _NO_SETUID | _NO_DEVICES | _NO_EXEC
    _call("mount", "proc", root / "proc", "proc", flags, None)
    os.chdir(root)
    _call("pivot_root", ".", ".")
    _call("umount2", ".", _DETACH)
    os.chdir("/tmp")


def start_loopback() -> None:
    """The namespace's own, on which a script's MLflow reaches the relay."""
    socket.sethostname("localhost")
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _UP))


def _lower(kind: int, limit: int) -> None:
    hard = resource.getrlimit(kind)[1]
    limit = limit if hard == resource.RLIM_INFINITY else min(limit, hard)
    resource.setrlimit(kind, (limit, limit))


if __name__ == "__main__":
    given_plan = json.loads(Path(sys.argv[1]).read_bytes())
    build(given_plan)
    start_loopback()
    _lower(resource.RLIMIT_DATA, given_plan["memory"])
    _lower(resource.RLIMIT_NPROC, given_plan["processes"])
    _lower(resource.RLIMIT_CORE, 0)
    os.execvp(_NO_RIGHTS[0], [*_NO_RIGHTS, *sys.argv[2:]])
