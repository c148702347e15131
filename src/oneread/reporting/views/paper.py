"""Everything that a reader is told of one paper: its members' views, and what joins them."""

import html
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from oneread.platform.member import Member
from oneread.platform.values import Value
from oneread.platform.words import count, listing, some
from oneread.protocol.declaration import SEARCH
from oneread.protocol.entry import in_order
from oneread.protocol.openings import entries_about
from oneread.protocol.papers import PaperState
from oneread.reporting.table import Table, in_notebook
from oneread.reporting.views import queries, timeline
from oneread.reporting.views.next_step import AMEND, NextStep, Way, finished
from oneread.reporting.views.study import StudyView

_STAGES = (None, "Declared", "Searching", "Candidate", "Locked", "TargetEvaluated")
_PLAIN = (["search"], ["lock"])


class MemberStatus(Value):
    method: str
    dataset: str
    study: str
    stage: str | None
    progress: str
    """What the grid shows, such as `tuning 12/30`."""
    winner: str | None
    separated: bool | None
    runs: int
    trials: int
    failures: int
    openings: int
    target: dict[str, float] | None
    target_sd: dict[str, float] | None
    post_selection: bool | None
    caveats: list[str]


class DroppedMember(Value):
    method: str
    dataset: str
    reason: str
    after_opening: bool


class PaperStatus(Value):
    paper: str
    stage: str | None
    """That of the member which is least far."""
    methods: list[str]
    datasets: list[str]
    members: list[MemberStatus]
    dropped: list[DroppedMember]
    openings: int
    """How many joint openings the paper has had."""
    post_selection: bool | None
    """Whether any result is. None until there is one."""
    caveats: list[str]
    next: str
    next_arguments: list[str]
    next_step: NextStep

    def grid(self) -> Table:
        corner = "data set"
        while corner in self.methods:
            corner += " "
        rows = {dataset: {corner: dataset} for dataset in self.datasets}
        for member in self.members:
            rows[member.dataset][member.method] = member.progress
        return Table(list(rows.values()), [corner, *self.methods])

    def _repr_html_(self) -> str:
        notes = "".join(f"<p>Note: {html.escape(text)}</p>" for text in self.caveats)
        heading = html.escape(f"{self.paper}: {self.stage or 'not declared yet'}")
        return in_notebook(f"<p><b>{heading}</b></p>{self.grid().html()}{notes}")


@dataclass(frozen=True)
class PaperView:
    record: PaperState
    members: Mapping[Member, StudyView]
    """Those that were asked for: the listed ones, and then any that only the file has."""
    leaks: Sequence[str] = ()
    """The caveats about members that train on another's target."""
    not_in_file: Sequence[Member] = ()
    has_other_headline: bool = False
    """Whether the file names another metric for the table than the record does."""

    @property
    def left_out(self) -> list[Member]:
        """By `--method` and `--dataset`."""
        return [member for member in self.record.members if member not in self.members]

    def runs(self, where: Sequence[str] = (), group: str = SEARCH) -> Table:
        return queries.where(self._stacked(lambda view: view.runs(group=group)), where)

    def ranking(self) -> Table:
        return self._stacked(StudyView.ranking)

    def _stacked(self, table_of: Callable[[StudyView], Table]) -> Table:
        rows = [
            {"method": member.method, "dataset": member.dataset} | row
            for member, view in self.members.items()
            if view.state.declared
            for row in table_of(view).records()
        ]
        return Table.of(rows, "method", "dataset")

    def ledger(self, where: Sequence[str] = ()) -> Table:
        own = (e for view in self.members.values() for e in entries_about(view.state, view.past))
        return queries.where(timeline.table(in_order([*self.record.entries, *own])), where)

    @property
    def deciding(self) -> Member | None:
        """The member that the next step is about: one that needs no decision, if there is any."""
        unlocked = [member for member, view in self.members.items() if not view.state.lock]
        return next(iter([m for m in unlocked if _is_plain(self.members[m])] + unlocked), None)


def status(view: PaperView) -> PaperStatus:
    members = [_member_status(member, own) for member, own in view.members.items()]
    labels = [member.post_selection for member in members if member.post_selection is not None]
    step = next_step(view)
    command, *arguments = (
        step.ways[0].command if step.ways else ["report" if step.finished else "status"]
    )
    return PaperStatus(
        paper=view.record.name,
        stage=min((member.stage for member in members), key=_STAGES.index),
        methods=list(dict.fromkeys(member.method for member in members)),
        datasets=list(dict.fromkeys(member.dataset for member in members)),
        members=members,
        dropped=[
            DroppedMember(
                method=drop.member.method,
                dataset=drop.member.dataset,
                reason=drop.reason,
                after_opening=drop.after_opening,
            )
            for drop in view.record.dropped.values()
        ],
        openings=len(view.record.joints),
        post_selection=any(labels) if labels else None,
        caveats=own_caveats(view) + member_caveats(view),
        next=command,
        next_arguments=arguments,
        next_step=step,
    )


def _member_status(member: Member, view: StudyView) -> MemberStatus:
    same = {"study", "stage", "winner", "separated", "runs", "openings", "caveats"}
    return MemberStatus(
        **view.status.model_dump(include=same | {"target", "target_sd", "post_selection"}),
        method=member.method,
        dataset=member.dataset,
        progress=_progress(view),
        trials=view.status.tuning.trials if view.status.tuning else 0,
        failures=len(view.status.failures),
    )


