"""A cell's way into the record: begun, perhaps failed, and accepted exactly once."""

from collections.abc import Mapping

from oneread.errors import InputError, Refused, TaskError
from oneread.platform import digests
from oneread.platform.identity import Revision
from oneread.platform.words import some
from oneread.protocol import events, evidence
from oneread.protocol.declaration import Candidate, Cell
from oneread.protocol.edits import refuse_other_outside
from oneread.protocol.measures import Curves
from oneread.protocol.outcome import Failure, Outcome, Running, Slot
from oneread.protocol.score import why_left_out
from oneread.protocol.state import State, arm_of
from oneread.registry.api import leases
from oneread.registry.api.leases import Lease
from oneread.registry.api.route import Routes, route
from oneread.registry.mlflow import names, parent_status, projection, run_content, runs


class Cells(Routes):
    @route("cells/begin", "write")
    def begin(self, lease: Lease, cell: Cell) -> Slot:
        """Open the cell's run for an attempt."""
        with self.storage.ledger.writing() as tx:
            state = leases.require(tx, lease)
            _candidate(state, cell)
            if cell.key in state.results:
                raise Refused(f"{cell} already has its result.")
            slot = Slot(experiment=state.experiment, run_id=state.run_id(*cell.key))
            tags = projection.labels(state) | {
                runs.KIND: "cell",
                "oneread.group": cell.group,
                "oneread.candidate": cell.candidate,
                "oneread.seed": str(cell.seed),
                names.PARENT: state.run_id(*projection.parent_of(cell)),
            }
            name = projection.title(cell.group, str(cell))
            parent_status.reopen(tx, state, arm_of(cell))
            if not runs.start(tx, slot.experiment, slot.run_id, name, tags):
                return slot  # a new run has no earlier attempt's files
        with self.storage.file_lock(slot.run_id):
            with self.storage.ledger.reading() as rx:
                is_open = not rx.is_frozen("run", slot.run_id)
            if is_open:  # a request that its client gave up on may get here late
                self.storage.files.remove(f"{slot.location}/model")
                self.storage.files.remove(f"{slot.location}/{evidence.FOLDER}")
        return slot

    @route("cells/fail", "write")
    def fail(self, lease: Lease, cell: Cell, why: str) -> None:
        with self.storage.ledger.writing() as tx:
            state = leases.require(tx, lease)
            if cell.key not in state.results:
                runs.fail(tx, state.run_id(*cell.key), why)
                parent_status.settle(tx, state, arm_of(cell))

    @route("cells/accept", "write")
    def accept(self, lease: Lease, cell: Cell, slot: Slot, outcome: Outcome, git: Revision) -> None:
        """Hash what the worker stored, record the result, and freeze the run."""
        with self.storage.file_lock(slot.run_id):
            self.storage.files.sync(slot.location)
            stored = self.storage.files.listing(slot.location)
            with self.storage.ledger.writing() as tx:
                state = leases.require(tx, lease)
                if cell.key in state.results:
                    return
                candidate, declaration = _candidate(state, cell), state.declaration
                if (slot.experiment, slot.run_id) != (state.experiment, state.run_id(*cell.key)):
                    raise InputError(f"Run {slot.run_id} is not that of {cell}.")
                refuse_other_outside(state, str(cell), outcome.outside)
                config = digests.of_bytes(declaration.config_file(candidate, cell.seed))
                model_files = {
                    k: v for k, v in stored.items() if k.startswith(("model/", "config.json"))
                }
                columns = {column.file: column.digest for column in outcome.by_example.values()}
                scores = {name: stored[name] for name in columns if name in stored}
                sent = outcome.files | columns | {"config.json": config}
                require_stored(str(cell), sent, model_files | scores)
                parts = digests.of_parts(model_files) | {
                    "code": digests.of_listing(declaration.code)
                }
                reason = why_left_out(outcome.row(cell), declaration.score_of(cell.group))
                tags = {f"sha256.{part}": digest for part, digest in parts.items()}
                tags |= {"oneread.valid": str(reason is None).lower()}
                runs.set_tags(
                    tx, slot.run_id, tags | ({"oneread.reason": reason} if reason else {})
                )
                runs.set_tags(tx, slot.run_id, runs.task_tags(outcome.tags))
                params = runs.as_params(candidate.config)
                place = {"candidate": cell.candidate, "seed": str(cell.seed)}
                runs.add_points(tx, slot.run_id, outcome.points)
                runs.finish(
                    tx,
                    slot.run_id,
                    runs.as_params(outcome.params) | place | params,
                    outcome.metrics,
                )
                content = run_content.read(tx, slot.run_id)
                assert content is not None
                scored = set(map(names.metric_key, declaration.score.metrics))
                accepted = events.Accepted(
                    **git.model_dump(),
                    cell=cell,
                    run_id=slot.run_id,
                    metrics=outcome.metrics,
                    invalid=outcome.invalid,
                    by_example=outcome.by_example,
                    unusable=outcome.unusable,
                    doubts=outcome.doubts,
                    pruned_at=outcome.pruned_at,
                    digests=parts,
                    files=stored,
                    shown=run_content.freeze_digests(tx, slot.run_id, content),
                    curves=Curves.of(content.curves, scored),
                    environment=tx.keep(outcome.environment),
                    device=outcome.device,
                    unlisted=outcome.unlisted,
                    isolation=outcome.isolation,
                    outside=outcome.outside,
                    outside_paths=outcome.outside_paths,
                    resources=outcome.resources,
                )
                tx.append(lease.study, accepted, once=slot.run_id)

    @route("cells/running", "read")
    def running(self, experiment: int) -> list[Running]:
        with self.storage.ledger.reading() as tx:
            return runs.running(tx, experiment)

    @route("cells/failures", "read")
    def failures(self, experiment: int) -> dict[str, Failure]:
        """By run."""
        with self.storage.ledger.reading() as tx:
            return {
                run_id: Failure(
                    group=str(runs.tag_of(tx, run_id, "oneread.group")),
                    candidate=str(runs.tag_of(tx, run_id, "oneread.candidate")),
                    seed=int(str(runs.tag_of(tx, run_id, "oneread.seed"))),
                    attempts=attempts,
                    error=error,
                )
                for run_id, (attempts, error) in runs.failures(tx, experiment).items()
            }


def require_stored(what: str, sent: Mapping[str, str], stored: Mapping[str, str]) -> None:
    if problems := digests.differences(sent, stored):
        raise TaskError(
            f"The stored files of {what} are not those that its worker made: {some(problems)}.\n"
            "Leave the artifacts `model/` and `config.json` to oneread, and run the same command "
            "again."
        )


def _candidate(state: State, cell: Cell) -> Candidate:
    if (candidate := state.candidate_of(cell)) is None:
        raise Refused(f"{cell} is not part of the study as it is declared now.")
    return candidate
