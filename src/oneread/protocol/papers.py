"""A paper's state, folded from its own ledger entries, and the rules for changing and opening it.

A paper is a list of ordinary studies. Its joint opening names their locks, before any target is
opened. A member's read is a first read only if the joint opening that names its present lock came
before every sight of any of the paper's targets.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from oneread.errors import Refused
from oneread.platform.member import Member
from oneread.platform.words import count, some
from oneread.protocol import events
from oneread.protocol.declaration import SEARCH, Declaration
from oneread.protocol.entry import Entry
from oneread.protocol.events import Headline
from oneread.protocol.state import State, arm_of

States = Mapping[str, State]
"""By the members' names as studies."""


@dataclass(frozen=True)
class Drop:
    member: Member
    reason: str
    after_opening: bool
    settings_tried: int


class PaperState:
    def __init__(self, name: str, entries: Iterable[Entry] = ()) -> None:
        self.name = name
        self.entries: list[Entry] = []
        self.members: list[Member] = []
        self.ever: dict[str, Member] = {}
        """By study, all that have been members."""
        self.added_later: set[str] = set()
        """The studies that were first listed after a joint opening."""
        self.dropped: dict[str, Drop] = {}
        self.headlines: dict[str, Headline] = {}
        self.first_headlines: dict[str, Headline] = {}
        """By data set, as they stood when it was first opened."""
        self.joints: dict[int, events.JointOpening] = {}
        for entry in entries:
            self._apply(entry)

    def _apply(self, entry: Entry) -> None:
        match event := entry.event:
            case events.PaperListed():
                for gone in set(self.members) - set(event.members) if event.reason else ():
                    self.dropped[gone.study] = Drop(
                        gone, event.reason or "", bool(self.joints), event.tried.get(gone.study, 0)
                    )
                for member in event.members:
                    self.dropped.pop(member.study, None)
                    if self.joints and member.study not in self.ever:
                        self.added_later.add(member.study)
                    self.ever[member.study] = member
                self.members, self.headlines = event.members, event.headlines
            case events.JointOpening():
                self.joints[entry.seq] = event
                self.first_headlines = self.headlines | self.first_headlines
            case _:
                return
        self.entries.append(entry)

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(member.method for member in self.members))

    @property
    def datasets(self) -> list[str]:
        return list(dict.fromkeys(member.dataset for member in self.members))

    def joint_of(self, state: State) -> int | None:
        """The joint opening that names a member's present lock."""
        named = (
            seq for seq, j in self.joints.items() if j.locks.get(state.study) == state.lock_hash
        )
        return next(named, None) if state.lock_hash else None


def settings_tried(state: State) -> Counter[str]:
    """By the sampler's name, `listed` or `explored`. What an amendment replaced still counts, if it
    gave a result."""
    declared = (e.event.declaration for e in state.entries if isinstance(e.event, events.Declared))
    arms = {arm_of(r.cell) for r in state.results.values() if r.cell.group == SEARCH}
    tried = Counter(
        listed=sum(name not in state.all_trials for _, name, _ in arms),
        explored=max((declaration.explored or 0 for declaration in declared), default=0),
    )
    for trial in state.all_trials.values():
        assert trial.declaration.tuning
        is_counted = trial.result or (trial.ending == "crashed" and state.candidate_of(trial.cell))
        tried[trial.declaration.tuning.sampler] += bool(is_counted)
    return tried


def needs_reason(paper: PaperState, members: Sequence[Member], states: States) -> bool:
    """Whether the new list drops a member although a score has been seen. Refuses a drop that no
    reason can excuse. `states` are of all that have been members."""
    gone = [member for member in paper.members if member not in members]
    if read := [member for member in gone if states[member.study].evaluations]:
        raise Refused(
            f"The file no longer has {some(read)}. A result on a target stays in the paper, and in "
            "every table.\nPut it back. A reader is told if `table --method` or `--dataset` leaves "
            "it out."
        )
    return bool(gone) and any(state.committed for state in states.values())


def refuse_drop(paper: PaperState, members: Sequence[Member]) -> Refused:
    return Refused(
        f"The paper has results, and its file no longer has "
        f"{some(member for member in paper.members if member not in members)}.\nPut it back, or "
        "drop it with `oneread amend --reason TEXT`, which every table will show."
    )


def require_member(paper: PaperState, study: str, old: State, new: Declaration) -> None:
    """For a declaration that has a paper, or had one."""
    if old.declared and old.declaration.paper != new.paper:
        was = old.declaration.paper
        what = f"{was} in the paper `{was.paper}`" if was else "a study of its own"
        raise Refused(f"`{study}` is {what}, and stays that.\nChoose another name.")
    if new.paper not in paper.members or (new.paper and new.paper.study != study):
        raise Refused(f"The paper `{paper.name}` does not list `{study}`.\nRun `oneread search`.")
    if new.more_targets:
        raise Refused("A paper's data set has one target.\nMake a data set of each.")


def require_alone(state: State, what: str) -> None:
    if state.declared and (member := state.declaration.paper):
        raise refuse_for(member, what)


def refuse_for(member: Member, what: str) -> Refused:
    return Refused(
        f"{member} is a member of the paper `{member.paper}`, and cannot have {what}.\n"
        "Declare what it is to be compared with under `methods:`."
    )


def refuse_undeclared(name: str) -> Refused:
    return Refused(f"The paper `{name}` has not been declared.\nRun `oneread run` first.")


def require_ready(paper: PaperState, states: States) -> None:
    """No target is opened until every member is Locked, on the data that its row shares."""
    if not paper.members:
        raise refuse_undeclared(paper.name)
    if waiting := [member for member in paper.members if not states[member.study].lock]:
        raise Refused(
            f"Nothing was opened: {len(waiting)} of the paper's "
            f"{count(len(paper.members), 'member')} {'is' if len(waiting) == 1 else 'are'} not "
            f"Locked ({some(waiting)}).\nRun `oneread run` first. A member that cannot be "
            "finished is dropped from the file, with `oneread amend --reason TEXT`."
        )
    first: dict[str, Member] = {}
    for member in paper.members:
        other = first.setdefault(member.dataset, member)
        ours, theirs = (_data_of(states[one.study].declaration) for one in (member, other))
        if differing := [key for key in ours if ours[key] != theirs[key]]:
            row = (states[one.study] for one in paper.members if one.dataset == member.dataset)
            remedy = "Make the file describe the data set once"
            if any(state.evaluations for state in row):
                remedy = "Restore the data set as it was at its opening"
            raise Refused(
                f"Nothing was opened: {member} and {other} differ in their `{differing[0]}`, so "
                f"they cannot stand in one row.\n{remedy}, and run `oneread amend --reason TEXT`."
            )


def _data_of(declaration: Declaration) -> dict[str, object]:
    validation = declaration.validation
    return {
        "source": declaration.source.listing,
        "validation": validation and validation.files.listing,
        "target": declaration.target.listing,
        "data": declaration.model_dump_json(include={"data"}),
        "score": declaration.score,
    }
