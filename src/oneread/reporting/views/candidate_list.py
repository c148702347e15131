"""A study's candidates as a reader asks for them: searched, filtered, sorted, and as a table."""

import math
import re
from collections.abc import Sequence
from typing import Any

from oneread.platform.values import changed_settings, flatten
from oneread.platform.words import folded
from oneread.protocol.score import summarise
from oneread.protocol.state import State
from oneread.reporting.table import Table, spread
from oneread.reporting.views import queries, standings
from oneread.reporting.views.standings import Place

_CONDITION = re.compile(r"[<>=]")


def data(state: State, places: Sequence[Place]) -> Table:
    """A row for each, with the mean and SD of every metric, and then its config."""
    rows, has_composite = [], not standings.sole_metric(state)
    for place in places:
        row: dict[str, Any] = {"rank": place.rank, "candidate": place.candidate}
        row["valid_seeds"] = len(place.rows)
        if has_composite and place.standing:
            row["composite"], row["composite_sd"] = place.mean_sd(None)
            row["composite_of"] = place.group
        for name, (mean, sd) in summarise(place.rows).items():
            row |= {name: mean, f"{name}_sd": sd}
        rows.append(row | flatten(state.declaration.by_name[place.candidate].config, "config."))
    columns = Table.of(rows, "rank", "candidate").columns
    return Table(rows, sorted(columns, key=lambda name: name.startswith("config.")))


def readable(state: State, places: Sequence[Place]) -> Table:
    """With the scored metrics as mean ± SD."""
    metrics = [name for name, weight in state.declaration.score.weights.items() if weight]
    rows = [
        {"rank": place.rank, "candidate": place.candidate}
        | {name: spread(*place.mean_sd(name)) if place.rows else None for name in metrics}
        | {"seeds": len(place.rows)}
        for place in places
    ]
    return Table.of(rows, "rank", "candidate")


def matching(state: State, places: list[Place], text: str) -> list[Place]:
    """`text` is words that a name or a changed setting must have, or else conditions as in
    `runs --where`. Raises InputError for a condition that cannot be read."""
    if _CONDITION.search(text):
        parts = {part.strip() for part in text.split(",")}
        # A grid's names are made of `key=value`, and are found as they stand.
        if named := [place for place in places if parts <= set(place.candidate.split(","))]:
            return named
        kept = {row["candidate"] for row in queries.where(data(state, places), [text]).rows}
        return [place for place in places if place.candidate in kept]
    declaration, words = state.declaration, folded(text).split()

    def has_words(name: str) -> bool:
        changes = changed_settings(declaration.base, declaration.by_name[name].settings)
        searched = folded(" ".join([name, *changes, *changes.values()]))
        return all(word in searched for word in words)

    return [place for place in places if has_words(place.candidate)] if words else places


def in_order(state: State, places: list[Place], column: str, descending: bool) -> list[Place]:
    """By a column of `data`. Those without a value come last, and equals stay in rank order."""
    values = [row.get(column) for row in data(state, places).rows]
    present = [(v, p) for v, p in zip(values, places, strict=True) if v is not None]
    present.sort(key=lambda item: _key(item[0]), reverse=descending)
    return [p for _, p in present] + [p for v, p in zip(values, places, strict=True) if v is None]


def _key(value: Any) -> tuple[float, list[Any]]:
    """Numbers come before text, and digits within text count as numbers: M2 before M10."""
    if isinstance(value, int | float) and value == value:
        return value, []
    parts = re.split(r"(\d{1,15}(?:\.\d{1,15})?)", str(value).casefold())
    return math.inf, [float(part) if n % 2 else part for n, part in enumerate(parts)]
