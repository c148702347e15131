"""One command's connection to a study: its file, its workspace and its state."""

import contextlib
import logging
import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from oneread.errors import InputError
from oneread.platform import durable
from oneread.platform.fileset import expand_home
from oneread.platform.member import Member
from oneread.platform.study_file import StudyFile
from oneread.protocol.events import Looked
from oneread.protocol.openings import TargetHistory, entries_about, is_unsealing
from oneread.protocol.state import State
from oneread.registry import plugins
from oneread.registry.api import leases
from oneread.registry.api.registry import Registry
from oneread.registry.storage import DATABASE, Storage
from oneread.registry.target.vault import Vault
from oneread.reporting.render.progress import Progress
from oneread.runtime.pool import Pool
from oneread.runtime.worker_setup import Setup
from oneread.steps.workspace import receipt

_log = logging.getLogger(__name__)

Place = Path | str
"""A workspace's folder, or a server's URL."""


def locate(workspace: str | os.PathLike[str] | None, folder: Path) -> Place:
    named = os.fspath(workspace or os.environ.get("ONEREAD_WORKSPACE", "").strip())
    if re.match(r"https?://", named, re.IGNORECASE):
        return named.rstrip("/")
    if "://" in named:
        raise InputError("A workspace is a folder, or the http(s) URL of `oneread serve`.")
    if named:
        return expand_home(Path(named)).absolute()
    own = folder / ".oneread"  # in a folder from `Study.create`, a link to a shared workspace
    return own.resolve() if own.is_symlink() else own


def exists(place: Place) -> bool:
    return isinstance(place, str) or (place / DATABASE).exists()


def connect(place: Place, progress: Progress, for_paper: bool = False) -> Registry:
    _log.debug("Opening the workspace %s", place)
    if isinstance(place, str):
        from oneread.tracking_server import client

        return client.connect(place, progress.say)
    plugins.require_installed()
    storage = Storage(place, say=progress.say)
    if for_paper:
        storage.ledger.check_each_entry_once()
    return Registry.embedded(storage)


class Session:
    member: Member | None = None
    """What the study is in its paper, if it has one."""

    def __init__(self, name: str, file: StudyFile | None, place: Place, progress: Progress):
        self.name, self._file, self.place, self.progress = name, file, place, progress
        self._record = State(name)

    @cached_property
    def registry(self) -> Registry:
        """Using this creates an embedded workspace; reading the record does not."""
        return connect(self.place, self.progress)

    @property
    def file(self) -> StudyFile:
        if self._file is None:
            raise InputError(
                f"This needs the study file of `{self.name}`, not only its name.\n"
                "Name the file or its folder."
            )
        return self._file

    @property
    def folder(self) -> Path | None:
        return self._file.folder if self._file else None

    @property
    def local(self) -> Path:
        """For caches and unfinished cells. None of it is part of the record."""
        beside = (self.folder or Path.cwd()) / ".oneread"
        home = self.place if isinstance(self.place, Path) else beside
        if not home.exists():
            durable.make_folder(home)
            (home / ".gitignore").write_text("*\n")
        return home / "local"

    @property
    def receipts(self) -> Path:
        """The folder that has the study's receipt."""
        return self.file.folder

    def pool(self, setup: Setup, slots: Sequence[str] = ("cpu",)) -> Pool:
        return Pool(setup, slots)

    def other_targets(self) -> list[str]:
        """The files that the task may not read, besides those of the study's own targets."""
        return []

    def other_data(self) -> set[Path]:
        """The files that are no part of the code, besides the study's own data."""
        return set()

    def state(self) -> State:
        if exists(self.place):
            self._record.extend(self.registry.ledger.entries(self.name, self._record.seq))
        return self._record

    record = state  # its released name

    def history(self) -> TargetHistory | None:
        return self.registry.targets.study_history(self.name) if self.state().declared else None

    @contextlib.contextmanager
    def holding(self, doing: str) -> Iterator[leases.Lease]:
        """Take the study's lease. From then on, a workspace that goes away is waited for."""
        if isinstance(self.place, Path) and self.registry:
            Vault(self.place).prepare()
        with leases.held(self.registry.leases, self.name, doing) as lease, self.registry.patience():
            yield lease

    def write_receipt(self) -> None:
        if self.folder is None:
            return
        old, state = receipt.read(self.receipts, self.name), self.state()
        if old and not self.registry.ledger.holds(old.ledger_head):
            # The old receipt is the only sign of this, so it goes on the record before it is lost.
            head = old.ledger_head
            text = f"a receipt named entry {head.seq}, {head.hash[:12]}, at the stage {old.stage}"
            self.registry.targets.note(
                Looked(seal=state.declaration.seal, how="replaced", text=text)
            )
        about = entries_about(state, self.history())
        unsealings = list(filter(is_unsealing, about))
        receipt.write(self.receipts, state, self.registry.ledger.head(), unsealings)

    def catch_up_receipt(self) -> None:
        """A lock through MLflow's alias writes no receipt. One that is broken, or names another
        ledger, is left for `verify` to find, and a folder that cannot be written is no error."""
        if self.folder is None or (state := self.state()).lock is None or state.openings:
            return
        with contextlib.suppress(InputError, OSError):
            old = receipt.read(self.receipts, self.name)
            if old is None or (
                old.version != state.lock.version.number
                and self.registry.ledger.holds(old.ledger_head)
            ):
                self.write_receipt()

    def close(self) -> None:
        if "registry" in vars(self):
            self.registry.close()
