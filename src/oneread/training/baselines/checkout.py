"""An outside git checkout: whether it is what the study declares, and running a command in it."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from oneread.task import InputError, Refused

_FIELD = re.compile(r"\$\{(\w+)\}|\{(\w+)\}")


def fill(text: str, fields: Mapping[str, object]) -> str:
    """With `${VAR}` and each known `{field}` replaced, in one pass, so that values stay text."""

    def value(match: re.Match[str]) -> str:
        variable, field = match.groups()
        if field:
            return str(fields.get(field, match[0]))
        if not os.environ.get(variable):
            raise InputError(f"`{text}` uses {match[0]}, which is not set. Export it.")
        return os.environ[variable]

    return _FIELD.sub(value, text)


@dataclass(frozen=True)
class Checkout:
    path: str
    commit: str

    @property
    def folder(self) -> Path:
        return Path(fill(self.path, {})).expanduser()

    def verify(self) -> None:
        if self._git("rev-parse", "--show-prefix").strip():
            raise InputError(f"{self.path} is inside another repository. Name a checkout's top.")
        head = self._git("rev-parse", "HEAD").strip()
        if not head.startswith(self.commit):
            raise Refused(
                f"{self.path} is at {head[:12]}, and the study declares {self.commit}, so its "
                f"results would not be official. Run `git checkout {self.commit}` there."
            )
        changes = self._git("status", "--porcelain", "--untracked-files=all").splitlines()
        # git does not report edits to a file that it has been told to skip or assume unchanged.
        changes += [line for line in self._git("ls-files", "-v").splitlines() if line[0] != "H"]
        if changes:
            raise Refused(
                f"{self.path} is not clean ({changes[0][2:].strip()}), so its results would not be "
                "official. Undo the changes, and keep your adapter outside the checkout."
            )

    def run(self, command: Sequence[str], folder: Path, *, secret: bool) -> None:
        """In a copy of the tracked files under `folder`, so that what it writes goes with that."""
        self.verify()
        source, copy, temporary = self.folder, folder / "checkout", folder / "tmp"
        copy.mkdir()
        temporary.mkdir()
        for name in self._git("ls-files", "-z", "--recurse-submodules").split("\0")[:-1]:
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source / name, copy / name, follow_symlinks=False)
        try:
            done = subprocess.run(
                command,
                cwd=copy,
                env={**os.environ, "TMPDIR": str(temporary), "PWD": str(copy)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
        except OSError as error:
            raise InputError(
                f"Cannot start {command[0]!r}: {error.strerror}. Check the first item of `command`."
            ) from None
        if done.returncode:
            output = done.stdout.decode(errors="replace")[-2000:].strip()
            withheld = "Its output is withheld, since it may quote the target."
            raise InputError(
                f"The command of {self.path} ended with status {done.returncode}. Mend `command` "
                f"or its environment.\n{withheld if secret else output}"
            )

    def _git(self, *arguments: str) -> str:
        # A git hook that calls oneread would otherwise point these commands at its own repository.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("GIT_")}
        command = ["git", "--no-optional-locks", "-C", str(self.folder), *arguments]
        try:
            done = subprocess.run(command, env=environment, capture_output=True)
        except FileNotFoundError:
            raise InputError("`model: official` needs git. Install it.") from None
        if done.returncode:
            raise InputError(
                f"{self.path} is not a usable git checkout: {os.fsdecode(done.stderr).strip()}\n"
                "Clone the repository there, or correct `checkout`."
            )
        return os.fsdecode(done.stdout)
