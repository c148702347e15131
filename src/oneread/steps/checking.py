"""`check`: everything that can be known about a study without training or opening the vault."""

from dataclasses import replace
from typing import Any

from oneread.errors import InputError
from oneread.platform.fileset import FileSet
from oneread.platform.settings import FIRST
from oneread.platform.values import Value
from oneread.protocol import events
from oneread.reporting.views import caveats, status
from oneread.runtime.hooks import Check, Hook, ListHooks, OddUnits, Resolve
from oneread.runtime.pool import Pool
from oneread.runtime.worker_setup import Setup
from oneread.steps import declaring, drafting, forewarning, notices, outside_code, validation_data
from oneread.steps.drafting import Draft
from oneread.steps.target import sealing
from oneread.steps.target.lookup import Target
from oneread.steps.workspace.session import Session


class Checked(Value):
    study: str
    simulated: bool
    candidates: int
    cells: dict[str, int]
    """`least` and `most` for the search, and `gate` for what comes before it."""
    source_files: int
    target_files: int
    edits: list[str]
    warnings: list[str]
    report: str
    odd_units: list[str] | None
    facts: dict[str, Any]
    """What the task's `check` hook found."""
    overlap: int | None = None
    """As in `Status`. A target without plain files is not counted here."""
    undeclared: dict[str, list[str]] = {}  # noqa: RUF012
    """What a release will ask for under `identity:` and `licences:`."""
    trials: int | None = None
    """The tuning's, which are trained before the search."""


def check(session: Session, target_units: bool) -> Checked:
    settings, draft = session.file.settings, drafting.draft(session, unsealed=not target_units)
    with session.pool(draft.setup) as pool:
        hooks = pool.run(ListHooks())
        candidates = pool.run(Resolve(draft.settings))
        gate = drafting.gate_of(session, hooks, pool)
        audit = pool.run(Check())
        report = audit.report
        first = draft.targets[FIRST]
        if "resolution" in hooks and first.inventory.files and not first.card:
            report += "\n\n" + _resolution(session, draft, pool)
        of_the_read = forewarning.of_read(session, draft, pool)
    warnings = [
        *audit.warnings,
        *forewarning.of_study(session, draft.setup, draft.settings, draft.score),
        *notices.of(session),
        *of_the_read,
    ]
    if (state := session.state()).declared:
        warnings += caveats.of_outside_code(state.outside_names)
        warnings += filter(None, [outside_code.problem(state)])
    if draft.validation:
        held = validation_data.to_declare(draft.validation.inventory, draft.source, draft.setup)
        warnings += validation_data.warnings(held)
    overlaps = draft.overlaps(warnings.append)
    for key, counted in overlaps.items():
        named = f"{key or settings.target_name}: " if len(draft.targets) > 1 else ""
        said = caveats.of_overlap(counted, bool(draft.validation), bool(draft.setup.inputs))
        warnings += [named + text for text in said]
    for key in [key for key, target in draft.targets.items() if not target.inventory.files]:
        name = session.file.sealed_as(key)
        warnings.append(
            f"No target is sealed as `{name}` yet: `oneread seal {name} FILES --study .`"
        )
    warnings += [
        f"The target is with {target.card.title}, so nothing here can check that the source does "
        "not overlap it."
        for target in draft.targets.values()
        if target.card
    ]
    if settings.seeds.max == settings.seeds.discovery:
        warnings.append("No round adds seeds, so the leader's stability will not be tested.")
    tuning = draft.tuning
    size = min(tuning.finalists, tuning.trials) if tuning else len(draft.settings)
    least, most = settings.cells(size)
    if tuning:  # the trials may leave a single candidate
        least = settings.cells(1)[0]
    if settings.final == "refit":
        least, most = least + 1, most + 1
    return Checked(
        study=session.name,
        simulated=settings.data.get("simulated") is True,
        candidates=size,
        trials=tuning.trials if tuning else None,
        cells={"least": least, "most": most, "gate": gate.seeds * len(gate.arms) if gate else 0},
        source_files=len(draft.source.files),
        target_files=sum(len(t.inventory.files) for t in draft.targets.values() if not t.card),
        edits=declaring.edits(session, draft) if session.state().committed else [],
        warnings=warnings,
        report=report.strip(),
        odd_units=_odd_units(session, draft, hooks) if target_units else None,
        facts=audit.facts,
        overlap=status.total_overlap([overlaps.get(key) for key in draft.targets]),
        undeclared=forewarning.undeclared(session, draft.setup, hooks, candidates),
    )


def _resolution(session: Session, draft: Draft, pool: Pool) -> str:
    past, inventory = session.history(), draft.targets[FIRST].inventory
    runs = len(inventory.sessions) if inventory.sessions else past and past.seal.sessions
    caveat = "" if runs else " This counts each target file as one run, until the target is sealed."
    return f"{pool.run(Hook('resolution', (runs or len(inventory.files),)))}{caveat}"


def _odd_units(session: Session, draft: Draft, hooks: list[str]) -> list[str]:
    """Only ever from the user's own copy: the vault opens for a Locked model and nothing else."""
    if "odd_units" not in hooks:
        raise InputError("`--target-units` needs the task's `odd_units` hook, which it lacks.")
    found = (_odd_units_of(session, target, draft.setup) for target in draft.targets.values())
    return list(dict.fromkeys(name for names in found for name in names))


def _odd_units_of(session: Session, target: Target, setup: Setup) -> list[str]:
    registry = session.registry
    plain, seal = target.plain, target.seal
    if target.card:
        raise InputError(f"`--target-units` needs the target, which {target.card.title} keeps.")
    if plain:
        inventory = sealing.parsed(target.inventory, plain, setup)
        openers = session.file.settings.openers
        seal = sealing.seal(registry, plain, inventory, None, openers, session.progress)
    else:
        assert seal is not None
        root = session.file.folder / registry.targets.history(seal).seal.root
        plain = FileSet(root, sorted(target.inventory.files))
        if not all(path.is_file() for path in plain.paths):
            raise InputError(
                f"`--target-units` reads your own copy of the target, and {root} no longer has "
                "it.\n"
                "The vault is opened only by `oneread evaluate`."
            )
    text = f"`check --target-units` for the study {session.name}"
    registry.targets.note(events.Looked(seal=seal, how="units", text=text))
    seeing = replace(setup, forbidden=[], local=None)
    with Pool(seeing) as pool:
        return pool.run(OddUnits(plain))
