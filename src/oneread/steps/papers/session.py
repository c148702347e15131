"""One command's connection to a paper. Its members share the workspace and the workers."""

import contextlib
import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError
from functools import cached_property
from pathlib import Path

from oneread.errors import InputError
from oneread.platform import fileset
from oneread.platform.member import Member
from oneread.platform.paper_file import PaperFile
from oneread.platform.study_file import StudyFile
from oneread.platform.words import nearest
from oneread.protocol.entry import Link
from oneread.protocol.openings import TargetHistory
from oneread.protocol.papers import PaperState
from oneread.registry.api.registry import Registry
from oneread.reporting.render.progress import MemberProgress, Progress
from oneread.runtime.pool import Pool, Workers
from oneread.runtime.worker_setup import Setup
from oneread.steps.target import lookup
from oneread.steps.workspace import receipt
from oneread.steps.workspace.session import Place, Session, connect, exists


class PaperSession:
    def __init__(
        self,
        name: str,
        file: PaperFile | None,
        place: Place,
        progress: Progress,
        methods: Sequence[str] = (),
        datasets: Sequence[str] = (),
    ) -> None:
        """`methods` and `datasets` narrow the command. Empty means all."""
        self.name, self._file, self.place, self.progress = name, file, place, progress
        self._wanted = {"method": methods, "dataset": datasets}
        self._sessions: dict[Member, MemberSession] = {}
        self._workers: dict[tuple[str, ...], Workers] = {}
        self._said: set[str] = set()
        self._turn, self._is_stopped = threading.Lock(), False

    @cached_property
    def registry(self) -> Registry:
        return connect(self.place, self.progress, for_paper=True)

    @property
    def has_file(self) -> bool:
        return self._file is not None

    @property
    def file(self) -> PaperFile:
        if self._file is None:
            raise InputError(
                f"This needs the file of the paper `{self.name}`, not only its name.\n"
                "Name the file or its folder."
            )
        return self._file

    @property
    def is_narrowed(self) -> bool:
        return any(self._wanted.values())

    def record(self) -> PaperState:
        entries = self.registry.ledger.entries(self.name, 0) if exists(self.place) else []
        return PaperState(self.name, entries)

    def chosen(self, with_listed: bool = False) -> list[Member]:
        """The file's members that the command is for. `with_listed` puts the record's first."""
        known = list(self.file.members) if self.has_file or not with_listed else []
        if with_listed:
            known = list(dict.fromkeys([*self.record().members, *known]))
        for key, wanted in self._wanted.items():
            names = list(dict.fromkeys(getattr(member, key) for member in known))
            if unknown := [name for name in wanted if name not in names]:
                what = "method" if key == "method" else "data set"
                hint = nearest(unknown[0], names)
                raise InputError(f"The paper has no {what} `{unknown[0]}`. {hint}")
        return [
            member
            for member in known
            if all(getattr(member, key) in names for key, names in self._wanted.items() if names)
        ]

    def of(self, member: Member) -> "MemberSession":
        if member not in self._sessions:
            file = self.file.members.get(member) if self.has_file else None
            progress = MemberProgress(self.progress, str(member), self._said)
            self._sessions[member] = MemberSession(self, member, file, progress)
        return self._sessions[member]

    def pool(self, setup: Setup, slots: Sequence[str]) -> Pool:
        with self._turn:
            if self._is_stopped:
                raise CancelledError
            if tuple(slots) not in self._workers:
                self._workers[tuple(slots)] = Workers(slots)
            return Pool(setup, shared=self._workers[tuple(slots)])

    @cached_property
    def target_files(self) -> set[str]:
        """Every plain file of every data set's target, also of one that is sealed by name."""
        found = set(map(str, self.file.data_files["target"]))
        for member in {member.dataset: member for member in self.file.members}.values():
            if self.file.members[member].sealed_name:
                with contextlib.suppress(InputError):  # it is not sealed yet
                    found.update(lookup.find(self.of(member)).forbidden)
        return found

    def stop(self) -> None:
        """End the jobs that members in other threads are waiting for, and take no more."""
        with self._turn:
            self._is_stopped = True
            for workers in self._workers.values():
                workers.stop()

    def close(self) -> None:
        for workers in self._workers.values():
            workers.close()
        if "registry" in vars(self):
            self.registry.close()


class MemberSession(Session):
    def __init__(
        self, paper: PaperSession, member: Member, file: StudyFile | None, progress: Progress
    ) -> None:
        super().__init__(member.study, file, paper.place, progress)
        self._paper, self.member = paper, member
        self._past: tuple[Link, TargetHistory | None] | None = None

    @cached_property
    def registry(self) -> Registry:
        return self._paper.registry

    def history(self) -> TargetHistory | None:
        """A read asks for it a dozen times, and it has an entry for every member."""
        head = self.registry.ledger.head() if self.state().declared else None
        if head and (self._past is None or self._past[0] != head):
            self._past = head, super().history()
        return self._past[1] if self._past else None

    @property
    def receipts(self) -> Path:
        return self.file.folder / f"{self._paper.name}{receipt.OF_PAPER}"

    def pool(self, setup: Setup, slots: Sequence[str] = ("cpu",)) -> Pool:
        return self._paper.pool(setup, slots)

    def other_targets(self) -> list[str]:
        """A member may train on another's target, and is then named in a caveat."""
        settings, own = self.file.settings, set[str]()
        for pattern in [*settings.source, *settings.validation]:
            with contextlib.suppress(InputError):
                own.update(map(str, fileset.find([pattern], self.file.folder, "source").paths))
        return sorted(self._paper.target_files - own)

    def other_data(self) -> set[Path]:
        return set().union(*self._paper.file.data_files.values())

    def close(self) -> None:
        """The paper's session closes what they share."""
