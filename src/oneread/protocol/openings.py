"""Who may open a target, with which models, and what that makes of their results."""

from oneread.errors import InputError, Refused
from oneread.platform.inventory import Inventory
from oneread.platform.settings import FIRST
from oneread.platform.values import Value, added
from oneread.platform.words import some
from oneread.protocol import acceptance, events
from oneread.protocol.entry import Actor, Entry, in_order
from oneread.protocol.events import Version
from oneread.protocol.exchange import Answer
from oneread.protocol.papers import require_alone
from oneread.protocol.state import Opening, State

INDEX = "manifests/entries.json"
"""The file in which a release lists the ledger entries that it must show."""
READS = ("before", "lost")
"""The looks that make a result post-selection."""


class Request(Value):
    comparison: str | None = None
    """A comparison to read by itself, in place of the study's locked model."""
    skip: list[str] = []  # noqa: RUF012
    """Comparisons to leave out of the first opening."""
    declaration: str | None = None
    accept: int | None = added(None)
    """The last of the changes by others that the opener accepts, by its entry."""
    in_folder: bool | None = added(None)
    """Whether the opener's folder has the study as it is declared."""
    target: str = added(FIRST)
    """Its key among the study's targets."""


class PaperHistory(Value):
    """What a member's target history has of its paper."""

    entries: list[Entry]
    """The paper's lists and joint openings."""
    joint: int | None
    """The joint opening that names the member's present lock."""
    seen: list[Entry]
    """The openings of any of the paper's targets before `joint`, and their prior reads."""


class TargetHistory(Value):
    """What has happened to a target, under any name and by any study in the workspace.

    A study's history also has what happened to its former targets before it gave them up.
    """

    sealed: Entry
    openings: list[Entry]
    looks: list[Entry]
    openers: list[str] = []  # noqa: RUF012
    """Who may open it besides its sealer. For a named target, the latest sealing decides."""
    resumptions: list[Entry] = added([])
    """Every further attempt at the openings. Only a study's history has them."""
    further: dict[str, "TargetHistory"] = added({})
    """In a study's history, that of each further target."""
    paper: PaperHistory | None = added(None)
    """A member's `openings` lack those of the other members in its own joint opening."""

    @property
    def by_target(self) -> dict[str, "TargetHistory"]:
        return {FIRST: self} | self.further

    @property
    def seal(self) -> events.Sealed:
        assert isinstance(self.sealed.event, events.Sealed)
        return self.sealed.event

    @property
    def answers(self) -> list[Answer]:
        """Those that a custodian gave to this workspace."""
        opened = (entry.event for entry in self.openings)
        return [e.answer for e in opened if isinstance(e, events.Opened) and e.answer]

    @property
    def count(self) -> int:
        """Of the openings. A custodian also knows of those that this ledger lacks."""
        distinct = {joint_of(entry) or entry.seq for entry in self.openings}
        return max([len(distinct), *(answer.opening for answer in self.answers)])

    @property
    def attempts(self) -> int:
        further = sum(answer.attempts - 1 for answer in self.answers)
        return self.count + len(self.resumptions) + further

    def looked(self, *how: str) -> list[events.Looked]:
        looks = (entry.event for entry in self.looks)
        return [look for look in looks if isinstance(look, events.Looked) and look.how in how]

    def before(self, opening: Opening) -> list[Entry]:
        """What rules out a first read: earlier openings, and an unsealing at any time."""
        return [e for e in self.openings if e.seq < opening.entry.seq or is_unsealing(e)]


def entries_about(state: State, past: TargetHistory | None) -> list[Entry]:
    """The study's own entries, and whatever touched its targets."""
    entries = list(state.entries)
    for one in past.by_target.values() if past else []:
        entries += [one.sealed, *one.looks, *one.openings, *one.resumptions]
        entries += [*one.paper.entries, *one.paper.seen] if one.paper else []
    return in_order(entries)


def index_of(entries: list[Entry]) -> bytes:
    """The text of a release's `INDEX`. The entry that makes the release holds its digest."""
    return f"{[entry.seq for entry in entries]}\n".encode()


def joint_of(opening: Entry) -> int | None:
    assert isinstance(opening.event, events.Opened)
    return opening.event.joint


def is_unsealing(entry: Entry) -> bool:
    return isinstance(entry.event, events.Opened) and not (entry.study or entry.event.question)


def pending_opening(state: State, comparison: str | None, target: str = FIRST) -> Opening | None:
    """An opening that a crash left without all its results, and whose models are still locked."""
    for opening in state.openings.values():
        asked = (opening.event.comparison, opening.event.target) == (comparison, target)
        if state.is_current(opening) and asked and not opening.finished:
            return opening
    return None


def is_answered(state: State, request: Request) -> bool:
    """Whether all that is asked for has its result already."""
    target = request.target
    if not state.results_on(target) or pending_opening(state, request.comparison, target):
        return False
    if request.comparison is None:
        return True
    concluded = state.concluded.get(request.comparison)
    versions = concluded.versions if concluded else []
    return any(version.key_on(target) in state.evaluations for version in versions)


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
    require_text(request.declaration)
    require_in_vault(past.seal)
    require_opener(past, actor)
    pending = pending_opening(state, request.comparison, request.target)
    if pending is None:
        versions = _models(state, lock, request)
        require_declaration(past.openings, request.declaration)
        changed, accept = to_accept(state, request, actor), request.accept
        if past.paper and changed and accept:  # one number accepts the changes of all members
            accept = min(accept, changed[-1].seq)
        acceptance.require_accepted(changed, actor.user, accept)
        return versions
    if pending.entry.user != actor.user:
        raise Refused(
            f"{pending.entry.user} opened the target on {pending.entry.at[:10]}, and the read "
            "did not finish.\nOnly they can resume it, with `oneread evaluate`."
        )
    if not pending.results:
        require_declaration(past.before(pending), pending.declaration or request.declaration)
    return [state.version_read(key) for key in pending.event.versions if key not in pending.results]


