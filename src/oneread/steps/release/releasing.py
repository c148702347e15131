"""`release`: assembling a folder for reviewers, and putting it through its gates."""

import json
import os
import secrets
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from oneread.errors import InputError, Refused
from oneread.platform import digests, disk, identity
from oneread.platform.disk import write_files
from oneread.platform.snapshot import Code
from oneread.platform.temporary import temporary_folder
from oneread.platform.words import nearest, some
from oneread.protocol import events, gates
from oneread.protocol.declaration import SEARCH
from oneread.protocol.entry import Entry
from oneread.protocol.openings import INDEX, TargetHistory, entries_about, index_of
from oneread.protocol.state import State
from oneread.registry.mlflow import runs
from oneread.reporting.release import bundle, extract, privacy, questions, redaction, signing
from oneread.reporting.release import gates as release_gates
from oneread.reporting.release.bundle import Attestation, Manifest
from oneread.reporting.release.redaction import Redaction
from oneread.reporting.render.report import render
from oneread.reporting.views import (
    attachments,
    caveats,
    identities,
    no_effect,
    planning,
    results,
    status,
)
from oneread.reporting.views.study import StudyView
from oneread.steps import drafting, machine, reading, snapshots, verifying
from oneread.steps.release.clean_run import CleanRun
from oneread.steps.target import evaluator, lookup, sealing
from oneread.steps.workspace import run_store
from oneread.steps.workspace.session import Session

_README = """# {study}

This folder is the record of one model selection and its held-out result. Start with `report.html`.

    python -I -S check_release.py     # files, ledger, digests and openings; needs no package
    oneread verify .                  # also the signatures, the selection and the tables
    oneread reproduce . --source DIR  # installs the environment, and trains the model again

The first two run none of the study's code. `oneread checker` prints oneread's copy of the first.

`manifests/release.json` has the release gates' verdicts, and what the authors did and did not
attest. It also says whether the selected model was separated from its rivals. The target's data is
not here.

{source_test}
"""
_REDACTED = "\nThese were edited or added for release, and are not the code that ran: {files}.\n"
_VALUES_REDACTED = (
    "\nConfig values are replaced by `(redacted N)` throughout. `verify` names the files and "
    "ledger entries that it therefore cannot hold to their digests.\n"
)
_CODE_IS_LOCKED = (
    " code/ is the snapshot that was locked: edit your own copy of a file, or add one to `code:`, "
    "and release that with `--redact FILE`. `--redact KEY` takes a config's value out of every "
    "text file, though not out of a binary one."
)
_MODEL_IS_LOCKED = (
    " The model cannot be edited, as it is locked. If the paths in it may be seen, add `--attest "
    "model-paths`."
)
_NEVER_SHOWN = ("host", "root", "target_paths", "more_paths", "outside_paths", "openers", "editors")


def release(
    session: Session,
    out: Path,
    anonymous: bool,
    attest: Sequence[str],
    key: Path | None,
    redact: Sequence[str],
    install: bool = False,
    without: Sequence[str] = (),
    device: str | None = None,
) -> Manifest:
    names = [name for name in release_gates.ATTESTATIONS if anonymous or name != "anonymity"]
    names = [name for name in names if name != release_gates.MODEL_PATHS or name in attest]
    names = [name for name in names if name != "install" or not install]
    if without and not install:
        raise InputError("`--without` leaves a package out of `--install`, so it needs that.")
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
    clean = CleanRun(machine.slots(session, 1, device), install, without, session.progress.say)
    edited, values = _to_redact(session, redact)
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
        assembled = assemble(session, folder, anonymous, attested, edited, values, clean)
        verdicts = release_gates.judge(assembled)
        qualified = release_gates.qualified(verdicts, assembled, install)
        if failed := {verdict.gate for verdict in verdicts if not verdict.passed}:
            remedy = "Mend what is marked."
            faults = [f for v in verdicts if not v.passed for f in v.detail.split("; ")]
            if release_gates.models_with_paths(faults):
                remedy += _MODEL_IS_LOCKED
            if not failed.isdisjoint(release_gates.OF_CODE):
                remedy += _CODE_IS_LOCKED
            remedy += _to_paste(session, assembled)
            raise Refused(f"Nothing was released.\n{gates.lines(qualified)}\n{remedy}")
        manifest = assembled.manifest.replace(gates=qualified, installed=install)
        write_files(folder, {bundle.CHECKER: bundle.checker()})  # oneread's own, so not scanned
        write_files(folder, {bundle.MANIFEST: manifest.model_dump_json(indent=2).encode()})
        (folder / extract.FILE).unlink()
        ledger, listing = session.registry.ledger, disk.folder_digests(folder)
        released = events.Released(anonymous=anonymous, verdicts=verdicts, files=listing)
        ledger.release(session.name, released)
        made = next(e for e in reversed(session.state().entries) if e.event == released)
        shown = [*assembled.entries, _withhold(anonymous, values, made)]
        write_files(folder, {extract.FILE: extract.write(ledger.entries(None, 0), shown)})
        write_files(folder, {bundle.PUBLIC_KEY: public} if public else {})
        write_files(folder, {bundle.SUMS: digests.sha256sum(disk.folder_digests(folder)).encode()})
        if key:
            signing.sign(folder, key)
        folder.replace(out)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    session.write_receipt()
    for text in _of_what_ran(session.state()):
        session.progress.say(f"Note: {text}")
    session.progress.say(
        f"Signed with {key}." if key else f"Not signed: that needs {signing.INSTALL}."
    )
    return manifest


