"""What a selection rule is."""

from dataclasses import dataclass, field
from typing import Protocol

from oneread.protocol.events import Verdict
from oneread.protocol.score import Results, Round


@dataclass(frozen=True)
class Selection:
    rounds: list[Round]
    """Those that are complete."""
    missing: list[tuple[str, int]] = field(default_factory=list)
    """The candidates and seeds that the open round lacks. Empty once the search has ended."""


class Rule(Protocol):
    """A rule is part of the stored format, since `verify` replays it. Once released it never
    changes; a better one gets a new name."""

    def select(self, results: Results) -> Selection:
        """The rounds that these results amount to, and the cells to train next."""

    def judge(self, rounds: list[Round]) -> list[Verdict]:
        """Whether the evidence is enough to lock the last round's leader."""


def objection(rule: Rule, rounds: list[Round]) -> str | None:
    """Why the last round's leader cannot be locked, or None if it can."""
    return next((verdict.detail for verdict in rule.judge(rounds) if not verdict.passed), None)
