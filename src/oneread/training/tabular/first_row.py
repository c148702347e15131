"""Whether a table's first row can be told from its data."""

import re
from collections import Counter
from collections.abc import Sequence

from .header import is_text
from .table import MISSING, NO_READING

_ENOUGH_CELLS = 20
"""Among fewer, a cell may be the only one of its kind by chance."""
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")


def is_surely_header(first: Sequence[str], records: Sequence[Sequence[str]]) -> bool:
    """Some cell is unlike its column, and none could pass for one of its column's values."""
    columns = [(cell, _below(at, records)) for at, cell in enumerate(first) if cell]
    words = [(cell, below) for cell, below in columns if is_text([cell])]
    others = [(cell, below) for cell, below in columns if not is_text([cell])]
    if any(word in below for word, below in words):
        return False
    named = any(_is_word_unlike(word, below) for word, below in words)
    if named and all(_is_value_unlike(cell, below) for cell, below in others):
        return True
    if not all(cell.isdecimal() and len(cell) < 9 for cell, _ in others):
        return False
    values = [int(cell) for cell, _ in others]
    are_years = values == sorted(set(values)) and all(1800 <= year < 2200 for year in values)
    # pandas numbers the columns that have no name. `0,1` is too likely a first row of data.
    first_number = values[0] if named else 0
    are_positions = values == list(range(first_number, first_number + len(values)))
    are_positions &= len(values) > 2 and (named or not words)
    unlike = sum(_is_value_unlike(cell, below) or _are_fractions(below) for cell, below in others)
    return (are_years or are_positions) and unlike > len(values) / 2


def is_column_name(name: str, cells: Sequence[str]) -> bool:
    """Whether a cell that the user gave as a column's name is not rather one of its values."""
    return is_text([name]) and name not in cells


def _below(at: int, records: Sequence[Sequence[str]]) -> list[str]:
    cells = (record[at].strip() for record in records)
    return [cell for cell in cells if cell.lower() not in MISSING]


def _is_word_unlike(word: str, cells: list[str]) -> bool:
    """It stands above numbers, above names such as `img7.png`, or above labels that all recur."""
    if not cells or NO_READING.fullmatch(word):
        return False
    if not any(is_text([cell]) for cell in cells):
        return True
    are_numbered = not _has_digit(word) and all(map(_has_digit, cells))
    return len(cells) >= _ENOUGH_CELLS and (are_numbered or min(Counter(cells).values()) > 1)


def _is_value_unlike(value: str, cells: list[str]) -> bool:
    """It starts with a digit, and stands above cells of another form, or far from all of them."""
    if not _NUMBER.fullmatch(value):
        return _form(value) not in set(map(_form, cells))  # `1st_run` above numbers
    number = float(value.replace(",", "."))
    numbers = [cell for cell in cells if _NUMBER.fullmatch(cell)]
    if not numbers:
        return bool(cells)
    others = [float(cell.replace(",", ".")) for cell in numbers]
    if len(cells) < _ENOUGH_CELLS:
        return number > 10 * max(map(abs, others)) + 100
    margin = (max(others) - min(others)) / 4 + 1
    is_small = 1000 < 10 * number < min(others)
    return is_small or not min(others) - margin <= number <= max(others) + margin


def _are_fractions(cells: list[str]) -> bool:
    return bool(cells) and not any(cell.removeprefix("-").isdecimal() for cell in cells)


def _form(cell: str) -> str:
    """Whether it has letters, and colons: enough to tell a name from a date or an amount."""
    return "".join(sorted(set(re.sub(r"[^\W\d]", "a", cell)) & set("a:")))


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))
