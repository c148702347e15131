"""The closed-loop planning table, from per-episode results."""

import csv
import io
from typing import Any

from oneread.protocol.state import State
from oneread.reporting.table import MISSING, Table, spread
from oneread.reporting.views.aggregate import Recipe, Rows, aggregate

EPISODES = "episodes.csv"
NOTE = (
    "Closed loop on the task's simulator; no claim is made about a real machine. Episodes and "
    "evaluation seeds are averaged within a checkpoint; mean ± sample SD is across training seeds. "
    "Latency is planner-side, and leaves out the simulator."
)

_PLACE = ("interface", "train_seed", "eval_seed", "episode", "checkpoint")


def topic(state: State) -> str:
    return f"episodes/{state.declared_at}"


def parse(content: bytes) -> list[dict[str, Any]]:
    return [
        {k: v if k in _PLACE else None if v == MISSING else float(v) for k, v in row.items()}
        for row in csv.DictReader(io.StringIO(content.decode()))
    ]


def figures(episodes: Rows) -> Table:
    """A row for each interface and measure."""
    rows = []
    for measure in (name for name in Table.of(list(episodes)).columns if name not in _PLACE):
        recipe = Recipe(measure, ["interface"], "train_seed", "eval_seed", unit="episode")
        rows += [{"measure": measure} | row for row in aggregate(episodes, recipe).rows]
    return Table.of(rows)


def summary(episodes: Rows) -> Table:
    rows: dict[str, dict[str, Any]] = {}
    for row in figures(episodes).rows:
        line = rows.setdefault(row["interface"], {"interface": row["interface"]})
        line[row["measure"]] = spread(row["mean"], row["sd"] or None)
    return Table.of(list(rows.values()))
