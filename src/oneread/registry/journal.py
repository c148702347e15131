"""Reading the record, and adding what is derived from it: tables, reports and releases."""

import sqlalchemy as sa

from oneread.errors import InputError, VerificationError
from oneread.platform import digests
from oneread.registry import audit, events, names, projection, runs, schema
from oneread.registry.chain import Entry, Link
from oneread.registry.ledger import reading, writing
from oneread.registry.part import Part, route

Point = tuple[str, str, int, float | None]
"""Run id, metric, step and value; None stands for NaN."""


class Journal(Part):
    @route("read")
    def studies(self) -> list[str]:
        study = schema.ledger.c.study
        query = sa.select(study).where(schema.ledger.c.kind == events.Declared.kind).distinct()
        with reading(self.storage) as tx:
            return sorted(tx.connection.scalars(query))

    @route("read")
    def entries(self, study: str | None, after: int) -> list[Entry]:
        """One study's entries, or with None the whole workspace's."""
        ledger = schema.ledger.c
        own = sa.true() if study is None else ledger.study == study
        with reading(self.storage) as tx:
            return tx.entries(own, ledger.seq > after)

    @route("read")
    def head(self) -> Link:
        with reading(self.storage) as tx:
            return tx.head()

    @route("read")
    def holds(self, link: Link) -> bool:
        ledger = schema.ledger.c
        with reading(self.storage) as tx:
            return bool(tx.entries(ledger.seq == link.seq, ledger.hash == link.hash))

    @route("read")
    def text(self, digest: str) -> str:
        """An environment or an inventory."""
        with reading(self.storage) as tx:
            return tx.blob(digest)

    @route("read")
    def file(self, experiment: int, run: events.Frozen, name: str) -> bytes:
        """A small file of a closed run, as it was recorded."""
        try:
            content = self.storage.files.read(runs.location(experiment, run.run_id), name)
        except FileNotFoundError:
            content = None
        if content is None or digests.of_bytes(content) != run.files.get(name):
            raise VerificationError(f"{name} of run {run.run_id} changed. Run `oneread verify`.")
        return content

    @route("read")
    def curves(self, run_ids: list[str]) -> list[Point]:
        point = schema.metrics.c
        value = sa.case((point.is_nan, None), else_=point.value)
        query = sa.select(point.run_uuid, point.key, point.step, value)
        query = query.order_by(point.run_uuid, point.key, point.step, point.timestamp)
        with reading(self.storage) as tx:
            return [
                (run_id, key, step, number)
                for start in range(0, len(run_ids), 500)
                for run_id, key, step, number in tx.connection.execute(
                    query.where(point.run_uuid.in_(run_ids[start : start + 500]))
                )
            ]

    @route("read")
    def verify(self, study: str) -> audit.Findings:
        with reading(self.storage) as tx:
            return audit.examine(tx, study)

    @route("write")
    def publish(
        self, study: str, topic: str, title: str, note: str, files: dict[str, bytes]
    ) -> str:
        """Keep derived files as a frozen MLflow run, with `note` as its description."""
        listing = {name: digests.of_bytes(content) for name, content in files.items()}
        with writing(self.storage) as tx:
            record = tx.record(study)
            run_id = record.run_id("published", topic, listing)
            if tx.is_frozen("run", run_id):
                return run_id
            location = runs.location(record.experiment, run_id)
            self.storage.files.remove(location)
            self.storage.files.write(location, files)
            tags = {runs.KIND: "report", "oneread.group": "reports", names.NOTE: note}
            runs.start(tx, record.experiment, run_id, title, tags | projection.labels(record))
            runs.finish(tx, run_id, {}, {})
            shown = runs.shown(tx, run_id)
            event = events.Published(
                run_id=run_id, files=listing, shown=shown, title=title, topic=topic
            )
            tx.append(study, event, once=run_id)
        return run_id

    @route("write")
    def release(self, study: str, event: events.Released) -> None:
        with writing(self.storage) as tx:
            if tx.record(study).result is None:
                raise InputError(f"`{study}` has no target result to release.")
            tx.append(study, event)
