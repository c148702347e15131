"""Where a study stands, what qualifies its result, and what comes next."""

from collections.abc import Sequence
from typing import Any

from oneread.platform.values import Value, added, changed_settings, flatten
from oneread.protocol import events, gates
from oneread.protocol.bootstrap import Interval
from oneread.protocol.events import ReadFile
from oneread.protocol.exchange import Card
from oneread.protocol.openings import TargetHistory
from oneread.protocol.outcome import Failure, Isolation, Overlap, Running
from oneread.protocol.rules.rule import objection
from oneread.protocol.state import State
from oneread.reporting.views import caveats, next_step, no_effect, notebook, results, target, tuning
from oneread.reporting.views.next_step import Folder, NextStep
from oneread.reporting.views.target import TargetResult
from oneread.reporting.views.tuning import TuningSummary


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
    final: str | None = None
    locked_seeds: list[int] = []  # noqa: RUF012
    target_sd: dict[str, float] | None = None
    """Under `final: all`, where `target` holds the means."""
    intervals: dict[str, Interval] = {}  # noqa: RUF012
    targets: dict[str, dict[str, float]] = {}  # noqa: RUF012
    """The metrics of each named target. `target` and `openings` are the first one's."""
    target_results: list[TargetResult] = []  # noqa: RUF012
    """All that is known of each target that has been read."""
    custodian: Card | None = None
    """Whose word `openings` rests on. None if that is the workspace's owner."""
    next_arguments: list[str] = []  # noqa: RUF012
    """Those without which `next` would be refused."""
    covers: list[str] = []  # noqa: RUF012
    """This and the next three are of the verdict; see `Certainty`."""
    within: float | None = None
    within_metric: str | None = None
    """The metric in whose units `within` is. None for those of the composite."""
    needs: dict[str, int] = {}  # noqa: RUF012
    no_effect: list[str] = []  # noqa: RUF012
    """`seed`, and the dotted config keys whose change left the runs as they were."""
    overlap: int | None = None
    """How many rows of the targets are also source rows. It is 0 only if all were counted."""
    overlaps: dict[str, int | None] = {}  # noqa: RUF012
    """The same for each named target."""
    outside: list[str] = []  # noqa: RUF012
    """The Python files that results loaded from outside the snapshot."""
    tuning: TuningSummary | None = added(None)
    next_step: NextStep = next_step.UNDECLARED
    """Every way on, with what must come first and what it costs. `next` is the first of them."""
    winner_settings: dict[str, Any] = {}  # noqa: RUF012
    """By dotted key, what the winner changes from `base`, such as its tuned values."""

    def _repr_html_(self) -> str:
        return notebook.status(self)


def of(
    state: State,
    past: TargetHistory | None,
    read: ReadFile,
    running: list[Running],
    uri: str | None,
    failures: Sequence[Failure] = (),
    folder: Folder | None = None,
    activity: str | None = None,
) -> Status:
    """`activity` is the command that holds the study now."""
    if state.declared is None or past is None:
        return Status(study=state.study)
    read_so_far = target.of(state, read)
    result = read_so_far[0] if state.result else None
    version = state.lock.version if state.lock else None
    settled = state.finalists and not objection(state.rule, state.rounds)
    if version is None and state.finalists and settled:
        version = state.finalists[0]
    sure = state.certainty()
    step = next_step.of(next_step.Facts(state, past, list(failures), folder or Folder()))
    command, *arguments = ["report"] if step.finished else step.ways[0].command
    overlaps = {key: state.overlap(key) for key in state.declaration.targets}
    return Status(
        study=state.study,
        stage=state.stage,
        winner=version.cell.candidate if version else None,
        winner_settings=_changed(state, version.cell.candidate) if version else {},
        seed=version.cell.seed if version else None,
        runs=len(state.accepted()),
        explored=state.declaration.explored,
        rounds=[
            RoundSummary(seeds=r.seeds, leader=r.leader, tied=r.leaders[1:], interim=r.interim)
            for r in state.rounds
        ],
        openings=past.count,
        attempts=past.attempts,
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
        next=command,
        next_arguments=arguments,
        next_step=next_step.while_running(activity) if activity else step,
        failures=list(failures),
        custodian=past.seal.custodian,
        selection=state.declaration.selection,
        confidence=sure.confidence if sure else None,
        separated=sure.separated if sure else None,
        rivals=sure.rivals if sure else [],
        tied=sure.tied if sure else [],
        covers=sure.covers if sure else [],
        within=sure.within if sure else None,
        within_metric=sure.unit if sure else None,
        needs=sure.needs if sure else {},
        verdict=sure.sentence if sure else None,
        source_test_note=results.SOURCE_TEST if result else None,
        final=state.declaration.final,
        locked_seeds=sorted(v.cell.seed for v in state.lock.versions) if state.lock else [],
        target_sd=result.sd if result else None,
        intervals=result.intervals if result else {},
        targets={one.name: one.metrics for one in read_so_far if one.name},
        target_results=read_so_far,
        no_effect=no_effect.of(state),
        overlap=total_overlap(list(overlaps.values())),
        overlaps={
            name: overlap.shared if overlap else None
            for key, overlap in overlaps.items()
            if (name := state.declaration.name_of(key))
        },
        outside=state.outside_names,
        tuning=tuning.summary(state),
    )


def _changed(state: State, candidate: str) -> dict[str, Any]:
    settings = state.declaration.by_name[candidate].settings
    changed = changed_settings(state.declaration.base, settings)
    return {key: value for key, value in flatten(settings).items() if key in changed}


def total_overlap(overlaps: list[Overlap | None]) -> int | None:
    shared = sum(overlap.shared for overlap in overlaps if overlap)
    return shared if shared or all(overlaps) else None
