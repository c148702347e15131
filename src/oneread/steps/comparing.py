"""`compare`: declaring a comparison from its file, and training its arms."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from oneread.errors import Refused
from oneread.platform import yaml_file
from oneread.platform.settings import (
    MAX_CELLS,
    Config,
    Count,
    Name,
    NamedConfigs,
    within_limit,
)
from oneread.platform.values import Texts, Value, changed_settings
from oneread.platform.words import nearest
from oneread.protocol import papers
from oneread.protocol.declaration import GATE, Comparison
from oneread.protocol.state import State
from oneread.registry.api.leases import Lease
from oneread.reporting.views.comparisons import on_validation
from oneread.runtime.hooks import Resolve
from oneread.runtime.pool import Executor, Pool
from oneread.steps import cells, declaring, drafting, effects, outside_code
from oneread.steps.workspace.session import Session


class ComparisonFile(Value):
    name: Name
    origin: str = Field(alias="from")
    seeds: Count
    arms: Annotated[NamedConfigs, Field(min_length=2)]
    higher: Texts = Field(default_factory=list)


def compare(session: Session, path: Path, slots: list[str], scheduler: str | None) -> str:
    """Return the comparison's name. Before a lock, this declares the study as `search` would."""
    if session.member:
        raise papers.refuse_for(session.member, "a comparison")
    document, file = _read(path)
    draft = None if session.state().lock else drafting.draft(session)
    if draft is None:  # otherwise a change is an edit, which the declaration refuses
        outside_code.require_unchanged(session.state())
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
    try:
        settings = within_limit(
            (name, session.file.overlay(start, given)) for name, given in file.arms.items()
        )
    except ValueError as error:
        raise document.error(("arms",), str(error)) from None
    arms = pool.run(Resolve(settings))
    comparison = Comparison(
        name=file.name, origin=file.origin, seeds=file.seeds, arms=arms, higher=file.higher
    )
    session.registry.declarations.compare(lease, comparison)


def _train(session: Session, lease: Lease, workers: Executor, name: str) -> None:
    state = session.state()
    comparison, watch = state.comparisons[name], effects.Watch(session)
    if missing := state.missing(comparison):
        trials = cells.trials_of(state, comparison.group)
        cells.train(
            session, lease, workers, trials, missing, f"Comparing {name}", watch.look_if_due
        )
    session.registry.stages.conclude(lease, name)
    watch.look()
    declaring.warn(session, _ties(session.state(), comparison, watch.said))


def _ties(state: State, comparison: Comparison, no_effect: set[str]) -> list[str]:
    """A task that ignores keys it does not know trains a mistyped arm as the control. These are
    the ties that are too coarse to show that, and so are not explained by `no_effect`."""
    settings = {arm.name: arm.settings for arm in comparison.arms}

    def scored(reported: dict[str, float]) -> dict[str, float]:
        return {
            k: v for k, v in reported.items() if k in state.declaration.score.metrics
        } or reported

    metrics = {
        arm: {seed: scored(reported) for seed, reported in seeds.items()}
        for arm, seeds in on_validation(state, comparison).items()
    }
    control, *others = metrics
    return [
        f"`{arm}` scores exactly as `{control}` on every seed. Check that the task reads its keys."
        for arm in others
        if metrics[arm] and metrics[arm] == metrics[control]
        if no_effect.isdisjoint(changed_settings(settings[control], settings[arm]))
    ]


def _start(session: Session, document: yaml_file.Document, origin: str) -> Config:
    state = session.state()
    candidates = state.declaration.by_name
    if origin == "base":
        return state.declaration.base
    if origin == "locked":
        if state.lock is None:
            raise Refused("The comparison starts `from: locked`. Run `oneread run` first.")
        origin = state.lock.version.cell.candidate
    if origin not in candidates:
        hint = nearest(origin, ["base", "locked", *candidates])
        raise document.error(("from",), f"there is no candidate `{origin}`. {hint}")
    return candidates[origin].settings
