"""Cells as numbers, under one decimal mark per file."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .chunks import Chunk
from .origin import Origin, Tally

_SPACING = "[\\s\u00a0\u202f\u2009\u200b]"
_EXPONENT = "([eE][+-]?[0-9]+)?"
_TRUTH = {"true": 1.0, "false": 0.0, "on": 1.0, "off": 0.0, "wahr": 1.0, "falsch": 0.0}
# No digit at all, or a spreadsheet's or C runtime's error: #DIV/0!, 1.#QNAN.
_WORD = re.compile(r"\D*|#.*|-?1\.#[A-Z]+\d*")


def _form(mark: str) -> str:
    """The numbers that can be written with this decimal mark."""
    other = "," if mark == "." else "."
    grouped = f"[1-9][0-9]{{0,2}}([{other} '\u2019][0-9]{{3}})+"
    return f"^[+-]?(({grouped}|[0-9]+)([{mark}][0-9]*)?|[{mark}][0-9]+){_EXPONENT}$"


def _tidy(cells: Any) -> Any:
    cells = pc.replace_substring_regex(cells, _SPACING + "+", " ")
    return pc.replace_substring(pc.utf8_trim(cells, " '\"\x00\x1a"), "\u2212", "-")


def matches(cells: Any, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(cells, pattern), dtype=bool)


def parse_numbers(cells: Any, mark: str) -> NDArray[np.float64]:
    """NaN where a cell is no number under this decimal mark."""
    cells = _tidy(cells)
    fits = matches(cells, _form(mark))
    digits = pc.replace_substring_regex(cells.filter(fits), f"[^0-9eE{mark}+-]", "")
    values = np.full(len(cells), np.nan)
    values[fits] = np.asarray(pc.cast(pc.replace_substring(digits, ",", "."), pa.float64()))
    return values


def as_text(column: Any) -> Any:
    if pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
        return pa.array(["" if cell is None else str(cell) for cell in column.to_pylist()])
    return pc.fill_null(pc.cast(column, pa.string()), "")


def is_numeric(column: Any) -> bool:
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(kind(column.type) for kind in kinds)


class Numbers:
    """Reads the number columns of one file, chunk by chunk."""

    def __init__(self, origin: Origin, decimal: str | None, missing: Sequence[str] = ()) -> None:
        self.origin = origin
        self.decimal = decimal
        self.markers = {marker.casefold() for marker in missing}
        self.sentinels = [float(text) for text in missing if re.match(_form("."), text)]

    def settle(self, chunk: Chunk, names: Iterable[str]) -> None:
        """Take the decimal mark from the first cells that only one mark can explain."""
        if self.decimal:
            return
        texts = [n for n in names if not is_numeric(chunk.columns[n])]
        if not texts:
            return
        cells = _tidy(pa.concat_arrays([as_text(chunk.columns[name]) for name in texts]))
        point, comma = matches(cells, _form(".")), matches(cells, _form(","))
        votes = {".": int((point & ~comma).sum()), ",": int((comma & ~point).sum())}
        if any(votes.values()):
            self.decimal = max(votes, key=votes.__getitem__)
        # 1.234 is a decimal everywhere but among semicolons, which decimal commas call for.
        elif (either := point & matches(cells, "[.,]" if chunk.separator == ";" else ",")).any():
            column, row = divmod(int(either.argmax()), len(chunk.lines))
            raise self.origin.error(
                f"{self.origin.show(cells[int(either.argmax())].as_py())} could have a decimal "
                'mark or a thousands separator. Set `decimal: "."` or `decimal: ","`.',
                int(chunk.lines[row]),
                texts[column],
            )
        elif (point & matches(cells, "[.]")).any():
            self.decimal = "."

    def read(self, column: Any, lines: NDArray[np.integer[Any]], name: str) -> NDArray[np.float64]:
        """float64, with NaN for each absent reading, all of them counted."""
        values, empty, unreadable = self._convert(column)
        if unreadable is not None:
            cell = self.origin.show(column[unreadable].as_py())
            raise self.origin.error(
                f"{cell} is not a number with the decimal mark {self.decimal or '.'!r}. Mend it, "
                "set `decimal`, or list it under `missing` if it means that there is no reading.",
                int(lines[unreadable]),
                name,
            )
        absent = ~(np.abs(values) <= np.finfo(np.float32).max) | np.isin(values, self.sentinels)
        self.origin.count(Tally.missing_cells, empty)
        self.origin.count(Tally.word_cells, int(absent.sum()) - empty)
        return np.where(absent, np.nan, values)

    def attempt(self, column: Any) -> NDArray[np.float64]:
        """For a column that may hold anything: all NaN if some cell is neither a number nor a
        word. Counts nothing."""
        values, _, unreadable = self._convert(column)
        return values if unreadable is None else np.full(len(column), np.nan)

    def _convert(self, column: Any) -> tuple[NDArray[np.float64], int, int | None]:
        """The values, the number of empty cells, and the first unreadable cell's position."""
        if is_numeric(column):
            return np.asarray(pc.cast(column, pa.float64(), safe=False)), column.null_count, None
        cells, mark = as_text(column), self.decimal or "."
        if mark == ".":
            try:
                return np.asarray(pc.cast(cells, pa.float64())), 0, None
            except pa.ArrowInvalid:
                pass
        values = parse_numbers(cells, mark)
        rest = np.flatnonzero(np.isnan(values))
        empty = 0
        for at, cell in zip(rest.tolist(), _tidy(cells.take(rest)).to_pylist(), strict=True):
            if not (cell.casefold() in self.markers or _WORD.fullmatch(cell)):
                return values, empty, at
            values[at] = _TRUTH.get(cell.casefold(), np.nan)
            empty += not cell
        return values, empty, None
