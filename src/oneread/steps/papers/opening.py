"""`evaluate` for a paper: rehearse every member, record the joint opening, and then read each."""

from oneread.errors import InputError
from oneread.platform.member import Member
from oneread.protocol import papers
from oneread.protocol.openings import Request, require_text
from oneread.steps import admission
from oneread.steps.papers import declaring, members
from oneread.steps.papers.session import PaperSession
from oneread.steps.target import sealing
from oneread.steps.target.evaluator import Rehearsals
from oneread.steps.workspace.session import Session


def require_whole(paper: PaperSession) -> None:
    if paper.is_narrowed:
        raise InputError(
            "A paper's targets are opened for all its members at once.\n"
            "Run `oneread evaluate` without `--method` and `--dataset`."
        )


def evaluate(
    paper: PaperSession, declaration: str | None, device: str | None, accept: int | None
) -> None:
    require_whole(paper)
    require_text(declaration)
    declaring.require_as_listed(paper)
    record = paper.record()
    states = {member.study: paper.of(member).state() for member in record.members}
    papers.require_ready(record, states)
    for member in record.members:
        sealing.note_file_prior_reads(paper.of(member))
    unread = [member for member in record.members if not states[member.study].result]
    if not unread:
        said = "The targets were read before. These are the recorded results; nothing is opened."
        return paper.progress.say(said)
    declaring.declare(paper)  # the table's metric goes on the record before any result
    # What an earlier joint opening left unread comes first, and so stays a first read.
    earlier = [member for member in unread if record.joint_of(states[member.study])]
    needing = [member for member in unread if declaration and _needs_declaration(paper.of(member))]
    rehearsed: Rehearsals = {}

    def read(member: Member, opens: bool = True) -> None:
        # A declaration that some members need does not make the others post-selection.
        text = declaration if member in needing or not needing else None
        request = Request(declaration=text, accept=accept)
        admission.evaluate(paper.of(member), request, device, rehearsed, opens)

    failures = members.each(paper, unread, lambda member: read(member, opens=False), "Rehearsing")
    members.require_none(failures, unread, "Nothing was opened: ")
    paper.registry.papers.open(paper.name)
    paper.progress.say("The joint opening is on the record.")
    in_order = list(dict.fromkeys([*earlier, *unread]))
    members.require_none(members.each(paper, in_order, read, "Reading the targets"), unread)
    return None


def _needs_declaration(session: Session) -> bool:
    past = session.history()
    assert past
    return admission.is_seen(session.state(), past, Request()) or bool(
        admission.lost_openings(session)
    )
