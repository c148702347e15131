"""A tuning's way into the record: each proposal, each crash, and the finalists."""

from typing import Any

from oneread.errors import Refused
from oneread.protocol import events, trials
from oneread.protocol.declaration import Candidate
from oneread.registry.api import leases
from oneread.registry.api.leases import Lease
from oneread.registry.api.route import Routes, route
from oneread.registry.ledger.transaction import Writing
from oneread.registry.mlflow import runs


class Tuning(Routes):
    @route("tuning/propose", "write")
    def propose(self, lease: Lease, candidate: Candidate, values: dict[str, Any]) -> None:
        """Put a trial's settings on the record, before it trains."""
        with self.storage.ledger.writing() as tx:
            state = leases.require(tx, lease)
            if candidate.name in state.all_trials:
                return
            tuning = state.declaration.tuning
            if not (tuning and state.is_tuning and len(state.trials) < tuning.trials):
                raise Refused("The study has no trial left to propose.")
            if candidate.name != state.next_trial:
                raise Refused(f"The next trial is {state.next_trial}, not {candidate.name}.")
            event = events.Proposed(candidate=candidate, values=values)
            tx.append(lease.study, event, once=candidate.name)

    @route("tuning/crash", "write")
    def crash(self, lease: Lease, name: str, cause: str) -> None:
        """End a trial that gave no result. It counts toward the budget."""
        with self.storage.ledger.writing() as tx:
            state = leases.require(tx, lease)
            trial = state.all_trials.get(name)
            if trial and trial.ending == "waiting":
                run_id = state.run_id(*trial.cell.key)
                if runs.tag_of(tx, run_id, runs.KIND):
                    runs.set_params(tx, run_id, runs.as_params(trial.candidate.config))
                tx.append(lease.study, events.Crashed(name=name, cause=cause))

    @route("tuning/conclude", "write")
    def conclude(self, lease: Lease) -> None:
        with self.storage.ledger.writing() as tx:
            leases.require(tx, lease)
            name_finalists(tx, lease.study)


def name_finalists(tx: Writing, study: str) -> None:
    """Make the best trials the candidates, if the budget is spent and any trial is complete."""
    state = tx.state(study)
    if state.is_tuning and not state.trials_left:
        best = trials.best(state.trials, state.declaration)
        if names := [trial.candidate.name for trial in best]:
            tx.append(study, events.Tuned(finalists=names), once=str(state.declared_at))
