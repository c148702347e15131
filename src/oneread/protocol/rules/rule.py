"""What a selection rule is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from oneread.platform.words import count
from oneread.protocol.certainty import Certainty
from oneread.protocol.events import Verdict
from oneread.protocol.examples import NO_FILES, ScoreFiles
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

    def play(
        self, results: Results, recorded: Sequence[Round] = (), files: ScoreFiles = NO_FILES
    ) -> Iterator[Selection]:
        """Yields whenever it lacks results, and at its end. A caller that adds the missing
        results to `results` can ask for the next step. To save time, the rule may take the
        `recorded` rounds on trust; the lock and `verify` give it none. `files` has the scores by
        example, which only a round that is not recorded needs."""

    def judge(self, rounds: list[Round]) -> list[Verdict]:
        """Whether the evidence is enough to lock the last round's leader."""

    def certainty(self, rounds: list[Round], results: Results) -> Certainty | None:
        """How sure the last round's leader is, or None without one."""


def select(
    rule: Rule, results: Results, recorded: Sequence[Round] = (), files: ScoreFiles = NO_FILES
) -> Selection:
    """The rounds that these results amount to, and the cells to train next."""
    return next(rule.play(results, recorded, files))


def objection(rule: Rule, rounds: list[Round]) -> str | None:
    """Why the last round's leader cannot be locked, or None if it can."""
    return next((verdict.detail for verdict in rule.judge(rounds) if not verdict.passed), None)


def enough_seeds(rounds: list[Round], needed: int) -> Verdict:
    passed, detail = False, "no round is complete"
    if rounds:
        last = rounds[-1]
        valid = last.standings[0].valid_seeds if last.standings else 0
        passed, detail = valid >= needed, count(valid, "valid seed")
        if not passed:
            leader = last.leader or "no candidate"
            detail = f"{leader} has {valid} valid seeds of the {needed} needed"
    return Verdict(gate="enough seeds", passed=passed, detail=detail, overridable=True)
