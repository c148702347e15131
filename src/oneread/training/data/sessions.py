"""Cutting one file's rows into sessions: unbroken stretches of evenly spaced steps."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from ..arrays import Flags, Floats, Ints
from ..tabular.origin import Origin, Tally
from . import grid
from .rows import Rows
from .sketch import sketch, whole
from .spec import EveryRows, FileName, Layout, Reading, UsualSteps

MAX_GRID_CELLS = 200_000_000
"""Steps times channels in one file, once it is on the grid."""
MAX_CLASHES = 0.1
"""The share of rows that may repeat a time with other readings before the user must say why."""


@dataclass(frozen=True)
class Session:
    name: str
    group: str
    """The unit of the split."""
    stem: str
    """Its file's."""
    sensors: Floats
    """(N, C) in physical units; NaN where absent."""
    actions: Floats
    """(N, A); NaN before an action's first value."""
    digests: tuple[str, ...] = ()
    other_digests: dict[str, list[str]] = field(default_factory=dict)
    """With `sketch_others`, by undeclared column."""

    def __len__(self) -> int:
        return len(self.sensors)


def cut_sessions(rows: Rows, origin: Origin, stem: str, reading: Reading) -> list[Session]:
    layout = reading.layout
    order = _order(rows, origin, layout)
    sessions = []
    pieces: list[tuple[str, str | None, Ints, Ints]] = []
    for members, steps in _stretches(rows, order, origin, reading):
        if (length := int(steps[-1]) + 1) < reading.min_rows:
            origin.count(Tally.short_sessions)
            origin.count(Tally.short_session_rows, len(members))
        elif all(np.isnan(trace).all() for trace in _traces(rows, members, reading)):
            origin.count(Tally.blank_sessions)
        else:
            occupied = 1 + np.count_nonzero(np.diff(steps))
            origin.count(Tally.empty_steps, length - int(occupied))
            origin.count(Tally.averaged_rows, len(members) - int(occupied))
            pieces.append((*_names(rows, int(members[0]), origin, stem, layout), members, steps))
    totals = Counter(name for name, *_ in pieces)
    seen: Counter[str] = Counter()
    for name, group, members, steps in pieces:
        seen[name] += 1
        name = f"{name}#{seen[name]}" if totals[name] > 1 else name
        sensors, actions = _on_grid(rows, members, steps, origin, reading)
        digests = [d for trace in _traces(rows, members, reading) for d in sketch(trace)]
        digests = sorted(set(digests)) or whole(list(_traces(rows, members, reading)))
        others = {
            column: sketch(values[members[members < len(values)]])
            for column, values in rows.others.items()
        }
        sessions.append(
            Session(name, group or name, stem, sensors, actions, tuple(digests), others)
        )
    return sessions


def _traces(rows: Rows, members: Ints, reading: Reading) -> Iterator[Floats]:
    return (rows.channels[name][members] for name in reading.sensors if name in rows.channels)


def _changes(column: Ints, order: Ints) -> Flags:
    """For each row in `order` but the first, whether it differs from the one before."""
    return np.asarray(np.diff(column[order]) != 0)


def _order(rows: Rows, origin: Origin, layout: Layout) -> Ints:
    """The rows to use, by session and time, each time once."""
    if rows.seconds is None:
        return np.arange(len(rows.lines))
    order = np.flatnonzero(np.isfinite(rows.seconds))
    origin.count(Tally.untimed_rows, len(rows.lines) - len(order))
    owners = [rows.codes[c] for c in (layout.session, layout.group) if c in rows.codes]
    if layout.backwards == "sort":
        order = order[np.lexsort([rows.seconds[order], *(owner[order] for owner in owners)])]
    same = np.ones(len(order) - 1, bool)
    for owner in owners:
        same &= ~_changes(owner, order)
    origin.count(Tally.unordered_rows, int((same & (np.diff(order) < 0)).sum()))
    if layout.duplicates == "average":
        return order
    repeats = np.flatnonzero(same & (np.diff(rows.seconds[order]) == 0)) + 1
    clashes = np.zeros(len(repeats), bool)
    for values in rows.channels.values():
        clashes |= np.abs(values[order[repeats]] - values[order[repeats - 1]]) > 0
    if layout.duplicates is None and clashes.sum() > MAX_CLASHES * len(order):
        raise origin.error(
            f"this row and {clashes.sum() - 1:,} more repeat a time with other readings. If the "
            "clock is coarser than the log, set `duplicates: average` (or `first`); if it "
            "restarts, `backwards: break`; if the file holds several recordings, `session`.",
            int(rows.lines[order[repeats[clashes]].min()]),
            layout.time,
        )
    origin.count(Tally.duplicate_rows, len(repeats))
    return np.delete(order, repeats)


