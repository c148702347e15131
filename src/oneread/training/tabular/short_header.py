"""A header of text that is one cell out of step with its rows, as R and NumPy write theirs."""

import re
from collections.abc import Sequence
from itertools import pairwise

from .header import Row, is_blank, is_text
from .names import fold

_COUNTS_ROWS = re.compile(
    r"(.*_)?(id|index|idx|i|n|no|nr|number|row|line|record|sample|scan|step|cycle|epoch|run|seed"
    r"|trial|t|time|day)"
)


def align_header(top: Sequence[Row], lines: Sequence[str], separator: str) -> list[Row]:
    """A file's top rows, with a cell in the header for each cell below. `lines` is their text."""
    aligned = list(top)
    filled = [at for at, (_, cells) in enumerate(top) if not is_blank(cells)]
    plain = [at for at in filled if not lines[top[at][0] - 1].startswith("#")]
    if not plain:
        return aligned
    line, first = top[plain[0]]
    comments = [at for at in filled if at < plain[0]]
    if comments and separator == " " and not is_text(first):
        # `numpy.savetxt` writes "# time current feed".
        number, cells = top[comments[-1]]
        if cells[0] == "#" and len(cells) == len(first) + 1:
            aligned[comments[-1]] = number, cells[1:]
    elif below := [top[at] for at in plain[1:]]:
        texts = [lines[number - 1] for number, _ in below]
        if _has_row_names(first, [cells for _, cells in below], texts, separator):
            aligned[plain[0]] = line, ["", *first]
    return aligned


def _has_row_names(
    header: list[str], rows: list[list[str]], lines: list[str], separator: str
) -> bool:
    """R's `write.table` starts each row with its name, and gives that column no heading.

    A logger may as well end each row with a cell that has none, and a decimal comma adds one too.
    So the first cells must be what R writes.
    """
    names = [row[0] for row in rows]
    if any(len(row) != len(header) + 1 for row in rows) or len(set(names)) < len(names):
        return False
    are_quoted = all(line.startswith('"') for line in lines)
    are_numbers = all(name.isdecimal() for name in names)
    bare_number = re.compile(rf"{re.escape(separator)}-?\d")
    if are_quoted and are_numbers and any(map(bare_number.search, lines)):
        return True  # R quotes no number but a row's name
    if not is_text(header) or all(is_blank(row[-1:]) for row in rows):
        return False  # the rows end in a separator
    if are_numbers:
        counts = names == [str(number) for number in range(1, len(names) + 1)]
        # Under `time` or `id`, the count may be that column, unless the next cells fit it too.
        may_be_headed = _COUNTS_ROWS.fullmatch(fold(header[0])) and not _rise([r[1] for r in rows])
        return counts and (are_quoted or not (may_be_headed or separator == ","))
    # A title of one cell, or one above the real header, is no short header.
    are_words = len(header) > 1 and all(is_text([name]) for name in names) and not is_text(rows[0])
    return are_words and (are_quoted or separator != ",")


def _rise(cells: list[str]) -> bool:
    """As numbers do, or dates that start with the year."""
    try:
        return all(float(a) < float(b) for a, b in pairwise(c.replace(",", ".") for c in cells))
    except ValueError:
        return all(a < b for a, b in pairwise(cells))
