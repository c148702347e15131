"""The author's side: `evaluate --request` and `evaluate --answer`."""

import math
import os
import shutil
import zipfile
from collections.abc import Sequence
from pathlib import Path

import psutil

from oneread.errors import InputError, Refused, TaskError
from oneread.platform import disk
from oneread.platform.fileset import FileSet
from oneread.platform.identity import Revision
from oneread.platform.temporary import temporary_folder
from oneread.platform.words import count, nearest
from oneread.protocol import events
from oneread.protocol.events import Version
from oneread.protocol.exchange import Answer, Card, LockEntry, RequestManifest, ShippedInput
from oneread.protocol.openings import Request, is_answered, require_lock
from oneread.runtime.isolation.sandbox import Limits, Sandbox
from oneread.runtime.worker_setup import Setup
from oneread.steps import admission, declaring, drafting
from oneread.steps.custody import archive, confining, scoring
from oneread.steps.custody.answering import MOST_NUMBERS
from oneread.steps.target import evaluator, exchange_files, lookup, sealing
from oneread.steps.workspace.session import Session


def write_request(session: Session, request: Request, path: Path, metrics: Sequence[str]) -> None:
    """For the first of the custodians' targets that has no answer. `metrics` narrows the names."""
    state, registry = session.state(), session.registry
    state.require_declared()
    require_lock(state)
    if path.is_dir() or (path.exists() and not _is_request(path)):
        raise InputError(f"{path} exists, and is no earlier request. Name a new file.")
    request, card = _unanswered(session, request)
    admission.require_declared_targets(session)
    declaring.tell_of_unused_edits(session)
    with session.holding("evaluate") as lease, temporary_folder() as temporary:
        versions = registry.requests.models(session.name, request)
        setup, folder = drafting.declared_setup(session), temporary / "request"
        inputs = _assemble(session, setup, versions, folder)
        job = scoring.Scoring(
            request=folder,
            models=len(versions),
            inputs=inputs,
            target_name=state.declaration.name_of(request.target),
            python=setup.python,
        )
        rehearsed = _rehearse(session, setup, job, temporary / "source")
        keys = [version.key_on(request.target) for version in versions]
        manifest = RequestManifest(
            card=card,
            study=session.name,
            target_name=job.target_name,
            lock=_lock_entry(session),
            models={key: v.digests for key, v in zip(keys, versions, strict=True)},  # type: ignore[misc]
            metrics=_names(rehearsed, metrics),
            inputs=inputs,
            files=disk.folder_digests(folder),
        )
        _note_earlier_reads(session)
        source_test = dict(zip(keys, rehearsed, strict=True))
        with archive.written(folder, manifest, path):  # it gets its name once it is on the record
            registry.requests.record(lease, request, manifest.summary, source_test)
        session.write_receipt()
    numbers = manifest.summary.numbers
    session.progress.say(
        f"Wrote {path}, with {count(len(versions), 'model')} and their code. It asks "
        f"{card.title} for {count(numbers, 'number')}."
    )
    if numbers > MOST_NUMBERS:
        session.progress.say(
            f"Warning: a custodian allows {MOST_NUMBERS} unless they choose otherwise. Ask for "
            "fewer with `--metric NAME` or `--skip COMPARISON`."
        )


def record_answer(session: Session, path: Path) -> None:
    answer = exchange_files.read(Answer, path)
    session.state().require_declared()
    with session.holding("evaluate") as lease:
        _note_earlier_reads(session)
        git = Revision.of(session.folder) if session.folder else Revision()
        if not session.registry.requests.record_answer(lease, answer, git):
            session.progress.say("This answer is on the record already, and nothing has changed.")
        session.write_receipt()


def _is_request(path: Path) -> bool:
    return zipfile.is_zipfile(path) and zipfile.Path(path, archive.MANIFEST).exists()