def _progress(view: StudyView) -> str:
    state, said = view.state, view.status
    if state.result:
        return "read, post-selection" if said.post_selection else "read"
    if state.lock:
        return (
            "read unfinished" if any(map(state.is_current, state.openings.values())) else "Locked"
        )
    if said.failures:
        return f"{len(said.failures):,} failed"
    if state.finalists is not None:
        return "ready to lock" if _is_plain(view) else "no leader to lock"
    if said.tuning and state.is_tuning:
        crashed = f", {said.tuning.crashed:,} crashed" if said.tuning.crashed else ""
        return f"tuning {said.tuning.trials}/{said.tuning.budget}{crashed}"
    return count(said.runs, "run") if state.declared else "not begun"


def _is_plain(view: StudyView) -> bool:
    step = view.status.next_step
    return bool(step.ways) and step.waits_for is None and step.ways[0].command in _PLAIN


def named(members: Sequence[Member], among: Sequence[Member]) -> str:
    """By their methods or their data sets, where they are all that `among` has of those."""
    if len(members) == len(among) > 1:
        return "all members"
    for key, words in (("method", "{} on every data set"), ("dataset", "every method on {}")):
        names = list(dict.fromkeys(getattr(member, key) for member in members))
        whole = [member for member in among if getattr(member, key) in names]
        if len(names) < len(members) == len(whole):
            return words.format(listing(names, 20))
    return some(members, 20)


def own_caveats(view: PaperView) -> list[str]:
    """What no member's own page could say. Every table has these."""
    record, found = view.record, []
    drops: dict[tuple[str, bool], list[Member]] = {}
    for drop in record.dropped.values():
        drops.setdefault((drop.reason, drop.after_opening), []).append(drop.member)
    for (reason, is_late), members in drops.items():
        when = "after a target was opened" if is_late else "after validation results were in"
        among = [*record.members, *members]
        tried = count(sum(record.dropped[m.study].settings_tried for m in members), "setting")
        found.append(
            f"Dropped {when}, with {tried} tried: {named(members, among)}. "
            f"Reason: {reason.rstrip('.')}."
        )
    if view.not_in_file:
        found.append(f"The record has {some(view.not_in_file)}, and the paper's file does not.")
    if view.left_out:
        found.append(f"The paper also has {named(view.left_out, record.members)}, left out here.")
    return [*found, *view.leaks]


def member_caveats(view: PaperView) -> list[str]:
    return grouped({member: own.status.caveats for member, own in view.members.items()})


def grouped(texts: Mapping[Member, Sequence[str]]) -> list[str]:
    """Each text once, with the members that have it."""
    having: dict[str, list[Member]] = {}
    for member, own in texts.items():
        for text in dict.fromkeys(own):
            having.setdefault(text, []).append(member)
    return [f"For {named(these, list(texts))}: {text}" for text, these in having.items()]


def next_step(view: PaperView) -> NextStep:
    views = view.members.values()
    if running := next((own for own in views if own.activity), None):
        return running.status.next_step
    if view.not_in_file:
        return _after_a_drop(view)
    if member := view.deciding:
        if _is_plain(view.members[member]):
            return NextStep(ways=[Way(command=["run"], purpose="train and lock what is missing")])
        step = view.members[member].status.next_step
        ways = [way.replace(command=[*way.command, *member.flags]) for way in step.ways]
        return step.replace(ways=ways, why=f"{member} is not Locked. {step.why}".strip())
    if view.left_out and not all(own.state.result for own in views):
        return NextStep(ways=[Way(command=["status"], purpose="see the other members")])
    if unread := [own.status.next_step for own in views if not own.state.result]:
        reads = [way for step in unread for way in step.ways if way.command[0] == "evaluate"]
        way = max(reads, key=lambda way: (bool(way.edit), len(way.command)))
        if way.command == ["evaluate"]:
            way = way.replace(purpose="read each target once, for all members")
        return NextStep(ways=[way.replace(cost=None)], waits_for="edit" if way.edit else None)
    return _after_the_reads(view)


def _after_the_reads(view: PaperView) -> NextStep:
    if view.has_other_headline:
        cost = "every table says that it changed after the opening"
        way = Way(command=AMEND, purpose="record it", cost=cost)
        return NextStep(ways=[way], why="The table does not follow the file's new `headline` yet.")
    if not all(own.status.next_step.finished for own in view.members.values()):
        purpose = "write the table, the diagram and the methods text"
        return NextStep(ways=[Way(command=["report"], purpose=purpose)])
    why = "The paper is finished: every result is on the record, and its report is written."
    return finished(why, [own.state for own in view.members.values()])


def _after_a_drop(view: PaperView) -> NextStep:
    gone = [view.members[member] for member in view.not_in_file if member in view.members]
    if any(own.state.evaluations for own in gone):
        why = "A result on a target stays in the paper. Put its method and data set back."
        return NextStep(waits_for="edit", why=why)
    way = Way(
        command=AMEND, purpose="drop what the file no longer has", cost="every table shows it"
    )
    return NextStep(ways=[way])
