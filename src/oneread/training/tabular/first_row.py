"""Whether a table's first row can be told from its data, when no column's name is known."""

from collections import Counter
from collections.abc import Sequence

from .header import is_text
from .table import MISSING

_ENOUGH_CELLS = 20
"""Among fewer, a cell may be the only one of its kind by chance."""


def is_surely_header(first: Sequence[str], records: Sequence[Sequence[str]]) -> bool:
    def below(at: int) -> list[str]:
        cells = (record[at].strip() for record in records)
        return [cell for cell in cells if cell.lower() not in MISSING]

    if any(_is_word_unlike(name, below(at)) for at, name in enumerate(first) if is_text([name])):
        return True
    numbers = {at: int(name) for at, name in enumerate(first) if name.isdecimal() and len(name) < 9}
    values = list(numbers.values())
    are_years = values == sorted(set(values)) and all(1800 <= year < 2200 for year in values)
    # pandas numbers the columns that have no name. `0,1` is too likely a first row of data.
    are_positions = values == list(range(len(values))) and len(values) == sum(map(bool, first)) > 2
    unlike = sum(_is_number_unlike(number, below(at)) for at, number in numbers.items())
    return (are_years or are_positions) and unlike > len(values) / 2


def _is_word_unlike(word: str, cells: list[str]) -> bool:
    """It stands above numbers, above names such as `img7.png`, or above labels that all recur."""
    if not cells or word.lower() in (*MISSING, "?") or word in cells:
        return False
    if not any(is_text([cell]) for cell in cells):
        return True
    are_numbered = not _has_digit(word) and all(map(_has_digit, cells))
    return len(cells) >= _ENOUGH_CELLS and (are_numbered or min(Counter(cells).values()) > 1)


def _is_number_unlike(number: int, cells: list[str]) -> bool:
    """It stands above no whole number, or far from all of them."""
    whole = [float(cell) for cell in cells if cell.removeprefix("-").isdecimal()]
    if not whole:
        return bool(cells)
    if len(cells) < _ENOUGH_CELLS:
        return number > 10 * max(whole) + 100
    margin = (max(whole) - min(whole)) / 4 + 1
    return not min(whole) - margin <= number <= max(whole) + margin


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))
