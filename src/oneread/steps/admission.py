"""`evaluate` up to the evaluator: which reads are still due, and whether they are allowed."""

import itertools

from oneread.errors import Refused
from oneread.platform import digests
from oneread.platform.identity import Revision
from oneread.platform.settings import FIRST
from oneread.platform.words import some
from oneread.protocol import events, final
from oneread.protocol.entry import Link
from oneread.protocol.openings import Request, TargetHistory, is_answered, pending_opening
from oneread.protocol.state import State
from oneread.steps import declaring, drafting, machine, outside_code
from oneread.steps.target import evaluator, lookup, overlap, sealing
from oneread.steps.workspace import receipt
from oneread.steps.workspace.session import Session


def evaluate(
    session: Session,
    request: Request,
    device: str | None,
    rehearsed: evaluator.Rehearsals | None = None,
    opens: bool = True,
) -> None:
    """Read each target that has no answer to `request` yet. Without `opens`, stop short of the
    opening and only add to `rehearsed`: a paper does that for all its members first."""
    session.state().require_declared()
    registry = session.registry
    if not _unanswered(session, request):
        return _repeat(session)
    with session.holding("evaluate") as lease:
        if registry.openings.recover(lease):
            session.progress.say("Recorded the metrics that an interrupted read had handed in.")
            session.write_receipt()
        if not _unanswered(session, request):  # another evaluator has just finished
            return _repeat(session)
        lost = lost_openings(session)
        if lost and not request.declaration:
            registry.openings.refuse(lease, lost[0][1])
            raise Refused(
                f"{lost[0][1]}.\nUse the workspace that recorded it. If that is gone, say so with "
                "`--declare TEXT`, and the result will be labelled post-selection."
            )
        if isinstance(session.place, str):
            request = request.replace(in_folder=declaring.is_in_folder(session))
        declaration, reads = session.state().declaration, []
        requests = _unanswered(session, request)
        for asked in requests if lost else _declared_where_needed(session, requests):
            versions = registry.openings.permit(lease, asked)
            seal = registry.targets.history(declaration.targets[asked.target].seal).seal
            name, counted = declaration.name_of(asked.target), session.state().overlap(asked.target)
            reads.append(evaluator.Read(asked, name, seal, versions, counted is not None))
        require_declared_targets(session)
        outside_code.require_unchanged(session.state())
        if not (opens and rehearsed):  # else the pass before this one has said it
            declaring.tell_of_unused_edits(session)
        note_lost_openings(session, lost)
        sealing.note_file_prior_reads(session)
        session.write_receipt()  # if this cannot be done, it must fail before the opening
        setup = drafting.declared_setup(session)
        data = [
            registry.declarations.inventory(f.inventory) for f in declaration.open_data.values()
        ]
        with session.pool(setup, machine.slots(session, 1, device)) as pool:
            git = Revision.of(session.file.folder)
            others = overlap.seen_in_selection(setup, *data)
            kept = {} if rehearsed is None else rehearsed
            reader = evaluator.Evaluator(registry, lease, pool, git, session.progress, others, kept)
            if not opens:
                reader.rehearse(reads)
                return None
            reader.read_targets(
                reads,
                before_opening=lambda: outside_code.require_unchanged(session.state()),
                on_opened=session.write_receipt,
            )
        session.write_receipt()
    return None


def _unanswered(session: Session, request: Request) -> list[Request]:
    state = session.state()
    each = [request.replace(target=target) for target in state.declaration.targets]
    unanswered, cards = (
        [asked for asked in each if not is_answered(state, asked)],
        lookup.cards(session),
    )
    # If only a custodian's are left, the registry's refusal says how those are read.
    return [asked for asked in unanswered if asked.target not in cards] or unanswered


def is_seen(state: State, past: TargetHistory, request: Request) -> bool:
    """Whether the target was opened before the read that `request` asks for, or resumes."""
    history = past.by_target[request.target]
    pending = pending_opening(state, request.comparison, request.target)
    return bool(history.before(pending) if pending else history.openings)


def _declared_where_needed(session: Session, requests: list[Request]) -> list[Request]:
    """A declaration that one target needs does not make a first read of another post-selection.
    One that none needs counts for all, even if the read is interrupted and resumed without it."""
    state, past = session.state(), session.history()
    assert past
    needing, volunteered = [], None
    for asked in requests:
        if is_seen(state, past, asked):
            needing.append(asked)
        elif pending := pending_opening(state, asked.comparison, asked.target):
            volunteered = volunteered or pending.declaration
    given = requests[0].declaration
    for_others = volunteered if needing or given is None else given
    return [
        asked if asked in needing else asked.replace(declaration=for_others) for asked in requests
    ]


def lost_openings(session: Session) -> list[tuple[Link, str]]:
    """Openings that receipts beside the study name, and that the ledger knows nothing of."""
    past, folder = session.history(), session.folder
    if folder is None:
        return []
    histories = past.by_target.values() if past else []
    noted = [{look.opening for look in history.looked("lost")} for history in histories]
    owned = set.intersection(*noted) if noted else set()
    held_out = {history.seal.target.digest for history in histories}
    named = receipt.openings_of(folder, session.name, held_out)
    links = [(file, o.at, Link(seq=o.seq, hash=o.hash)) for file, o in named if o.hash not in owned]
    return [
        (link, f"The receipt {file.name} names an opening on {at[:10]} that this ledger lacks")
        for file, at, link in links
        if not (past and session.registry.ledger.holds(link))
    ]


def note_lost_openings(session: Session, lost: list[tuple[Link, str]]) -> None:
    for (link, text), held in itertools.product(lost, session.state().declaration.targets.values()):
        look = events.Looked(seal=held.seal, how="lost", text=text, opening=link.hash)
        session.registry.targets.note(look)


def require_declared_targets(session: Session) -> None:
    """No read is spent, and no result repeated, while the study file names other data."""
    state, settings = session.state(), session.file.settings
    declared = {key: held.files.digest for key, held in state.declaration.targets.items()}
    named = {
        key: digests.of_listing(lookup.find(session, key).inventory.files)
        for key in settings.targets
    }
    if named == declared:
        return
    if named.items() > declared.items():
        raise Refused(
            f"`target:` has {some(key for key in named if key not in declared)}, which the study "
            "has not declared.\nAdd it with `oneread amend --reason TEXT`. The lock stays."
        )
    remedy = "record it with `oneread amend --reason TEXT` and lock again"
    if state.evaluations:
        remedy = (
            "keep the declared target first and add this one by name, as in "
            "`target: {first: test/, second: more/}`"
        )
    raise Refused(
        f"`target:` now names other data than the declared target.\nUndo the edit, or {remedy}."
    )


def _repeat(session: Session) -> None:
    if session.folder:
        require_declared_targets(session)
        declaring.tell_of_unused_edits(session)
    session.progress.say(
        "The target was read before. This is the recorded result; nothing is opened."
    )
    sealing.note_file_prior_reads(session)
    if session.folder:
        kept, result = (
            receipt.read(session.receipts, session.name),
            final.headline(session.state().results_on(FIRST)),
        )
        if not (kept and result) or kept.post_selection != result.post_selection:
            session.write_receipt()
