"""A study's line in the list of a workspace's studies."""

from collections.abc import Sequence
from dataclasses import dataclass

from oneread.platform.words import listing
from oneread.protocol.outcome import Failure
from oneread.protocol.state import State
from oneread.reporting.table import Table
from oneread.reporting.views import standings, timeline


@dataclass(frozen=True)
class Line:
    study: str
    stage: str | None
    simulated: bool = False
    leader: str | None = None
    verdict: str | None = None
    runs: int = 0
    seq: int = 0
    """Of the latest entry, which the remaining fields describe."""
    at: str = ""
    user: str = ""
    activity: str = ""
    experiment: int = 0
    failures: Sequence[Failure] = ()
    is_searching: bool = False
    """Whether the search has cells left, running or not."""


def of(state: State, failures: Sequence[Failure]) -> Line:
    sure, last = state.certainty(), state.entries[-1]
    leaders = standings.leaders(standings.of(state))
    verdict = sure.word if sure and state.finalists is not None else "so far"
    return Line(
        study=state.study,
        stage=state.stage,
        simulated=state.declaration.simulated,
        leader=listing(leaders, 3) if leaders else None,
        verdict=verdict if leaders else None,
        runs=len(state.accepted()),
        seq=last.seq,
        at=last.at,
        user=last.user,
        activity=f"{last.kind}: {timeline.say(last)}",
        experiment=state.experiment,
        failures=failures,
        is_searching=state.finalists is None,
    )


def table(lines: Sequence[Line]) -> Table:
    columns = ["study", "stage", "simulated", "leader", "verdict", "runs"]
    rows = [
        {n: getattr(line, n) for n in columns} | {"failed": len(line.failures)} for line in lines
    ]
    return Table(rows, [*columns, "failed"])
