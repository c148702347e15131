"""Writing a study's folder, and sealing its targets from memory."""

import contextlib
import os
from pathlib import Path
from typing import Any

from oneread.platform import digests, disk, durable, fileset, identity
from oneread.platform.inventory import Inventory
from oneread.platform.settings import Settings
from oneread.platform.study_file import StudyFile
from oneread.platform.values import listed
from oneread.platform.words import some
from oneread.platform.yaml_file import Document
from oneread.protocol.edits import refuse_edit
from oneread.registry.api.registry import Registry
from oneread.registry.api.targets import TargetUpload
from oneread.reporting.render.progress import Progress
from oneread.steps import declaring, drafting, serving
from oneread.steps.creating.contents import STUDY_FILE, Contents, checked_name
from oneread.steps.creating.written_files import WrittenFiles
from oneread.steps.tables.frames import Frame
from oneread.steps.workspace.session import Place, Session, exists, locate

Where = str | os.PathLike[str]
_WORKSPACE = ".oneread"
_TARGET_FILE = "target.parquet"


def create(
    name: str,
    keys: dict[str, Any],
    folder: Where | None,
    workspace: Where | None,
    progress: Progress,
) -> tuple[Path, Place]:
    """The study file and the workspace. A call that is refused leaves the study as it was."""
    name = checked_name(name, "A study's name")
    home = Path(os.path.normpath(fileset.expand_home(Path(folder or name)).absolute()))
    # A target's history is kept by its workspace, so all studies of one notebook share one.
    place = locate(workspace, home if (home / _WORKSPACE).exists() else Path.cwd())
    with disk.explained(), contextlib.closing(Session(name, None, place, progress)) as session:
        known = session.registry.ledger.studies() if exists(place) else []
        is_declared = any(study == name or study.startswith(f"{name}.") for study in known)
        written = WrittenFiles(home)
        contents = Contents({"name": name} | keys, written, keeps_targets=is_declared)
        Document(Path("Study.create"), contents.document).parse(Settings)
        with written.replacing(contents.files) as replaced:
            for sealed, frame in contents.to_seal.items():
                _seal(session.registry, sealed, frame, home, listed(keys.get("openers", [])))
            notes = contents.notes + _edits(home / STUDY_FILE, place, progress)
        if is_declared:
            notes += _keep_data(home, replaced)
        _link_workspace(home, place)
    for note in notes:
        progress.say(note)
    return home / STUDY_FILE, place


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
    file = StudyFile.read(path)
    with contextlib.closing(Session(file.settings.name, file, place, progress)) as session:
        draft, state = drafting.draft(session, unsealed=True), session.state()
        if not state.committed or not (changed := declaring.edits(session, draft)):
            return []
        if serving.is_only_edit(session, draft.setup.code, changed):
            return ["Note: `study.run()` takes in the new `predict`, and keeps every result."]
        if state.evaluations:
            revised = draft.revised(state.declaration, session)
            refuse_edit(state, revised, "any reason", {identity.user()})
    return [
        f"Note: `{state.study}` has results, and this call edits it: {some(changed, 3)}. Put that "
        "on the record with `study.amend(reason)`, or make the earlier call again."
    ]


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
