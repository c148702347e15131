"""What the study's folder says and its record does not, for commands that record nothing."""

from oneread.errors import InputError
from oneread.steps.target import sealing
from oneread.steps.workspace import receipt
from oneread.steps.workspace.session import Session

ELSEWHERE = "If its workspace is elsewhere, name that with `--workspace` or ONEREAD_WORKSPACE."


def of(session: Session) -> list[str]:
    if session.folder is None:
        return []
    found = [
        f"`prior_reads` has a look that is not on the record yet: {text}. The next `search`, "
        "`evaluate` or `report` records it for good, and makes the target's results post-selection."
        for text in sealing.file_prior_reads(session)
    ]
    openers = set(session.file.settings.openers)
    if openers and (past := session.history()) and openers != set(past.openers):
        found.append(
            f"`openers` has no effect, as {past.sealed.user} sealed the target with another list."
        )
    return found + of_editors(session) + other_workspace(session)


def of_editors(session: Session) -> list[str]:
    state, listed = session.state(), session.file.settings.editors
    if not isinstance(session.place, str):
        return ["`editors` has no effect, as the workspace is not a server."] if listed else []
    if not state.declared or set(listed) == set(state.editors):
        return []
    recorded = ", ".join(state.editors) or "every writer"
    return [
        f"`editors` is not as on the record, which lets {recorded} edit the study. "
        "`oneread amend --reason TEXT` records the file's list."
    ]


def other_workspace(session: Session) -> list[str]:
    """As in a fresh clone, which has the receipt and not the record."""
    try:
        kept = not session.state().declared and receipt.read(session.receipts, session.name)
    except InputError as error:
        return [str(error)]
    if not kept:
        return []
    return [
        f"The receipt has this study at {kept.stage}, and {session.place} has no record of it. "
        f"{ELSEWHERE} A search here starts again, and its reports say that a ledger was replaced."
    ]
