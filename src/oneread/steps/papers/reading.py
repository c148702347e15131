"""Reading a paper. Like a study's reading, this creates no workspace and runs no task."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from oneread.platform.inventory import Inventory
from oneread.platform.words import some
from oneread.protocol.papers import PaperState
from oneread.reporting.views.paper import PaperView
from oneread.steps import reading
from oneread.steps.papers.session import PaperSession


@dataclass(frozen=True)
class Marks:
    """The digests of a data set's files and sessions."""

    in_selection: frozenset[str]
    held_out: frozenset[str]

    @classmethod
    def of(cls, in_selection: Iterable[Inventory], held_out: Iterable[Inventory]) -> "Marks":
        sides = ([one.marks for one in side] for side in (in_selection, held_out))
        return cls(*(frozenset().union(*marks) for marks in sides))


def leaks(by_dataset: Mapping[str, Marks]) -> list[str]:
    found = []
    for dataset, own in by_dataset.items():
        if met := [name for name, other in by_dataset.items() if own.in_selection & other.held_out]:
            found.append(
                f"The members on {dataset} train or validate on the target of {some(met)}, so "
                "their scores could have shaped choices before that target was opened."
            )
    return found


def recorded_leaks(paper: PaperSession, record: PaperState) -> list[str]:
    by_dataset = {}
    for member in record.members:
        if member.dataset not in by_dataset and (state := paper.of(member).state()).declared:
            inventory = paper.registry.declarations.inventory
            by_dataset[member.dataset] = Marks.of(
                [inventory(files.inventory) for files in state.declaration.open_data.values()],
                [inventory(state.declaration.target.inventory)],
            )
    return leaks(by_dataset)


def _has_other_headline(paper: PaperSession, record: PaperState) -> bool:
    for dataset, listed in record.headlines.items():
        metric, higher = paper.file.headline(dataset) or (listed.metric, None)
        if metric != listed.metric or higher not in (None, listed.higher):
            return True
    return False


def view_for_table(paper: PaperSession) -> PaperView:
    """The warning is for the author, and so stays out of the table's own notes."""
    made = view(paper)
    if made.has_other_headline:
        paper.progress.say(
            "Warning: the file's new `headline` counts only after `oneread amend --reason TEXT`."
        )
    return made


def view(paper: PaperSession) -> PaperView:
    record = paper.record()
    made = PaperView(
        record=record,
        members={
            member: reading.view(paper.of(member), with_obstacles=False)
            for member in paper.chosen(with_listed=True)
        },
        leaks=recorded_leaks(paper, record),
        not_in_file=[m for m in record.members if paper.has_file and m not in paper.file.members],
        has_other_headline=paper.has_file and _has_other_headline(paper, record),
    )
    # Looking for edits takes time, and the next step needs it of one member only.
    unread = (member for member, own in made.members.items() if not own.state.result)
    if member := made.deciding or next(unread, None):
        return replace(made, members={**made.members, member: reading.view(paper.of(member))})
    return made
