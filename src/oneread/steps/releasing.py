"""`release`: assembling a folder for reviewers, and putting it through its gates."""

import json
import os
import secrets
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from oneread.errors import InputError, Refused
from oneread.platform import digests, disk, identity, snapshot
from oneread.platform.disk import write_files
from oneread.platform.snapshot import Code
from oneread.platform.words import nearest, some
from oneread.protocol import events, gates
from oneread.protocol.declaration import SEARCH
from oneread.protocol.entry import Entry
from oneread.protocol.openings import TargetHistory
from oneread.protocol.state import State
from oneread.reporting.release import bundle, signing
from oneread.reporting.release import gates as release_gates
from oneread.reporting.release.bundle import Attestation, Manifest
from oneread.reporting.render.report import render
from oneread.reporting.views import identities, planning, status, timeline
from oneread.reporting.views.study import StudyView
from oneread.runtime.hooks import Imports
from oneread.runtime.jobs import Evaluate
from oneread.runtime.pool import Pool
from oneread.steps import drafting, evaluator, sealing, verifying
from oneread.steps.session import Session

_README = """# {study}

This folder is the record of one model selection and its held-out result. Start with `report.html`.

    oneread verify .          # ledger, digests, tables and signature; runs none of this code
    sha256sum -c SHA256SUMS   # the files alone

`manifests/release.json` has the release gates' verdicts, and what the authors did and did not
attest. The target's data is not here.
"""
_REDACTED = "\nThese were edited or added for release, and are not the code that ran: {files}.\n"
_CODE_IS_LOCKED = (
    " code/ is the snapshot that was locked: edit your own copy of a file, or add one to `code:`, "
    "and release that with `--redact FILE`."
)
_NEVER_SHOWN = ("host", "root", "target_paths", "openers")


def release(
    session: Session,
    out: Path,
    anonymous: bool,
    attest: Sequence[str],
    key: Path | None,
    redact: Sequence[str],
) -> Manifest:
    names = [name for name in release_gates.ATTESTATIONS if anonymous or name != "anonymity"]
    if unknown := set(attest) - release_gates.ATTESTATIONS.keys():
        raise InputError(
            f"There is no attestation {some(unknown)}. {nearest(unknown.pop(), names)}"
        )
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is not empty, and a release is never written over. Name another.")
    if key and not signing.is_available():
        raise InputError(f"Signing needs {signing.INSTALL}.")
    if session.state().result is None:
        raise Refused(
            "Only a study with a target result is released. Run `oneread evaluate` first."
        )
    edited = _edited_code(session, redact)
    if key is None and signing.is_available():
        key = signing.new_key(session.local / "keys" / f"{secrets.token_hex(4)}.pem")
    public = signing.public_half(key) if key else None
    verifying.verify(session)
    sealing.note_file_prior_reads(session)

    folder = out.absolute().with_name(f".{out.absolute().name}-{secrets.token_hex(4)}")
    try:
        attested = {
            name: Attestation(statement=release_gates.ATTESTATIONS[name], attested=name in attest)
            for name in names
        }
        assembled = assemble(session, folder, anonymous, attested, edited)
        verdicts = release_gates.judge(assembled)
        if failed := {verdict.gate for verdict in verdicts if not verdict.passed}:
            remedy = "Mend what is marked."
            if not failed.isdisjoint(release_gates.OF_CODE):
                remedy += _CODE_IS_LOCKED
            raise Refused(f"Nothing was released.\n{gates.lines(verdicts)}\n{remedy}")
        manifest = assembled.manifest.replace(gates=verdicts)
        write_files(folder, {bundle.MANIFEST: manifest.model_dump_json(indent=2).encode()})
        (folder / bundle.LEDGER).unlink()
        ledger, listing = session.registry.ledger, disk.folder_digests(folder)
        ledger.release(
            session.name, events.Released(anonymous=anonymous, verdicts=verdicts, files=listing)
        )
        entries = timeline.entries(session.state(), session.history())
        shown = [_withhold(anonymous, entry) for entry in entries]
        write_files(folder, {bundle.LEDGER: bundle.extract(ledger.entries(None, 0), shown)})
        write_files(folder, {bundle.PUBLIC_KEY: public} if public else {})
        write_files(folder, {bundle.SUMS: digests.sha256sum(disk.folder_digests(folder)).encode()})
        if key:
            signing.sign(folder, key)
        folder.replace(out)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    session.write_receipt()
    session.progress.say(
        f"Signed with {key}." if key else f"Not signed: that needs {signing.INSTALL}."
    )
    return manifest


def _edited_code(session: Session, redact: Sequence[str]) -> dict[str, bytes]:
    """The code files that are to be released as they are on disk now."""
    settings, declared = session.file.settings, session.state().declaration.code
    try:
        present = snapshot.take(settings.task, settings.code, session.file.folder)
    except InputError:
        if redact:
            raise
        return {}
    edited = [name for name, digest in present.listing.items() if declared.get(name) != digest]
    names = [name if name in present.files else name.removeprefix("code/") for name in redact]
    for name in names:
        if name not in edited:
            raise InputError(
                f"`--redact` releases your edited copy of {name}, and there is none. Edit it first."
                if name in declared
                else f"The task's code has no file `{name}`. {nearest(name, declared)}"
            )
    kept = [name for name in edited if name in declared and name not in names]
    if kept and not present.builtin:
        session.progress.say(f"Note: released as locked, without your edits since: {some(kept)}.")
    return {name: present.files[name] for name in names}


