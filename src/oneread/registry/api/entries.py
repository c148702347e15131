"""Reading the record, and adding what is derived from it: tables, reports and releases."""

import sqlalchemy as sa

from oneread.errors import InputError, Refused, VerificationError
from oneread.platform import digests
from oneread.protocol import events
from oneread.protocol.entry import Entry, Link
from oneread.protocol.openings import INDEX, entries_about, index_of
from oneread.registry.api import verification
from oneread.registry.api.route import Routes, route
from oneread.registry.ledger import schema
from oneread.registry.mlflow import names, projection, run_content, runs
from oneread.registry.target import history


class Entries(Routes):
    @route("journal/studies", "read")
    def studies(self) -> list[str]:
        study = schema.ledger.c.study
        query = sa.select(study).where(schema.ledger.c.kind == events.Declared.kind).distinct()
        with self.storage.ledger.reading() as tx:
            return sorted(tx.connection.scalars(query))

    @route("journal/entries", "read")
    def entries(self, study: str | None, after: int) -> list[Entry]:
        """One study's entries, or with None the whole workspace's."""
        with self.storage.ledger.reading() as tx:
            return tx.entries(study=study, after=after)

    @route("journal/head", "read")
    def head(self) -> Link:
        with self.storage.ledger.reading() as tx:
            return tx.head()

    @route("journal/ready", "read")
    def ready(self) -> None:
        """Returns only if the database and the bucket answer."""
        self.storage.require_ready()

    @route("journal/holds", "read")
    def holds(self, link: Link) -> bool:
        with self.storage.ledger.reading() as tx:
            found = tx.entries(after=link.seq - 1, before=link.seq + 1)
        return link in [entry.link for entry in found]

    @route("journal/text", "read")
    def text(self, digest: str) -> str:
        """An environment or an inventory."""
        with self.storage.ledger.reading() as tx:
            return tx.blob(digest)

    @route("journal/file", "read")
    def file(self, experiment: int, run: events.Frozen, name: str) -> bytes:
        """A small file of a closed run, as it was recorded."""
        try:
            content = self.storage.files.read(runs.location(experiment, run.run_id), name)
        except FileNotFoundError:
            content = None
        if content is None or digests.of_bytes(content) != run.files.get(name):
            raise VerificationError(f"{name} of run {run.run_id} changed. Run `oneread verify`.")
        return content

    @route("journal/size", "read")
    def size(self, experiment: int, run_id: str, name: str) -> int:
        """In bytes, so that a reader can leave a large file alone."""
        try:
            return self.storage.files.size(runs.location(experiment, run_id), name)
        except FileNotFoundError:
            raise VerificationError(
                f"{name} of run {run_id} is missing. Run `oneread verify`."
            ) from None

    @route("journal/curves", "read")
    def curves(self, run_ids: list[str]) -> list[runs.CurveRow]:
        with self.storage.ledger.reading() as tx:
            return runs.curves(tx, run_ids)

    @route("journal/verify", "read")
    def verify(self, study: str) -> verification.WorkspaceAudit:
        with self.storage.ledger.reading() as tx:
            return verification.examine(tx, study)

    @route("journal/publish", "write")
    def publish(
        self, study: str, topic: str, title: str, note: str, files: dict[str, bytes]
    ) -> str:
        """Keep derived files as a frozen MLflow run, with `note` as its description."""
        listing = {name: digests.of_bytes(content) for name, content in files.items()}
        with self.storage.ledger.writing() as tx:  # which has the state at hand
            state = tx.state(study)
            experiment, run_id = state.experiment, state.run_id("published", topic, listing)
        with self.storage.file_lock(run_id):
            with self.storage.ledger.reading() as rx:
                if rx.is_frozen("run", run_id):
                    return run_id
            self.storage.files.remove(runs.location(experiment, run_id))
            self.storage.files.write(runs.location(experiment, run_id), files)
            with self.storage.ledger.writing() as tx:
                tags = {runs.KIND: "report", "oneread.group": "reports", names.NOTE: note}
                runs.start(tx, experiment, run_id, title, tags | projection.labels(tx.state(study)))
                runs.finish(tx, run_id, {}, {})
                shown = run_content.freeze_digests(tx, run_id)
                event = events.Published(
                    run_id=run_id, files=listing, shown=shown, title=title, topic=topic
                )
                tx.append(study, event, once=run_id)
        return run_id

    @route("journal/release", "write")
    def release(self, study: str, event: events.Released) -> None:
        with self.storage.ledger.writing() as tx:
            state = tx.state(study)
            if state.result is None:
                raise InputError(f"`{study}` has no target result to release.")
            if state.entries[-1].event == event:  # the client asks again
                return
            due = digests.of_bytes(index_of(entries_about(state, history.of_study(tx, state))))
            if event.files.get(INDEX, due) != due:
                raise Refused(
                    "Nothing was released, as the ledger has entries of this study or its target "
                    "that the release lacks.\nRun the same command again."
                )
            tx.append(study, event)
