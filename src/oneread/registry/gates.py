"""The gates between Candidate and Locked. To add one, write a function and list it below."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from oneread.platform import digests
from oneread.platform.digests import Listing
from oneread.platform.words import count, some
from oneread.registry.events import Verdict, Version
from oneread.registry.record import Record
from oneread.search.selection import Selection, instability, shortfall


@dataclass(frozen=True)
class Case:
    """What the gates judge, all of it read or recomputed by the registry."""

    record: Record
    selection: Selection
    breaks: list[str]
    """In the ledger's chain."""
    version: Version | None
    stored: dict[str, Listing]
    """Each copy of the version's files as it is now, by location."""
    tags: dict[str, str] | None
    """None for a version that is registered and locked in one transaction."""


Finding = tuple[bool, str]


def ledger_intact(case: Case) -> Finding:
    return not case.breaks, some(case.breaks, 2) or "the hash chain holds"


def rounds_complete(case: Case) -> Finding:
    rounds, missing = case.selection.rounds, case.selection.missing
    if missing:
        return False, f"round {len(rounds) + 1} lacks {count(len(missing), 'cell')}"
    if rounds != case.record.rounds or case.record.finalists is None:
        return False, "the search has not recorded its last round"
    return True, count(len(rounds), "round")


def leader(case: Case) -> Finding:
    last = case.selection.rounds[-1] if case.selection.rounds else None
    if case.version is None or last is None or not last.standings:
        return False, "no model version stands for a leader yet"
    cell, best = case.version.cell, last.standings[0]
    if case.version not in (case.record.finalists or []):
        return False, f"an amendment withdrew version {case.version.number}"
    if (cell.candidate, cell.seed) != (best.candidate, best.best_seed):
        return False, f"the ranking is led by {best.candidate}, not {cell.candidate}"
    return True, f"{best.candidate} leads, and seed {cell.seed} is its best"


def digests_match(case: Case) -> Finding:
    if case.version is None:
        return False, "there is no model version to check"
    expected = case.record.results[case.version.cell.key].digests
    # After `amend --keep-results` the version has the mended code, not what trained it.
    expected = expected | {"code": digests.of_listing(case.record.declaration.code)}
    problems = changed_parts(case.version, case.stored, expected)
    problems += [
        f"the tag sha256.{part} was edited"
        for part in digests.PARTS
        if case.tags is not None and case.tags.get(f"sha256.{part}") != expected[part]
    ]
    return not problems, "; ".join(problems) or ", ".join(digests.PARTS)


def changed_parts(
    version: Version, stored: dict[str, Listing], expected: dict[str, str]
) -> list[str]:
    was, problems = digests.split_parts(version.files), {}
    for location, listing in stored.items():
        for part, files in digests.split_parts(listing).items():
            actual = digests.of_listing(files)
            if part not in problems and (actual != expected[part] or files != was[part]):
                problems[part] = (
                    f"the {part} is not the recorded one (expected {expected[part][:12]}, found "
                    f"{actual[:12]}: {some(digests.differences(was[part], files), 3)} in "
                    f"{location})"
                )
    return list(problems.values())


def stable_leader(case: Case) -> Finding:
    rounds = case.selection.rounds
    if not rounds:
        return False, "no round is complete"
    if problem := instability(rounds, case.record.declaration.seeds):
        return False, problem
    if len(rounds) == 1:
        return True, "the study adds no seeds, so stability was not tested"
    return True, f"{rounds[-1].leader} led at {rounds[-2].seeds} seeds and at {rounds[-1].seeds}"


def enough_seeds(case: Case) -> Finding:
    if not case.selection.rounds:
        return False, "no round is complete"
    last = case.selection.rounds[-1]
    problem = shortfall(last, case.record.declaration.seeds)
    return problem is None, problem or count(last.standings[0].valid_seeds, "valid seed")


def no_penalty(case: Case) -> Finding:
    name = case.selection.rounds[-1].leader if case.selection.rounds else None
    score = case.record.declaration.score
    flags = [
        f"{flag} on seed {row.seed}"
        for row in case.record.rows().values()
        for flag in score.penalties
        # A seed that is left out for another metric still shows what the candidate does.
        if row.candidate == name and row.metrics.get(flag) == 1
    ]
    return not flags, f"{name} has {some(flags)}" if flags else "no flag on any seed"


Gate = Callable[[Case], Finding]
INTEGRITY: tuple[Gate, ...] = (ledger_intact, digests_match, rounds_complete, leader)
EVIDENCE: tuple[Gate, ...] = (stable_leader, enough_seeds, no_penalty)
"""These alone can be overridden."""


def judge(case: Case, gates: Sequence[Gate] = INTEGRITY + EVIDENCE) -> list[Verdict]:
    verdicts = []
    for gate in gates:
        passed, detail = gate(case)
        name = gate.__name__.replace("_", " ")
        verdicts.append(
            Verdict(gate=name, passed=passed, detail=detail, overridable=gate in EVIDENCE)
        )
    return verdicts


def lines(verdicts: Sequence[Verdict]) -> str:
    return "\n".join(f"  {'✓' if v.passed else '✗'} {v.gate}: {v.detail}" for v in verdicts)
