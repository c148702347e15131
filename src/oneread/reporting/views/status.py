"""Where a study stands, what qualifies its result, and what comes next."""

from oneread.platform.values import Value, added
from oneread.protocol import events, gates
from oneread.protocol.openings import TargetHistory, pending_opening
from oneread.protocol.outcome import Failure, Isolation, Running
from oneread.protocol.rules.rule import objection
from oneread.protocol.state import State
from oneread.reporting.views import caveats, results


class RoundSummary(Value):
    seeds: int
    leader: str | None
    tied: list[str] = added([])
    """Those with the leader's own mean."""
    interim: bool = added(False)


class Status(Value):
    study: str
    stage: str | None = None
    """None until the study is declared."""
    winner: str | None = None
    seed: int | None = None
    runs: int = 0
    explored: int | None = added(None)
    rounds: list[RoundSummary] = []  # noqa: RUF012
    openings: int = 0
    attempts: int = 0
    """At those openings: how often the target has left the vault, at most."""
    target: dict[str, float] | None = None
    source_test: dict[str, float] | None = None
    post_selection: bool | None = None
    simulated: bool = False
    digests: dict[str, str] | None = None
    gates: list[events.Verdict] = []  # noqa: RUF012
    caveats: list[str] = []  # noqa: RUF012
    running: list[Running] = []  # noqa: RUF012
    tracking_uri: str | None = None
    next: str = "search"
    """The command that takes the study on."""
    failures: list[Failure] = []  # noqa: RUF012
    isolation: Isolation | None = None
    """What kept the cells from the target's plain files. None until there is a result."""
    selection: str | None = None
    """The rule's name. What follows is of the latest round's leader; see `Certainty`."""
    confidence: float | None = None
    separated: bool | None = None
    rivals: list[str] = []  # noqa: RUF012
    tied: list[str] = []  # noqa: RUF012
    verdict: str | None = None
    source_test_note: str | None = None


def of(state: State, past: TargetHistory | None, running: list[Running], uri: str | None) -> Status:
    if state.declared is None or past is None:
        return Status(study=state.study)
    result = state.result
    version = state.lock.version if state.lock else None
    settled = state.finalists and not objection(state.rule, state.rounds)
    if version is None and state.finalists and settled:
        version = state.finalists[0]
    sure = state.certainty()
    return Status(
        study=state.study,
        stage=state.stage,
        winner=version.cell.candidate if version else None,
        seed=version.cell.seed if version else None,
        runs=len(state.accepted()),
        explored=state.declaration.explored,
        rounds=[
            RoundSummary(seeds=r.seeds, leader=r.leader, tied=r.leaders[1:], interim=r.interim)
            for r in state.rounds
        ],
        openings=len(past.openings),
        attempts=len(past.openings) + len(past.resumptions),
        target=result.metrics if result else None,
        source_test=result.source_test if result else None,
        post_selection=result.post_selection if result else None,
        simulated=state.declaration.simulated,
        digests=version.digests if version else None,
        gates=gates.qualified(state, state.lock.verdicts) if state.lock else [],
        caveats=caveats.of(state, past),
        running=running,
        tracking_uri=uri,
        isolation=state.isolation,
        next=_next(state, bool(settled)),
        selection=state.declaration.selection,
        confidence=sure.confidence if sure else None,
        separated=sure.separated if sure else None,
        rivals=sure.rivals if sure else [],
        tied=sure.tied if sure else [],
        verdict=sure.sentence if sure else None,
        source_test_note=results.SOURCE_TEST if result else None,
    )


def _next(state: State, settled: bool) -> str:
    if state.lock:
        return "report" if state.result and not pending_opening(state, None) else "evaluate"
    if state.finalists is None:
        return "search"
    return "lock" if settled else "amend"
