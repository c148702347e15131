"""The files that `evaluate` wrote. They are on the record for good and may hold anything, so one
that cannot be used costs only itself."""

import csv
import io

from oneread.protocol.events import Evaluated, Frozen, ReadFile

FOLDER = "results/"
MOST_BYTES = 50_000_000
MOST_COLUMNS = 200
_PNG = b"\x89PNG\r\n\x1a\n"


class Unusable(Exception):
    """Its text says why a file cannot be shown, and follows "as"."""


class TooLarge(Unusable):
    """What a `ReadFile` raises, in place of reading more than `MOST_BYTES`."""


def require_small(run: Frozen, size: int) -> None:
    """oneread's own files are read whatever their size."""
    if isinstance(run, Evaluated) and size > MOST_BYTES:
        raise TooLarge(f"it has {size / 1e6:,.0f} MB")


def path(run: Frozen, name: str) -> str:
    """Where a release, or a report that links to it, has the file."""
    return f"{FOLDER}{run.run_id}/{name}"


def rows(run: Frozen, name: str, read: ReadFile) -> list[list[str]]:
    """The header first, and no blank lines."""
    text = read(run, name).decode("utf-8-sig", "replace")
    if "\0" in text:
        raise Unusable("it is not UTF-8 text")
    try:
        found = [line for line in csv.reader(io.StringIO(text, newline="")) if line]
    except csv.Error as error:
        raise Unusable(f"it cannot be read as a table: {error}") from None
    if not found:
        raise Unusable("it is empty")
    if len(found[0]) > MOST_COLUMNS:
        raise Unusable(f"it has {len(found[0]):,} columns")
    return found


def png(run: Frozen, name: str, read: ReadFile) -> bytes:
    content = read(run, name)
    if not content.startswith(_PNG):
        raise Unusable("it is not a PNG image")
    return content
