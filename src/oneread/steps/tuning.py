"""Training a study's trials, until the best of them are its candidates."""

import math
from dataclasses import replace

from oneread.errors import InputError, Refused, TaskError
from oneread.platform import waiting
from oneread.platform.words import count, listing, some
from oneread.protocol import gates, trials
from oneread.protocol.declaration import TUNE, Candidate, Cell
from oneread.protocol.outcome import Outcome
from oneread.protocol.state import State
from oneread.protocol.trials import RecordedTrial
from oneread.registry.api.leases import Lease
from oneread.runtime.crash import cause_of
from oneread.runtime.hooks import Resolve
from oneread.runtime.jobs import Train
from oneread.runtime.pool import Executor
from oneread.search import coordinator, tuner
from oneread.steps import cells
from oneread.steps.workspace.session import Session


def tune(session: Session, lease: Lease, workers: Executor) -> None:
    state = session.state()
    if not state.is_tuning:
        return
    gates.require_task_gate(state)
    if state.trials_left:
        with cells.recording(session, lease, TUNE, "Tuning", state.trials_left) as recorder:
            coordinator.run(_Proposals(session, lease, workers, recorder), workers, recorder)
    session.registry.tuning.conclude(lease)
    _require_candidates(session.state())
    finalists = listing(list(state.declaration.by_name))
    session.progress.step(f"Tuning: the best of {count(len(state.trials), 'trial')}: {finalists}.")


def _require_candidates(state: State) -> None:
    if not state.is_tuning:
        return
    reasons = some(dict.fromkeys(trial.reason for trial in state.trials), 3)
    first = state.trials[0].candidate.name
    problem = f"None of the {count(len(state.trials), 'trial')} gave a score: {reasons}\n"
    if not any(trial.result for trial in state.trials):
        raise TaskError(
            f"{problem}`oneread try --candidate {first}` runs one in the foreground. Mend the "
            "cause, and run this again."
        )
    raise Refused(
        f"{problem}See `oneread runs --group tune`. Mend the cause or raise `tune.trials`, and "
        "record that with `oneread amend --reason TEXT`."
    )


class _Proposals:
    """A schedule for the coordinator: first the trials that a kill left, and then new ones."""

    learns = True

    def __init__(
        self, session: Session, lease: Lease, workers: Executor, recorder: cells.RegistryRecorder
    ) -> None:
        self._session, self._lease, self._workers = session, lease, workers
        self._recorder = recorder
        state = session.state()
        assert state.declaration.tuning
        self._tuning = state.declaration.tuning
        self._unfinished = trials.unfinished(state.trials, self._tuning.trials)
        self._to_propose = self._tuning.trials - len(state.trials)
        self._has_warned = False
        self._tuner = tuner.Tuner(state.declaration, self._curve_of)
        self._tuner.replay(state.trials)

    def has_more(self) -> bool:
        return bool(self._unfinished) or self._to_propose > 0

    def ask(self) -> Cell | None:
        if self._unfinished:
            return self._unfinished.pop(0).cell
        name = self._session.state().next_trial
        values = self._tuner.ask(name)
        settings = self._session.file.at_point(self._session.state().declaration.base, values)
        candidate, refusal = Candidate(name=name, settings=settings, config=settings), None
        try:
            candidate = self._resolved(candidate)
        except (InputError, TaskError) as error:
            refusal = error
        self._session.registry.tuning.propose(self._lease, candidate, values)
        self._to_propose -= 1
        cell = self._session.state().all_trials[name].cell
        if refusal is None:
            return cell
        self._session.progress.say(f"{name} failed: {cause_of(refusal)}")
        self.crashed(cell, refusal)
        return None

    def _resolved(self, candidate: Candidate) -> Candidate:
        if {"resolve", "identity"}.isdisjoint(self._session.state().declaration.hooks):
            return candidate
        resolved = self._workers.submit(Resolve({candidate.name: candidate.settings}))
        return waiting.result(resolved)[0]

    def prepared(self, job: Train) -> Train:
        return replace(job, pruner=self._tuner.pruner())

    def tell(self, cell: Cell, outcome: Outcome | None = None) -> None:
        self._tuner.tell(self._session.state().all_trials[cell.candidate])

    def crashed(self, cell: Cell, error: Exception) -> None:
        self._session.registry.tuning.crash(self._lease, cell.candidate, cause_of(error))
        self._recorder.ended(cell)
        self.tell(cell)

    def is_hopeless(self, failed: dict[Cell, Exception]) -> bool:
        return False  # the next trial has other settings

    def _curve_of(self, trial: RecordedTrial) -> tuner.Curve:
        assert trial.result
        name, stopped = self._tuning.prune, trial.result.pruned_at
        rows = self._session.registry.ledger.curves([trial.result.run_id])
        points = [(step, value) for _, metric, step, value in rows if metric == name]
        if name in trial.result.metrics:  # MLflow shows the result as the curve's last point
            points = points[:-1]
        if not points and not self._has_warned:
            self._has_warned = True
            logged = some(dict.fromkeys(row[1] for row in rows)) or "nothing"
            self._session.progress.say(
                f"Warning: {trial.candidate.name} logged no curve `{name}`, and `tune.prune` "
                f"stops no trial without it. It logged {logged}."
            )
        return tuner.curve_from(points, math.inf if stopped is None else stopped)
