"""The evaluator: the only code that hands the target to a model, and only to a Locked one.

It runs on the client, since task code never runs on a server. Everything that can fail is tried
before the opening is recorded.
"""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from oneread.errors import InputError, OnereadError, TaskError, Unreachable
from oneread.platform.disk import chunks_of, empty_folder, explained, folder_digests, stamps
from oneread.platform.fileset import FileSet
from oneread.platform.identity import Revision
from oneread.platform.inventory import Inventory
from oneread.platform.words import some
from oneread.protocol.events import Sealed, Version
from oneread.protocol.gates import require_intact
from oneread.protocol.openings import Request
from oneread.protocol.outcome import Outcome, Slot
from oneread.registry.api.leases import Lease
from oneread.registry.api.registry import Registry
from oneread.registry.api.target_results import HeldResult
from oneread.registry.target.vault import Sink, write_out
from oneread.reporting.render.progress import Progress
from oneread.runtime.evaluation import Evaluate, RequireStartable
from oneread.runtime.hooks import Fingerprint
from oneread.runtime.pool import Pool
from oneread.steps.target import overlap
from oneread.steps.workspace.run_store import download

_TARGET = "target"
NOT_OPENED = "Nothing was opened: "
_UPLOAD_ATTEMPTS = 5
_AFTER_A_FAILED_READ = (
    "The opening counts. The same command resumes it, with the same locked code. While no model "
    "has a result, that code can be changed: run `oneread amend --keep-results --reason TEXT`, "
    "`oneread run` and `oneread evaluate --declare TEXT`; the result is then post-selection."
)
Rehearsals = dict[str, Outcome]
"""By `Version.key_on`, what the rehearsals have given so far in this command."""


@dataclass(frozen=True)
class Read:
    """One target, and the models that the registry would let meet it."""

    request: Request
    name: str
    seal: Sealed
    versions: list[Version]
    is_counted: bool
    """Whether the record has its overlap with the source."""


@dataclass(frozen=True)
class Evaluator:
    registry: Registry
    lease: Lease
    pool: Pool
    git: Revision
    progress: Progress
    seen_in_selection: list[FileSet]
    rehearsed: Rehearsals

    def rehearse(self, reads: list[Read]) -> dict[str, Path]:
        """Try all that can fail before an opening. Returns each version's folder."""
        versions = {version.key: version for read in reads for version in read.versions}
        models = {key: fetch(self.registry, v, self.pool.folder) for key, v in versions.items()}
        for read in reads:
            self._rehearse(read, models)
        return models

    def read_targets(
        self, reads: list[Read], before_opening: Callable[[], None], on_opened: Callable[[], None]
    ) -> None:
        """A read that fails leaves the targets after it unopened."""
        models = self.rehearse(reads)
        for read in reads:
            before_opening()
            opening = self.registry.openings.open(self.lease, read.request)
            on_opened()
            self.progress.step(
                f"The opening is on the record. Reading the target {read.name}".strip() + "."
            )
            self._read(read, opening, models)

    def _inventory(self, read: Read) -> Inventory:
        return self.registry.declarations.inventory(read.seal.target.inventory)

    def _rehearse(self, read: Read, models: dict[str, Path]) -> None:
        """Under each target's name, since the task may take another path for each."""
        due = [v for v in read.versions if v.key_on(read.request.target) not in self.rehearsed]
        which, purpose = some((v.cell for v in due), 3), f", for {read.name}" if read.name else ""
        self.progress.step(f"Checking {which}, with a rehearsal on the source{purpose}.")
        for version in due:
            key = version.key_on(read.request.target)
            job = Evaluate(models[version.key], self.pool.folder / "out", target_name=read.name)
            self.rehearsed[key] = self.pool.run(job)
            for note in self.rehearsed[key].notes:
                self.progress.say(f"Warning, from the rehearsal: {note}")
        folders = [models[version.key] for version in read.versions]
        require_readable(self.pool, self._inventory(read), folders, read.name)

    def _read(self, read: Read, opening: int, models: dict[str, Path]) -> None:
        registry, lease, pool = self.registry, self.lease, self.pool
        inventory, out = self._inventory(read), pool.folder / "out"
        plain = _PlainTarget(
            partial(registry.openings.stream, lease, opening), inventory, pool.folder / _TARGET
        )
        if inventory.sessions is None and (sessions := pool.run(Fingerprint(plain.as_sealed()))):
            registry.openings.identify(lease, opening, sessions)
        shared = None
        if not read.is_counted:
            rows = overlap.data_files(plain.as_sealed(), inventory)
            shared = overlap.of_opened_target(rows, self.seen_in_selection)
        failures: list[tuple[Version, OnereadError]] = []
        for version in read.versions:
            key = version.key_on(read.request.target)
            rehearsal = self.rehearsed[key]
            slot = registry.openings.begin(lease, opening, key)
            model = models[version.key]
            if folder_digests(model) != version.files:  # its read of another target changed it
                fetch(registry, version, pool.folder)
            job = Evaluate(model, out, plain.as_sealed(), target_name=read.name)
            try:
                outcome = _without_target(pool.run(job), inventory)
            except (TaskError, InputError) as error:  # the other models are still read
                failures.append((version, error))
                continue
            held = HeldResult(
                outcome=outcome, rehearsal=rehearsal.metrics, git=self.git, overlap=shared
            )
            registry.openings.hold(lease, opening, key, held)
            for name in outcome.files:
                if problem := _store(registry, lease, slot, out, name):
                    self.progress.say(f"Warning: {name} could not be stored. {problem}")
            registry.openings.record(lease, opening, key, outcome, rehearsal, self.git, shared)
        if failures:
            first, which = failures[0][1], some(version.cell for version, _ in failures)
            kind = InputError if isinstance(first, InputError) else TaskError
            raise kind(f"{first}\nThe read of {which} failed. {_AFTER_A_FAILED_READ}")


