"""Anyone's CSV of results, as rows that can be aggregated."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from oneread.errors import InputError
from oneread.platform import csv_file
from oneread.platform.csv_file import Sheet
from oneread.platform.words import folded
from oneread.reporting.views.aggregate import APART, FLAGS, LABEL, Recipe, Rows

_YES = ("1", "1.0", "true", "t", "yes", "y", "x")
_NO = ("0", "0.0", "false", "f", "no", "n", *csv_file.MISSING)
_SUMMARIES = ("all", "average", "avg", "mean", "median", "overall", "sd", "std", "sum", "total")


def read(path: Path, recipe: Recipe) -> Rows:
    sheet = csv_file.read(path, [recipe.value, *recipe.keys, *recipe.seeds])
    present = [name for name in APART if sheet.index(name) is not None]
    columns: dict[str, Sequence[Any]] = {recipe.value: sheet.numbers(recipe.value)}
    for name in [*recipe.keys, *recipe.seeds, *present]:
        cells = _names(sheet, name, may_be_empty=name in present)
        if name in (*recipe.seeds, recipe.macro):
            _refuse_summaries(sheet, name, seeds=name in recipe.seeds)
        columns[name] = [c.removesuffix(".0") for c in cells] if name in recipe.seeds else cells
    columns.setdefault(LABEL, _labels(sheet))
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _names(sheet: Sheet, name: str, may_be_empty: bool) -> list[str]:
    cells = [unicodedata.normalize("NFC", cell) for cell in sheet.texts(name)]
    spellings: dict[str, str] = {}
    for cell, line in zip(cells, sheet.lines, strict=True):
        if not (cell or may_be_empty):
            raise InputError(
                f"{sheet.path}, line {line}: `{name}` is empty. Fill it in; merged cells are saved "
                "like this, and so is a line of totals."
            )
        if (first := spellings.setdefault(folded(cell), cell)) != cell:
            raise InputError(
                f"{sheet.path}, line {line}: `{name}` has both `{first}` and `{cell}`. Spell them "
                "the same if they are one thing, and further apart if not."
            )
    return cells


def _refuse_summaries(sheet: Sheet, name: str, seeds: bool) -> None:
    """In a column that is averaged over, a row of means would count as one more result."""
    cells = sheet.texts(name)
    numbers = {cell for cell in cells if cell.removesuffix(".0").isdigit()}
    words = {cell for cell in cells if not re.search(r"\d", cell)}
    # Among tasks, `2048` may stand beside `pong`: a word is odd only where numbers are the rule.
    odd = words if len(numbers) > (0 if seeds else len(words)) else set()
    several = len(set(cells)) > 1
    for cell, line in zip(cells, sheet.lines, strict=True):
        if (several and folded(cell) in _SUMMARIES) or cell in odd:
            raise InputError(
                f"{sheet.path}, line {line}: `{name}` is `{cell}`, which looks like a summary of "
                "other rows. Remove such rows, or give this one a name like the others'."
            )


def _labels(sheet: Sheet) -> list[str | None]:
    labels: list[list[str]] = [[] for _ in sheet.rows]
    for name in (*FLAGS, LABEL, "status", "kind"):
        cells = sheet.texts(name) if sheet.index(name) is not None else []
        for own, cell, line in zip(labels, cells, sheet.lines, strict=False):
            word = re.sub(r"[_ ]", "-", cell.lower())
            if name not in FLAGS:
                named = re.sub(r"\b(no|non|not)-(pilot|post-selection)", "", word)
                own += [label for label in FLAGS.values() if re.search(rf"\b{label}", named)]
            elif word in (*_YES, FLAGS[name]):
                own.append(FLAGS[name])
            elif word not in _NO:
                raise InputError(
                    f"{sheet.path}, line {line}: `{name}` is `{cell}`. Write true or false."
                )
    return [", ".join(dict.fromkeys(own)) or None for own in labels]
