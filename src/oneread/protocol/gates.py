"""The gates between Candidate and Locked. To add one, write a function and list it below."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from oneread.errors import Refused
from oneread.platform import digests
from oneread.platform.digests import Listing
from oneread.platform.words import count, some
from oneread.protocol import final
from oneread.protocol.declaration import REFIT
from oneread.protocol.events import Verdict, Version
from oneread.protocol.rules.fixed import STABLE_LEADER
from oneread.protocol.rules.rule import Selection
from oneread.protocol.state import State


@dataclass(frozen=True)
class LockEvidence:
    """What the gates judge, all of it read or recomputed by the registry."""

    state: State
    selection: Selection
    breaks: list[str]
    """In the ledger's chain."""
    version: Version | None
    stored: dict[str, Listing]
    """Each copy of the version's files as it is now, by location."""
    tags: dict[str, str] | None
    """None for a version that is registered and locked in one transaction."""
    other_seeds: Sequence["LockEvidence"] = ()
    """The same for each further model that the lock takes."""


def ledger_intact(evidence: LockEvidence) -> tuple[bool, str]:
    return not evidence.breaks, some(evidence.breaks, 2) or "the hash chain holds"


def rounds_complete(evidence: LockEvidence) -> tuple[bool, str]:
    rounds, missing = evidence.selection.rounds, evidence.selection.missing
    if missing:
        return False, f"round {len(rounds) + 1} lacks {count(len(missing), 'cell')}"
    if evidence.state.refit and evidence.state.finalists is None:
        return False, "the refit has not been trained"
    if rounds != evidence.state.rounds or evidence.state.finalists is None:
        return False, "the search has not recorded its last round"
    return True, count(len(rounds), "round")


def leader(evidence: LockEvidence) -> tuple[bool, str]:
    last = evidence.selection.rounds[-1] if evidence.selection.rounds else None
    if evidence.version is None or last is None or not last.standings:
        return False, "no model version stands for a leader yet"
    cell, best = evidence.version.cell, last.standings[0]
    if evidence.version not in (evidence.state.finalists or []):
        return False, f"an amendment withdrew version {evidence.version.number}"
    if cell.candidate != best.candidate:
        return False, f"the ranking is led by {best.candidate}, not {cell.candidate}"
    offered = [e.version.cell for e in [evidence, *evidence.other_seeds] if e.version]
    if offered != final.to_lock(evidence.state, last):
        return False, f"`final: {evidence.state.declaration.final}` does not lock {cell}"
    taken = f"seed {cell.seed} is its best"
    if cell.group == REFIT:
        taken = "this is its refit"
    elif evidence.other_seeds:
        taken = f"these are all {len(offered)} of its valid seeds"
    if len(last.leaders) > 1:
        return True, f"{last.headline}; {best.candidate} is declared first, and {taken}"
    return True, f"{best.candidate} leads, and {taken}"


def digests_match(evidence: LockEvidence) -> tuple[bool, str]:
    if evidence.version is None:
        return False, "there is no model version to check"
    expected = evidence.state.results[evidence.version.cell.key].digests
    # After `amend --keep-results` the version has the mended code, not what trained it.
    expected = expected | {"code": digests.of_listing(evidence.state.declaration.code)}
    problems = changed_parts(evidence.version, evidence.stored, expected)
    problems += [
        f"the tag sha256.{part} was edited"
        for part in digests.PARTS
        if evidence.tags is not None and evidence.tags.get(f"sha256.{part}") != expected[part]
    ]
    for other in evidence.other_seeds:
        passed, detail = digests_match(other)
        if other.version and not passed:
            problems.append(f"in {other.version.cell}, {detail}")
    if problems:
        return False, "; ".join(problems)
    if not evidence.version.has_checkpoint:
        present = ", ".join(part for part in digests.PARTS if expected[part] != digests.NOTHING)
        return True, f"{present}; no checkpoint is locked"
    return True, ", ".join(digests.PARTS)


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


def no_penalty(evidence: LockEvidence) -> tuple[bool, str]:
    name = evidence.selection.rounds[-1].leader if evidence.selection.rounds else None
    score = evidence.state.declaration.score
    flags = [
        f"{flag} on seed {row.seed}"
        for row in evidence.state.rows().values()
        for flag in score.penalties
        # A seed that is left out for another metric still shows what the candidate does.
        if row.candidate == name and row.metrics.get(flag) == 1
    ]
    return not flags, f"{name} has {some(flags)}" if flags else "no flag on any seed"


Gate = Callable[[LockEvidence], tuple[bool, str]]
"""Says whether it passed, and why."""

# The ledger stores these names.
LEDGER_INTACT, DIGESTS_MATCH = "ledger intact", "digests match"
ROUNDS_COMPLETE, LEADER, NO_PENALTY = "rounds complete", "leader", "no penalty"
INTEGRITY: dict[str, Gate] = {LEDGER_INTACT: ledger_intact, DIGESTS_MATCH: digests_match}
RANKING: dict[str, Gate] = {ROUNDS_COMPLETE: rounds_complete, LEADER: leader}
OVERRIDABLE: dict[str, Gate] = {NO_PENALTY: no_penalty}


