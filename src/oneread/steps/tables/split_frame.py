"""Splitting a DataFrame, by the same rules as a file."""

import warnings
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from oneread.errors import InputError
from oneread.steps.tables.sides import NamedRows, Rule, assign, lacking_classes
from oneread.training.tabular.table import Table


def split(
    frame: pd.DataFrame,
    share: float = 0.2,
    *,
    stratify: str | None = None,
    group: str | None = None,
    validation: float | None = None,
    seed: int = 0,
) -> tuple[pd.DataFrame, ...]:
    """Cut `frame` at random into `source, target`, or into `source, validation, target`.

    Equal rows stay on one side, whatever their index. Each part keeps its rows' order and index.

    Args:
        frame: The rows, with their labels in a column.
        share: The fraction of the distinct rows, or of the groups, that becomes the target.
        stratify: A column of classes. Each part gets the same mix of them.
        group: A column whose rows stay on one side if they have one value, such as a patient's.
        validation: A further fraction of the whole. Asking for it does not change the target.
        seed: The same seed gives the same parts.
    """
    if not isinstance(frame, pd.DataFrame):
        raise InputError(
            f"`split` takes a pandas DataFrame, not a {type(frame).__name__}. Put the inputs and "
            "the labels into one. For a file or a folder, run `oneread split`."
        )
    if frame.empty:
        raise InputError("The DataFrame is empty, so there is nothing to split.")
    for name, value, kind, what in [
        ("share", share, Real, "a fraction, such as 0.2"),
        ("validation", validation, Real | None, "a fraction, such as 0.2"),
        ("stratify", stratify, str | int | None, "the name of one column"),
        ("group", group, str | int | None, "the name of one column"),
        ("seed", seed, Integral, "a whole number"),
    ]:
        if not isinstance(value, kind):
            raise InputError(f"`{name}` is {what}, not a {type(value).__name__}.")
    rule = Rule(
        share=share,
        validation=validation,
        stratify=None if stratify is None else str(stratify),
        group=None if group is None else str(group),
        seed=int(seed),
    )
    table = _as_table(frame, rule)
    sides = assign(table, rule)
    for warning in lacking_classes(table, rule, sides):
        warnings.warn(warning, stacklevel=2)
    return tuple(frame[np.array(sides) == side].copy() for side in rule.sides)


def _as_table(frame: pd.DataFrame, rule: Rule) -> Table:
    """As its Parquet file would be read. The index counts only where the rule names it."""
    levels = [name for name in rule.columns if name in frame.index.names and name not in frame]
    frame = frame.reset_index(levels, col_fill="") if levels else frame
    header = list(map(str, frame.columns))
    columns = [_as_array(name, cells) for name, cells in frame.items()]
    positions = [f"position {at}" for at in range(len(frame))]
    return Table(
        NamedRows(Path(), "The DataFrame", rows=positions),
        header,
        range(1, len(frame) + 1),
        parquet=pa.table(columns, names=header),
    )


def _as_array(name: object, cells: "pd.Series[Any]") -> Any:
    if cells.dtype == object and cells.map(pd.api.types.is_scalar).all():
        cells = cells.map(str, na_action="ignore")  # Arrow takes no numbers among words
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError) as error:
        raise InputError(
            f"The cells of the column `{name}` cannot be compared, so equal rows might land on "
            f"both sides: {error}\nKeep numbers, text, dates or flat lists in it."
        ) from None
