"""Anyone's table of results, as rows that can be aggregated."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from oneread.errors import InputError
from oneread.platform.words import folded, some
from oneread.reporting.table import Table as Summary
from oneread.reporting.views import directions, paper_table
from oneread.reporting.views.aggregate import APART, FLAGS, LABEL, Recipe, Rows, aggregate
from oneread.reporting.views.paper_table import PaperTable, TableCell
from oneread.training.tabular.header import Wanted
from oneread.training.tabular.origin import Origin
from oneread.training.tabular.table import MISSING, Table, read_table

_YES = ("1", "1.0", "true", "t", "yes", "y", "x")
_NO = ("0", "0.0", "false", "f", "no", "n", *MISSING)
_SUMMARIES = ("all", "average", "avg", "mean", "median", "overall", "sd", "std", "sum", "total")


def tabulate(
    path: Path, recipe: Recipe, encoding: str | None, say: Callable[[str], None]
) -> Summary:
    return _aggregated(read(path, recipe, encoding), recipe, say)


def _aggregated(rows: Rows, recipe: Recipe, say: Callable[[str], None]) -> Summary:
    if empty := sum(row[recipe.value] is None for row in rows):
        say(f"Left out, having no `{recipe.value}`: {empty:,} of {len(rows):,} rows.")
    return aggregate(rows, recipe)


def against(
    path: Path, recipe: Recipe, better: str | None, encoding: str | None, say: Callable[[str], None]
) -> PaperTable:
    """`recipe.by` are the columns of the data sets and of the methods."""
    datasets, methods = recipe.by
    if len({datasets, methods, recipe.value}) < 3:
        raise InputError("`--rows`, `--columns` and `--value` must be three different columns.")
    rows = read(path, recipe, encoding, datasets)
    higher = better == "higher" if better else directions.higher_by_name(recipe.value)
    if higher is None:
        raise InputError(
            f"The name `{recipe.value}` does not say which way is better, and the ranks depend on "
            "that.\nAdd `--better higher` or `--better lower`."
        )
    cells: dict[tuple[str, str], TableCell] = {}
    for row in _aggregated(rows, recipe, say).rows:
        place, label = (row[datasets], row[methods]), row.get(LABEL) or ""
        if place in cells or FLAGS["pilot"] in label:
            raise InputError(
                f"`{place[1]}` on `{place[0]}` has pilot results, or results of several cohorts, "
                "evaluators or labels.\nKeep only the rows that the table is to compare."
            )
        cells[place] = TableCell(
            **{key: row[key] for key in ("mean", "sd", "n")},
            dataset=place[0],
            method=place[1],
            post_selection=bool(label),
            metric=recipe.value,
            higher_is_better=higher,
        )
    if not any(cell.n for cell in cells.values()):
        raise InputError(f"{path} has no number under `{recipe.value}`. Check `--value`.")
    lacking = dict.fromkeys(
        f"{row[methods]} on {row[datasets]}"
        for row in rows
        if row[recipe.value] is None and cells[row[datasets], row[methods]].n
    )
    note = f"These means leave out runs that have no number, and may flatter: {some(lacking, 10)}."
    return paper_table.of(list(cells.values()), notes=[note] * bool(lacking))


def read(
    path: Path, recipe: Recipe, encoding: str | None = None, datasets: str | None = None
) -> Rows:
    """`datasets` is the column over which methods are to be ranked."""
    wanted = Wanted([recipe.value, *recipe.keys, *recipe.seeds], is_log=False, encoding=encoding)
    table = read_table(Origin(path, str(path)), wanted)
    present = [name for name in APART if table.has(name)]
    columns: dict[str, Sequence[Any]] = {recipe.value: table.numbers(recipe.value)}
    for name in [*recipe.keys, *recipe.seeds, *present]:
        cells = _names(table, name, may_be_empty=name in present)
        if name in (*recipe.seeds, recipe.macro, datasets):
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
