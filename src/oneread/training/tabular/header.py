"""Finding the header among a file's top rows, and the wanted columns in it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from statistics import median_high
from typing import NamedTuple

from .names import fold, nearest, without_unit
from .origin import NAME_THE_ENCODING, Origin, Tally

MAX_COLUMNS = 10_000
HEADER_ROWS = 200
"""How far down a header may be."""

Row = tuple[int, list[str]]
"""A line number and its cells."""

_BLANK = " \t\r\n\u00a0\x00\x1a"
_STARTS_LIKE_DATA = re.compile(r"""\s*["'(+\u2212-]?[.,]?\d(?!/[a-z])""")


def is_blank(cells: Sequence[str]) -> bool:
    return not any(cell.strip(_BLANK) for cell in cells)


def is_text(cells: Sequence[str]) -> bool:
    """Whether no cell starts like a number or a date."""
    return not any(map(_STARTS_LIKE_DATA.match, cells))


def width(cells: Sequence[str]) -> int:
    """Without the empty cells at the end."""
    return next((at for at in range(len(cells), 1, -1) if cells[at - 1].strip()), 1)


def _stands_above_header(top: Sequence[Row], at: int) -> bool:
    """Whether a row is a comment, or merged cells that group the columns, above a row of names."""
    cells = top[at][1]
    below = list(islice((row for _, row in top[at + 1 :] if not is_blank(row)), 2))
    if len(below) < 2 or not is_text(below[0]):
        return False
    has_merged = "" in cells[1 : width(cells)] and all(below[0]) and not is_text(below[1])
    return has_merged or cells[0].startswith("# ")


class Fit(NamedTuple):
    """How much a row looks like the header. Greater is better."""

    complete: bool = False
    """It has every name, and is more than a title of one cell."""
    share_of_names: float = 0
    shape: float = 0
    """Only for a row without any of the names."""


class Header(NamedTuple):
    fit: Fit
    at: int


@dataclass(frozen=True)
class Wanted:
    """The columns to read, and what the user has said of the file."""

    required: Sequence[str] = ()
    optional: Sequence[str] = ()
    rename: Mapping[str, str] = field(default_factory=dict)
    """From a file's names to the study's."""
    others: bool = False
    """Whether to read the remaining columns too, under their own names."""
    is_log: bool = True
    """A log is mostly numbers, and is streamed within limits. Other tables may hold anything."""
    header: Sequence[str] = ()
    """For a file that has none."""
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    has_quotes: bool = True
    """False for text in which a quote is a character like any other."""

    @property
    def names(self) -> Sequence[str]:
        """Those that show where the header is."""
        return () if self.header else self.required or self.optional

    def find_header(self, top: Sequence[Row]) -> Header:
        """The first row with most of the names. Without any, a log's row of most words, or the
        row that most of a table's rows fit under."""
        filled = {at: cells for at, (_, cells) in enumerate(top) if not is_blank(cells)}
        last_rows = list(filled.values())[-9:] or [[]]
        is_table = median_high(map(len, last_rows)) > 1
        best = Header(Fit(), next(iter(filled), 0))
        for at, cells in filled.items():
            if share := self._share_of_names(cells):
                if share == 1 and width(cells) > 1:
                    return Header(Fit(True, 1), at)
                fit = Fit(share_of_names=share)
            elif self.header:
                fit = Fit(shape=width(cells) <= len(self.header) <= len(cells))
            elif not is_table or len(cells) < 2:
                fit = Fit()
            elif self.is_log:
                words = {cell for cell in cells if cell.strip()[:1].isalpha()}
                fit = Fit(shape=len(words) if is_text(cells) else 0)
            elif _stands_above_header(top, at):
                fit = Fit()
            else:
                named = width(cells)
                fitting = sum(width(row) <= named <= len(row) for _, row in top[at:])
                fit = Fit(shape=fitting / len(top) if named > 1 else 0)
            if fit > best.fit:
                best = Header(fit, at)
        return best

    def locate(self, header: Sequence[str], origin: Origin, line: int | None) -> dict[str, int]:
        """The position of each wanted column that the header has."""
        if self.is_log and len(header) > MAX_COLUMNS:
            raise origin.error(
                f"{len(header):,} columns are over the limit of {MAX_COLUMNS:,}. "
                "Export one column per channel and one row per time step."
            )
        matches = self._matches(header)
        if lacking := [name for name in self.required if name not in matches]:
            raise self._lacks(lacking, header, origin, line if matches else None)
        if not matches and self.optional:
            raise self._lacks(self.optional, header, origin, None)
        for name, positions in matches.items():
            if len(positions) > 1:
                numbers = " and ".join(str(position + 1) for position in positions)
                raise origin.error(f"columns {numbers} share this name. Rename one.", line, name)
        origin.count(Tally.absent_columns, len(set(self.optional) - set(matches)))
        found = {name: positions[0] for name, positions in matches.items()}
        if self.others:
            taken = set(found.values())
            for position, cell in enumerate(header):
                if cell.strip() and position not in taken:
                    found.setdefault(cell.strip(), position)
        return found

    def _share_of_names(self, cells: Sequence[str]) -> float:
        if not self.names:
            return 0
        found = self._matches(cells[:MAX_COLUMNS] if self.is_log else cells)
        return sum(name in found for name in self.names) / len(self.names)

    def _spellings(self, name: str) -> list[str]:
        # A later entry comes from a more specific layer of the settings.
        return [*(old for old, new in reversed([*self.rename.items()]) if new == name), name]

    def _matches(self, cells: Sequence[str]) -> dict[str, list[int]]:
        """Looser spellings count only where no stricter one is found."""
        exact: dict[str, list[int]] = {}
        folded: dict[str, list[int]] = {}
        bare: dict[str, list[int]] = {}
        for position, cell in enumerate(cells):
            exact.setdefault(cell.strip(), []).append(position)
            folded.setdefault(fold(cell), []).append(position)
            bare.setdefault(fold(without_unit(cell)).rstrip("."), []).append(position)
        matches = {}
        for name in (*self.required, *self.optional):
            for spelling in self._spellings(name):
                key = fold(spelling)
                if positions := exact.get(spelling) or folded.get(key) or bare.get(key.rstrip(".")):
                    matches[name] = positions
                    break
        return matches

    def _lacks(
        self, names: Sequence[str], header: Sequence[str], origin: Origin, line: int | None
    ) -> Exception:
        spelt = [self._spellings(name)[0] for name in names]
        listing = ", ".join(map(repr, spelt[:6])) + (" and more" if len(spelt) > 6 else "")
        # Without one known name, the row may be data, which a hint must not show for the target.
        hint = nearest(spelt[0], header, 0.75) if line or not origin.secret else ""
        if self.is_log and line is None and not is_text(header):
            hint += " If the file has no header, list its columns in `columns` under `data:`."
        elif self.is_log:
            hint += (
                " Correct the name under `data:`, map the file's name to it with "
                "`rename: {name in the file: name in the study}`, or leave the file out."
            )
        elif not hint and is_text(header):
            hint = f" Choose from: {', '.join(header[:20])}."
        elif not hint:
            hint = " Check the name, and that the file has a header."
        if not "".join([*spelt, *header]).isascii():
            hint += f" If the file has it, {NAME_THE_ENCODING}"
        return origin.error(f"no column {listing}.{hint}", line)