def judge(evidence: LockEvidence) -> list[Verdict]:
    """Every gate, those of the study's selection rule included."""
    return [
        *apply(INTEGRITY | RANKING, evidence),
        *evidence.state.rule.judge(evidence.selection.rounds),
        *apply(OVERRIDABLE, evidence),
    ]


def apply(gates: dict[str, Gate], evidence: LockEvidence) -> list[Verdict]:
    verdicts = []
    for name, gate in gates.items():
        passed, detail = gate(evidence)
        overridable = name in OVERRIDABLE
        verdicts.append(Verdict(gate=name, passed=passed, detail=detail, overridable=overridable))
    return verdicts


def blocking(verdicts: list[Verdict], overridden: bool) -> list[Verdict]:
    return [v for v in verdicts if not (v.passed or (v.overridable and overridden))]


def qualified(state: State, verdicts: list[Verdict]) -> list[Verdict]:
    """The lock's verdicts for a reader: those that passed with nothing to test are marked. The
    ledger leaves this out, since the first release's clients refuse a field that is new."""
    untested = {}
    if not state.declaration.score.penalties:
        untested[NO_PENALTY] = "the score has no penalties"
    finalists = state.rounds[-1].standings if state.rounds else []
    if len(state.rounds) == 1:
        untested[STABLE_LEADER] = "the study adds no seeds"
    elif len(finalists) == 1:
        untested[STABLE_LEADER] = "there is one finalist, which nothing could overtake"
    elif not any(standing.composite_sd for standing in finalists):
        untested[STABLE_LEADER] = "no finalist's score varies with the seed"
    return [
        v.replace(tested=False, note=untested[v.gate]) if v.passed and v.gate in untested else v
        for v in verdicts
    ]


def outcome(verdict: Verdict, otherwise: str) -> str:
    """In a word; `otherwise` is the word for one that did not pass."""
    if not verdict.passed:
        return otherwise
    return "passed" if verdict.tested else "not tested"


def lines(verdicts: Sequence[Verdict]) -> str:
    return "\n".join(map(_line, verdicts))


def _line(verdict: Verdict) -> str:
    if verdict.passed and not verdict.tested:
        return f"  – {verdict.gate} (not tested): {verdict.note or verdict.detail}"
    note = f" ({verdict.note})" if verdict.note else ""
    return f"  {'✓' if verdict.passed else '✗'} {verdict.gate}: {verdict.detail}{note}"


def require_intact(version: Version, copies: dict[str, digests.Listing]) -> None:
    if problems := changed_parts(version, copies, version.digests):
        raise Refused(
            f"Nothing was opened. In {version.cell}, {'; '.join(problems)}.\n"
            "Run `oneread verify`, and restore what it names from a backup."
        )


def require_task_gate(state: State) -> None:
    if state.declaration.gate is None:
        return
    if state.gated is None:
        raise Refused("The task's gate has not been run. Run `oneread search`.")
    if not all(verdict.passed for verdict in state.gated.verdicts):
        raise Refused(
            f"The task's gate stops the search.\n{lines(state.gated.qualified)}\n"
            "Change the data or `base:`, and run `oneread search` again."
        )


RESTORE = "Run `oneread verify`, and restore what it names from a backup."


def remedy(state: State, failed: list[Verdict]) -> str:
    missing, names = state.pending(), {verdict.gate for verdict in failed}
    if LEDGER_INTACT in names:
        return RESTORE
    if state.is_tuning:
        return "Run `oneread search` to finish the tuning."
    if missing and any(
        seed not in state.declaration.seeds.numbers(state.declaration.seeds.discovery)
        for _, seed in missing
    ):
        seeds = sorted({seed for _, seed in missing})
        words = f"seed {seeds[0]}" if len(seeds) == 1 else f"seeds {seeds[0]} to {seeds[-1]}"
        return f"Run `oneread search` to add {words}."
    if ROUNDS_COMPLETE in names:
        return f"Run `oneread search` to finish the {'refit' if state.refit else 'search'}."
    if not state.finalists:
        return "`oneread runs` says why. Mend that, and record it with `oneread amend`."
    if LEADER in names:
        return f"Only the leader can be locked: version {state.finalists[0].number}."
    if DIGESTS_MATCH in names:
        return RESTORE
    return (
        "Change the study with `oneread amend` (a higher `seeds.max`, say), or lock all the same "
        "with `oneread lock --override REASON`, which every report will show."
    )


class LockRefused(Refused):
    def __init__(self, subject: str, verdicts: list[Verdict], remedy: str) -> None:
        super().__init__(f"{subject} cannot be locked.\n{lines(verdicts)}\n{remedy}")
        failures = " ".join(f"✗ {v.gate}: {v.detail}." for v in verdicts if not v.passed)
        self.brief = f"{subject} cannot be locked. {failures} {remedy}"
