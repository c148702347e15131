"""`verify` for a study: the registry's audit, and what only the client can see."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from oneread.errors import InputError, VerificationError
from oneread.platform import digests, disk, fileset
from oneread.platform.values import Value
from oneread.platform.words import count
from oneread.protocol.exchange import Card
from oneread.protocol.outcome import Isolation
from oneread.protocol.state import State
from oneread.reporting.views import vouching
from oneread.steps.admission import lost_openings
from oneread.steps.notices import ELSEWHERE
from oneread.steps.target import exchange_files, lookup
from oneread.steps.workspace import receipt
from oneread.steps.workspace.session import Session, exists

if TYPE_CHECKING:
    from oneread.reporting.release.bundle import ExaminedRelease

_MOST_LINES = 20


class Verified(Value):
    checked: list[str]
    unchecked: list[str]
    isolation: Isolation | None = None
    """As the results record it. Nothing can check it afterwards."""
    openings: list[str] = []  # noqa: RUF012
    """For each target's result, which opening it is from, and on whose word."""


def verify(session: Session, custodians: Sequence[Path] = ()) -> Verified:
    present = exists(session.place)
    findings = session.registry.ledger.verify(session.name) if present else None
    problems = list(findings.problems) if findings else []
    checked, unchecked = [], []
    kept = receipt.read(session.receipts, session.name) if session.folder else None
    if kept and not present:
        raise VerificationError(
            f"The receipt {session.name}{receipt.SUFFIX} cannot be checked, as there is no "
            f"workspace at {session.place}.\n{ELSEWHERE} If it was deleted, restore it."
        )
    if kept and not session.registry.ledger.holds(kept.ledger_head):
        problems.append(
            f"the receipt {session.name}{receipt.SUFFIX} names ledger entry "
            f"{kept.ledger_head.seq}, which this ledger lacks: it was truncated or replaced"
        )
    report(problems)

    state = session.state()
    declaration = state.declaration
    assert findings is not None
    cards = lookup.cards(session)
    all_elsewhere = cards.keys() == declaration.targets.keys()
    checked += [
        f"the ledger's chain of {findings.entries:,} entries",
        f"{count(findings.runs, 'run')} and {count(findings.versions, 'model version')}, byte for "
        "byte and against MLflow",
        "the code snapshot" + ("" if all_elsewhere else " and the sealed target"),
    ]
    problems += [text for _, text in lost_openings(session)]
    if kept:
        locks = [version.digests for version in state.versions.values()]
        if kept.digests and kept.digests not in locks:
            problems.append("the receipt's digests are not those of any of the study's models")
        checked.append("the receipt")
    elif state.lock:
        unchecked.append("the receipt, as there is none beside the study")
    for side, files in declaration.open_data.items():
        if (found := _at_hand(session, side)) is None:
            unchecked.append(f"the {side} files, as they are not at hand")
            continue
        declared = session.registry.declarations.inventory(files.inventory)
        changes = digests.differences(declared.files, found.inventory().files)
        problems += [f"the {side}: {change}" for change in changes]
        checked.append(count(len(declared.files), f"{side} file"))
    report(problems)
    return _with_custodians(state, cards, custodians, checked, unchecked)


def _at_hand(session: Session, side: str) -> fileset.FileSet | None:
    try:
        patterns = getattr(session.file.settings, side)
        return fileset.find(patterns, session.file.folder, side) if patterns else None
    except InputError:
        return None


def verify_release(folder: Path, key: Path | None, custodians: Sequence[Path] = ()) -> Verified:
    """`key` is the authors' public key, if the reviewer has it from elsewhere than the release."""
    from oneread.reporting.release import bundle, paper_bundle

    if not paper_bundle.is_paper(folder):
        findings = bundle.examine(folder)
        signature = _signature(folder, key, findings.problems)
        return _of_release(findings, custodians, signature)
    paper = paper_bundle.examine(folder)
    signature = _signature(folder, key, paper.problems)
    assert paper.entry
    each = [_of_release(member, custodians, None) for member in paper.members]
    found = combined(each, len(each))
    tables = "every format of the table" if paper.has_present_layout else "table.json"
    own = [
        f"the ledger's chain, up to entry {paper.entry.seq} with hash {paper.entry.hash}",
        "that no member is left out, and that each first read was locked before any opening",
        f"the figures, ranks and tests in {tables}, recomputed from the members",
    ]
    by_checksum = "the table's notes, the diagram and the reports"
    if not paper.has_present_layout:
        by_checksum = f"the table's other formats, {by_checksum}"
    return found.replace(
        openings=found.openings
        + [f"{member} was dropped from the paper." for member in paper.dropped],
        checked=[*own, *found.checked, *signature.checked],
        unchecked=[
            f"{by_checksum}, beyond their checksums",
            *found.unchecked,
            *signature.unchecked,
        ],
    )


