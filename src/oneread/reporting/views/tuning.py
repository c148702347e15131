"""What a tuning has tried, and what that cost."""

from collections import Counter

from oneread.platform.values import Value, flatten
from oneread.platform.words import count
from oneread.protocol import trials
from oneread.protocol.state import State
from oneread.reporting.table import Table


class TuningSummary(Value):
    metric: str
    sampler: str
    budget: int
    trials: int
    """How many have ended. The next four say how."""
    complete: int
    pruned: int
    invalid: int
    crashed: int
    earlier: int
    """The trials that gave a result under a space, code or data that has since been amended."""
    best: float | None
    finalists: list[str]

    @property
    def words(self) -> str:
        """Such as "30 trials (4 pruned, 1 crashed)"."""
        parts = {"pruned": self.pruned, "invalid": self.invalid, "crashed": self.crashed}
        said = ", ".join(f"{number:,} {word}" for word, number in parts.items() if number)
        before = f", after {self.earlier:,} before an amendment" if self.earlier else ""
        return count(self.trials, "trial") + (f" ({said})" if said else "") + before


def summary(state: State) -> TuningSummary | None:
    if not state.declared or (tuning := state.declaration.tuning) is None:
        return None
    endings = Counter(trial.ending for trial in state.trials)
    best = trials.best(state.trials, state.declaration)
    return TuningSummary(
        metric=tuning.metric,
        sampler=tuning.sampler,
        budget=tuning.trials,
        trials=len(state.trials) - endings["waiting"],
        complete=endings["complete"],
        pruned=endings["pruned"],
        invalid=endings["invalid"],
        crashed=endings["crashed"],
        earlier=earlier_trials(state),
        best=best[0].objective if best else None,
        finalists=list(state.declaration.by_name),
    )


def earlier_trials(state: State) -> int:
    with_result = sum(trial.result is not None for trial in state.all_trials.values())
    return with_result - sum(trial.result is not None for trial in state.trials)


def caveats(state: State) -> list[str]:
    found = []
    if earlier := earlier_trials(state):
        found.append(f"{count(earlier, 'further trial')} gave a result before an amendment.")
    if crashed := [trial for trial in state.trials if trial.ending == "crashed"]:
        found.append(
            f"{len(crashed):,} of {count(len(state.trials), 'trial')} crashed. The first, "
            f"{crashed[0].candidate.name}: {crashed[0].reason}"
        )
    return found


def table(state: State) -> Table:
    """A row for each trial in the order of proposal, with its metrics and then its config."""
    rows = [
        {
            "candidate": trial.candidate.name,
            "seed": trial.cell.seed,
            "run_id": state.run_id(*trial.cell.key),
            "valid": trial.ending == "complete",
            "reason": trial.reason,
            "state": trial.ending,
        }
        | (trial.result.metrics if trial.result else {})
        | flatten(trial.candidate.config, "config.")
        for trial in state.trials
    ]
    columns = Table.of(rows, "candidate", "seed", "run_id", "valid", "reason", "state").columns
    return Table(rows, sorted(columns, key=lambda name: name.startswith("config.")))


def best_table(state: State, most: int = 5) -> Table:
    """The best complete trials, with the values that were proposed for them."""
    declared = state.declaration.tuning
    assert declared
    listed = state.declaration.replace(tuning=declared.replace(finalists=most))
    rows = [
        {"trial": trial.candidate.name, declared.metric: trial.objective} | trial.values
        for trial in trials.best(state.trials, listed)
    ]
    return Table.of(rows, "trial", declared.metric)


def progress(state: State) -> tuple[list[tuple[int, float]], list[tuple[int, float]]]:
    """Each complete trial's place and score, and the corners of the line of the best so far."""
    declared = state.declaration.tuning
    assert declared
    better = min if state.declaration.score.weights[declared.metric] > 0 else max
    scores = [(n, t.objective) for n, t in enumerate(state.trials) if t.objective is not None]
    line = scores[:1]
    for place, score in scores[1:]:
        if (best := better(line[-1][1], score)) != line[-1][1]:
            line += [(place, line[-1][1]), (place, best)]
    return scores, line + [(len(state.trials) - 1, best) for _, best in line[-1:]]
