"""What others have changed in a study that an opener has yet to accept.

Task code runs on the opener's machine with the plain target, so whoever can change it could
otherwise read the target through them.
"""

from oneread.errors import Refused
from oneread.platform.words import some
from oneread.protocol import events
from oneread.protocol.entry import Entry
from oneread.protocol.state import State


def unseen(
    state: State, opener: str, comparisons: list[str], in_folder: bool | None
) -> list[Entry]:
    """The entries by others that shape this opening, and that the opener has not seen.

    `in_folder` says whether the opener's folder has the study as it is declared now. Clients that
    do not say, and so give None, are taken to know the first declaration.
    """
    declarations = [e for e in state.entries if isinstance(e.event, events.Declared)]
    own = [e.seq for e in declarations if e.user == opener]
    opened = [o for o in state.openings.values() if o.entry.user == opener]
    accepted = max((opening.entry.seq for opening in opened), default=0)
    if not accepted and in_folder is not False:
        # Whoever takes up another's study does so by having a copy of its folder.
        first_sight = declarations[-1 if in_folder else 0].seq
        accepted = declarations[0].seq if own else first_sight
    found = [e for e in declarations if e.seq > max([accepted, *own])]
    # An amendment can keep the snapshot that it found, without its author having that code.
    if (coded := _last_change_of_code(declarations)).seq > accepted:
        found.append(coded)
    compared = {
        e.event.comparison.name: e for e in state.entries if isinstance(e.event, events.Compared)
    }
    author = None if own else declarations[0].user
    found += [compared[name] for name in comparisons if compared[name].user != author]
    shown = {seq for opening in opened for seq in opening.event.accepted}
    by_others = {e.seq: e for e in found if e.user != opener and e.seq not in shown}
    return [by_others[seq] for seq in sorted(by_others)]


def require_accepted(changed: list[Entry], opener: str, accept: int | None) -> None:
    """`accept` names the last change, so that it cannot cover one that came after the refusal."""
    if changed and accept != changed[-1].seq:
        lines = "\n".join(f"  entry {e.seq}, {e.at[:10]}: {e.user} {_deed(e)}" for e in changed)
        raise Refused(
            f"Nothing was opened, as the study has changed since {opener} last saw it:\n{lines}\n"
            "The declared code will run on your machine with the target, whatever your folder "
            "has. Read it in MLflow, under `code/` in the locked version. To go on, run "
            f"`oneread evaluate --accept {changed[-1].seq}`."
        )


def _last_change_of_code(declarations: list[Entry]) -> Entry:
    last, code = declarations[0], None
    for entry in declarations:
        assert isinstance(entry.event, events.Declared)
        if entry.event.declaration.code != code:
            last, code = entry, entry.event.declaration.code
    return last


def _deed(entry: Entry) -> str:
    event = entry.event
    if isinstance(event, events.Compared):
        arms = some(arm.name for arm in event.comparison.arms)
        return f"added the comparison `{event.comparison.name}` ({arms})"
    assert isinstance(event, events.Declared)
    if not event.changes:
        return "declared it, and your folder differs from that"
    # The code comes first, so that a long list of other changes cannot push it out of sight.
    changes = sorted(event.changes, key=lambda change: not change.startswith(("code:", "task:")))
    return f"changed {some(changes, 10)}" + (f" (reason: {event.reason})" if event.reason else "")