def admit_for_custodian(state: State, request: Request) -> list[Version]:
    """The models that a request may take. Whether to open the target is for its custodian."""
    require_text(request.declaration)
    require_alone(state, "a target that a custodian keeps")
    return _models(state, require_lock(state), request)


def require_joint(past: TargetHistory) -> int | None:
    """The joint opening under which a paper's member is read."""
    if past.paper and past.paper.joint is None:
        raise Refused(
            "Nothing was opened: a paper's targets are opened for all its members at once.\n"
            "Run `oneread evaluate` on the paper."
        )
    return past.paper.joint if past.paper else None


def require_text(declaration: str | None) -> None:
    if declaration is not None and not declaration.strip():
        raise InputError("`--declare` needs a text that says why the target is opened again.")


def require_in_vault(seal: events.Sealed) -> None:
    if seal.custodian:
        raise Refused(
            f"The target is not here: only {seal.custodian.title} can open it.\nSend them what "
            "`oneread evaluate --request request.zip` writes, and record their reply with "
            "`oneread evaluate --answer answer.json`."
        )


def to_accept(state: State, request: Request, actor: Actor) -> list[Entry]:
    """In a folder, whoever can change the study can read the vault, so there is nothing to ask."""
    if not actor.remote:
        return []
    return acceptance.unseen(state, actor.user, _comparisons(state, request), request.in_folder)


def is_post_selection(past: TargetHistory, opening: Opening) -> bool:
    seen, answer = past.before(opening) or past.looked(*READS), opening.event.answer
    if past.paper and past.paper.seen:
        return True
    return bool(seen or opening.declaration or (answer and not answer.is_first_read))


def is_opener(past: TargetHistory, actor: Actor) -> bool:
    """Without authentication a name proves nothing, so only a list that was given is applied."""
    checked = actor.authenticated or past.openers
    return not checked or actor.user in [past.sealed.user, *past.openers]


def require_opener(past: TargetHistory, actor: Actor) -> None:
    allowed = [past.sealed.user, *past.openers]
    if not is_opener(past, actor):
        remedy = "Ask one of them to run the command in a copy of the study's folder"
        if past.seal.name:
            remedy += f", or {allowed[0]} to seal `{past.seal.name}` again with `--allow`"
        raise Refused(
            f"{actor.user} may not open this target: its sealer allows {', '.join(allowed)}.\n"
            f"{remedy}."
        )


def require_right_to_note(past: TargetHistory, look: events.Looked, actor: Actor) -> None:
    """Such a read relabels the results of every study on the target, for good."""
    if look.how in READS and not is_opener(past, actor):
        allowed = ", ".join([past.sealed.user, *past.openers])
        raise Refused(
            f"{actor.user} may not declare a prior read of this target: only {allowed} can.\n"
            "Ask one of them to record it, or take it out of `prior_reads`."
        )


def require_declaration(earlier: list[Entry], declaration: str | None) -> None:
    if earlier and not declaration:
        raise Refused(
            "This target, one that shares data with it, or one that this study had before, was "
            f"{told(earlier[0])}.\nTo open it again, say why with "
            "`--declare TEXT`. The result will be labelled post-selection."
        )


def told(opening: Entry) -> str:
    """Who opened a target, when and what for."""
    assert isinstance(opening.event, events.Opened)
    how = "with `oneread unseal`" if is_unsealing(opening) else f"for the study `{opening.study}`"
    if opening.event.question:
        how = f"for a request from the study `{opening.event.question.study}`"
    return f"opened by {opening.user} on {opening.at[:10]} {how}"


def _comparisons(state: State, request: Request) -> list[str]:
    if request.comparison is None:
        return [name for name in state.comparisons if name not in request.skip]
    return [request.comparison]


def _models(state: State, lock: events.Locked, request: Request) -> list[Version]:
    if unknown := {request.comparison, *request.skip} - {None, *state.comparisons}:
        raise InputError(
            f"No comparison is named {some(unknown)}. Declare it with `oneread compare STUDY FILE`."
        )
    if request.comparison is not None and not state.results_on(request.target):
        raise Refused("The locked model is read first. Run `oneread evaluate` by itself.")
    names = _comparisons(state, request)
    if unfinished := [name for name in names if name not in state.concluded]:
        raise Refused(
            f"The comparison {some(unfinished)} has no validation verdict yet.\n"
            "Finish it with `oneread compare`, or leave it out of the first opening with `--skip`."
        )
    versions = lock.versions if request.comparison is None else []
    versions += [version for name in names for version in state.concluded[name].versions]
    if not versions or any(v.key_on(request.target) in state.evaluations for v in versions):
        raise Refused("Every Locked model has already been evaluated on this target.")
    return versions


def refuse_overlap(source: Inventory, target: frozenset[str], side: str = "source") -> None:
    """`side` is the key under which the study has `source`: that, or `validation`."""
    name, harm = ("source", "train") if side == "source" else ("validation data", "be chosen")
    if shared := source.marks & target:
        copies = [name for name, digest in source.files.items() if digest in shared]
        sessions = sum(not shared.isdisjoint(session) for session in source.sessions or [])
        what = (
            f"the target also has {some(copies)}"
            if copies
            else f"they share {sessions} of the {name}'s sessions"
        )
        raise Refused(
            f"The {name} overlaps the target: {what}.\n"
            f"A model would {harm} on held-out data. Narrow `{side}:` or `target:` until they are "
            "apart."
        )
