"""The registry's side of a target read: record the opening, then stream, then record results."""

from importlib import metadata

from oneread.errors import InputError, Refused, VerificationError
from oneread.platform import digests
from oneread.platform.identity import Revision
from oneread.platform.values import Value
from oneread.platform.words import some
from oneread.registry import events, gates, history, leases, mirror, projection, runs
from oneread.registry.cells import require_stored
from oneread.registry.chain import Entry
from oneread.registry.declarations import refuse_overlap
from oneread.registry.events import Version
from oneread.registry.history import History
from oneread.registry.leases import Lease
from oneread.registry.ledger import Reading, Writing, actor, reading, writing
from oneread.registry.part import Part, route
from oneread.registry.record import Opening, Record
from oneread.registry.targets import require_opener
from oneread.registry.vault import Sink, Vault
from oneread.registry.versions import stored
from oneread.search.jobs import Outcome, Slot


class Request(Value):
    comparison: str | None = None
    """A comparison to read by itself, in place of the study's locked model."""
    skip: list[str] = []  # noqa: RUF012
    """Comparisons to leave out of the first opening."""
    declaration: str | None = None


class Openings(Part):
    @route("write")
    def permit(self, lease: Lease, request: Request) -> list[Version]:
        """The models that `open` would admit now. Only a refusal is recorded."""
        try:
            with reading(self.storage) as tx:
                return _admit(tx, leases.require(tx, lease), request)[0]
        except Refused as refusal:
            self.refuse(lease, str(refusal))
            raise

    @route("write")
    def refuse(self, lease: Lease, reason: str) -> None:
        with writing(self.storage) as tx:
            if leases.require(tx, lease).declared:
                tx.append(lease.study, events.Refusal(action="evaluate", reason=reason))

    @route("write")
    def open(self, lease: Lease, request: Request) -> int:
        """Record the opening, or another attempt at it. It counts from here on, result or not."""
        with reading(self.storage) as rx:
            seal = history.seal(rx, leases.require(rx, lease).declaration.seal)
        if problem := Vault(self.storage.folder).problem(seal.cipher, seal.recipient):
            raise VerificationError(f"Nothing was opened: {problem}.\nRestore it from a backup.")
        with writing(self.storage) as tx:
            self.storage.records.pop(lease.study, None)
            record = leases.require(tx, lease)
            versions, pending, past = _admit(tx, record, request)
            attempt = digests.of_bytes(lease.token)
            if pending:
                if pending.attempt != attempt:
                    resumed = events.Resumed(
                        opening=pending.entry.seq, attempt=attempt, declaration=request.declaration
                    )
                    tx.append(lease.study, resumed)
                return pending.entry.seq
            opened = events.Opened(
                seal=record.declaration.seal,
                number=len(past.openings) + 1,
                comparison=request.comparison,
                versions={version.key: version.digests for version in versions},
                attempt=attempt,
                declaration=request.declaration,
            )
            once = f"{record.declared_at}/{request.comparison or ''}"
            return tx.append(lease.study, opened, once).seq

    @route("write")
    def stream(self, lease: Lease, opening: int, sink: Sink) -> None:
        with reading(self.storage) as tx:
            current = _current(leases.require(tx, lease), lease, opening)
            seal = history.seal(tx, current.event.seal)
        Vault(self.storage.folder).get(seal.cipher, sink)

    @route("write")
    def identify(self, lease: Lease, opening: int, sessions: list[list[str]]) -> None:
        """Add the fingerprints of a target that was sealed unparsed, before a model sees it."""
        with writing(self.storage) as tx:
            record = leases.require(tx, lease)
            current = _current(record, lease, opening)
            seal = current.event.seal
            files = tx.inventory(history.seal(tx, seal).target.inventory)
            inventory = tx.keep(files.but(sessions=sessions).model_dump_json())
            tx.append("", events.Identified(seal=seal, inventory=inventory))
        with reading(self.storage) as rx:
            refuse_overlap(
                rx.inventory(record.declaration.source.inventory), history.marks(rx, seal)
            )
            _require_declaration(_earlier(history.of(rx, seal), current), current.declaration)

    @route("write")
    def begin(self, lease: Lease, opening: int, key: str) -> Slot:
        """Open the MLflow run that will hold one model's result."""
        with writing(self.storage) as tx:
            record = leases.require(tx, lease)
            cell = _unread(record, _current(record, lease, opening), key).cell
            slot = Slot(experiment=record.experiment, run_id=record.run_id("target", key))
            tags = {runs.KIND: "evaluation", "oneread.group": "target", "oneread.version": key}
            name = f"target: {projection.title(cell.group, str(cell))}"
            runs.start(tx, slot.experiment, slot.run_id, name, tags | projection.labels(record))
            self.storage.files.remove(slot.location)
            return slot

    @route("write")
    def record(
        self,
        lease: Lease,
        opening: int,
        key: str,
        outcome: Outcome,
        rehearsal: Outcome,
        git: Revision,
    ) -> None:
        with reading(self.storage) as rx:
            record = leases.require(rx, lease)
        run_id = record.run_id("target", key)
        with self.storage.file_lock(run_id), writing(self.storage) as tx:
            record = leases.require(tx, lease)
            if key in record.evaluations:
                return
            current = _current(record, lease, opening)
            version = _unread(record, current, key)
            files = self.storage.files.listing(runs.location(record.experiment, run_id))
            require_stored("the target result", outcome.files, files)
            past = history.of(tx, current.event.seal)
            late = bool(
                _earlier(past, current) or current.declaration or past.looked("before", "lost")
            )
            _show(tx, run_id, version, outcome, rehearsal, late)
            evaluated = events.Evaluated(
                **git.model_dump(),
                opening=opening,
                version=key,
                run_id=run_id,
                metrics=outcome.metrics,
                source_test=rehearsal.metrics,
                post_selection=late,
                files=files,
                shown=runs.shown(tx, run_id),
                environment=tx.keep(outcome.environment),
                device=outcome.device,
                unlisted=outcome.unlisted,
                evaluator=f"oneread {metadata.version('oneread')}",
            )
            tx.append(lease.study, evaluated, once=key)
            mirror.sync_versions(tx, record)


