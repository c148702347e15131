"""Who may open a target, with which models, and what that makes of their results."""

from oneread.errors import InputError, Refused
from oneread.platform.inventory import Inventory
from oneread.platform.values import Value
from oneread.platform.words import some
from oneread.protocol import events
from oneread.protocol.entry import Actor, Entry
from oneread.protocol.events import Version
from oneread.protocol.state import Opening, State


class Request(Value):
    comparison: str | None = None
    """A comparison to read by itself, in place of the study's locked model."""
    skip: list[str] = []  # noqa: RUF012
    """Comparisons to leave out of the first opening."""
    declaration: str | None = None


class TargetHistory(Value):
    """What has happened to a target, under any name and by any study in the workspace."""

    sealed: Entry
    openings: list[Entry]
    looks: list[Entry]
    openers: list[str] = []  # noqa: RUF012
    """Who may open it besides its sealer. For a named target, the latest sealing decides."""

    @property
    def seal(self) -> events.Sealed:
        assert isinstance(self.sealed.event, events.Sealed)
        return self.sealed.event

    def looked(self, *how: str) -> list[events.Looked]:
        looks = (entry.event for entry in self.looks)
        return [look for look in looks if isinstance(look, events.Looked) and look.how in how]

    def before(self, opening: Opening) -> list[Entry]:
        return [entry for entry in self.openings if entry.seq < opening.entry.seq]


def pending_opening(state: State, comparison: str | None) -> Opening | None:
    """An opening that a crash left without all its results, and whose models are still locked."""
    for opening in state.openings.values():
        current = opening.entry.seq > state.declared_at
        if current and opening.event.comparison == comparison and not opening.finished:
            return opening
    return None


def is_answered(state: State, request: Request) -> bool:
    """Whether all that is asked for has its result already."""
    if state.result is None or pending_opening(state, request.comparison):
        return False
    if request.comparison is None:
        return True
    concluded = state.concluded.get(request.comparison)
    return bool(concluded and any(v.key in state.evaluations for v in concluded.versions))


def require_lock(state: State) -> events.Locked:
    if state.lock is None:
        raise Refused(
            f"The evaluator takes only a Locked model, and `{state.study}` is at the stage "
            f"{state.stage or 'before Declared'}.\n"
            f"Run {'`oneread lock`' if state.finalists else '`oneread run`'} first."
        )
    return state.lock


def admit(state: State, past: TargetHistory, request: Request, actor: Actor) -> list[Version]:
    """The models that may meet the target now."""
    lock = require_lock(state)
    if request.declaration is not None and not request.declaration.strip():
        raise InputError("`--declare` needs a text that says why the target is opened again.")
    require_opener(past, actor)
    pending = pending_opening(state, request.comparison)
    if pending is None:
        versions = _models(state, lock, request)
        require_declaration(past.openings, request.declaration)
        return versions
    if pending.entry.user != actor.user:
        raise Refused(
            f"{pending.entry.user} opened the target on {pending.entry.at[:10]}, and the read "
            "did not finish.\nOnly they can resume it, with `oneread evaluate`."
        )
    if not pending.results:
        require_declaration(past.before(pending), pending.declaration or request.declaration)
    return [state.versions[key] for key in pending.event.versions if key not in pending.results]


def is_post_selection(past: TargetHistory, opening: Opening) -> bool:
    return bool(past.before(opening) or opening.declaration or past.looked("before", "lost"))


def require_opener(past: TargetHistory, actor: Actor) -> None:
    """Without authentication a name proves nothing, so only a list that was given is applied."""
    allowed = [past.sealed.user, *past.openers]
    if (actor.authenticated or past.openers) and actor.user not in allowed:
        remedy = "Ask one of them to run the command in a copy of the study's folder"
        if past.seal.name:
            remedy += f", or {allowed[0]} to seal `{past.seal.name}` again with `--allow`"
        raise Refused(
            f"{actor.user} may not open this target: its sealer allows {', '.join(allowed)}.\n"
            f"{remedy}."
        )


def require_declaration(earlier: list[Entry], declaration: str | None) -> None:
    if earlier and not declaration:
        first = earlier[0]
        raise Refused(
            f"This target, or one that shares data with it, was opened by {first.user} on "
            f"{first.at[:10]} for the study `{first.study}`.\nTo open it again, say why with "
            "`--declare TEXT`. The result will be labelled post-selection."
        )


def _models(state: State, lock: events.Locked, request: Request) -> list[Version]:
    if unknown := {request.comparison, *request.skip} - {None, *state.comparisons}:
        raise InputError(
            f"No comparison is named {some(unknown)}. Declare it with `oneread compare STUDY FILE`."
        )
    if request.comparison is None:
        names = [n for n in state.comparisons if n in state.before_lock and n not in request.skip]
    elif state.result is None:
        raise Refused("The locked model is read first. Run `oneread evaluate` by itself.")
    else:
        names = [request.comparison]
    if unfinished := [name for name in names if name not in state.concluded]:
        raise Refused(
            f"The comparison {some(unfinished)} has no validation verdict yet.\n"
            "Finish it with `oneread compare`, or leave it out of the first opening with `--skip`."
        )
    versions = [lock.version] if request.comparison is None else []
    versions += [version for name in names for version in state.concluded[name].versions]
    if not versions or any(version.key in state.evaluations for version in versions):
        raise Refused("Every Locked model has already been evaluated on this target.")
    return versions


def refuse_overlap(source: Inventory, target: frozenset[str]) -> None:
    if shared := source.marks & target:
        copies = [name for name, digest in source.files.items() if digest in shared]
        sessions = sum(not shared.isdisjoint(session) for session in source.sessions or [])
        what = (
            f"the target also has {some(copies)}"
            if copies
            else f"they share {sessions} of the source's sessions"
        )
        raise Refused(
            f"The source overlaps the target: {what}.\n"
            "A model would train on held-out data. Narrow `source:` or `target:` until they are "
            "apart."
        )