class _PlainTarget:
    """The decrypted target. A task may write to it, and the next one must not meet that."""

    def __init__(self, stream: Callable[[Sink], None], inventory: Inventory, folder: Path) -> None:
        self._decrypt, self._folder = partial(decrypt, stream, inventory, folder), folder
        self._files = self._decrypt()
        self._stamps = stamps(folder)

    def as_sealed(self) -> FileSet:
        if stamps(self._folder) != self._stamps:
            self._files = self._decrypt()
            self._stamps = stamps(self._folder)
        return self._files


def _without_target(outcome: Outcome, target: Inventory) -> Outcome:
    copies = [name for name, digest in outcome.files.items() if digest in target.marks]
    if not copies:
        return outcome
    note = (
        f"Not stored, being a copy of a file of the target: {some(copies)}. Working files belong "
        "in the scratch folder."
    )
    files = {name: digest for name, digest in outcome.files.items() if name not in copies}
    return outcome.replace(files=files, notes=[*outcome.notes, note])


def _store(registry: Registry, lease: Lease, slot: Slot, out: Path, name: str) -> str | None:
    """What kept the file from being stored, if anything did."""
    problem = None
    for _ in range(_UPLOAD_ATTEMPTS):
        try:
            with explained():
                registry.files.store(lease, slot, name, chunks_of(out / name))
            return None
        except OnereadError as error:
            problem = str(error).splitlines()[0]
            if not isinstance(error, Unreachable):
                break
            registry.ledger.ready()  # waits for the workspace
    return problem


def fetch(registry: Registry, version: Version, temporary: Path) -> Path:
    """Download a version, and check all four digests of what arrived."""
    folder = empty_folder(temporary / "models" / version.run_id)
    download(registry, version.location, registry.files.names(version.location), folder)
    require_intact(version, {"the download": folder_digests(folder)})
    return folder


def require_readable(pool: Pool, inventory: Inventory, models: list[Path], name: str) -> None:
    """Refuse a read that is bound to fail. That takes only the names and sizes of the files."""
    require_space(pool.folder, inventory)
    files = FileSet(pool.folder / _TARGET, sorted(inventory.files))
    for model in models:
        pool.run(RequireStartable(Evaluate(model, pool.folder / "out", files, target_name=name)))


def require_space(folder: Path, inventory: Inventory) -> None:
    block, system = 4096, os.statvfs(folder)
    needed = sum(-(-size // block) * block for size in inventory.sizes.values()) + (1 << 20)
    longest = max(map(os.fsencode, inventory.files), key=len, default=b"")
    parts = (part for name in inventory.files for part in os.fsencode(name).split(b"/"))
    if needed > (free := shutil.disk_usage(folder).free):
        lack = f"needs {needed / 1e6:,.0f} MB, and {folder.parent} has {free / 1e6:,.0f} MB free"
    elif system.f_files and len(inventory.files) + 100 > system.f_favail:
        lack = f"has {len(inventory.files):,} files, and {folder.parent} takes too few more"
    elif max(map(len, parts), default=0) > system.f_namemax or len(
        os.fsencode(folder / _TARGET) + longest
    ) + 2 > os.pathconf(folder, "PC_PATH_MAX"):
        lack = f"has a file whose name is too long for {folder.parent}"
    else:
        return
    raise OnereadError(
        f"{NOT_OPENED}the target {lack}.\nSet ONEREAD_TMP to a folder with more room."
    )


def decrypt(stream: Callable[[Sink], None], inventory: Inventory, folder: Path) -> FileSet:
    remedy = "Run `oneread verify`, and then the same command to resume the opening."
    write_out(stream, inventory, empty_folder(folder), remedy)
    return FileSet(folder, sorted(inventory.files))
