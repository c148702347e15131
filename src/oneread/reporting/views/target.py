"""The locked models' results on each target, with their spread over seeds and over rows."""

from collections.abc import Sequence
from typing import Any

from oneread.platform.values import Value
from oneread.platform.words import marked
from oneread.protocol import bootstrap, final
from oneread.protocol.bootstrap import Interval, Resampled
from oneread.protocol.events import Evaluated, ReadFile
from oneread.protocol.state import State
from oneread.reporting.table import Figure, Table, show
from oneread.reporting.views import attachments, results

HEADING = "Target result"


class TargetResult(Value):
    name: str
    """Empty for a study's only target, if it has none."""
    models: int
    metrics: dict[str, float]
    sd: dict[str, float] | None
    intervals: dict[str, Interval]
    source_test: dict[str, float]
    post_selection: bool
    added_later: bool


def of(state: State, read: ReadFile) -> list[TargetResult]:
    """For each target that has been read."""
    found = []
    for target in state.declaration.targets:
        evaluated = state.results_on(target)
        if headline := final.headline(evaluated):
            intervals = {k: bootstrap.interval(v) for k, v in resampled(evaluated, read).items()}
            result = TargetResult(
                name=state.declaration.name_of(target),
                models=len(evaluated),
                intervals={name: bounds for name, bounds in intervals.items() if bounds},
                added_later=state.named_at[target] > state.declared_at,
                **vars(headline),
            )
            found.append(result)
    return found


def resampled(evaluated: Sequence[Evaluated], read: ReadFile) -> dict[str, Resampled]:
    """By metric, the models' mean on each resample. Every model must have the metric."""
    each = [_entries(result, read) for result in evaluated]
    shared = [name for name in each[0] if all(name in entries for entries in each)] if each else []
    means = {name: bootstrap.mean([entries[name] for entries in each]) for name in shared}
    return {name: mean for name, mean in means.items() if mean}


def _entries(result: Evaluated, read: ReadFile) -> dict[str, Resampled]:
    if bootstrap.FILE not in result.files:
        return {}
    try:
        entries = bootstrap.parse(read(result, bootstrap.FILE))
    except (attachments.Unusable, ValueError):
        return {}
    return bootstrap.attribute(entries, result.metrics)[0]


def tables(found: Sequence[TargetResult]) -> dict[str, Table]:
    """For a reader, by heading."""
    made = {}
    for result in found:
        heading = f"{HEADING}: {result.name}" if result.name else HEADING
        heading += f", the mean of {result.models} seeds" if result.sd else ""
        heading += ", added after the lock" if result.added_later else ""
        made[heading] = _table(result, readable=True)
    return made


def figures(result: TargetResult) -> Table:
    """For a program, with a number in each cell."""
    return _table(result, readable=False)


def _table(result: TargetResult, readable: bool) -> Table:
    rows = []
    for name, value in result.metrics.items():
        row: dict[str, Any] = {"metric": name}
        row[marked("target", post_selection=result.post_selection)] = value
        if result.sd:
            row["SD over seeds" if readable else "sd"] = result.sd[name]
        low, high = result.intervals.get(name, (None, None))
        if result.intervals and readable:
            row["95 % interval"] = None if low is None else Figure(f"{show(low)} to {show(high)}")
        elif result.intervals:
            row |= {"low": low, "high": high}
        rows.append(row | {"source_test": result.source_test.get(name)})
    return Table.of(rows)


def notes(found: Sequence[TargetResult]) -> list[str]:
    """What stands below the tables."""
    said = [results.SOURCE_TEST] if found else []
    if any(result.intervals for result in found):
        said.append(
            "An interval is a bootstrap over the target's rows, taken as independent. It leaves "
            "out what another training seed would change."
        )
    return said
