"""The registry of an author whose target a custodian keeps: the card, requests and answers."""

from oneread.errors import InputError, Refused
from oneread.platform import digests
from oneread.platform.identity import Revision
from oneread.protocol import custody, events, gates
from oneread.protocol.declaration import Files
from oneread.protocol.events import Version
from oneread.protocol.exchange import Answer, Card, Question
from oneread.protocol.openings import Request, admit_for_custodian, entries_about
from oneread.protocol.outcome import Outcome
from oneread.protocol.state import State
from oneread.registry.api import leases, target_results
from oneread.registry.api.leases import Lease
from oneread.registry.api.route import Routes, route
from oneread.registry.api.target_results import HeldResult
from oneread.registry.ledger.transaction import Reading, Writing
from oneread.registry.mlflow.versions import stored
from oneread.registry.target import history

_UNKNOWN_ENVIRONMENT = "# The custodian's, which the answer does not describe\n"


class Requests(Routes):
    @route("requests/card", "write")
    def keep_card(self, card: Card) -> int:
        """Put a custodian's card on the record, in place of a sealing."""
        with self.storage.ledger.writing() as tx:
            for seq, (_, sealed) in history.seals(tx).items():
                if sealed.custodian == card:
                    return seq
            tx.keep(card.inventory.model_dump_json())
            sealed = events.Sealed(
                name=None,
                target=Files.of(card.inventory),
                sessions=None,
                size=0,
                cipher="",
                recipient="",
                custodian=card,
            )
            return tx.append("", sealed).seq

    @route("requests/models", "read")
    def models(self, study: str, request: Request) -> list[Version]:
        """Those that a request would take."""
        with self.storage.ledger.reading() as tx:
            return _admit(tx, tx.state(study), request)

    @route("requests/record", "write")
    def record(
        self,
        lease: Lease,
        request: Request,
        question: Question,
        source_test: dict[str, dict[str, float]],
    ) -> None:
        with self.storage.ledger.writing() as tx:
            state = leases.require(tx, lease)
            versions = admit_for_custodian(state, request)
            models = {version.key_on(request.target): version.digests for version in versions}
            if (question.lock, question.models) != (state.lock_hash, models):
                raise InputError("The request's models are not the study's Locked ones.")
            if question.request not in state.requests:
                requested = events.Requested(
                    target=request.target,
                    comparison=request.comparison,
                    question=question,
                    source_test=source_test,
                    declaration=request.declaration,
                )
                tx.append(lease.study, requested)

    @route("requests/answer", "write")
    def record_answer(self, lease: Lease, answer: Answer, git: Revision) -> bool:
        """False if all of it was on the record already."""
        with self.storage.ledger.writing() as tx:
            state = leases.require(tx, lease)
            cards = custody.cards_of(state, entries_about(state, history.of_study(tx, state)))
            requested = custody.request_of(state, cards, answer)
            opening = _open(tx, state, requested, answer)
            state = tx.state(lease.study)
            waiting = [key for key in requested.question.models if key not in state.evaluations]
            for key in waiting:
                target_results.start(self.storage, tx, state, opening, key)
        for key in waiting:
            signed, rehearsal = answer.models[key].metrics, requested.source_test.get(key, {})
            due = [name for name in requested.question.metrics if name in rehearsal]
            outcome = Outcome(
                metrics=signed,
                files={},
                environment=_UNKNOWN_ENVIRONMENT,
                device="cpu",
                isolation="kernel",
                notes=[
                    f"`{name}` is missing: the custodian's answer has no finite number for it."
                    for name in due
                    if name not in signed
                ],
            )
            result = HeldResult(outcome=outcome, rehearsal=rehearsal, git=git)
            target_results.record(self.storage, lease, state, opening, key, result)
        return bool(waiting)


def _admit(tx: Reading, state: State, request: Request) -> list[Version]:
    versions = admit_for_custodian(state, request)
    for version in versions:
        gates.require_intact(version, stored(tx, state, version))
    return versions


def _open(tx: Writing, state: State, requested: events.Requested, answer: Answer) -> int:
    """The entry that holds the answer, which a crash may have left without its results."""
    kept = answer.replace(declaration=None)
    for seq, opening in state.openings.items():
        if opening.event.answer == kept:
            return seq
    taken = (opening for opening in state.openings.values() if state.is_current(opening))
    if any(key in answer.models for opening in taken for key in opening.event.versions):
        raise Refused(
            "Another answer for these models is on the record, and a result is never replaced.\n"
            "`oneread status` shows it."
        )
    past = history.of_target(tx, state, requested.target)
    opened = events.Opened(
        seal=past.sealed.seq,
        target=requested.target,
        number=max(len(past.openings) + 1, answer.opening),
        comparison=requested.comparison,
        versions=requested.question.model_dump()["models"],
        attempt=digests.of_bytes(answer.signature),
        declaration=requested.declaration,
        answer=kept,
        custodians_declaration=answer.declaration,
    )
    return tx.append(state.study, opened, once=answer.request).seq
