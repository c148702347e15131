"""The registry's side of a target read: record the opening, then stream, then record results."""

from oneread.errors import Refused, VerificationError
from oneread.platform import digests
from oneread.platform.identity import Revision
from oneread.platform.words import some
from oneread.protocol import events, gates
from oneread.protocol.events import Version
from oneread.protocol.openings import (
    Request,
    TargetHistory,
    admit,
    pending_opening,
    refuse_overlap,
    require_declaration,
    require_joint,
    require_lock,
    to_accept,
)
from oneread.protocol.outcome import Outcome, Overlap, Slot
from oneread.protocol.state import Opening, State
from oneread.registry.api import leases, target_results
from oneread.registry.api.leases import Lease
from oneread.registry.api.route import Routes, route
from oneread.registry.api.target_results import HeldResult
from oneread.registry.ledger.transaction import Reading, actor
from oneread.registry.mlflow import runs
from oneread.registry.mlflow.versions import stored
from oneread.registry.target import history
from oneread.registry.target.vault import Sink, Vault

_HELD = "oneread.held_result"


class Openings(Routes):
    @route("openings/permit", "write")
    def permit(self, lease: Lease, request: Request) -> list[Version]:
        """The models that `open` would admit now. Only a refusal is recorded."""
        try:
            with self.storage.ledger.reading() as tx:
                return _admit(tx, leases.require(tx, lease), request)[0]
        except Refused as refusal:
            self.refuse(lease, str(refusal))
            raise

    @route("openings/refuse", "write")
    def refuse(self, lease: Lease, reason: str) -> None:
        with self.storage.ledger.writing() as tx:
            if leases.require(tx, lease).declared:
                tx.append(lease.study, events.Refusal(action="evaluate", reason=reason))

    @route("openings/open", "write")
    def open(self, lease: Lease, request: Request) -> int:
        """Record the opening, or another attempt at it. It counts from here on, result or not."""
        with self.storage.ledger.reading() as rx:  # hashing is slow, and writers would wait
            intact, past = _admit(rx, leases.require(rx, lease), request)
        if problem := Vault(self.storage.folder).problem(past.seal.cipher, past.seal.recipient):
            raise VerificationError(f"Nothing was opened: {problem}.\nRestore it from a backup.")
        with self.storage.ledger.writing() as tx:
            tx.forget(lease.study)
            state = leases.require(tx, lease)
            past = history.of_target(tx, state, request.target)
            if (versions := admit(state, past, request, actor())) != intact:
                raise Refused("The study changed as it was checked. Run the same command again.")
            pending = pending_opening(state, request.comparison, request.target)
            attempt = digests.of_bytes(lease.token)
            if pending:
                if pending.attempt != attempt:
                    resumed = events.Resumed(
                        opening=pending.entry.seq, attempt=attempt, declaration=request.declaration
                    )
                    tx.append(lease.study, resumed)
                return pending.entry.seq
            opened = events.Opened(
                seal=past.sealed.seq,
                target=request.target,
                number=past.count + 1,
                comparison=request.comparison,
                versions={v.key_on(request.target): v.digests for v in versions},
                attempt=attempt,
                joint=require_joint(past),
                declaration=request.declaration,
                accepted=[entry.seq for entry in to_accept(state, request, actor())],
            )
            once = f"{state.named_at[request.target]}/{request.comparison or ''}"
            once += f"{events.ON}{request.target}" if request.target else ""
            return tx.append(lease.study, opened, once).seq

    @route("openings/stream", "write")
    def stream(self, lease: Lease, opening: int, sink: Sink) -> None:
        with self.storage.ledger.reading() as tx:
            current = _current(leases.require(tx, lease), lease, opening)
            seal = history.seal(tx, current.event.seal)
        Vault(self.storage.folder).get(seal.cipher, sink)

    @route("openings/identify", "write")
    def identify(self, lease: Lease, opening: int, sessions: list[list[str]]) -> None:
        """Add the fingerprints of a target that was sealed unparsed, before a model sees it."""
        with self.storage.ledger.writing() as tx:
            seal = _current(leases.require(tx, lease), lease, opening).event.seal
            files = tx.inventory(history.seal(tx, seal).target.inventory)
            inventory = tx.keep(files.replace(sessions=sessions).model_dump_json())
            tx.append("", events.Identified(seal=seal, inventory=inventory))
        # The fingerprints stay on the record even if these checks refuse the read. A writer's
        # state is shared with the next writer, so this transaction reads its own.
        with self.storage.ledger.reading() as rx:
            state = leases.require(rx, lease)
            current = _current(state, lease, opening)
            for side, data in state.declaration.open_data.items():
                refuse_overlap(rx.inventory(data.inventory), history.marks(rx, seal), side)
            past = history.of_target(rx, state, current.event.target)
            require_declaration(past.before(current), current.declaration)

    @route("openings/begin", "write")
    def begin(self, lease: Lease, opening: int, key: str) -> Slot:
        """Open the MLflow run that will hold one model's result."""
        with self.storage.ledger.writing() as tx:
            state = leases.require(tx, lease)
            _unread(state, _current(state, lease, opening), key)
            return target_results.start(self.storage, tx, state, opening, key)

    @route("openings/hold", "write")
    def hold(self, lease: Lease, opening: int, key: str, result: HeldResult) -> None:
        """Keep a model's metrics before its files are stored, so that nothing can lose them."""
        with self.storage.ledger.writing() as tx:
            state = leases.require(tx, lease)
            _unread(state, _current(state, lease, opening), key)
            digest = tx.keep(result.model_dump_json())
            runs.set_tags(tx, state.run_id("target", key), {_HELD: digest})

    @route("openings/record", "write")
    def record(
        self,
        lease: Lease,
        opening: int,
        key: str,
        outcome: Outcome,
        rehearsal: Outcome,
        git: Revision,
        overlap: Overlap | None = None,
    ) -> None:
        with self.storage.ledger.reading() as tx:
            state = leases.require(tx, lease)
        if key not in state.evaluations:
            _unread(state, _current(state, lease, opening), key)
            result = HeldResult(
                outcome=outcome, rehearsal=rehearsal.metrics, git=git, overlap=overlap
            )
            target_results.record(self.storage, lease, state, opening, key, result)

    @route("openings/recover", "write")
    def recover(self, lease: Lease) -> int:
        """Record the results that a crash left held, without opening anything. Returns how many."""
        with self.storage.ledger.reading() as tx:
            state = leases.require(tx, lease)
            held = [
                (seq, key, HeldResult.model_validate_json(tx.blob(digest)))
                for seq, opening in state.openings.items()
                for key in opening.event.versions
                if state.is_current(opening) and key not in state.evaluations
                if (digest := runs.tag_of(tx, state.run_id("target", key), _HELD))
            ]
        for seq, key, result in held:
            target_results.record(self.storage, lease, state, seq, key, result)
        return len(held)


def _admit(tx: Reading, state: State, request: Request) -> tuple[list[Version], TargetHistory]:
    require_lock(state)
    if breaks := tx.breaks():
        raise VerificationError(f"Nothing was opened: {some(breaks)}.\nRun `oneread verify`.")
    past = history.of_target(tx, state, request.target)
    versions = admit(state, past, request, actor())
    for version in versions:
        gates.require_intact(version, stored(tx, state, version))
    return versions, past


def _current(state: State, lease: Lease, seq: int) -> Opening:
    opening = state.openings.get(seq)
    recorded = opening and opening.attempt == digests.of_bytes(lease.token)
    if not (opening and recorded) or opening is not pending_opening(
        state, opening.event.comparison, opening.event.target
    ):
        raise Refused("No opening is on record for this read. Run `oneread evaluate`.")
    return opening


def _unread(state: State, opening: Opening, key: str) -> Version:
    if key not in opening.event.versions or key in opening.results:
        raise Refused(f"The model {key} is not waiting for a result in this opening.")
    return state.version_read(key)
