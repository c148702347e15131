"""The rows of a file that is to be split, and how a part of them is written."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

from oneread.steps.tables.sides import Ties
from oneread.training.tabular.table import Table


@dataclass(frozen=True)
class FileRows:
    table: Table
    extension: str
    ties: Ties | None = None
    texts: Sequence[str] = ()
    """Each row as the file spells it, without its line end. If given, these are copied."""
    header_text: str | None = None

    def to_bytes(self, kept: Sequence[bool]) -> bytes:
        if not self.texts:
            return self.table.to_bytes(kept)
        header = [] if self.header_text is None else [self.header_text]
        return "".join(f"{text}\n" for text in [*header, *compress(self.texts, kept)]).encode()
