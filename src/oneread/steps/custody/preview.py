"""What a custodian is shown before a request runs. Every word from the request is quoted."""

import shlex
import sys
from pathlib import Path

from oneread.platform.commands import Commands
from oneread.platform.snapshot import COMMANDS, MAX_BYTES
from oneread.platform.words import count, some
from oneread.protocol.exchange import RequestManifest
from oneread.registry.api.custodian import RequestStanding
from oneread.runtime.environment import interpreter
from oneread.runtime.isolation.sandbox import Sandbox
from oneread.steps.custody import archive


def of(
    manifest: RequestManifest,
    folder: Path,
    sandbox: Sandbox,
    python: str | None,
    standing: RequestStanding | None,
) -> str:
    question, limits, python = manifest.summary, sandbox.limits, python or sys.executable
    code = [name.removeprefix("code/") for name in manifest.files if name.startswith("code/")]
    size = sum((folder / name).stat().st_size for name in manifest.files)
    lines = [
        f"Request {question.request[:12]}, from the study {manifest.study!r}, for the target "
        f"{manifest.card.name!r}",
        "What will run:",
        f"  {_entry(folder)}, on {count(len(manifest.models), 'model')} ({size / 1e6:,.1f} MB)",
        f"  Its code is {count(len(code), 'file')}: {some((f'{n!r:.60}' for n in code), 8)}",
        f"  With {python}{_other_packages(folder, python)}",
        "  It has no network. It sees the request, the target, the system's programs and "
        + some(sandbox.interpreter_folders, 10),
        f"  It may take {limits.seconds:g} s, {limits.memory / 1e9:g} GB and {limits.processes} "
        "processes",
        "What will leave:",
        f"  At most {count(question.numbers, 'finite number')}, named "
        + some(map(repr, manifest.metrics), 100),
        "  The code chooses them, so they can carry a little of the target: up to "
        f"{8 * question.numbers:,} bytes.",
        "  Also which opening this is, its attempts, any prior reads by number, and your "
        "`--declare` text.",
    ]
    if standing:
        tense = "is" if standing.is_open else "would be"
        lines.append(f"This {tense} opening {standing.opening} of the target.")
    return "\n".join(lines)


def _entry(folder: Path) -> str:
    entry = archive.locked_config(folder)["task"]
    if entry != COMMANDS:
        return f"The function `evaluate` of {entry!r:.100}"
    try:
        commands = Commands.model_validate_json(_start_of(folder / "code" / COMMANDS))
    except ValueError:
        return "A command that cannot be read"
    return f"The command {shlex.join(commands.words('evaluate'))!r:.2000}"


def _other_packages(folder: Path, python: str) -> str:
    theirs = _start_of(folder / archive.REQUIREMENTS).decode(errors="replace").splitlines()
    pins = [line for line in theirs if not line.startswith(("#", "oneread=="))]
    ours = set(interpreter.packages(python).splitlines())
    if not (differing := [pin for pin in pins if pin not in ours]):
        return ""
    return (
        f", which lacks {len(differing):,} of the author's {count(len(pins), 'package')}, or has "
        f"other versions: {some((f'{pin!r:.60}' for pin in differing), 3)}"
    )


def _start_of(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(MAX_BYTES)