def assemble(
    session: Session,
    folder: Path,
    anonymous: bool,
    attested: dict[str, Attestation],
    edited: dict[str, bytes],
) -> release_gates.Assembled:
    """Write all of a release but its ledger and checksums, from entries as they will be shown."""
    registry, settings, whole, past = (
        session.registry,
        session.file.settings,
        session.state(),
        session.history(),
    )
    assert past and whole.lock and whole.result
    withhold = partial(_withhold, anonymous)
    state = State(session.name, map(withhold, whole.entries))
    shown = TargetHistory(
        sealed=withhold(past.sealed),
        openings=[*map(withhold, past.openings)],
        looks=[*map(withhold, past.looks)],
    )
    version, declaration = whole.lock.version, whole.declaration
    with Pool(drafting.model_setup(session)) as pool:
        model = evaluator.fetch(registry, version, pool)
        for part in ("code", "model"):
            (model / part).mkdir(exist_ok=True)
            shutil.copytree(model / part, folder / part)
        write_files(folder, {bundle.LOCKED_CONFIG: (model / "config.json").read_bytes()})
    write_files(folder / "code", edited)
    for run in bundle.with_files(state):
        files = {name: registry.ledger.file(state.experiment, run, name) for name in run.files}
        write_files(folder, {bundle.result_path(run, name): data for name, data in files.items()})
    read = bundle.reader(folder)
    texts = {name: table.csv() for name, table in bundle.derived(state, read).items()}
    texts["manifests/identities.csv"] = identities.table(state, settings.identity).csv()
    texts["configs/declaration.json"] = declaration.model_dump_json(indent=2)
    texts["configs/comparisons.json"] = json.dumps(
        [c.model_dump() for c in state.comparisons.values()], indent=2
    )
    texts[bundle.ENVIRONMENT] = registry.ledger.text(whole.result.environment)
    texts["README.md"] = _README.format(study=session.name)
    if edited:
        texts["README.md"] += _REDACTED.format(files=", ".join(edited))
    manifest = _manifest(
        state, read, anonymous, {str(k): v for k, v in settings.licences.items()}, attested
    ).replace(redacted=list(edited))
    texts[bundle.MANIFEST] = manifest.model_dump_json(indent=2)
    write_files(folder, {name: text.encode() for name, text in texts.items()})
    view = StudyView(state, shown, status.of(state, shown, [], None), settings.identity, read)
    write_files(folder, render(view))

    entries, home = timeline.entries(whole, past), session.file.folder
    # The extract is scanned with the rest, and written again once the release is on the record.
    scanned = bundle.extract(entries, [*map(withhold, entries)])
    write_files(folder, {bundle.LEDGER: scanned})
    git = [
        identity.git(home, "config", name) or ""
        for name in ("user.name", "user.email", "remote.origin.url")
    ]
    return release_gates.Assembled(
        folder=folder,
        manifest=manifest,
        state=state,
        target=registry.declarations.inventory(declaration.target.inventory).marks,
        places=[
            str(home),
            str(session.place),
            past.seal.root,
            identity.host(),
            *(e.host for e in entries),
        ],
        people=[
            identity.user(),
            *git,
            *(entry.user for entry in entries),
            *past.seal.openers,
            *past.openers,
        ],
        rehearse=partial(_rehearse, session, folder),
    )


def _withhold(anonymous: bool, entry: Entry) -> Entry:
    """The ledger cannot be reworded, so free text that names a private place is withheld too."""

    def hide(name: str, value: object) -> bool:
        return anonymous or name in _NEVER_SHOWN or release_gates.looks_private(str(value))

    return bundle.withhold(entry, hide)


def _manifest(
    state: State,
    read: Callable[[events.Frozen, str], bytes],
    anonymous: bool,
    licences: dict[str, str],
    attested: dict[str, Attestation],
) -> Manifest:
    assert state.lock
    version = state.lock.version
    cells = {SEARCH: {name: round_.seeds for round_ in state.rounds for name in round_.pool}}
    cells |= {c.name: {arm.name: c.seeds for arm in c.arms} for c in state.all_comparisons}
    run = state.published.get(planning.topic(state))
    episodes = (
        {row["episode"] for row in planning.parse(read(run, planning.EPISODES))} if run else None
    )
    return Manifest(
        study=state.study,
        anonymous=anonymous,
        candidate=version.cell.candidate,
        seed=version.cell.seed,
        digests=version.digests,
        cells=cells,
        episodes=len(episodes) if episodes else None,
        licences=licences,
        attestations=attested,
    )


def _rehearse(session: Session, folder: Path) -> str:
    setup = drafting.declared_setup(session)
    code = Code.stored(setup.code.entry, folder / "code")
    with Pool(replace(setup, code=code, folder=Path(os.devnull), local=None, clean=True)) as pool:
        shutil.copytree(folder / "model", pool.folder / "in/model")
        shutil.copy(folder / bundle.LOCKED_CONFIG, pool.folder / "in/config.json")
        pool.run(Evaluate(pool.folder / "in", pool.folder / "out"))
        used = pool.run(Imports())
    if unpinned := set(used) - set((folder / bundle.ENVIRONMENT).read_text().splitlines()):
        raise Refused(f"`evaluate` uses what the environment lock lacks: {some(sorted(unpinned))}")
    return (
        "the released code and model ran on the source in a new process with an empty folder and "
        f"environment, using {len(used)} packages, all at their locked versions"
    )
