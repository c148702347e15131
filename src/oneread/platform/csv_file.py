"""A delimited table as people and spreadsheets save it, for `table` and `split`."""

import csv
import gzip
import io
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from oneread.errors import InputError
from oneread.platform.encoding import decode
from oneread.platform.words import folded, nearest

MISSING = ("", "--", "-", "na", "n/a", "nan", "null", "none", "#n/a")
_TITLE_LINES = 20
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[,.]\d{3}")


@dataclass(frozen=True)
class Sheet:
    path: Path
    delimiter: str
    header: list[str]
    rows: list[list[str]]
    lines: list[int]
    """Where each row ends in the file."""

    def index(self, name: str) -> int | None:
        """Spaces and letter case matter only where they tell two columns apart."""
        exact = [i for i, column in enumerate(self.header) if column == name]
        found = exact or [i for i, column in enumerate(self.header) if _key(column) == _key(name)]
        if len(found) > 1:
            raise InputError(f"{self.path} has {len(found)} columns named `{name}`. Rename one.")
        return found[0] if found else None

    def texts(self, name: str) -> list[str]:
        index = self.index(name)
        assert index is not None
        return [row[index].strip() for row in self.rows]

    def numbers(self, name: str, secret: bool = False) -> list[float | None]:
        """None where a cell is missing. With `secret`, an error does not quote the cell."""
        cells = [re.sub(r"\s", "", text).replace("\u2212", "-") for text in self.texts(name)]
        given = [cell for cell in cells if cell.lower() not in MISSING]
        percent = all(cell.endswith("%") for cell in given)
        commas = [cell.removesuffix("%") for cell in given if "," in cell]
        # 1,234 alone could be either; 1,5 elsewhere in the column, or a point, settles it.
        decimal_comma = any("." not in c and not _GROUPED.fullmatch(c) for c in commas)
        decimal_comma = decimal_comma and not any(_GROUPED.fullmatch(c) for c in given if "." in c)
        values: list[float | None] = []
        for cell, line in zip(cells, self.lines, strict=True):
            text = cell.removesuffix("%") if percent else cell
            try:
                value = float(text.replace(",", ".") if decimal_comma else text)
            except ValueError:
                value = math.nan
            if not math.isfinite(value) and cell.lower() not in MISSING:
                raise InputError(
                    f"{self.path}, line {line}, column `{name}`: "
                    f"{'the value' if secret else repr(cell)} "
                    "is not one clear number.\nWrite it with a decimal point and no thousands "
                    "separator, or leave it empty."
                )
            values.append(value if math.isfinite(value) else None)
        return values


def read(path: Path, needed: Sequence[str]) -> Sheet:
    """The header is the first line that has every `needed` column, under whichever separator."""
    text = _text(path)
    best: list[str] = []
    best_score = (0, 0)
    chosen: tuple[str, int] | None = None
    for delimiter in ",;\t|":
        try:
            for line, row in _rows(text, delimiter):
                if line > _TITLE_LINES:
                    break
                keys = {_key(cell) for cell in row}
                score = sum(_key(name) in keys for name in needed), len(keys - {""})
                if score > best_score and not row[0].lower().startswith("sep="):
                    best, best_score, chosen = row, score, (delimiter, line)
                if score[0] == len(needed) and score[1] > 1:
                    break
        except csv.Error:
            continue
    if chosen is None:
        raise InputError(f"{path} holds no table. Save it as CSV, with a header line.")
    header = [cell.strip() for cell in best]
    while not header[-1]:
        header.pop()
    for name in needed:
        if _key(name) not in map(_key, header):
            raise InputError(f"{path} has no column `{name}`. {nearest(name, header)}")
    rows, lines = [], []
    try:
        for line, row in _rows(text, chosen[0]):
            if line > chosen[1] and [cell.strip() for cell in row[: len(header)]] != header:
                if len(row) < len(header) or any(map(str.strip, row[len(header) :])):
                    raise InputError(
                        f"{path}, line {line} has {len(row)} cells and the header has "
                        f"{len(header)}."
                        "\nComplete or remove the line, and quote text that holds the separator."
                    )
                rows.append(row[: len(header)])
                lines.append(line)
    except csv.Error as error:
        raise InputError(f"{path} cannot be read as a table: {error}. Check its quotes.") from None
    if not rows:
        raise InputError(f"{path} has a header and no rows.")
    return Sheet(path, chosen[0], header, rows, lines)


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=delimiter != "\t"
    )
    return ((reader.line_num, row) for row in reader if any(map(str.strip, row)))


def _text(path: Path) -> str:
    try:
        raw = path.read_bytes()
        raw = gzip.decompress(raw) if raw.startswith(b"\x1f\x8b") else raw
    except (OSError, EOFError) as error:
        raise InputError(
            f"Cannot read {path}: {getattr(error, 'strerror', None) or error}."
        ) from None
    if (text := decode(raw)) is not None and "\0" not in text:
        return text.removesuffix("\x1a")
    raise InputError(f"{path} is not a text file. Save it as CSV.")


def _key(name: str) -> str:
    return folded(re.sub(r"[_-]", " ", name))
