"""What a study file amounts to now, before any of it is on the record."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from oneread.errors import InputError, Refused
from oneread.platform import blanks, digests, fileset, inputs, snapshot
from oneread.platform.fileset import FileSet
from oneread.platform.inventory import Inventory
from oneread.platform.settings import FIRST, Config, Resources, Score, merge
from oneread.platform.snapshot import Code
from oneread.platform.words import some
from oneread.protocol import rules
from oneread.protocol.declaration import (
    GATE,
    Candidate,
    Comparison,
    Declaration,
    Files,
    HeldOut,
    Tuning,
    Validation,
)
from oneread.protocol.openings import refuse_overlap
from oneread.protocol.outcome import Overlap
from oneread.registry.target.vault import Vault
from oneread.runtime.hooks import Hook, Resolve
from oneread.runtime.pool import Pool
from oneread.runtime.worker_setup import Setup
from oneread.steps import machine, outside_code, snapshots, tune_keys, validation_data
from oneread.steps.target import lookup, overlap
from oneread.steps.target.lookup import Target
from oneread.steps.validation_data import ValidationData
from oneread.steps.workspace.session import Session


@dataclass(frozen=True)
class Draft:
    setup: Setup
    settings: dict[str, Config]
    score: Score
    source: Inventory
    targets: dict[str, Target]
    """By key."""
    outside: digests.Listing
    """For `Declaration.outside`: with each file of outside code that has changed, as it is now."""
    validation: ValidationData | None = None
    tuning: Tuning | None = None
    """With it, `settings` are only samples of the space."""

    def overlaps(self, warn: Callable[[str], None]) -> dict[str, Overlap]:
        others = overlap.seen_in_selection(
            self.setup, self.source, self.validation.inventory if self.validation else None
        )
        return overlap.of_plain_targets(self.targets, others, warn)

    def revised(self, old: Declaration, session: Session) -> Declaration:
        """`old` as the file has it now, as far as that can be said without running the task."""
        settings = session.file.settings
        gate = old.gate and old.gate.replace(seeds=settings.gate_seeds)
        if old.gate is None and "gate_arms" in old.hooks:
            gate = Comparison(name=GATE, origin="base", seeds=settings.gate_seeds, arms=[])
        return old.replace(
            entry=self.setup.code.entry,
            code=self.setup.code.listing,
            explored=settings.explored,
            data=settings.data,
            base=settings.base,
            candidates=[Candidate(name=n, settings=s, config=s) for n, s in self.settings.items()],
            tuning=self.tuning,
            paper=session.member,
            score=self.score,
            seeds=settings.seeds,
            top=settings.top,
            selection=settings.selection,
            rule=rules.to_declare(settings.selection, old),
            validation=self.validation and Validation(files=Files.of(self.validation.inventory)),
            gate=gate,
            pins={given.name: given.pin for given in self.setup.inputs},
            source=Files.of(self.source),
            target=Files.of(self.targets[FIRST].inventory),
            final=settings.final,
            outside=self.outside,
            target_name=settings.target_name,
            more_targets={
                name: HeldOut(files=Files.of(target.inventory), seal=target.seal or 0)
                for name, target in self.targets.items()
                if name != FIRST
            },
        )


def draft(session: Session, upgrade: bool = False, unsealed: bool = False) -> Draft:
    """`upgrade` takes the code as it is now, even new comments or a newer built-in task.
    `unsealed` puts up with a `sealed:NAME` that nobody has sealed yet."""
    file = session.file
    if not session.state().declared:
        blanks.refuse(file.document)
    code = _code(session, upgrade)
    settings, score = file.candidates(code), file.score(code)
    tuning = tune_keys.to_declare(file, score)
    source = fileset.find(file.settings.source, file.folder, "source")
    found = {}
    for key in file.settings.targets:
        try:
            found[key] = lookup.find(session, key)
        except InputError:
            if not (unsealed and file.sealed_as(key)):
                raise
            found[key] = Target(None, None, Inventory(files={}, sizes={}), [])
    inventory = source.inventory(session.local / "digests")
    file.require_config_keys(settings)
    marks = frozenset().union(*(target.inventory.marks for target in found.values()))
    refuse_overlap(inventory, marks)
    setup = setup_of(session, code, file.settings.data, source, inventory, _forbidden(found))
    _refuse_target_files(session, setup, marks)
    state = session.state()
    changed = outside_code.changed(state)
    accepted = state.declaration.outside if state.declared else {}
    setup = replace(setup, outside=state.outside | changed)
    if validation := validation_data.present(session):
        refuse_overlap(validation.inventory, marks, "validation")
        setup = validation.given_to(setup)
    return Draft(setup, settings, score, inventory, found, accepted | changed, validation, tuning)


def _forbidden(found: dict[str, Target]) -> list[str]:
    return [path for target in found.values() for path in target.forbidden]


def _refuse_target_files(session: Session, setup: Setup, marks: frozenset[str]) -> None:
    """A copy of the target in the code or the inputs would reach every cell."""
    listings = {"code": setup.code.listing}
    for given in setup.inputs:
        if given.files:
            listings["inputs"] = (
                listings.get("inputs", {}) | given.files.inventory(session.local / "digests").files
            )
    for key, listing in listings.items():
        if copies := [name for name, digest in listing.items() if digest in marks]:
            raise Refused(
                f"The task would be given {some(copies)}, which the held-out target has too.\n"
                f"List the task's files under `{key}:` without it."
            )


def declared_setup(session: Session) -> Setup:
    """For work on a study as it was declared, whatever has become of its task file since."""
    state, file, registry = session.state(), session.file, session.registry
    declaration = state.declaration
    code = registry.declarations.code(state.experiment, declaration)
    inventory = registry.declarations.inventory(declaration.source.inventory)
    root = fileset.find(file.settings.source, file.folder, "source").root
    source = FileSet(root, sorted(inventory.files))
    forbidden = _forbidden(lookup.as_declared(session))
    for paths in file.settings.targets.values():
        with contextlib.suppress(InputError):  # no plain copy is left to protect
            forbidden += map(str, fileset.find(paths, file.folder, "target").paths)
    setup = setup_of(session, code, declaration.data, source, inventory, forbidden)
    pins = {given.name: given.pin for given in setup.inputs}
    if changed := digests.differences(declaration.pins, pins):
        raise InputError(
            f"The study's inputs are not the declared ones: {some(changed)}.\n"
            "Restore them, or record the change with `oneread amend --reason TEXT`."
        )
    if validation := validation_data.as_declared(session):
        setup = validation.given_to(setup)
    return replace(setup, outside=state.outside)


def model_setup(session: Session) -> Setup:
    """For applying a trained model, which needs no data."""
    state = session.state()
    code = session.registry.declarations.code(state.experiment, state.declaration)
    forbidden = _forbidden(lookup.as_declared(session))
    return Setup(
        code,
        session.folder or Path.cwd(),
        state.declaration.data,
        forbidden=forbidden + _vault(session),
        python=machine.python(session),
        resources=session.file.settings.resources if session.folder else Resources(),
        code_folder=session.folder and snapshot.home_of(session.file.settings.task, session.folder),
        outside=state.outside,
    )


def _vault(session: Session) -> list[str]:
    """A server's is out of the task's reach, unless the server runs here as the same user."""
    return [str(Vault(session.place).folder)] if isinstance(session.place, Path) else []


def gate_of(session: Session, hooks: list[str], pool: Pool) -> Comparison | None:
    settings = session.file.settings
    if "gate_arms" not in hooks or not settings.gate_seeds:
        return None
    overrides = pool.run(Hook("gate_arms", (settings.base, settings.data)))
    arms = pool.run(Resolve({name: merge(settings.base, arm) for name, arm in overrides.items()}))
    return Comparison(name=GATE, origin="base", seeds=settings.gate_seeds, arms=arms)


def _code(session: Session, upgrade: bool) -> Code:
    state, code = session.state(), snapshots.present(session)
    if state.committed and not upgrade and code.listing != state.declaration.code:
        declared = session.registry.declarations.code(state.experiment, state.declaration)
        if (code.builtin and declared.builtin) or code.means_the_same(declared):
            return declared
    return code


def setup_of(
    session: Session,
    code: Code,
    data: Config,
    source: FileSet,
    inventory: Inventory,
    forbidden: list[str],
) -> Setup:
    file, rehearsal = session.file, None
    if file.settings.rehearse:
        paths = fileset.find(file.settings.rehearse, file.folder, "rehearse").paths
        inner = {
            p: p.relative_to(source.root).as_posix() for p in paths if p.is_relative_to(source.root)
        }
        if strays := [path for path in paths if inner.get(path) not in inventory.files]:
            message = f"`rehearse` must name source files, and {some(strays, 2)} is not among them."
            raise file.document.error(("rehearse",), message)
        rehearsal = list(inner.values())
    return Setup(
        code=code,
        folder=file.folder,
        data=data,
        source=source,
        source_digests=inventory.files,
        rehearsal=rehearsal,
        target_name=file.settings.target_name,
        inputs=inputs.find(file.settings.inputs, file.folder, session.local / "digests"),
        forbidden=forbidden + session.other_targets() + _vault(session),
        python=machine.python(session),
        resources=file.settings.resources,
        timeout=file.settings.timeout,
        local=session.local,
        code_folder=snapshot.home_of(file.settings.task, file.folder),
    )