def combined(results: Sequence[Verified], members: int) -> Verified:
    """For the `members` of a paper. Each text is said once."""
    which = "all" if len(results) == members else f"{len(results)} of"
    openings = Counter(text for one in results for text in one.openings)
    isolations = {result.isolation for result in results} - {None}
    return Verified(
        checked=[f"{which} {count(members, 'member')}, each as a study is verified"],
        unchecked=list(dict.fromkeys(text for one in results for text in one.unchecked)),
        isolation="python" if "python" in isolations else next(iter(isolations), None),
        openings=[f"For {count(number, 'member')}: {text}" for text, number in openings.items()],
    )


def _signature(folder: Path, key: Path | None, others: Sequence[str]) -> Verified:
    """Raises its own problem together with the `others`."""
    from oneread.reporting.release import bundle, signing

    problems = list(others)
    public, checked, unchecked = key or folder / bundle.PUBLIC_KEY, [], []
    if key and not signing.is_available():
        raise InputError(f"Checking a signature needs {signing.INSTALL}.")
    if not (key or public.exists() or (folder / bundle.SIGNATURE).exists()):
        unchecked.append("a signature, as the release has none")
    elif not signing.is_available():
        unchecked.append(f"the signature, which needs {signing.INSTALL}")
    elif problem := signing.problem(folder, public):
        problems.append(problem)
    else:
        checked.append(f"the signature, by the key with sha256 {disk.file_digest(public)}")
        if key is None:
            unchecked.append("whose key that is; get it from the authors and pass `--key`")
    report(problems)
    return Verified(checked=checked, unchecked=unchecked)


def _of_release(
    findings: "ExaminedRelease", custodians: Sequence[Path], signature: Verified | None
) -> Verified:
    """A member within its paper's release has no `signature` of its own."""
    entry = findings.entry
    assert entry and findings.state
    checked, unchecked = ([*signature.checked], [*signature.unchecked]) if signature else ([], [])
    if signature and (member := findings.state.declaration.paper):
        unchecked.append(f"the other members of the paper `{member.paper}`, which are not here")
    model = "the locked model's four digests"
    code = [name for name in findings.redacted if name.startswith("code/")]
    others = [name for name in findings.redacted if name not in code]
    if findings.redacted:
        model += f", but for the redacted {'files' if others else 'code'}"
    if code:
        unchecked.append(
            f"{', '.join(code)}: edited or added for release, so not the code that ran"
        )
    if others:
        unchecked.append(f"{', '.join(others)}: config values are redacted, so no digest matches")
    unchecked += findings.unchecked
    checked[:0] = [
        "every file against SHA256SUMS and the ledger",
        f"the ledger's chain, up to entry {entry.seq} with hash {entry.hash}",
        model,
        "the rounds and every table, recomputed from the results",
    ]
    return _with_custodians(findings.state, findings.cards, custodians, checked, unchecked)


def _with_custodians(
    state: State,
    cards: dict[str, Card],
    given: Sequence[Path],
    checked: list[str],
    unchecked: list[str],
) -> Verified:
    """The answers fit `cards`, which are the record's. `given` are the reviewer's own copies."""
    answered = [card for target, card in cards.items() if state.results_on(target)]
    known = [exchange_files.read(Card, path) for path in given]
    for path, card in zip(given, known, strict=True):
        if card not in answered:
            others = " and ".join(other.title for other in answered) or "no custodian"
            raise VerificationError(
                f"No result here is signed by {card.title} for the target {card.target[:12]}, as "
                f"{path} has it. The record has an answer from {others}.\nCheck that this is the "
                "right card. If it is, the custodian does not vouch for the result."
            )
    for card in answered:
        checked.append(f"the answer's signature, by {card.title}")
        if card not in known:
            unchecked.append(
                f"that the key {card.key[:16]} is the custodian's; get the card from them and "
                "pass `--custodian`"
            )
    return Verified(
        checked=checked,
        unchecked=unchecked,
        isolation=state.isolation,
        openings=vouching.for_verify(state, cards),
    )


def report(problems: list[str]) -> None:
    if problems:
        lines = [f"  ✗ {problem}" for problem in problems[:_MOST_LINES]]
        if len(problems) > _MOST_LINES:
            lines.append(f"  and {len(problems) - _MOST_LINES:,} more")
        raise VerificationError(
            "\n".join([f"{count(len(problems), 'problem')}:", *lines])
            + "\nRestore these from an intact copy. Until then the record does not support the "
            "result."
        )
