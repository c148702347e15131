"""What a task's Python processes tell oneread about themselves, as lines in the attempt's file."""

from __future__ import annotations

import os
import sys

FILE = "ONEREAD_REPORT"
"""The variable that names the file."""

_before_the_call: list[bytes] = []


def add(kind: str, content: object = None) -> None:
    """`content` is plain data. It is written by `ascii`, as importing `json` takes a while."""
    line = f"{(kind, content)!a}\n".encode()
    if FILE in os.environ:
        _append(line)
    else:
        _before_the_call.append(line)


def add_modules(at_start: set[str]) -> None:
    """What `.pth` files import as Python starts is no need of the task's."""
    if FILE in os.environ:
        names = {name.partition(".")[0] for name in list(sys.modules) if name not in at_start}
        add("modules", sorted(names.difference(getattr(sys, "stdlib_module_names", ()))))


def start_call() -> None:
    """A call inherits what its parent has imported, and so what the parent had to report."""
    if _before_the_call:
        _append(b"".join(_before_the_call))


def _append(lines: bytes) -> None:
    file = os.open(os.environ[FILE], os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    try:
        os.write(file, lines)
    finally:
        os.close(file)


def describe(error: BaseException, snapshot: str) -> dict[str, object]:
    """The fields of `oneread.runtime.crash.Raised`."""
    import subprocess
    import traceback

    frames = error.__traceback__
    while frames and not frames.tb_frame.f_code.co_filename.startswith(snapshot):
        frames = frames.tb_next
    # From the task's first frame on, with the paths that its author knows.
    text = "".join(traceback.format_exception(type(error), error, frames))
    places = [
        f'File "{f.filename}", line {f.lineno}, in {f.name}' for f in traceback.extract_tb(frames)
    ]
    named: list[object] = [getattr(error, "filename", None)] if isinstance(error, OSError) else []
    if isinstance(error, subprocess.CalledProcessError):
        named = list(error.cmd if isinstance(error.cmd, (list, tuple)) else str(error.cmd).split())
    try:
        message = str(error)
    except Exception:
        message = ""
    code = error.errno if isinstance(error, OSError) else None
    return {
        "type": type(error).__name__,
        "message": message[:20_000],
        "traceback": text.replace(snapshot + os.sep, "").rstrip()[-20_000:],
        "frames": [place.replace(snapshot + os.sep, "") for place in places[-20:]],
        "errno": int(code) if isinstance(code, int) else None,
        "paths": [os.fsdecode(p) for p in named[:100] if isinstance(p, (str, bytes, os.PathLike))],
        "missing_module": error.name if isinstance(error, ModuleNotFoundError) else None,
    }
