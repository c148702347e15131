"""Reading and writing a custodian's cards and answers."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from oneread.errors import InputError
from oneread.platform import disk
from oneread.platform.values import Value
from oneread.protocol.exchange import Answer, Card

MOST_JSON_BYTES = 20 * 10**6
_WRITTEN_BY = {
    Card: ("a custodian's card", "oneread seal NAME FILES --card FILE"),
    Answer: ("a custodian's answer", "oneread answer REQUEST --out FILE"),
}

V = TypeVar("V", bound=Value)


def read(kind: type[V], path: Path) -> V:
    """A card or an answer."""
    what, command = _WRITTEN_BY[kind]
    try:
        with path.open("rb") as file:
            return parse(kind, file.read(MOST_JSON_BYTES))
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise InputError(
            f"{path} cannot be read as {what}: {cause}.\nUse the file that `{command}` wrote, "
            "unchanged."
        ) from None


def parse(kind: type[V], content: bytes) -> V:
    """Raises ValueError, with a cause that quotes little of the content."""
    try:
        return kind.model_validate(json.loads(content))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise ValueError(f"at {where!r:.80}, {first['msg'].lower()}") from None
    except (ValueError, RecursionError):
        raise ValueError("it is not JSON") from None


def write(value: Card | Answer, path: Path) -> None:
    disk.write_atomically(path, f"{value.model_dump_json(indent=2)}\n")


def require_replaceable(path: Path, kind: type[Card | Answer]) -> None:
    """A slip of the hand must not cost a file of the target, or the request."""
    if path.exists():
        try:
            read(kind, path)
        except InputError:
            raise InputError(
                f"{path} exists, and is another kind of file. Name a new one."
            ) from None
    try:
        disk.write_atomically(probe := path.with_name(f".{path.name}.tmp"), "")
        probe.unlink()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Name another file.") from None
