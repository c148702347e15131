"""Filters such as `config.lr < 1e-3 and valid = true`. They are parsed, and never evaluated."""

import operator
import re
from collections.abc import Callable, Iterable
from typing import Any

from oneread.errors import InputError
from oneread.platform.words import nearest
from oneread.reporting.table import Table

_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "==": operator.eq,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}
_CONDITION = re.compile(
    r"""\s*(?P<name>`[^`]+`|[^<>=!`]+?)\s*(?P<operator><=|>=|!=|==|=|<|>)\s*"""
    r"""(?P<value>"[^"]*"|'[^']*'|[^\s<>="']\S*)\s*(?:(?<=\s)and\s|$)""",
    re.IGNORECASE,
)
_WORDS = {"true": True, "yes": True, "false": False, "no": False, "null": None, "none": None}


def where(table: Table, filters: Iterable[str]) -> Table:
    rows = table.rows
    for text in filters:
        start = 0
        while start < len(text):
            match = _CONDITION.match(text, start)
            if match is None:
                raise InputError(
                    f"Cannot read the filter `{text}`.\nWrite NAME, one of = != < <= > >=, and a "
                    "value, joined by `and`: `val_loss < 0.5 and candidate = 'big net'`."
                )
            start = match.end()
            if table.rows:
                column = _column(table, match["name"].strip("`"))
                _require_number(table, column, match["value"].strip("\"'"))
                compare = _OPERATORS[match["operator"]]
                rows = [row for row in rows if _holds(row.get(column), compare, match["value"])]
    return Table(rows, table.columns)


def _column(table: Table, name: str) -> str:
    bare = name.removeprefix("metrics.")
    for column in (name, bare, f"config.{name.removeprefix('params.')}"):
        if column in table.columns:
            return column
    raise InputError(f"The runs have no `{name}`. {nearest(name, table.columns)}")


def _require_number(table: Table, column: str, written: str) -> None:
    kinds = {type(row[column]) for row in table.rows if row.get(column) is not None}
    if kinds and kinds <= {int, float} and written.lower() not in _WORDS:
        try:
            float(written)
        except ValueError:
            raise InputError(
                f"`{column}` holds numbers, and `{written}` is none. Write it as in 0.5 or 1e-3."
            ) from None


def _holds(actual: Any, compare: Callable[[Any, Any], bool], written: str) -> bool:
    """The stored value decides how the written one is read, so numbers compare as numbers."""
    wanted: Any = written[1:-1] if written[0] in "\"'" else written
    if actual is None or isinstance(actual, bool):
        wanted = _WORDS.get(wanted.lower(), {"1": True, "0": False}.get(wanted, wanted))
    elif isinstance(actual, int | float):
        try:
            wanted = float(wanted)
        except ValueError:
            return compare is operator.ne
    elif not isinstance(actual, str):
        actual, wanted = str(actual).replace(" ", ""), wanted.replace(" ", "")
    try:
        return compare(actual, wanted)
    except TypeError:  # such as a missing metric, which is neither less nor more than anything
        return False
