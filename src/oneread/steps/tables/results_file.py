"""Anyone's table of results, as rows that can be aggregated."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from oneread.platform.words import folded
from oneread.reporting.table import Table as Summary
from oneread.reporting.views.aggregate import APART, FLAGS, LABEL, Recipe, Rows, aggregate
from oneread.training.tabular.header import Wanted
from oneread.training.tabular.origin import Origin
from oneread.training.tabular.table import MISSING, Table, read_table

_YES = ("1", "1.0", "true", "t", "yes", "y", "x")
_NO = ("0", "0.0", "false", "f", "no", "n", *MISSING)
_SUMMARIES = ("all", "average", "avg", "mean", "median", "overall", "sd", "std", "sum", "total")


def tabulate(
    path: Path, recipe: Recipe, encoding: str | None, say: Callable[[str], None]
) -> Summary:
    rows = read(path, recipe, encoding)
    if empty := sum(row[recipe.value] is None for row in rows):
        say(f"Left out, having no `{recipe.value}`: {empty:,} of {len(rows):,} rows.")
    return aggregate(rows, recipe)


def read(path: Path, recipe: Recipe, encoding: str | None = None) -> Rows:
    wanted = Wanted([recipe.value, *recipe.keys, *recipe.seeds], is_log=False, encoding=encoding)
    table = read_table(Origin(path, str(path)), wanted)
    present = [name for name in APART if table.has(name)]
    columns: dict[str, Sequence[Any]] = {recipe.value: table.numbers(recipe.value)}
    for name in [*recipe.keys, *recipe.seeds, *present]:
        cells = _names(table, name, may_be_empty=name in present)
        if name in (*recipe.seeds, recipe.macro):
            _refuse_summaries(table, name, seeds=name in recipe.seeds)
        columns[name] = [c.removesuffix(".0") for c in cells] if name in recipe.seeds else cells
    columns.setdefault(LABEL, _labels(table))
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _names(table: Table, name: str, may_be_empty: bool) -> list[str]:
    cells = [unicodedata.normalize("NFC", cell) for cell in table.texts(name)]
    spellings: dict[str, str] = {}
    for cell, line in zip(cells, table.lines, strict=True):
        if not (cell or may_be_empty):
            raise table.origin.error(
                f"`{name}` is empty. Fill it in; merged cells are saved like this, and so is a "
                "line of totals.",
                line,
            )
        if (first := spellings.setdefault(folded(cell), cell)) != cell:
            raise table.origin.error(
                f"`{name}` has both `{first}` and `{cell}`. Spell them the same if they are one "
                "thing, and further apart if not.",
                line,
            )
    return cells


def _refuse_summaries(table: Table, name: str, seeds: bool) -> None:
    """In a column that is averaged over, a row of means would count as one more result."""
    cells = table.texts(name)
    numbers = {cell for cell in cells if cell.removesuffix(".0").isdigit()}
    words = {cell for cell in cells if not re.search(r"\d", cell)}
    # Among tasks, `2048` may stand beside `pong`: a word is odd only where numbers are the rule.
    odd = words if len(numbers) > (0 if seeds else len(words)) else set()
    several = len(set(cells)) > 1
    for cell, line in zip(cells, table.lines, strict=True):
        if (several and folded(cell) in _SUMMARIES) or cell in odd:
            raise table.origin.error(
                f"`{name}` is `{cell}`, which looks like a summary of other rows. Remove such "
                "rows, or give this one a name like the others'.",
                line,
            )


def _labels(table: Table) -> list[str | None]:
    labels: list[list[str]] = [[] for _ in table.lines]
    for name in (*FLAGS, LABEL, "status", "kind"):
        cells = table.texts(name) if table.has(name) else []
        for own, cell, line in zip(labels, cells, table.lines, strict=False):
            word = re.sub(r"[_ ]", "-", cell.lower())
            if name not in FLAGS:
                named = re.sub(r"\b(no|non|not)-(pilot|post-selection)", "", word)
                own += [label for label in FLAGS.values() if re.search(rf"\b{label}", named)]
            elif word in (*_YES, FLAGS[name]):
                own.append(FLAGS[name])
            elif word not in _NO:
                raise table.origin.error(f"`{name}` is `{cell}`. Write true or false.", line)
    return [", ".join(dict.fromkeys(own)) or None for own in labels]
