"""A tuning's trials as the ledger has them, and the rule that makes candidates of the best."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from oneread.protocol.declaration import Candidate, Cell, Declaration
from oneread.protocol.events import Accepted
from oneread.protocol.score import why_left_out

Ending = Literal["waiting", "complete", "pruned", "invalid", "crashed"]


@dataclass
class RecordedTrial:
    candidate: Candidate
    values: dict[str, Any]
    """What the sampler proposed, by the keys of the space."""
    cell: Cell
    declaration: Declaration
    """The declaration under which it was proposed."""
    proposed_at: int
    ended_at: int | None = None
    """Like `proposed_at`, the number of a ledger entry."""
    result: Accepted | None = None
    crash: str | None = None

    @property
    def reason(self) -> str | None:
        """Why a trial that has ended cannot become a candidate."""
        return why_left_out(self.result.row, self.declaration.score) if self.result else self.crash

    @property
    def ending(self) -> Ending:
        if self.result is None:
            return "waiting" if self.ended_at is None else "crashed"
        if self.result.pruned_at is not None:
            return "pruned"
        return "complete" if self.reason is None else "invalid"

    @property
    def objective(self) -> float | None:
        """The value of the tuning's metric, if the trial is complete."""
        assert self.declaration.tuning
        if self.result and self.ending == "complete":
            return self.result.metrics[self.declaration.tuning.metric]
        return None


def name_of(number: int) -> str:
    return f"trial-{number}"


def unfinished(trials: Sequence[RecordedTrial], budget: int) -> list[RecordedTrial]:
    """The proposed trials that are still to be trained. If the whole budget has crashed, the
    cause is seldom in the settings, so those trials are trained again."""
    if len(trials) >= budget and all(trial.ending == "crashed" for trial in trials):
        return list(trials)
    return [trial for trial in trials if trial.ending == "waiting"]


def best(trials: Sequence[RecordedTrial], declaration: Declaration) -> list[RecordedTrial]:
    """The finalists, best first. Trials with the same config count once, and of two equal scores
    the earlier wins. `verify` replays this rule, so it is part of the stored format."""
    assert declaration.tuning
    sign = 1 if declaration.score.weights[declaration.tuning.metric] > 0 else -1
    scored = [(sign * t.objective, t.proposed_at, t) for t in trials if t.objective is not None]
    distinct: dict[str, RecordedTrial] = {}
    for *_, trial in sorted(scored, key=lambda item: item[:2]):
        distinct.setdefault(json.dumps(trial.candidate.config, sort_keys=True), trial)
    return list(distinct.values())[: declaration.tuning.finalists]
