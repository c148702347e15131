"""The file being read: how errors name it, and the count of what was dropped or filled."""

import gzip
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import IO, cast

from oneread.task import InputError

NAME_THE_ENCODING = (
    "name its encoding, such as cp1250 or utf-16-le, with `--encoding` or, for a study, with "
    "`encoding` under `data:`."
)


class Tally(StrEnum):
    """What the reader counts. A member's name is its JSON key, and its value its description."""

    rows_read = "rows read"
    ignored_files = "files ignored by name"
    empty_rows = "empty rows skipped"
    text_rows = "title, unit, note and total rows skipped"
    short_rows = "rows that lack their last cells"
    filtered_rows = "rows removed by keep or drop"
    untimed_rows = "rows dropped for having no time"
    unordered_rows = "rows put back in time order"
    duplicate_rows = "rows dropped for repeating a time"
    missing_cells = "empty cells flagged as absent"
    word_cells = "words, infinities and `missing` markers flagged as absent"
    absent_columns = "optional columns that a file lacks"
    averaged_rows = "rows merged into a grid step with others"
    empty_steps = "grid steps without a row, flagged as absent"
    held_actions = "action values held from the step before"
    short_sessions = "sessions dropped as too short"
    short_session_rows = "rows in those sessions"
    blank_sessions = "sessions dropped for having no sensor reading"


def in_words(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{number:,} {Tally[what]}" for what, number in counts.items())


@dataclass(frozen=True)
class Origin:
    path: Path
    name: str
    secret: bool = False
    """True for the target, whose values no error may show."""
    counts: Counter[str] = field(default_factory=Counter)

    def open(self) -> IO[bytes]:
        """The file's content, unzipped if it is gzip under any name."""
        file = self.path.open("rb")
        if not file.peek().startswith(b"\x1f\x8b"):
            return file
        file.close()
        return cast(IO[bytes], gzip.open(self.path))

    def count(self, what: Tally, number: int = 1) -> None:
        if number:
            self.counts[what.name] += int(number)

    def show(self, value: object) -> str:
        return "the value" if self.secret else f"{str(value)[:60]!r}"

    def error(self, problem: str, line: int | None = None, column: str | None = None) -> InputError:
        place = [self.name, line and f"line {line}", column and f"column {column!r}"]
        return InputError(f"{', '.join(part for part in place if part)}: {problem}")
