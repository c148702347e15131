"""Finding a paper's mistakes before anything trains, and listing its members on the ledger."""

import contextlib
from collections.abc import Iterator, Sequence

from oneread.errors import InputError, Refused, TaskError
from oneread.platform import fileset, identity, inputs
from oneread.platform.member import Member
from oneread.platform.settings import FIRST, VALIDATION
from oneread.platform.study_file import StudyFile
from oneread.platform.yaml_file import MistakeInFile
from oneread.protocol import papers
from oneread.protocol.edits import changes, refuse_edit
from oneread.protocol.events import Headline
from oneread.reporting.views import directions
from oneread.runtime.hooks import Resolve
from oneread.steps import drafting, machine, snapshots
from oneread.steps.papers.session import PaperSession
from oneread.steps.target import lookup
from oneread.steps.workspace.session import Session


def require_sound(paper: PaperSession, members: Sequence[Member], unsealed: bool = False) -> None:
    """Each method and each data set is drafted once. A task that crashes is no mistake in the file,
    and stops only its own members."""
    new = [member for member in members if not paper.of(member).state().lock]
    of_methods = {member.method: member for member in reversed(new)}
    of_datasets = {member.dataset: member for member in reversed(new)}
    for member in (m for m in new if m in (of_methods[m.method], of_datasets[m.dataset])):
        session = paper.of(member)
        _require_files(session, unsealed)
        with _at(session.file, "source", member):
            draft = drafting.draft(session, unsealed=unsealed)
        if member == of_methods[member.method] and not draft.setup.code.is_commands:
            with (
                _at(session.file, "task", member, is_any_key=True),
                contextlib.suppress(TaskError),
                session.pool(draft.setup) as pool,
            ):
                pool.run(Resolve(draft.settings))


def _require_files(session: Session, unsealed: bool) -> None:
    file = session.file
    for key in ("source", "validation"):
        with _at(file, key):
            if patterns := getattr(file.settings, key):
                fileset.find(patterns, file.folder, key)
    with _at(file, "target"):
        if not (unsealed and file.sealed_name):
            lookup.find(session, FIRST)
    with _at(file, "inputs"):
        inputs.find(file.settings.inputs, file.folder, session.local / "digests")
    with _at(file, "python"):
        machine.python(session)
    with _at(file, "task"):
        snapshots.present(session)


@contextlib.contextmanager
def _at(
    file: StudyFile, key: str, member: Member | None = None, is_any_key: bool = False
) -> Iterator[None]:
    """Give an error the line of `key`, or with `is_any_key` that of the member's method."""
    try:
        yield
    except MistakeInFile:
        raise
    except (InputError, Refused) as error:
        text = f"for {member}: {error}" if member else str(error)
        placed = file.document.error(() if is_any_key else (key,), text)
        raise (Refused(str(placed)) if isinstance(error, Refused) else placed) from None


def headlines(paper: PaperSession) -> dict[str, Headline]:
    """By data set: the metric that the file names, or else the one metric of its score."""
    found = {}
    for member in {member.dataset: member for member in paper.file.members}.values():
        session = paper.of(member)
        score = session.file.settings.score or session.file.score(snapshots.present(session))
        weighted = [name for name, weight in score.weights.items() if weight]
        sole = weighted[0].removeprefix(VALIDATION) if len(weighted) == 1 else None
        metric, higher = paper.file.headline(member.dataset) or (sole, None)
        if metric and higher is None:
            higher = directions.higher_by_score(metric, score.weights)
        found[member.dataset] = Headline(metric=metric, higher=higher)
    return found


def declare(paper: PaperSession, reason: str | None = None) -> list[str]:
    """List the file's members, and return what that changed."""
    record, members, named = paper.record(), list(paper.file.members), headlines(paper)
    paper.registry.papers.declare(paper.name, members, named, reason)
    changed = [f"{member}: dropped" for member in record.members if member not in members]
    changed += [f"{member}: added" for member in members if member not in record.members]
    for dataset in [
        name for name in named if record.headlines.get(name, named[name]) != named[name]
    ]:
        better = {True: ", higher is better", False: ", lower is better", None: ""}[
            named[dataset].higher
        ]
        changed.append(f"{dataset}: the table's metric is now {named[dataset].metric}{better}")
    return changed


def require_as_listed(paper: PaperSession) -> None:
    """No target is opened, and nothing released, while the file and the record disagree."""
    record, members = paper.record(), list(paper.file.members)
    if not set(record.members) <= set(members):
        states = {study: paper.of(member).state() for study, member in record.ever.items()}
        if papers.needs_reason(record, members, states):
            raise papers.refuse_drop(record, members)
    if set(record.members) != set(members):
        raise Refused(
            "The paper's file has other members than the record, so not every member is Locked.\n"
            "Run `oneread run` first."
        )


def require_unedited(session: Session) -> None:
    """For a member that has a result. Its code is kept as it was locked, so a later method may
    change the task's files."""
    state = session.state()
    old = state.declaration
    new = drafting.draft(session).revised(old, session).replace(code=old.code, outside=old.outside)
    if changes(old, new):
        refuse_edit(state, new, None, {identity.user(), state.entries[0].user})
