"""The study's code as it is on disk now."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from oneread.errors import InputError
from oneread.platform import fileset, project_files, snapshot
from oneread.platform.commands import Commands
from oneread.platform.snapshot import Code
from oneread.steps.workspace.session import Session


def present(session: Session) -> Code:
    settings, folder = session.file.settings, session.file.folder
    state = session.state()
    declared = state.declaration.code if state.committed else {}

    def besides_python(home: Path) -> Iterable[Path]:
        if state.committed:  # from then on, a file that is new to git is no edit
            top = home.parent if not is_by_folder else home
            return [top / name for name in declared if (top / name).is_file()]
        data = _data_files(session)
        found = project_files.find(home, isinstance(settings.task, Commands))
        return [path for path in found if path not in data]

    is_by_folder = isinstance(settings.task, Commands) or settings.task.endswith(".py")
    return snapshot.take(settings.task, settings.code, folder, besides_python, declared)


def _data_files(session: Session) -> set[Path]:
    """Of the source, the target, the inputs and the candidates."""
    settings, found = session.file.settings, {session.file.document.path}
    candidates = [settings.candidates] if isinstance(settings.candidates, str) else []
    for pattern in [
        *settings.source,
        *settings.validation,
        *settings.target_paths,
        *settings.inputs,
        *candidates,
    ]:
        with contextlib.suppress(InputError):
            found.update(fileset.find([pattern], session.file.folder, "data").paths)
    return found | session.other_data()