def _of_what_ran(state: State) -> list[str]:
    """The caveats that no gate shows, and that a reader must not have to look for."""
    return [
        *caveats.of_outside_code(state.outside_names),
        *no_effect.sentences(no_effect.of(state)),
        *caveats.of_overlaps(state),
    ]


def _to_redact(session: Session, redact: Sequence[str]) -> tuple[dict[str, bytes], Redaction]:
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


def assemble(
    session: Session,
    folder: Path,
    anonymous: bool,
    attested: dict[str, Attestation],
    edited: dict[str, bytes],
    values: Redaction,
    clean: CleanRun,
) -> release_gates.Assembled:
    """Write all of a release but its ledger and checksums, from entries as they will be shown."""
    registry, settings, whole, past = (
        session.registry,
        session.file.settings,
        session.state(),
        session.history(),
    )
    assert past and whole.lock and whole.result
    entries = entries_about(whole, past)
    by_seq = {e.seq: values.entry(_withhold(anonymous, values, e), whole) for e in entries}
    public = list(by_seq.values())
    state = State(session.name, (by_seq[entry.seq] for entry in whole.entries))
    shown, histories = _as_shown(past, by_seq), past.by_target.values()
    version, declaration = whole.lock.version, state.declaration
    given, people = values.apply(settings.identity), _people(session, entries, past)
    with temporary_folder() as temporary:
        model = evaluator.fetch(registry, version, temporary)
        for part in ("code", "model"):
            (model / part).mkdir(exist_ok=True)
            shutil.copytree(model / part, folder / part)
        config = (model / "config.json").read_bytes()
        for other in whole.lock.other_seeds:
            model = evaluator.fetch(registry, other, temporary)
            for name in bundle.own_files(other):
                path = disk.inside(folder / bundle.seed_folder(other), name)
                path.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(model / name, path)
    write_files(folder, {bundle.LOCKED_CONFIG: config})
    write_files(folder / "code", edited)
    for run in bundle.with_files(whole):
        _copy_results(session, run, folder / attachments.path(run, ""))
    redacted_files = values.files(folder, sorted(folder.rglob("*")))
    for run, name in bundle.score_files(whole):
        write_files(folder, {attachments.path(run, name): reading.read_file(session, run, name)})
    read = bundle.reader(folder)
    texts = {name: table.csv() for name, table in bundle.derived(state, read).items()}
    texts["manifests/identities.csv"] = identities.table(state, given).csv()
    texts["configs/declaration.json"] = declaration.model_dump_json(indent=2, exclude={"originals"})
    texts["configs/comparisons.json"] = json.dumps(
        [c.model_dump() for c in state.comparisons.values()], indent=2
    )
    texts |= _environments(session, whole)
    texts["README.md"] = _README.format(study=session.name, source_test=results.SOURCE_TEST)
    texts["README.md"] += "".join(f"\n{text}\n" for text in _of_what_ran(state))
    if edited:
        texts["README.md"] += _REDACTED.format(files=", ".join(edited))
    manifest = _manifest(
        state, read, anonymous, {str(k): v for k, v in settings.licences.items()}, attested
    ).replace(redacted=list(edited), places=_places(session, people, values))
    if values.values:
        texts["README.md"] += _VALUES_REDACTED
        manifest = manifest.replace(
            format=bundle.NEWER_FORMAT,
            redacted_files=redacted_files,
            redacted_entries=extract.pins(public),
        )
    texts[INDEX] = index_of(entries).decode()
    texts[bundle.MANIFEST] = manifest.model_dump_json(indent=2)
    write_files(folder, {name: text.encode() for name, text in texts.items()})
    view = StudyView(state, shown, status.of(state, shown, read, [], None), given, read)
    write_files(folder, render(view))

    home = session.file.folder
    # The extract is scanned with the rest, and written again once the release is on the record.
    write_files(folder, {extract.FILE: extract.write(entries, public)})
    return release_gates.Assembled(
        folder=folder,
        manifest=manifest,
        state=state,
        entries=public,
        target=frozenset().union(
            *(t.inventory.marks for t in lookup.as_declared(session).values())
        ),
        places=[
            str(home),
            str(session.place),
            *(history.seal.root for history in histories),
            identity.host(),
            *(e.host for e in entries),
        ],
        people=people,
        rehearse=lambda: clean.rehearse(drafting.declared_setup(session), folder, config),
        redacted=values.pattern,
    )


