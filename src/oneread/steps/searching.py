"""The task's gate, and then the rounds."""

from oneread.errors import Refused, TaskError
from oneread.platform.words import count, some
from oneread.registry import gates
from oneread.registry.events import Verdict
from oneread.registry.leases import Lease
from oneread.registry.record import Record
from oneread.reporting import tables
from oneread.search.hooks import Hook
from oneread.search.pool import Executor
from oneread.search.score import why_left_out
from oneread.search.selection import unsettled
from oneread.steps import cells
from oneread.steps.session import Session


def pass_gate(session: Session, lease: Lease, workers: Executor) -> None:
    record = session.record()
    gate = record.declaration.gate
    if gate is None or record.gated:
        return
    if missing := record.missing(gate):
        trials = cells.trials_of(record, gate.group)
        cells.train(session, lease, workers, trials, missing, "The task's gate")
    rows = session.record().rows(gate.group)
    results = {
        arm.name: [
            rows[arm.name, seed].model_dump(include={"metrics", "invalid"})
            for seed in range(gate.seeds)
        ]
        for arm in gate.arms
    }
    findings = workers.submit(Hook("gate_verdicts", (results,))).result()
    try:
        verdicts = [Verdict(gate=name, passed=ok, detail=detail) for name, ok, detail in findings]
    except (TypeError, ValueError):
        raise TaskError("`gate_verdicts` must return a list of (name, passed, detail).") from None
    session.registry.stages.pass_gate(lease, verdicts)
    if all(verdict.passed for verdict in verdicts):
        session.progress.say(gates.lines(verdicts))


def run_rounds(session: Session, lease: Lease, workers: Executor) -> None:
    """Train what each round lacks until the registry says that the search has ended."""
    told, trials = len(session.record().rounds), None
    while True:
        missing = session.registry.stages.advance(lease)
        record = session.record()
        for number in range(told + 1, len(record.rounds) + 1):
            session.progress.say(_news(record, number))
        told = len(record.rounds)
        if not missing:
            break
        trials = trials or cells.trials_of(record)
        cells.train(session, lease, workers, trials, missing, f"Round {told + 1}")
    _publish_rounds(session, record)


def require_settled(record: Record) -> None:
    last, declaration = record.rounds[-1], record.declaration
    if last.leader is None:
        reasons = (why_left_out(row, declaration.score) for row in record.rows().values())
        raise Refused(
            "No candidate has enough valid seeds to be ranked. Runs were left out because: "
            f"{some(dict.fromkeys(filter(None, reasons)), 3)}.\n"
            "See `oneread runs`. Mend the cause, and record that with `oneread amend --reason "
            "TEXT`."
        )
    problem = unsettled(record.rounds, declaration.seeds)
    if problem and not record.lock:
        raise Refused(
            f"The search reached its cap of {count(last.seeds, 'seed')} without a leader that can "
            f"be locked: {problem}.\nRaise `seeds.max` and run `oneread amend --reason TEXT`, or "
            "lock all the same with `oneread lock --override REASON`, which every report will show."
        )


def _news(record: Record, number: int) -> str:
    rounds, seeds = record.rounds[:number], record.declaration.seeds
    last = rounds[-1]
    news = f"Round {number}: {last.leader or 'nobody'} leads at {count(last.seeds, 'seed')}."
    if number > 1 and (problem := unsettled(rounds, seeds)):
        news += f" The lock is refused: {problem}."
    return news


def _publish_rounds(session: Session, record: Record) -> None:
    for round_ in record.rounds:
        topic = f"round/{record.declared_at}/{round_.number}"
        if topic in record.published or not round_.standings:
            continue
        from oneread.reporting import plots

        table = tables.ranking(record, round_)
        note = table.head(30).markdown()
        files = {
            "ranking.csv": table.csv().encode(),
            "ranking.png": plots.round_png(round_, record.declaration.simulated),
        }
        title = f"Round {round_.number} ranking" + (
            f" (amendment {len(record.amendments)})" if record.amendments else ""
        )
        session.registry.journal.publish(record.study, topic, title, note, files)
