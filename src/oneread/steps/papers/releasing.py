"""A paper's report and release, and `verify` for its workspace."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from oneread.errors import InputError, Refused, VerificationError
from oneread.platform import disk
from oneread.platform.disk import write_files
from oneread.platform.member import Member
from oneread.platform.words import count, some
from oneread.protocol import events
from oneread.protocol.papers import PaperState, refuse_undeclared
from oneread.reporting.release import bundle, check_release, extract
from oneread.reporting.release.paper_bundle import PaperManifest
from oneread.reporting.release.redaction import Redaction
from oneread.reporting.render import paper_page
from oneread.reporting.views import paper_results
from oneread.reporting.views.paper import PaperView
from oneread.steps import reporting, verifying
from oneread.steps.papers import declaring, members, reading
from oneread.steps.papers.session import PaperSession
from oneread.steps.release import assembling, gathering, releasing
from oneread.steps.release.gathering import Gathered, Options
from oneread.steps.verifying import Verified
from oneread.steps.workspace import receipt

_README = """# {name}

This folder is the record of a paper: {size}, each a study with its own selection and held-out
result. Start with `report.html`. `members/` has the whole release of each member.

    python -I -S check_release.py     # every member, and that none is left out; needs no package
    oneread verify .                  # also the signature, the selections and the table
    oneread reproduce members/NAME --source DIR
"""
_AT_ONCE = 2
"""A member's clean run mostly waits for its process to start."""


def _folder_of(member: Member) -> str:
    return f"{check_release.MEMBERS}/{member.study}"


def _link(member: Member) -> str:
    return quote(f"{_folder_of(member)}/report.html")


def report(paper: PaperSession, out: Path | None) -> Path:
    if not paper.record().members:
        raise refuse_undeclared(paper.name)
    folder = out or (paper.file.folder if paper.has_file else Path.cwd()) / f"{paper.name}-report"
    declared = [m for m in paper.chosen(with_listed=True) if paper.of(m).state().declared]

    def write(member: Member) -> None:
        reporting.report(paper.of(member), folder / _folder_of(member))

    members.require_none(members.each(paper, declared, write, "The members' reports"), declared)
    write_files(folder, paper_page.report(reading.view_for_table(paper), _link))
    return folder / "report.html"


def release(paper: PaperSession, out: Path, key: Path | None, options: Options) -> PaperManifest:
    if paper.is_narrowed:
        raise InputError(
            "A paper's release has every member.\nLeave out `--method` and `--dataset`, or give "
            "both for the release of one member, which says that it is one of many."
        )
    declaring.require_as_listed(paper)
    listed = paper.record().members
    if unread := [member for member in listed if not paper.of(member).state().result]:
        raise Refused(
            f"A paper is released once every member has a result, and {some(unread)} has none.\n"
            "Run `oneread evaluate` first."
        )
    paper_results.table(reading.view_for_table(paper))  # a refusal comes before any work
    with releasing.publishing(paper.of(listed[0]), out, key, paper.progress) as folder:
        gathered = _gather(paper, listed, folder, options)
        for member in listed:
            gathering.record(paper.of(member), gathered[member])
            releasing.finish(folder / _folder_of(member), None)
        return _record(paper, folder, gathered, options.anonymous)


def _gather(
    paper: PaperSession, listed: list[Member], folder: Path, options: Options
) -> dict[Member, Gathered]:
    """Every member passes its gates before any is on the record."""
    redact, gathered = _to_redact(paper, listed, options.redact), {}

    def gather(member: Member) -> None:
        session, own = paper.of(member), replace(options, redact=redact[member])
        gathered[member] = made = gathering.gather(session, folder / _folder_of(member), own)
        if made.failed:
            raise Refused(releasing.refusal(session, made))

    at_once = 1 if options.install or options.device not in (None, "cpu") else _AT_ONCE
    failures = members.each(paper, listed, gather, "Gathering", at_once)
    members.require_none(failures, listed, "Nothing was released: ")
    return gathered


def _to_redact(
    paper: PaperSession, listed: list[Member], redact: Sequence[str]
) -> dict[Member, list[str]]:
    """Each file or key is redacted in the members that have it. At least one must."""
    found: dict[Member, list[str]] = {member: [] for member in listed}
    for given in redact:
        errors = []
        for member in listed:
            try:
                gathering.to_redact(paper.of(member), [given])
                found[member].append(given)
            except InputError as error:
                errors.append(error)
        if len(errors) == len(listed):
            raise errors[0]
    return found


def _record(
    paper: PaperSession, folder: Path, gathered: dict[Member, Gathered], anonymous: bool
) -> PaperManifest:
    record, ledger = paper.record(), paper.registry.ledger
    values = Redaction([value for made in gathered.values() for value in made.values.values])
    shown = [assembling.withhold(anonymous, values, entry) for entry in record.entries]
    view = PaperView(
        record=PaperState(paper.name, shown),
        members={member: gathered[member].assembled.view for member in record.members},
        leaks=reading.recorded_leaks(paper, record),
    )
    manifest = PaperManifest(
        paper=paper.name,
        anonymous=anonymous,
        members={member.study: _folder_of(member) for member in record.members},
    )
    readme = _README.format(name=paper.name, size=count(len(record.members), "member"))
    texts = {"README.md": readme, bundle.MANIFEST: json.dumps(manifest.model_dump(), indent=2)}
    write_files(folder, {name: text.encode() for name, text in texts.items()})
    write_files(folder, paper_page.report(view, _link) | {bundle.CHECKER: bundle.checker()})
    released = events.PaperReleased(
        anonymous=anonymous,
        files=disk.folder_digests(folder),
        entries=[entry.seq for entry in record.entries],
    )
    paper.registry.papers.release(paper.name, released)
    made = next(e for e in reversed(ledger.entries(paper.name, 0)) if e.event == released)
    shown.append(assembling.withhold(anonymous, values, made))
    write_files(folder, {extract.FILE: extract.write(ledger.entries(None, 0), shown)})
    return manifest


def verify(paper: PaperSession) -> Verified:
    record, chosen = paper.record(), paper.chosen(with_listed=True)
    if paper.has_file and (gone := [m for m in record.members if m not in paper.file.members]):
        raise VerificationError(
            f"The record has {some(gone)}, and the paper's file leaves that out.\nPut it back. "
            "Before its read, a member can be dropped with `oneread amend --reason TEXT`."
        )
    results: dict[Member, Verified] = {}

    def check(member: Member) -> None:
        session = paper.of(member)
        # A receipt of a study that the record lacks is a fault too.
        if session.state().declared or (
            session.folder and receipt.read(session.receipts, member.study)
        ):
            results[member] = verifying.verify(session)

    members.require_none(members.each(paper, chosen, check), chosen)
    if not results:
        raise refuse_undeclared(paper.name)
    others = [
        member for member in dict.fromkeys([*record.members, *chosen]) if member not in results
    ]
    found = verifying.combined(list(results.values()), len(record.members))
    return found.replace(unchecked=found.unchecked + [some(others)] * bool(others))
