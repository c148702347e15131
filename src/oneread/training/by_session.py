"""Scores by validation session, so that the verdict can allow for which sessions were drawn."""

import csv
import math
from collections.abc import Mapping
from pathlib import Path

from .arrays import Floats
from .data.windows import Batch, Windows
from .metrics import Errors

Table = dict[str, dict[str, float]]
"""By metric, and then by group of sessions."""


class GroupErrors:
    """Errors in all, and by the groups that a split keeps together."""

    def __init__(self, windows: Windows) -> None:
        self._windows = windows
        self.total = Errors.none()
        self.groups = {session.group: Errors.none() for session in windows.sessions}

    def add(self, batch: Batch, mean: Floats, log_var: Floats | None = None) -> None:
        whole = Errors.of(batch.truth, mean, log_var)
        self.total += whole
        owners = self._windows.owners[batch.indices]
        for at in set(owners.tolist()):
            own, errors = owners == at, whole
            if not own.all():
                errors = Errors.of(
                    batch.truth[own], mean[own], None if log_var is None else log_var[own]
                )
            self.groups[self._windows.sessions[at].group] += errors


def shares(groups: Mapping[str, Errors], metric: str) -> dict[str, float]:
    """A score for each group, whose plain mean is the pooled `rmse`, `mae`, `nll` or `coverage_90`.

    A group's own figure would not do: groups differ in size, and a root is no mean. This is the
    pooled figure plus the group's influence on it, by the delta method.
    """
    total = sum(groups.values(), Errors.none())
    pooled, found = getattr(total, metric), {}
    for name, errors in groups.items():
        own = getattr(errors, metric) if errors.count else pooled
        shift = own - pooled
        if metric == "rmse" and pooled:
            shift = (own * own - pooled * pooled) / (2 * pooled)
        found[name] = pooled + shift * len(groups) * errors.count / (total.count or math.nan)
    return found


def write(table: Table, file: Path | None) -> None:
    """One group says nothing about another, so it gives no file."""
    table = {name: one for name, one in table.items() if all(map(math.isfinite, one.values()))}
    groups = list(next(iter(table.values()), ()))
    if file is None or len(groups) < 2:
        return
    with file.open("w", newline="", encoding="utf-8") as lines:
        writer = csv.writer(lines)
        writer.writerow(["session", *table])
        writer.writerows([group, *(one[group] for one in table.values())] for group in groups)