def _stretches(
    rows: Rows, order: Ints, origin: Origin, reading: Reading
) -> Iterator[tuple[Ints, Ints]]:
    """Each would-be session's rows, and the grid step of each."""
    if not len(order):
        return
    layout = reading.layout
    breaks = np.zeros(len(order) - 1, bool)
    for column in rows.codes.values():
        breaks |= _changes(column, order)
    usual = 1 / reading.rate
    if rows.seconds is None:
        breaks |= rows.follows_removed[1:]
    else:
        gaps = np.diff(rows.seconds[order])
        if (forward := (gaps > 0) & ~breaks).any():
            usual = float(np.median(gaps[forward]))
        breaks |= (gaps < 0) | (gaps > _max_gap(reading, usual) + 1e-6)
        gaps[breaks] = 0
        _check_grid_length(gaps, rows, order, origin, reading)
        del gaps
    for start, stop in pairwise([0, *(np.flatnonzero(breaks) + 1).tolist(), len(order)]):
        members = order[start:stop]
        if rows.seconds is None:
            steps: Ints = np.arange(len(members))
        else:
            steps = grid.grid_steps(rows.seconds[members], reading.rate, usual)
        if isinstance(layout.session, EveryRows):
            cuts = np.flatnonzero(np.diff(steps // layout.session.rows)) + 1
            for part, at in zip(np.split(members, cuts), np.split(steps, cuts), strict=True):
                yield part, at - at[0]
        else:
            yield members, steps


def _max_gap(reading: Reading, usual: float) -> float:
    gap = reading.layout.max_gap
    if isinstance(gap, UsualSteps):
        return gap.steps * usual
    return gap or 5 * max(1, 1 / reading.rate)


def _check_grid_length(
    gaps: Floats, rows: Rows, order: Ints, origin: Origin, reading: Reading
) -> None:
    limit = MAX_GRID_CELLS // (len(reading.sensors) + len(reading.actions))
    steps = gaps.sum() * reading.rate
    # A grid that is nearly all gaps is a mistake long before it is too large for memory.
    if steps > min(limit, max(1_000_000, 100 * len(order))):
        before = int(gaps.argmax())
        stray = before if before < len(gaps) / 2 else before + 1
        raise origin.error(
            f"at {reading.rate:g} Hz the file would need more grid steps than the limit "
            f"({limit:,}, and 100 a row); its longest gap is next to this line. Mend the time, "
            "lower `max_gap` or `rate`, or set `time_unit`.",
            int(rows.lines[order[stray]]),
            reading.layout.time,
        )


def _names(
    rows: Rows, first: int, origin: Origin, stem: str, layout: Layout
) -> tuple[str, str | None]:
    """The session's name, and its group unless it is a group of its own."""

    def cell(column: object) -> str | None:
        if not isinstance(column, str) or column not in rows.codes:
            return None
        if name := rows.names[column][int(rows.codes[column][first])]:
            return name
        raise origin.error(
            f'the cell is empty. Fill it in, or remove such rows with `drop: {{{column}: ""}}`.',
            int(rows.lines[first]),
            column,
        )

    session = cell(layout.session)
    if not isinstance(layout.group, FileName):
        return session or stem, cell(layout.group) or session
    if match := re.fullmatch(layout.group.file, stem):
        return session or stem, (match.groups() or [stem])[0] or stem
    raise origin.error(f"its name does not match `group.file` ({layout.group.file}). Change one.")


def _on_grid(
    rows: Rows, members: Ints, steps: Ints, origin: Origin, reading: Reading
) -> tuple[Floats, Floats]:
    names = reading.sensors + reading.actions
    table = np.full((int(steps[-1]) + 1, len(names)), np.nan, np.float32)
    for at, name in enumerate(names):
        if name in rows.channels:
            resample = grid.average if name in reading.sensors else grid.latest
            scale = reading.layout.scale.get(name, 1.0)
            table[:, at] = resample(rows.channels[name][members], steps) * scale
    sensors, given = np.split(table, [len(reading.sensors)], axis=1)
    actions = grid.hold(given)
    origin.count(Tally.held_actions, int(np.isnan(given).sum() - np.isnan(actions).sum()))
    return np.ascontiguousarray(sensors), actions
