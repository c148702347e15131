"""`compare`: declaring a comparison from its file, and training its arms."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from oneread.errors import Refused
from oneread.platform import yaml_file
from oneread.platform.declaration import GATE, Comparison, Count
from oneread.platform.study_file import MAX_CELLS, Config, Name, NamedConfigs, Texts, merge
from oneread.platform.values import Value
from oneread.platform.words import nearest
from oneread.registry.leases import Lease
from oneread.registry.record import Record
from oneread.reporting.comparisons import on_validation
from oneread.search.hooks import Resolve
from oneread.search.pool import Executor, Pool
from oneread.steps import cells, declaring, drafting
from oneread.steps.session import Session


class ComparisonFile(Value):
    name: Name
    origin: str = Field(alias="from")
    seeds: Count
    arms: Annotated[NamedConfigs, Field(min_length=2)]
    higher: Texts = Field(default_factory=list)


def compare(session: Session, path: Path, slots: list[str], scheduler: str | None) -> str:
    """Return the comparison's name. Before a lock, this declares the study as `search` would."""
    document, file = _read(path)
    draft = None if session.record().lock else drafting.draft(session)
    setup = draft.setup if draft else drafting.declared_setup(session)
    with session.holding("compare") as lease, Pool(setup, slots) as pool:
        if draft:
            declaring.declare(session, lease, draft, pool)
        _declare(session, lease, pool, document, file)
        with cells.executor(setup, pool, scheduler, session) as executor:
            _train(session, lease, executor, file.name)
    return file.name


def _read(path: Path) -> tuple[yaml_file.Document, ComparisonFile]:
    document = yaml_file.read(path)
    file = document.parse(ComparisonFile)
    if file.name == GATE:
        raise document.error(("name",), f"`{GATE}` is the task's own. Choose another name.")
    if file.seeds * len(file.arms) > MAX_CELLS:
        raise document.error(("seeds",), f"over the limit of {MAX_CELLS:,} cells. Use fewer.")
    return document, file


def _declare(
    session: Session, lease: Lease, pool: Pool, document: yaml_file.Document, file: ComparisonFile
) -> None:
    start = _start(session, document, file.origin)
    arms = pool.run(Resolve({name: merge(start, own) for name, own in file.arms.items()}))
    comparison = Comparison(
        name=file.name, origin=file.origin, seeds=file.seeds, arms=arms, higher=file.higher
    )
    session.registry.declarations.compare(lease, comparison)


def _train(session: Session, lease: Lease, workers: Executor, name: str) -> None:
    record = session.record()
    comparison = record.comparisons[name]
    if missing := record.missing(comparison):
        trials = cells.trials_of(record, comparison.group)
        cells.train(session, lease, workers, trials, missing, f"Comparing {name}")
    session.registry.stages.conclude(lease, name)
    declaring.warn(session, _without_effect(session.record(), comparison))


def _without_effect(record: Record, comparison: Comparison) -> list[str]:
    """A task that ignores keys it does not know trains a mistyped arm as the control."""

    def scored(own: dict[str, float]) -> dict[str, float]:
        return {k: v for k, v in own.items() if k in record.declaration.score.metrics} or own

    metrics = {
        arm: {seed: scored(own) for seed, own in seeds.items()}
        for arm, seeds in on_validation(record, comparison).items()
    }
    control, *others = metrics
    return [
        f"`{arm}` scores exactly as `{control}` on every seed. Check that the task reads its keys."
        for arm in others
        if metrics[arm] and metrics[arm] == metrics[control]
    ]


def _start(session: Session, document: yaml_file.Document, origin: str) -> Config:
    record = session.record()
    candidates = record.declaration.by_name
    if origin == "base":
        return record.declaration.base
    if origin == "locked":
        if record.lock is None:
            raise Refused("The comparison starts `from: locked`. Run `oneread run` first.")
        origin = record.lock.version.cell.candidate
    if origin not in candidates:
        hint = nearest(origin, ["base", "locked", *candidates])
        raise document.error(("from",), f"there is no candidate `{origin}`. {hint}")
    return candidates[origin].settings