def _unanswered(session: Session, request: Request) -> tuple[Request, Card]:
    cards = lookup.cards(session)
    if not cards:
        raise InputError(
            "`--request` is for a target that a custodian keeps, as in `target: "
            "custodian:card.json`.\nThis study's is read here, by `oneread evaluate` alone."
        )
    for target, card in cards.items():
        if not is_answered(session.state(), asked := request.replace(target=target)):
            return asked, card
    raise Refused("The custodian's answer is on the record, so there is nothing left to request.")


def _note_earlier_reads(session: Session) -> None:
    """No `--declare` is needed for them, since the custodian decides on a further opening."""
    admission.note_lost_openings(session, admission.lost_openings(session))
    sealing.note_file_prior_reads(session)


def _assemble(
    session: Session, setup: Setup, versions: list[Version], folder: Path
) -> list[ShippedInput]:
    disk.write_files(folder / "code", setup.code.files)
    (folder / "models").mkdir()
    for number, version in enumerate(versions):
        fetched = evaluator.fetch(session.registry, version, folder.parent)
        (own := folder / "models" / str(number)).mkdir()
        for name in ("config.json", "model"):
            if (fetched / name).exists():
                shutil.move(fetched / name, own)
    archive.make_model_folders(folder, len(versions))
    trained = session.state().results[versions[0].cell.key]
    (folder / archive.REQUIREMENTS).write_text(session.registry.ledger.text(trained.environment))
    inputs = []
    for number, given in enumerate(setup.inputs):
        if given.files is None:
            inputs.append(ShippedInput(name=given.name))
            continue
        confining.gather(given.files, folder / "inputs" / str(number))
        place = os.path.relpath(given.files.root, setup.code_folder or setup.folder)
        path = os.path.relpath(given.for_task, given.files.root)
        inputs.append(ShippedInput(name=given.name, place=place, path=path))
    return inputs


def _rehearse(
    session: Session, setup: Setup, job: scoring.Scoring, folder: Path
) -> list[dict[str, float]]:
    """On the source, and as confined as the custodian will have it."""
    assert setup.source
    source = FileSet(setup.source.root, sorted(setup.rehearsal or setup.source.names))
    if changed := [
        name
        for name, digest in source.inventory(session.local / "digests").files.items()
        if setup.source_digests[name] != digest
    ]:
        raise InputError(f"The source's {changed[0]} is not the declared one. Restore it.")
    job = job.replace(data=confining.gather(source, folder), rehearsal=True)
    limits = Limits(math.inf, psutil.virtual_memory().total)
    sandbox = Sandbox(limits, setup.python)
    exposed = next(filter(None, (sandbox.folder_showing(Path(p)) for p in setup.forbidden)), None)
    why_not = f"{exposed} holds the interpreter and a target" if exposed else sandbox.why_not()
    if why_not:
        session.progress.say(
            f"Warning: the rehearsal cannot be confined here, as {why_not}. It will not show "
            "whether `evaluate` needs the network or other files, which the custodian's lacks."
        )
        scored = list(scoring.score(job, setup.forbidden))
    else:
        session.progress.say(
            "Rehearsing the request on the source, confined as at the custodian's."
        )
        scored = confining.run(sandbox, job).scored
    if error := next((one.error for one in scored if one.error), None):
        raise TaskError(
            f"No request was written, as its rehearsal failed. {error}\nAt the custodian's, "
            "`evaluate` has no network or GPU, and sees only its code, the model, its `inputs:` "
            "and the files to score."
        )
    return [one.metrics for one in scored]


def _names(rehearsed: list[dict[str, float]], wanted: Sequence[str]) -> list[str]:
    names = list(dict.fromkeys(name for metrics in rehearsed for name in metrics))
    if unknown := [name for name in wanted if name not in names]:
        raise InputError(f"`evaluate` gives no `{unknown[0]}`. {nearest(unknown[0], names)}")
    return [name for name in names if name in wanted or not wanted]


def _lock_entry(session: Session) -> LockEntry:
    entries = session.state().entries
    lock = next(entry for entry in reversed(entries) if isinstance(entry.event, events.Locked))
    previous = session.registry.ledger.entries(None, lock.seq - 2)[0]
    return LockEntry(previous=previous.hash, text=lock.text, hash=lock.hash)
