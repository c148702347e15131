"""The steps around the evaluator: receipts, earlier looks, and asking twice."""

from oneread.errors import Refused
from oneread.platform import digests
from oneread.platform.identity import Revision
from oneread.protocol import events
from oneread.protocol.entry import Link
from oneread.protocol.openings import Request, is_answered
from oneread.runtime.pool import Pool
from oneread.steps import declaring, drafting, evaluator, machine, receipt, sealing
from oneread.steps.session import Session


def evaluate(session: Session, request: Request, device: str | None) -> None:
    session.state().require_declared()
    registry = session.registry
    if is_answered(session.state(), request):
        return _repeat(session)
    with session.holding("evaluate") as lease:
        if registry.openings.recover(lease):
            session.progress.say("Recorded the metrics that an interrupted read had handed in.")
            session.write_receipt()
        if is_answered(session.state(), request):  # another evaluator has just finished
            return _repeat(session)
        seal = session.state().declaration.seal
        lost = lost_openings(session)
        if lost and not request.declaration:
            registry.openings.refuse(lease, lost[0][1])
            raise Refused(
                f"{lost[0][1]}.\nUse the workspace that recorded it. If that is gone, say so with "
                "`--declare TEXT`, and the result will be labelled post-selection."
            )
        if isinstance(session.place, str):
            request = request.replace(in_folder=declaring.is_in_folder(session))
        versions = registry.openings.permit(lease, request)
        _require_declared_target(session)
        declaring.tell_of_unused_edits(session)
        for link, text in lost:
            registry.targets.note(
                events.Looked(seal=seal, how="lost", text=text, opening=link.hash)
            )
        sealing.note_file_prior_reads(session)
        session.write_receipt()  # if this cannot be done, it must fail before the opening
        with Pool(drafting.declared_setup(session), machine.slots(session, 1, device)) as pool:
            evaluator.read_target(
                registry,
                lease,
                request,
                versions,
                registry.targets.history(seal).seal,
                pool,
                Revision.of(session.file.folder),
                session.progress.say,
                on_opened=session.write_receipt,
            )
        session.write_receipt()
    return None


def lost_openings(session: Session) -> list[tuple[Link, str]]:
    """Openings that receipts beside the study name, and that the ledger knows nothing of."""
    past, folder = session.history(), session.folder
    if folder is None:
        return []
    owned = {look.opening for look in past.looked("lost")} if past else set()
    named = receipt.openings_of(folder, session.name, past.seal.target.digest if past else "")
    links = [(file, o.at, Link(seq=o.seq, hash=o.hash)) for file, o in named if o.hash not in owned]
    return [
        (link, f"The receipt {file.name} names an opening on {at[:10]} that this ledger lacks")
        for file, at, link in links
        if not (past and session.registry.ledger.holds(link))
    ]


def _require_declared_target(session: Session) -> None:
    """No read is spent, and no result repeated, on a target that the study file has dropped."""
    state = session.state()
    named = drafting.find_target(session).inventory.files
    if digests.of_listing(named) == state.declaration.target.digest:
        return
    remedy = "record it with `oneread amend --reason TEXT` and lock again"
    if state.evaluations:
        remedy = "read that data in a study under another `name:`, as this one has its result"
    raise Refused(
        f"`target:` now names other data than the declared target.\nUndo the edit, or {remedy}."
    )


def _repeat(session: Session) -> None:
    if session.folder:
        _require_declared_target(session)
        declaring.tell_of_unused_edits(session)
    session.progress.say(
        "The target was read before. This is the recorded result; nothing is opened."
    )
    sealing.note_file_prior_reads(session)
    if session.folder:
        kept, result = receipt.read(session.folder, session.name), session.state().result
        if not (kept and result) or kept.post_selection != result.post_selection:
            session.write_receipt()
