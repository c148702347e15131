"""Everything that a reader is told of one study, as one value. Text and reports render it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from oneread.errors import InputError
from oneread.platform.values import listed
from oneread.platform.words import nearest
from oneread.protocol.declaration import GATE, REFIT, SEARCH, TUNE
from oneread.protocol.events import ReadFile
from oneread.protocol.openings import TargetHistory, entries_about
from oneread.protocol.outcome import Failure
from oneread.protocol.state import State
from oneread.reporting.table import Table
from oneread.reporting.views import identities, queries, results, timeline, tuning
from oneread.reporting.views.status import Status

CurvePoint = tuple[str, str, int, float | None]
"""Run id, metric, step and value."""


@dataclass(frozen=True)
class Activity:
    """What the process that holds the study is doing."""

    command: str
    since: datetime


@dataclass(frozen=True)
class StudyView:
    state: State
    past: TargetHistory | None
    """None until the study is declared."""
    status: Status
    identity: Mapping[str, Any]
    """The study file's `identity:`."""
    read: ReadFile
    notices: Sequence[str] = ()
    """What the study's folder says and its ledger does not. The status has them too."""
    activity: Activity | None = None
    curves: Callable[[list[str]], Sequence[CurvePoint]] | None = None
    """Of runs, by their ids. Like `output` it is outside the ledger, so a release has none."""
    output: Callable[[Failure], str] | None = None
    """The end of what a failed cell's last attempt printed."""

    def runs(
        self,
        where: str | Sequence[str] = (),
        number: int | None = None,
        group: str = SEARCH,
        equal: Mapping[str, object] | None = None,
    ) -> Table:
        return runs_of(self.state, where, number, group, equal or {})

    def ranking(self, number: int | None = None) -> Table:
        from oneread.reporting.views import resampling  # NumPy would slow `status` down

        round_ = results.round_of(self.state, number)
        table = results.ranking(self.state, round_)
        if round_ is None:
            return table
        shares = {}
        if resampling.applies(round_):
            shares = resampling.win_shares(round_, self.state.declaration.top)
        verdicts = results.verdicts(self.state.certainty(round_.number))
        rows = [
            row | {"win_share": shares.get(row["candidate"])} | verdicts.get(row["candidate"], {})
            for row in table.rows
        ]
        return Table.of(rows, *results.RANK_COLUMNS, "win_share")

    def identities(self, where: Sequence[str] = ()) -> Table:
        return queries.where(identities.table(self.state, self.identity), where)

    def ledger(self, where: Sequence[str] = ()) -> Table:
        return queries.where(timeline.table(entries_about(self.state, self.past)), where)

    def comparison(self, name: str) -> Table:
        from oneread.reporting.views import comparisons

        known = {comparison.name: comparison for comparison in self.state.all_comparisons}
        if name not in known:
            raise InputError(f"There is no comparison `{name}`. Declare it with `oneread compare`.")
        return comparisons.table(self.state, known[name], self.read)

    def comparisons_on_target(self) -> list[str]:
        return [
            name
            for name, concluded in self.state.concluded.items()
            if any(version.key in self.state.evaluations for version in concluded.versions)
        ]


def runs_of(
    state: State,
    where: str | Sequence[str],
    number: int | None,
    group: str,
    equal: Mapping[str, object],
) -> Table:
    """The runs that pass the filters. They need no status, which is slow for a large study."""
    groups = {SEARCH: SEARCH, GATE: GATE, REFIT: REFIT, TUNE: TUNE}
    groups |= {name: comparison.group for name, comparison in state.comparisons.items()}
    if group not in groups:
        raise InputError(f"There is no comparison `{group}`. {nearest(group, groups)}")
    round_ = None if number is None else results.round_of(state, number)
    table = results.runs(state, groups[group], round_)
    if groups[group] == TUNE:
        table = tuning.table(state)
    for column, wanted in equal.items():
        if wanted is not None:
            allowed = listed(wanted)
            table = Table([row for row in table.rows if row[column] in allowed], table.columns)
    return queries.where(table, listed(where))
