"""What a task reads besides the source, such as pretrained weights."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from oneread.errors import InputError
from oneread.platform import digests, fileset
from oneread.platform.fileset import FileSet

HUB = "hf://"
_COMMIT_DIGITS = 40
_REVISION = re.compile(r"hf://((?:[\w.-]+/){0,2}[\w.-]+)@([0-9a-f]{7,40})")


@dataclass(frozen=True)
class Input:
    name: str
    pin: str
    """The digest of the files with their names, or `hf://` and the commit."""
    for_task: Path | str
    """The path, or the commit."""
    files: FileSet | None = None

    @property
    def is_pinned(self) -> bool:
        return is_pinned(self.pin)

    def require_unchanged(self, cache: Path | None) -> None:
        if self.files and digests.of_json(self.files.inventory(cache).files) != self.pin:
            raise InputError(
                f"The input `{self.name}` in {self.files.root} is not the declared one.\n"
                "Restore it, or record the change with `oneread amend --reason TEXT`."
            )


def is_pinned(pin: str) -> bool:
    """Whether a recorded pin can stand for only one thing. A short hash could be a tag's name."""
    return not pin.startswith(HUB) or len(pin.removeprefix(HUB)) == _COMMIT_DIGITS


def on_hub(text: str) -> Input | None:
    """The input that `hf://ORG/MODEL@REVISION` names, if the revision could be a commit's hash."""
    match = _REVISION.fullmatch(text)
    return Input(match[1], HUB + match[2], match[2]) if match else None


def find(written: Sequence[str], folder: Path, cache: Path | None) -> list[Input]:
    found = [_remote(text) if "://" in text else _hashed(text, folder, cache) for text in written]
    names = [given.name for given in found]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two `inputs:` are named `{repeated[0]}`. Rename one, or list it once.")
    return found


def _remote(text: str) -> Input:
    if (given := on_hub(text)) is None:
        raise InputError(
            f"The input `{text}` is not pinned: a branch or a tag can move.\n"
            "Write hf://ORG/MODEL@COMMIT with the commit's full hash, or list a downloaded folder."
        )
    return given


def _hashed(text: str, folder: Path, cache: Path | None) -> Input:
    """Named by the last part of its path, so that moving it is no edit."""
    files = fileset.find([text], folder, "inputs")
    literal = Path(fileset.expand(text, folder, "inputs"))
    path = literal if literal.exists() else files.root
    return Input(literal.name, digests.of_json(files.inventory(cache).files), path, files)