def _people(session: Session, entries: list[Entry], past: TargetHistory) -> list[str]:
    keys, histories = ("user.name", "user.email", "remote.origin.url"), past.by_target.values()
    return [
        identity.user(),
        *(identity.git(session.file.folder, "config", key) or "" for key in keys),
        *(entry.user for entry in entries),
        *(name for history in histories for name in [*history.seal.openers, *history.openers]),
        *session.state().editors,
    ]


def _as_shown(past: TargetHistory, by_seq: dict[int, Entry]) -> TargetHistory:
    return TargetHistory(
        sealed=by_seq[past.sealed.seq],
        openings=[by_seq[entry.seq] for entry in past.openings],
        looks=[by_seq[entry.seq] for entry in past.looks],
        resumptions=[by_seq[entry.seq] for entry in past.resumptions],
        further={name: _as_shown(history, by_seq) for name, history in past.further.items()},
    )


def _copy_results(session: Session, run: events.Frozen, folder: Path) -> None:
    try:
        for name in run.files:
            write_files(folder, {name: reading.read_file(session, run, name)})
    except attachments.TooLarge:  # streamed, where the others go through memory
        location = runs.location(session.state().experiment, run.run_id)
        run_store.download(session.registry, location, list(run.files), folder)
        verifying.report(digests.differences(run.files, disk.folder_digests(folder)))


def _withhold(anonymous: bool, values: Redaction, entry: Entry) -> Entry:
    """The ledger cannot be reworded, so free text that names a private place is withheld too."""

    def hide(name: str, value: object) -> bool:
        # A list of changes cuts long values short, so a part of one could go unnoticed.
        if values.touches(value) or (values.values and name == "changes"):
            return True
        return anonymous or name in _NEVER_SHOWN or privacy.looks_private(str(value))

    return extract.withhold(entry, hide)


def _manifest(
    state: State,
    read: Callable[[events.Frozen, str], bytes],
    anonymous: bool,
    licences: dict[str, str],
    attested: dict[str, Attestation],
) -> Manifest:
    sure = state.certainty()
    assert state.lock and sure
    version = state.lock.version
    cells = {
        SEARCH: {
            name: len(round_.seeds_of(name)) for round_ in state.rounds for name in round_.pool
        }
    }
    cells |= {c.name: {arm.name: c.seeds for arm in c.arms} for c in state.all_comparisons}
    run = state.published.get(planning.topic(state))
    episodes = (
        {row["episode"] for row in planning.parse(read(run, planning.EPISODES))} if run else None
    )
    return Manifest(
        format=bundle.format_of(state, read),
        study=state.study,
        anonymous=anonymous,
        candidate=version.cell.candidate,
        seed=version.cell.seed,
        digests=version.digests,
        cells=cells,
        episodes=len(episodes) if episodes else None,
        licences=licences,
        attestations=attested,
        isolation=state.isolation,
        verdict=sure.sentence,
        **bundle.selection_of(state),
    )


def _environments(session: Session, state: State) -> dict[str, str]:
    """A custodian's is not known, so the one that the model was trained in stands for it."""
    assert state.lock and state.result
    trained = read = state.results[state.lock.version.cell.key].environment
    if not state.openings[state.result.opening].event.answer:
        read = state.result.environment
    files = {bundle.ENVIRONMENT: read} | (
        {bundle.TRAINING_ENVIRONMENT: trained} if trained != read else {}
    )
    return {name: session.registry.ledger.text(digest) for name, digest in files.items()}


def _places(session: Session, people: list[str], values: Redaction) -> dict[str, str]:
    """For `reproduce`. A path that leads far from the code, or names somebody, is left out."""
    try:
        setup = drafting.declared_setup(session)
    except InputError:  # the clean-environment gate reports it
        return {}
    data = {"": setup.source} | {given.name: given.files for given in setup.inputs}
    home = setup.code_folder or setup.folder
    found = {name: os.path.relpath(files.root, home) for name, files in data.items() if files}
    return {
        name: place
        for name, place in found.items()
        if Path(place).parts.count("..") <= 1 and not values.touches([name, place])
        if not any(person.lower() in place.lower() for person in people if person)
    }


def _to_paste(session: Session, assembled: release_gates.Assembled) -> str:
    settings, licences = session.file.settings, assembled.manifest.licences
    blocks = {
        "identity": (settings.identity, assembled.missing_identity),
        "licences": (licences, questions.missing_licences(licences)),
    }
    if not (text := questions.as_yaml(blocks)):
        return ""
    name = session.file.document.path.name
    return (
        f"\nFill this in and put it in {name}, in place of any such block. It is no edit.\n\n{text}"
    )
