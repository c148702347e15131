"""A cell's way into the record: begun, perhaps failed, and accepted exactly once."""

from collections.abc import Mapping

import sqlalchemy as sa

from oneread.errors import InputError, Refused, TaskError
from oneread.platform import digests
from oneread.platform.declaration import Candidate, Cell
from oneread.platform.identity import Revision
from oneread.platform.values import Value
from oneread.platform.words import some
from oneread.registry import events, leases, names, projection, runs, schema
from oneread.registry.leases import Lease
from oneread.registry.ledger import reading, writing
from oneread.registry.part import Part, route
from oneread.registry.record import Record, arm_of
from oneread.search.jobs import Outcome, Slot
from oneread.search.score import why_left_out


class Running(Value):
    name: str
    run_id: str
    step: int | None


class Cells(Part):
    @route("write")
    def begin(self, lease: Lease, cell: Cell) -> Slot:
        """Open the cell's run for an attempt."""
        with writing(self.storage) as tx:
            record = leases.require(tx, lease)
            _candidate(record, cell)
            if cell.key in record.results:
                raise Refused(f"{cell} already has its result.")
            slot = Slot(experiment=record.experiment, run_id=record.run_id(*cell.key))
            tags = projection.labels(record) | {
                runs.KIND: "cell",
                "oneread.group": cell.group,
                "oneread.candidate": cell.candidate,
                "oneread.seed": str(cell.seed),
                names.PARENT: record.run_id(*arm_of(cell)),
            }
            name = projection.title(cell.group, str(cell))
            runs.start(tx, slot.experiment, slot.run_id, name, tags)
            self.storage.files.remove(f"{slot.location}/model")
            return slot

    @route("write")
    def fail(self, lease: Lease, cell: Cell, why: str) -> None:
        with writing(self.storage) as tx:
            record = leases.require(tx, lease)
            if cell.key not in record.results:
                runs.fail(tx, record.run_id(*cell.key), why)

    @route("write")
    def accept(self, lease: Lease, cell: Cell, slot: Slot, outcome: Outcome, git: Revision) -> None:
        """Hash what the worker stored, record the result, and freeze the run."""
        with self.storage.file_lock(slot.run_id):
            stored = self.storage.files.listing(slot.location)
            with writing(self.storage) as tx:
                record = leases.require(tx, lease)
                if cell.key in record.results:
                    return
                candidate, declaration = _candidate(record, cell), record.declaration
                if (slot.experiment, slot.run_id) != (record.experiment, record.run_id(*cell.key)):
                    raise InputError(f"Run {slot.run_id} is not that of {cell}.")
                config = digests.of_bytes(declaration.config_file(candidate, cell.seed))
                own = {k: v for k, v in stored.items() if k.startswith(("model/", "config.json"))}
                require_stored(str(cell), outcome.files | {"config.json": config}, own)
                parts = digests.of_parts(own) | {"code": digests.of_listing(declaration.code)}
                reason = why_left_out(outcome.row(cell), declaration.score_of(cell.group))
                tags = {f"sha256.{part}": digest for part, digest in parts.items()}
                tags |= {"oneread.valid": str(reason is None).lower()}
                runs.set_tags(
                    tx, slot.run_id, tags | ({"oneread.reason": reason} if reason else {})
                )
                params = runs.as_params(candidate.config)
                place = {"candidate": cell.candidate, "seed": str(cell.seed)}
                runs.add_points(tx, slot.run_id, outcome.points)
                runs.finish(tx, slot.run_id, place | params, outcome.metrics)
                accepted = events.Accepted(
                    **git.model_dump(),
                    cell=cell,
                    run_id=slot.run_id,
                    metrics=outcome.metrics,
                    invalid=outcome.invalid,
                    digests=parts,
                    files=stored,
                    shown=runs.shown(tx, slot.run_id),
                    environment=tx.keep(outcome.environment),
                    device=outcome.device,
                    unlisted=outcome.unlisted,
                )
                tx.append(lease.study, accepted, once=slot.run_id)

    @route("read")
    def running(self, experiment: int) -> list[Running]:
        run, last = schema.runs.c, schema.latest_metrics.c
        step = sa.select(sa.func.max(last.step)).where(last.run_uuid == run.run_uuid)
        own = sa.exists().where(
            schema.tags.c.run_uuid == run.run_uuid, schema.tags.c.key == runs.KIND
        )
        query = sa.select(
            run.name, run.run_uuid.label("run_id"), step.scalar_subquery().label("step")
        )
        query = query.where(run.experiment_id == experiment, run.status == "RUNNING", own)
        with reading(self.storage) as tx:
            rows = tx.connection.execute(query.order_by(run.start_time)).mappings()
            return [Running.model_validate(dict(row)) for row in rows]


def require_stored(what: str, sent: Mapping[str, str], stored: Mapping[str, str]) -> None:
    if problems := digests.differences(sent, stored):
        raise TaskError(
            f"The stored files of {what} are not those that its worker made: {some(problems)}.\n"
            "Keep `#`, `?` and `%` out of file names, leave the artifacts `model/` and "
            "`config.json` to oneread, and run the same command again."
        )


def _candidate(record: Record, cell: Cell) -> Candidate:
    if (candidate := record.arms.get(arm_of(cell))) is None:
        raise Refused(f"{cell} is not part of the study as it is declared now.")
    return candidate
