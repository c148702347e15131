"""An outside git checkout: whether it is what the study declares, and a copy of it to work in."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping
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

    def copy_to(self, copy: Path) -> Path:
        """The tracked files, once verified, so that what a command writes stays out of here."""
        self.verify()
        source = self.folder
        copy.mkdir()
        for name in self._git("ls-files", "-z", "--recurse-submodules").split("\0")[:-1]:
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source / name, copy / name, follow_symlinks=False)
        return copy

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
