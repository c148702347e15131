"""The task's gate, and then the rounds."""

from oneread.errors import Refused, TaskError
from oneread.platform import waiting
from oneread.platform.words import count, some
from oneread.protocol import gates
from oneread.protocol.declaration import REFIT
from oneread.protocol.events import Verdict
from oneread.protocol.rules.rule import objection
from oneread.protocol.score import why_left_out
from oneread.protocol.state import State
from oneread.registry.api.leases import Lease
from oneread.reporting.views import results
from oneread.runtime.hooks import Hook
from oneread.runtime.pool import Executor
from oneread.steps import cells, effects
from oneread.steps.workspace.session import Session


def pass_gate(session: Session, lease: Lease, workers: Executor) -> None:
    state = session.state()
    gate = state.declaration.gate
    if gate is None or state.gated:
        return
    if missing := state.missing(gate):
        trials = cells.trials_of(state, gate.group)
        cells.train(session, lease, workers, trials, missing, "The task's gate")
    rows = session.state().rows(gate.group)
    results = {
        arm.name: [
            rows[arm.name, seed].model_dump(include={"seed", "metrics", "invalid"})
            for seed in state.declaration.seeds.numbers(gate.seeds)
        ]
        for arm in gate.arms
    }
    findings = waiting.result(workers.submit(Hook("gate_verdicts", (results,))))
    try:
        verdicts = [
            Verdict(
                gate=name, passed=True if ok is None else ok, tested=ok is not None, detail=detail
            )
            for name, ok, detail in findings
        ]
    except (TypeError, ValueError):
        raise TaskError("`gate_verdicts` must return a list of (name, passed, detail).") from None
    session.registry.stages.pass_gate(lease, verdicts)
    if all(verdict.passed for verdict in verdicts):
        session.progress.step(gates.lines(verdicts))


def run_rounds(session: Session, lease: Lease, workers: Executor) -> None:
    """Train what each round lacks until the registry says that the search has ended."""
    told, trials = len(session.state().rounds), None
    watch = effects.Watch(session)
    while True:
        missing = session.registry.stages.advance(lease)
        state = session.state()
        for number in range(told + 1, len(state.rounds) + 1):
            session.progress.step(_news(state, number))
        told = len(state.rounds)
        watch.look()
        if not missing:
            break
        if missing[0].group == REFIT:
            cells.train(
                session, lease, workers, cells.trials_of(state, REFIT), missing, "The refit"
            )
            continue
        trials = trials or cells.trials_of(state)
        cells.train(
            session, lease, workers, trials, missing, f"Round {told + 1}", watch.look_if_due
        )
    _publish_rounds(session, state)


def require_settled(state: State) -> None:
    last, declaration = state.rounds[-1], state.declaration
    if last.leader is None:
        reasons = (why_left_out(row, declaration.score) for row in state.rows().values())
        raise Refused(
            "No candidate has enough valid seeds to be ranked. Runs were left out because: "
            f"{some(dict.fromkeys(filter(None, reasons)), 3)}.\n"
            "See `oneread runs`. Mend the cause, and record that with `oneread amend --reason "
            "TEXT`."
        )
    problem = objection(state.rule, state.rounds)
    if problem and not state.lock:
        end, remedy = f"reached its cap of {count(last.seeds, 'seed')}", "Raise `seeds.max`"
        if last.seeds < declaration.seeds.max:
            end, remedy = "spent its runs", "Mend what makes runs invalid (see `oneread runs`)"
        raise Refused(
            f"The search {end} without a leader that can be locked: {problem}.\n"
            f"{remedy} and run `oneread amend --reason TEXT`, or "
            "lock all the same with `oneread lock --override REASON`, which every report will show."
        )


def _news(state: State, number: int) -> str:
    rounds = state.rounds[:number]
    last = rounds[-1]
    news = f"Round {number}: {last.headline} at {count(last.seeds, 'seed')}."
    if number > 1 and not last.interim and (problem := objection(state.rule, rounds)):
        news += f" The lock is refused: {problem}."
    return news


def _publish_rounds(session: Session, state: State) -> None:
    for round_ in state.rankings:
        topic = f"round/{state.declared_at}/{round_.number}"
        if topic in state.published or not round_.standings:
            continue
        table = results.ranking(state, round_)
        note = results.readable_ranking(state, round_).head(30).markdown()
        files = {"ranking.csv": table.csv().encode()}
        if not session.member:  # a paper would spend longer on these plots than on all else
            from oneread.reporting.render import figures, plots

            files["ranking.png"] = plots.png(figures.of_round(state, round_))
        title = f"Round {round_.number} ranking" + (
            f" (amendment {len(state.amendments)})" if state.amendments else ""
        )
        session.registry.ledger.publish(state.study, topic, title, note, files)
