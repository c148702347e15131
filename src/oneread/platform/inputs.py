"""What a task reads besides the source, such as pretrained weights."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from oneread.errors import InputError
from oneread.platform import digests, fileset
from oneread.platform.fileset import FileSet

HUB = "hf://"
_REVISION = re.compile(r"hf://((?:[\w.-]+/){0,2}[\w.-]+)@([0-9a-f]{7,40})")


@dataclass(frozen=True)
class Input:
    name: str
    pin: str
    """The digest of the files with their names, or `hf://` and the commit."""
    for_task: Path | str
    """The path, or the commit."""
    files: FileSet | None = None

    def require_unchanged(self, cache: Path | None) -> None:
        if self.files and digests.of_json(self.files.inventory(cache).files) != self.pin:
            raise InputError(
                f"The input `{self.name}` in {self.files.root} is not the declared one.\n"
                "Restore it, or record the change with `oneread amend --reason TEXT`."
            )


def find(written: Sequence[str], folder: Path, cache: Path | None) -> list[Input]:
    found = [_pinned(text) if "://" in text else _hashed(text, folder, cache) for text in written]
    names = [given.name for given in found]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two `inputs:` are named `{repeated[0]}`. Rename one, or list it once.")
    return found


def _pinned(text: str) -> Input:
    if (match := _REVISION.fullmatch(text)) is None:
        raise InputError(
            f"The input `{text}` is not pinned: a branch or a tag can move.\n"
            "Write hf://ORG/MODEL@COMMIT with the commit's hash, or list a downloaded folder."
        )
    return Input(match[1], HUB + match[2], match[2])


def _hashed(text: str, folder: Path, cache: Path | None) -> Input:
    """Named by the last part of its path, so that moving it is no edit."""
    files = fileset.find([text], folder, "inputs")
    literal = Path(fileset.expand(text, folder, "inputs"))
    path = literal if literal.exists() else files.root
    return Input(literal.name, digests.of_json(files.inventory(cache).files), path, files)
