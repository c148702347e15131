"""The sheet of a workbook that holds the table, as rows of text."""

import re
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import IO

from python_calamine import CalamineWorkbook

from .header import HEADER_ROWS, Row, Wanted
from .names import nearest
from .origin import Origin

MAX_SHEET_CELLS = 30_000_000
"""Rows times columns: the library holds a sheet's whole rectangle in memory, empty or not."""
MAX_UNZIPPED = 1 << 30

# A cell that has content. One that is only formatted closes its own tag.
_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')


def sheet_rows(file: IO[bytes], origin: Origin, wanted: Wanted) -> Iterator[Row]:
    """Of the named sheet, or else the one whose header fits best."""
    name = wanted.sheet
    if zipfile.is_zipfile(file):
        _check_size(file, origin)
    file.seek(0)
    book = CalamineWorkbook.from_filelike(file)
    if name and name not in book.sheet_names:
        raise origin.error(f"no sheet {name!r}.{nearest(name, book.sheet_names)} Correct `sheet`.")

    def rows(title: str) -> Iterator[Row]:
        sheet = book.get_sheet_by_name(title)
        for number, cells in enumerate(sheet.iter_rows() if sheet.height else (), 1):
            yield number, [str(cell) for cell in cells]

    fits = {
        title: wanted.find_header(list(islice(rows(title), HEADER_ROWS))).fit
        for title in ([name] if name else book.sheet_names)
    }
    best = [title for title, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1 and (fits[best[0]].share_of_names if wanted.names else any(fits[best[0]])):
        raise origin.error(
            f"the sheets {best[0]!r} and {best[1]!r} both have the columns. "
            "Save one by itself or, in a study, choose with `sheet`."
        )
    return rows(best[0])


def _check_size(file: IO[bytes], origin: Origin) -> None:
    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNZIPPED:
            raise origin.error("unzipped, it is over the limit of 1 GiB. Export it as CSV.")
        for member in archive.namelist():
            if "worksheets/" not in member:
                continue
            height = width = 0
            tail = b""
            with archive.open(member) as sheet:
                while block := sheet.read(1 << 20):
                    if cells := _CELL.findall(tail + block):
                        height = max(height, int(cells[-1][1]))
                        width = max(width, *map(_column, {letters for letters, _ in cells}))
                    tail = block[-200:]
            if height * width > MAX_SHEET_CELLS:
                raise origin.error(
                    f"a sheet spans {height:,} rows and {width:,} columns, over the limit of "
                    f"{MAX_SHEET_CELLS:,} cells. Clear stray cells far from the table, or export "
                    "it as CSV."
                )


def _column(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))