def _show(
    tx: Writing, run_id: str, version: Version, outcome: Outcome, rehearsal: Outcome, late: bool
) -> None:
    tags = {f"sha256.{part}": digest for part, digest in version.digests.items()}
    runs.set_tags(tx, run_id, tags | {"oneread.post_selection": str(late).lower()})
    prefix = "post_selection.target" if late else "target"
    metrics = {f"{prefix}.{name}": value for name, value in outcome.metrics.items()}
    metrics |= {f"source_test.{name}": value for name, value in rehearsal.metrics.items()}
    runs.finish(tx, run_id, {}, metrics)


def pending_opening(record: Record, comparison: str | None) -> Opening | None:
    """An opening that a crash left without all its results, and whose models are still locked."""
    for opening in record.openings.values():
        current = opening.entry.seq > record.declared_at
        if current and opening.event.comparison == comparison and not opening.finished:
            return opening
    return None


def _admit(
    tx: Reading, record: Record, request: Request
) -> tuple[list[Version], Opening | None, History]:
    if record.lock is None:
        raise Refused(
            f"The evaluator takes only a Locked model, and `{record.study}` is at the stage "
            f"{record.stage or 'before Declared'}.\n"
            f"Run {'`oneread lock`' if record.finalists else '`oneread run`'} first."
        )
    if request.declaration is not None and not request.declaration.strip():
        raise InputError("`--declare` needs a text that says why the target is opened again.")
    if breaks := tx.breaks():
        raise VerificationError(f"Nothing was opened: {some(breaks)}.\nRun `oneread verify`.")
    past = history.of(tx, record.declaration.seal)
    require_opener(past)
    if pending := pending_opening(record, request.comparison):
        if pending.entry.user != actor().user:
            raise Refused(
                f"{pending.entry.user} opened the target on {pending.entry.at[:10]}, and the read "
                "did not finish.\nOnly they can resume it, with `oneread evaluate`."
            )
        unread = [key for key in pending.event.versions if key not in pending.results]
        versions = [record.versions[key] for key in unread]
        if not pending.results:
            _require_declaration(
                _earlier(past, pending), pending.declaration or request.declaration
            )
    else:
        versions = _models(record, record.lock, request)
        _require_declaration(past.openings, request.declaration)
    for version in versions:
        require_intact(version, stored(tx, record, version))
    return versions, pending, past


def _models(record: Record, lock: events.Locked, request: Request) -> list[Version]:
    if unknown := {request.comparison, *request.skip} - {None, *record.comparisons}:
        raise InputError(
            f"No comparison is named {some(unknown)}. Declare it with `oneread compare STUDY FILE`."
        )
    if request.comparison is None:
        names = [n for n in record.comparisons if n in record.before_lock and n not in request.skip]
    elif record.result is None:
        raise Refused("The locked model is read first. Run `oneread evaluate` by itself.")
    else:
        names = [request.comparison]
    if unfinished := [name for name in names if name not in record.concluded]:
        raise Refused(
            f"The comparison {some(unfinished)} has no validation verdict yet.\n"
            "Finish it with `oneread compare`, or leave it out of the first opening with `--skip`."
        )
    versions = [lock.version] if request.comparison is None else []
    versions += [version for name in names for version in record.concluded[name].versions]
    if not versions or any(version.key in record.evaluations for version in versions):
        raise Refused("There is no Locked model here that the target has not already met.")
    return versions


def require_intact(version: Version, copies: dict[str, digests.Listing]) -> None:
    if problems := gates.changed_parts(version, copies, version.digests):
        raise Refused(
            f"Nothing was opened. In {version.cell}, {'; '.join(problems)}.\n"
            "Run `oneread verify`, and restore what it names from a backup."
        )


def _earlier(past: History, own: Opening) -> list[Entry]:
    return [entry for entry in past.openings if entry.seq < own.entry.seq]


def _require_declaration(earlier: list[Entry], declaration: str | None) -> None:
    if earlier and not declaration:
        first = earlier[0]
        raise Refused(
            f"This target, or one that shares data with it, was opened by {first.user} on "
            f"{first.at[:10]} for the study `{first.study}`.\nTo open it again, say why with "
            "`--declare TEXT`. The result will be labelled post-selection."
        )


def _current(record: Record, lease: Lease, seq: int) -> Opening:
    opening = record.openings.get(seq)
    recorded = opening and opening.attempt == digests.of_bytes(lease.token)
    if not (opening and recorded) or opening is not pending_opening(
        record, opening.event.comparison
    ):
        raise Refused("No opening is on record for this read. Run `oneread evaluate`.")
    return opening


def _unread(record: Record, opening: Opening, key: str) -> Version:
    if key not in opening.event.versions or key in opening.results:
        raise Refused(f"The model {key} is not waiting for a result in this opening.")
    return record.versions[key]
