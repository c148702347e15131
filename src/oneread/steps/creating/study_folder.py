"""Writing a study's folder, and sealing its targets from memory."""

import contextlib
import os
from pathlib import Path
from typing import Any

from oneread.errors import InputError
from oneread.platform import digests, disk, durable, fileset, identity, yaml_file
from oneread.platform.inventory import Inventory
from oneread.platform.paper_file import PaperFile
from oneread.platform.settings import plain_name
from oneread.platform.study_file import StudyFile, is_paper, read_document
from oneread.platform.words import count, some
from oneread.protocol.edits import refuse_edit
from oneread.registry.api.registry import Registry
from oneread.registry.api.targets import TargetUpload
from oneread.reporting.render.progress import Progress
from oneread.steps import declaring, drafting, serving
from oneread.steps.creating.contents import STUDY_FILE, Contents
from oneread.steps.creating.written_files import WrittenFiles
from oneread.steps.papers.declaring import require_unedited
from oneread.steps.papers.session import PaperSession
from oneread.steps.tables.frames import Frame
from oneread.steps.workspace.session import Place, Session, exists, locate

Where = str | os.PathLike[str]
_WORKSPACE = ".oneread"
_MOST_NOTES = 3
_TARGET_FILE = "target.parquet"


def create(
    name: str,
    keys: dict[str, Any],
    folder: Where | None,
    workspace: Where | None,
    progress: Progress,
) -> tuple[Path, Place]:
    """The study file and the workspace. A call that is refused leaves the study as it was."""
    try:
        name = plain_name(str(name))
    except ValueError as error:
        raise InputError(f"A study's name {error}") from None
    home = Path(os.path.normpath(fileset.expand_home(Path(folder or name)).absolute()))
    # A target's history is kept by its workspace, so all studies of one notebook share one.
    place = locate(workspace, home if (home / _WORKSPACE).exists() else Path.cwd())
    with disk.explained(), contextlib.closing(Session(name, None, place, progress)) as session:
        known = session.registry.ledger.studies() if exists(place) else []
        is_declared = any(study == name or study.startswith(f"{name}.") for study in known)
        written = WrittenFiles(home)
        contents = Contents({"name": name} | keys, written, keeps_targets=is_declared)
        _require_valid(contents.files[STUDY_FILE])
        with written.replacing(contents.files) as replaced:
            for sealed, (frame, openers) in contents.to_seal.items():
                _seal(session.registry, sealed, frame, home, openers)
            notes = contents.notes + _edits(home / STUDY_FILE, place, progress)
        if is_declared:
            notes += _keep_data(home, replaced)
        _link_workspace(home, place)
    for note in notes:
        progress.say(note)
    return home / STUDY_FILE, place


def _require_valid(text: bytes) -> None:
    """An error names the call, since the user has seen no file and no line."""
    document = yaml_file.parse(text, Path("Study.create"))
    document.lines = dict.fromkeys(document.lines, 0)
    if is_paper(document):
        _ = PaperFile.of(document).members
    else:
        StudyFile.of(document)


def _seal(registry: Registry, name: str, frame: Frame, home: Path, openers: list[str]) -> None:
    content = frame.parquet
    inventory = Inventory(
        files={_TARGET_FILE: digests.of_bytes(content)},
        sizes={_TARGET_FILE: len(content)},
        contents=frame.marks,
    )
    upload = TargetUpload(name=name, inventory=inventory, root=str(home), openers=openers)
    if not registry.targets.find(upload):
        starts = range(0, len(content), disk.CHUNK)
        registry.targets.seal(upload, (content[at : at + disk.CHUNK] for at in starts))


def _edits(path: Path, place: Place, progress: Progress) -> list[str]:
    """Raises what the search would raise of the new files, and refuses an edit that no amendment
    could put on the record."""
    document = read_document(path)
    if is_paper(document):
        file = PaperFile.of(document)
        with contextlib.closing(PaperSession(file.name, file, place, progress)) as paper:
            notes = [_edit(paper.of(member)) for member in file.members]
    else:
        study = StudyFile.of(document)
        with contextlib.closing(Session(study.settings.name, study, place, progress)) as session:
            notes = [_edit(session)]
    said = list(dict.fromkeys(filter(None, notes)))
    more = [f"Note: {count(len(said) - _MOST_NOTES, 'more member')} of the paper changed."]
    return said[:_MOST_NOTES] + more * (len(said) > _MOST_NOTES)


def _edit(session: Session) -> str | None:
    draft, state = drafting.draft(session, unsealed=True), session.state()
    if not state.committed or not (changed := declaring.edits(session, draft)):
        return None
    if serving.is_only_edit(session, draft.setup.code, changed):
        return "Note: `study.run()` takes in the new `predict`, and keeps every result."
    if state.evaluations and session.member:
        require_unedited(session)
        return "Note: the members that have been read keep the code that they were locked with."
    if state.evaluations:
        refuse_edit(state, draft.revised(state.declaration, session), "any", {identity.user()})
    return (
        f"Note: `{state.study}` has results, and this call edits it: {some(changed, 3)}. Put that "
        "on the record with `study.amend(reason)`, or make the earlier call again."
    )


def _keep_data(home: Path, replaced: dict[str, bytes]) -> list[str]:
    """The notebook may be unable to make the declared rows again."""
    notes = []
    for name, content in replaced.items():
        if name.endswith(".parquet"):
            path = home / "replaced" / digests.of_bytes(content)[:12] / Path(name).name
            durable.make_folder(path.parent)
            durable.write(path, content)
            notes.append(f"Note: the earlier {name} is kept as {path}.")
    return notes


def _link_workspace(home: Path, place: Place) -> None:
    """So that the commands find the shared workspace from the study's folder."""
    link = home / _WORKSPACE
    if place == Path.cwd() / _WORKSPACE and not os.path.lexists(link):
        link.symlink_to(os.path.relpath(place, home.resolve()))
