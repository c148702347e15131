"""What this machine has for a study: its workers, and its interpreter."""

from oneread.runtime.environment import devices, interpreter
from oneread.steps.workspace.session import Session


def slots(
    session: Session, workers: int | None, device: str | None, remote: bool = False
) -> list[str]:
    """This machine's workers for a study. With `remote`, they only run its hooks."""
    if remote:
        return devices.assign(1, "cpu")
    if session.folder is None:
        return devices.assign(workers, device)
    settings = session.file.settings
    own_torch = settings.python is None and isinstance(settings.task, str)
    return devices.assign(workers, device, settings.resources, own_torch)


def python(session: Session) -> str | None:
    """The interpreter that the study names, if it names one."""
    if session.folder is None or session.file.settings.python is None:
        return None
    return interpreter.find(session.file.settings.python, session.folder)
