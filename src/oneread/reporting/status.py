"""Where a study stands, what qualifies its result, and what comes next."""

from oneread.platform.values import Value
from oneread.platform.words import count, some
from oneread.registry import events
from oneread.registry.cells import Running
from oneread.registry.history import History
from oneread.registry.openings import pending_opening
from oneread.registry.record import Record
from oneread.reporting import tables
from oneread.search.selection import unsettled

_LOOKS = {
    "before": "Read before oneread",
    "lost": "Opened in another workspace",
    "units": "The target's units were looked at",
    "replaced": "An earlier ledger was replaced or cut short",
}


class RoundSummary(Value):
    seeds: int
    leader: str | None


class Status(Value):
    study: str
    stage: str | None = None
    """None until the study is declared."""
    winner: str | None = None
    seed: int | None = None
    runs: int = 0
    rounds: list[RoundSummary] = []  # noqa: RUF012
    openings: int = 0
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


def of(record: Record, past: History | None, running: list[Running], uri: str | None) -> Status:
    if record.declared is None or past is None:
        return Status(study=record.study)
    result, seeds = record.result, record.declaration.seeds
    version = record.lock.version if record.lock else None
    settled = record.finalists and not unsettled(record.rounds, seeds)
    if version is None and record.finalists and settled:
        version = record.finalists[0]
    return Status(
        study=record.study,
        stage=record.stage,
        winner=version.cell.candidate if version else None,
        seed=version.cell.seed if version else None,
        runs=len(record.accepted()),
        rounds=[RoundSummary(seeds=r.seeds, leader=r.leader) for r in record.rounds],
        openings=len(past.openings),
        target=result.metrics if result else None,
        source_test=result.source_test if result else None,
        post_selection=result.post_selection if result else None,
        simulated=record.declaration.simulated,
        digests=version.digests if version else None,
        gates=record.lock.verdicts if record.lock else [],
        caveats=caveats(record, past),
        running=running,
        tracking_uri=uri,
        next=_next(record, bool(settled)),
    )


def caveats(record: Record, past: History) -> list[str]:
    """What a reader must know to weigh the result. Every report shows all of it."""
    found = []
    if record.declaration.simulated:
        found.append("The data is simulated, and says nothing about a real machine.")
    found += [
        f"Amended after results were in: {amendment.reason} ({some(amendment.changes, 3)})."
        for amendment in record.amendments
    ]
    if record.lock and record.lock.override:
        failed = "; ".join(v.detail for v in record.lock.verdicts if not v.passed)
        found.append(f"Locked by override: {record.lock.override} (against: {failed}).")
    if same := tables.identical_seeds(record):
        found.append(
            f"Every seed gave the same score for {some(same)}, so stability says nothing there."
        )
    if record.declaration.seeds.max == record.declaration.seeds.discovery:
        found.append("No round adds seeds, so the leader's stability was not tested.")
    results = [*record.all_accepted(), *record.evaluations.values()]
    if unlisted := sorted({name for result in results for name in result.unlisted}):
        found.append(
            f"The task read {some(unlisted)}, which neither `code:` nor `source:` lists, so no "
            "digest would show a change there."
        )
    if "gate_arms" in record.declaration.hooks and record.declaration.gate is None:
        found.append("The task's gate was switched off.")
    found += [f"{_LOOKS[look.how]}: {look.text}." for look in past.looked(*_LOOKS)]
    for entry in past.openings:
        assert isinstance(entry.event, events.Opened)
        own = record.openings.get(entry.seq)
        declaration = own.declaration if own else entry.event.declaration
        if declaration or not own:
            found.append(
                f"Opening {entry.event.number} of the target, on {entry.at[:10]}"
                + ("" if own else ", was for another study")
                + (f", declared: {declaration}." if declaration else ".")
            )
        if own and (len(own.attempts) > 1 or not own.finished):
            state = "took" if own.finished else "is unfinished after"
            found.append(
                f"Opening {entry.event.number} {state} {count(len(own.attempts), 'attempt')}."
            )
    if record.result and record.result.post_selection:
        found.append("The target result is post-selection: the target had been seen before.")
    return found


def _next(record: Record, settled: bool) -> str:
    if record.lock:
        return "report" if record.result and not pending_opening(record, None) else "evaluate"
    if record.finalists is None:
        return "search"
    return "lock" if settled else "amend"
