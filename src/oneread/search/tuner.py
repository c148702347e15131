"""Optuna's own samplers and its median pruner, fed from the ledger.

The Optuna study lives in memory. After a restart it is asked and told again in the ledger's
order, which also puts its random generator where it was.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import optuna
from optuna import distributions
from optuna.trial import TrialState

from oneread.platform import space
from oneread.protocol.declaration import Declaration
from oneread.protocol.outcome import Point
from oneread.protocol.trials import RecordedTrial
from oneread.search.sampler import quiet_optuna

Curve = dict[int, float]
"""Values by step."""


class Tuner:
    def __init__(self, declaration: Declaration, curve_of: Callable[[RecordedTrial], Curve]):
        """`curve_of` gives the curve that `tune.prune` names, of a trial that has a result."""
        assert declaration.tuning
        self._tuning, self._curve_of = declaration.tuning, curve_of
        maximize = declaration.score.weights[self._tuning.metric] < 0
        # Optuna takes a curve to improve in the objective's direction.
        self._sign = 1 if self._tuning.prune_higher == maximize else -1
        samplers = {"tpe": optuna.samplers.TPESampler, "random": optuna.samplers.RandomSampler}
        quiet_optuna()
        self._study = optuna.create_study(
            sampler=samplers[self._tuning.sampler](seed=self._tuning.seed),
            direction="maximize" if maximize else "minimize",
            pruner=optuna.pruners.MedianPruner(),
        )
        self._space = {key: _distribution(one) for key, one in self._tuning.space.items()}
        self._open: dict[str, optuna.Trial] = {}

    def replay(self, trials: Sequence[RecordedTrial]) -> None:
        steps = [(trial.proposed_at, self._ask_again, trial) for trial in trials]
        steps += [(trial.ended_at, self.tell, trial) for trial in trials if trial.ended_at]
        for _, step, trial in sorted(steps, key=lambda item: item[0]):
            step(trial)

    def ask(self, name: str) -> dict[str, Any]:
        """The values of the next trial, by the keys of the space."""
        trial = self._open[name] = self._study.ask(self._space)
        values = {}
        for key, dimension in self._tuning.space.items():
            kind, given = space.kind_and_values(dimension)
            values[key] = given[trial.params[key]] if kind == "choice" else trial.params[key]
        return values

    def _ask_again(self, recorded: RecordedTrial) -> None:
        """Another version of Optuna may propose other values. The record then decides."""
        name, params = recorded.candidate.name, dict(recorded.values)
        for key, dimension in self._tuning.space.items():
            if "choice" in dimension:
                params[key] = space.index_of(params[key], dimension["choice"])
        self.ask(name)
        if self._open[name].params != params:
            self._study.tell(self._open[name], state=TrialState.FAIL)
            self._study.enqueue_trial(params)
            self.ask(name)

    def tell(self, recorded: RecordedTrial) -> None:
        if (trial := self._open.pop(recorded.candidate.name, None)) is None:
            return  # it crashed once, and has been trained again
        if self._tuning.prune and recorded.ending in ("complete", "pruned"):
            for step, value in self._curve_of(recorded).items():
                trial.report(self._sign * value, step)
        if recorded.ending == "complete":
            self._study.tell(trial, recorded.objective)
        else:
            state = TrialState.PRUNED if recorded.ending == "pruned" else TrialState.FAIL
            self._study.tell(trial, state=state)

    def pruner(self) -> "Pruner | None":
        """For a trial that starts now."""
        if self._tuning.prune is None:
            return None
        complete = self._study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        return Pruner(self._tuning.prune, self._sign, self._study.direction, complete)


def _distribution(dimension: space.Dimension) -> distributions.BaseDistribution:
    kind, values = space.kind_and_values(dimension)
    if kind == "choice":  # by place, since Optuna takes no list or mapping as a choice
        return distributions.CategoricalDistribution(range(len(values)))
    if kind == "int":
        return distributions.IntDistribution(*values)
    return distributions.FloatDistribution(values[0], values[1], log=kind == "log")


@dataclass(frozen=True)
class Pruner:
    """It goes to the worker with the trial, so a trial is stopped without a call to the
    coordinator."""

    curve: str
    sign: int
    direction: optuna.study.StudyDirection
    complete: list[optuna.trial.FrozenTrial]

    def judge(self) -> Callable[[Iterable[Point]], int | None]:
        """A function that takes a trial's new points, and gives the step at which to stop."""
        quiet_optuna()
        study = optuna.create_study(direction=self.direction, pruner=optuna.pruners.MedianPruner())
        study.add_trials(self.complete)
        trial, reported = study.ask(), set()

        def step_to_stop_at(points: Iterable[Point]) -> int | None:
            for name, value, _, step in points:
                if name == self.curve and step >= 0 and step not in reported:
                    reported.add(step)
                    trial.report(self.sign * value, step)
                    if trial.should_prune():
                        return step
            return None

        return step_to_stop_at


def curve_from(points: Iterable[tuple[int, float | None]], last_step: float = math.inf) -> Curve:
    """As Optuna keeps it: the first value of each step. MLflow has None for NaN."""
    curve: Curve = {}
    for step, value in points:
        if 0 <= step <= last_step:
            curve.setdefault(step, math.nan if value is None else value)
    return curve
