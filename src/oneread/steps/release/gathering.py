"""One study's release in a given folder. `gather` writes and judges it, and `record` puts it on the
ledger. The two are apart, so that several studies can all be judged before any is recorded."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from oneread.errors import InputError, Refused
from oneread.platform import disk
from oneread.platform.disk import write_files
from oneread.platform.snapshot import Code
from oneread.platform.words import nearest, some
from oneread.protocol import events
from oneread.reporting.release import bundle, extract, questions, redaction
from oneread.reporting.release import gates as release_gates
from oneread.reporting.release.bundle import Manifest
from oneread.reporting.release.redaction import Redaction
from oneread.steps import machine, snapshots, verifying
from oneread.steps.release import assembling
from oneread.steps.release.clean_run import CleanRun
from oneread.steps.target import sealing
from oneread.steps.workspace.session import Session


@dataclass(frozen=True)
class Options:
    """The options of `oneread release` that bear on what the folder holds."""

    anonymous: bool = False
    attest: Sequence[str] = ()
    redact: Sequence[str] = ()
    install: bool = False
    without: Sequence[str] = ()
    device: str | None = None

    def __post_init__(self) -> None:
        if self.without and not self.install:
            raise InputError("`--without` leaves a package out of `--install`, so it needs that.")
        if unknown := sorted(set(self.attest) - questions.ATTESTATIONS.keys()):
            hint = nearest(unknown[0], questions.ATTESTATIONS)
            raise InputError(f"There is no attestation {some(unknown)}. {hint}")


@dataclass(frozen=True)
class Gathered:
    """A study's folder with its gates' verdicts, before it is on the record."""

    assembled: release_gates.Assembled
    verdicts: list[events.Verdict]
    manifest: Manifest
    """Its `gates` are the verdicts as a reader is told them."""
    values: Redaction

    @property
    def failed(self) -> list[events.Verdict]:
        return [verdict for verdict in self.verdicts if not verdict.passed]


def gather(session: Session, folder: Path, options: Options) -> Gathered:
    """Verify the study, write its release into the new `folder`, and run the gates on that."""
    if session.state().result is None:
        raise Refused(
            "Only a study with a target result is released. Run `oneread evaluate` first."
        )
    slots = machine.slots(session, 1, options.device)
    clean = CleanRun(slots, options.install, options.without, session.progress.say)
    edited, values = to_redact(session, options.redact)
    verifying.verify(session)
    sealing.note_file_prior_reads(session)
    assembled = assembling.assemble(
        session, folder, options.anonymous, options.attest, edited, values, clean
    )
    verdicts = release_gates.judge(assembled)
    qualified = release_gates.qualified(verdicts, assembled, options.install)
    manifest = assembled.manifest.replace(gates=qualified, installed=options.install)
    return Gathered(assembled, verdicts, manifest, values)


def record(session: Session, gathered: Gathered) -> None:
    """Put a release that passed its gates on the ledger, and write that ledger into its folder.
    The folder then lacks only what `releasing.finish` adds: checksums and a signature."""
    assert not gathered.failed
    folder, manifest = gathered.assembled.folder, gathered.manifest
    write_files(folder, {bundle.CHECKER: bundle.checker()})  # oneread's own, so not scanned
    write_files(folder, {bundle.MANIFEST: manifest.model_dump_json(indent=2).encode()})
    (folder / extract.FILE).unlink()
    released = events.Released(
        anonymous=manifest.anonymous, verdicts=gathered.verdicts, files=disk.folder_digests(folder)
    )
    ledger = session.registry.ledger
    ledger.release(session.name, released)
    made = next(e for e in reversed(session.state().entries) if e.event == released)
    last = assembling.withhold(manifest.anonymous, gathered.values, made)
    shown = [*gathered.assembled.entries, last]
    write_files(folder, {extract.FILE: extract.write(ledger.entries(None, 0), shown)})
    session.write_receipt()
    for text in assembling.of_what_ran(session.state()):
        session.progress.say(f"Note: {text}")


def to_redact(session: Session, redact: Sequence[str]) -> tuple[dict[str, bytes], Redaction]:
    """The code files to release as they are on disk now, and the config values to take out."""
    state = session.state()
    declared = state.declaration.code
    try:
        present = snapshots.present(session)
    except InputError:  # a study can be released without its task's files
        present = Code(entry=state.declaration.entry, files={})
    edited = [name for name, digest in present.listing.items() if declared.get(name) != digest]
    files: dict[str, bytes] = {}
    values: list[str] = []
    for given in redact:
        name = given if given in present.files else given.removeprefix("code/")
        if name in edited:
            files[name] = present.files[name]
        elif name in declared:
            raise InputError(
                f"`--redact` releases your edited copy of {name}, and there is none. Edit it first."
            )
        elif named := redaction.values_named(state, given):
            values += named
        else:
            raise InputError(
                f"The task's code has no file `{name}`, and no config has that key or value. "
                + nearest(name, [*declared, *redaction.keys(state)])
            )
    kept = [name for name in edited if name in declared and name not in files]
    if kept and not present.builtin:
        session.progress.say(f"Note: released as locked, without your edits since: {some(kept)}.")
    return files, Redaction(values)
