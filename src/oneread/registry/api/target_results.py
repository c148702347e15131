"""Recording a model's result on the target. A file that did not arrive costs only itself."""

from importlib import metadata

from oneread.platform.identity import Revision
from oneread.platform.values import Value, added
from oneread.platform.words import some
from oneread.protocol import events
from oneread.protocol.openings import is_post_selection
from oneread.protocol.outcome import Outcome, Overlap, Slot
from oneread.protocol.state import State
from oneread.registry.api import leases
from oneread.registry.api.leases import Lease
from oneread.registry.ledger.transaction import Writing
from oneread.registry.mlflow import projection, run_content, runs
from oneread.registry.storage import Storage
from oneread.registry.target import history


class HeldResult(Value):
    outcome: Outcome
    rehearsal: dict[str, float]
    git: Revision
    overlap: Overlap | None = added(None)


def start(storage: Storage, tx: Writing, state: State, seq: int, key: str) -> Slot:
    """Open the MLflow run for one model's result in the opening `seq`."""
    cell = state.version_read(key).cell
    slot = Slot(experiment=state.experiment, run_id=state.run_id("target", key))
    tags = {runs.KIND: "evaluation", "oneread.group": "target", "oneread.version": key}
    group = "target"
    if named := state.declaration.name_of(state.openings[seq].event.target):
        tags["oneread.target"], group = named, f"target {named}"
    name = f"{group}: {projection.title(cell.group, str(cell))}"
    runs.start(tx, slot.experiment, slot.run_id, name, tags | projection.labels(state))
    storage.files.remove(slot.location)
    return slot


def record(
    storage: Storage, lease: Lease, state: State, seq: int, key: str, result: HeldResult
) -> None:
    run_id, outcome = state.run_id("target", key), result.outcome
    location = runs.location(state.experiment, run_id)
    with storage.file_lock(run_id):
        files = storage.files.listing(location)
        for name in [name for name, digest in files.items() if outcome.files.get(name) != digest]:
            storage.files.remove(f"{location}/{name}")
            del files[name]
        storage.files.sync(location)
        notes = list(outcome.notes)
        if lost := [name for name in outcome.files if name not in files]:
            notes.append(f"These files could not be stored: {some(lost)}.")
        with storage.ledger.writing() as tx:
            state = leases.require(tx, lease)
            if key in state.evaluations:
                return
            opening = state.openings[seq]
            late = is_post_selection(history.of_target(tx, state, opening.event.target), opening)
            _show(tx, run_id, state.version_read(key), result, late)
            evaluated = events.Evaluated(
                **result.git.model_dump(),
                opening=seq,
                version=key,
                run_id=run_id,
                metrics=outcome.metrics,
                source_test=result.rehearsal,
                post_selection=late,
                files=files,
                shown=run_content.freeze_digests(tx, run_id),
                environment=tx.keep(outcome.environment),
                device=outcome.device,
                unlisted=outcome.unlisted,
                isolation=outcome.isolation,
                outside=outcome.outside,
                outside_paths=outcome.outside_paths,
                resources=outcome.resources,
                overlap=result.overlap,
                notes=notes,
                evaluator=f"oneread {metadata.version('oneread')}",
            )
            tx.append(lease.study, evaluated, once=key)


def _show(
    tx: Writing, run_id: str, version: events.Version, result: HeldResult, late: bool
) -> None:
    tags = {f"sha256.{part}": digest for part, digest in version.digests.items()}
    runs.set_tags(tx, run_id, tags | {"oneread.post_selection": str(late).lower()})
    prefix = "post_selection.target" if late else "target"
    metrics = {f"{prefix}.{name}": value for name, value in result.outcome.metrics.items()}
    metrics |= {f"source_test.{name}": value for name, value in result.rehearsal.items()}
    runs.finish(tx, run_id, {}, metrics)
