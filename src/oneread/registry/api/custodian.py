"""The registry of a custodian: make a card, open the target for a request, and sign the answer."""

from oneread.errors import Refused, VerificationError
from oneread.platform import digests
from oneread.platform.values import Value
from oneread.platform.words import some
from oneread.protocol import custody, events
from oneread.protocol.entry import Entry
from oneread.protocol.exchange import Answer, Card, ModelResult, Question
from oneread.protocol.openings import (
    READS,
    TargetHistory,
    require_declaration,
    require_in_vault,
    require_opener,
    require_text,
)
from oneread.registry.api.route import Routes, route
from oneread.registry.ledger.transaction import Reading, actor
from oneread.registry.target import history
from oneread.registry.target.vault import Sink, Vault


class RequestStanding(Value):
    """What answering a request would do."""

    seal: int
    opening: int
    """Its number, whether it is still to come or not."""
    is_open: bool
    needs_declaration: bool
    answer: Answer | None


class Custodian(Routes):
    @route("custodian/card", "write")
    def card(self, seal: int) -> Card:
        from oneread.registry.target import signing_key

        with self.storage.ledger.reading() as tx:
            require_in_vault(sealed := history.seal(tx, seal))
            require_opener(history.of(tx, seal), actor())
        vault = Vault(self.storage.folder).folder
        signing_key.create_if_missing(vault)
        key = signing_key.public(vault)
        assert key
        return Card(name=sealed.name or "", target=sealed.target.digest, key=key)

    @route("custodian/standing", "write")
    def standing(self, card: Card, question: Question) -> RequestStanding:
        with self.storage.ledger.reading() as tx:
            past = self._history(tx, card)
            entry, opened = _opening(past, question) or (None, None)
            return RequestStanding(
                seal=past.sealed.seq,
                opening=opened.number if opened else past.count + 1,
                is_open=opened is not None,
                needs_declaration=bool(past.openings) and not opened,
                answer=_answer(tx, entry.seq, opened) if entry and opened else None,
            )

    @route("custodian/open", "write")
    def open(
        self, card: Card, question: Question, declaration: str | None, token: str, sink: Sink
    ) -> None:
        """Record the opening, or another attempt at it, and then stream the target. A call that is
        sent again has the same `token`."""
        require_text(declaration)
        vault, attempt = Vault(self.storage.folder), digests.of_bytes(token)
        with self.storage.ledger.reading() as rx:
            seal, breaks = self._history(rx, card).seal, rx.breaks()
        if problem := vault.problem(seal.cipher, seal.recipient) or some(breaks):
            raise VerificationError(f"Nothing was opened: {problem}.\nRestore it from a backup.")
        with self.storage.ledger.writing() as tx:
            past = self._history(tx, card)
            if found := _opening(past, question):
                entry, opened = found
                if _answer(tx, entry.seq, opened):
                    raise Refused("This request has just been answered. Run the command again.")
                if attempt not in [opened.attempt, *_further_attempts(tx, entry.seq)]:
                    tx.append("", events.Resumed(opening=entry.seq, attempt=attempt))
            else:
                require_declaration(past.openings, declaration)
                opened = events.Opened(
                    seal=past.sealed.seq,
                    number=past.count + 1,
                    comparison=None,
                    versions=question.model_dump()["models"],
                    attempt=attempt,
                    declaration=declaration,
                    question=question,
                )
                tx.append("", opened, once=question.request)
        vault.get(seal.cipher, sink)

    @route("custodian/sign", "write")
    def sign(self, card: Card, question: Question, metrics: dict[str, dict[str, float]]) -> Answer:
        """`metrics` are by model. An opening is answered once: asked again, this gives the same."""
        from oneread.registry.target import signing_key

        with self.storage.ledger.writing() as tx:
            past = self._history(tx, card)
            if (found := _opening(past, question)) is None:
                raise Refused("No opening is on record for this request. Run `oneread answer`.")
            entry, opened = found
            if earlier := _answer(tx, entry.seq, opened):
                return earlier
            # An opening that is resumed after others has had their results to learn from.
            later = [other for other in past.openings if other.seq > entry.seq]
            text = opened.declaration
            unsigned = Answer(
                card=card,
                request=question.request,
                lock=question.lock,
                opening=opened.number,
                attempts=1 + len(_further_attempts(tx, entry.seq)),
                prior_reads=len(past.looked(*READS)) + len(later),
                declaration_sha256=digests.of_bytes(text) if text else None,
                models={
                    key: ModelResult(
                        digests=parts, metrics=custody.permitted(question, metrics.get(key, {}))
                    )
                    for key, parts in question.models.items()
                },
            )
            signature = signing_key.sign(Vault(tx.folder).folder, unsigned.signed_text)
            answer = unsigned.replace(signature=signature)
            tx.append("", events.Answered(opening=entry.seq, answer=answer), once=question.request)
            return answer.replace(declaration=text)

    def _history(self, tx: Reading, card: Card) -> TargetHistory:
        """Of the target on one of this workspace's own cards, for someone who may open it."""
        from oneread.registry.target import signing_key

        if card.key != signing_key.public(Vault(tx.folder).folder):
            raise Refused(
                f"The request is for {card.title}, and this workspace does not have that key.\n"
                "Name the workspace that made the card with `--workspace`."
            )
        seals = [
            seq
            for seq, (_, sealed) in history.seals(tx).items()
            if (sealed.name, sealed.target.digest) == (card.name, card.target)
        ]
        if not seals:
            raise Refused(
                f"This workspace has no target `{card.name}` with the digest {card.target[:12]}.\n"
                "Send the author the card again: theirs is not one that was made here."
            )
        past = history.of(tx, seals[-1])
        require_opener(past, actor())
        return past


def _opening(past: TargetHistory, question: Question) -> tuple[Entry, events.Opened] | None:
    for entry in past.openings:
        if isinstance(entry.event, events.Opened) and entry.event.question == question:
            return entry, entry.event
    return None


def _further_attempts(tx: Reading, opening: int) -> list[str]:
    found = (entry.event for entry in tx.entries(events.Resumed.kind))
    return [e.attempt for e in found if isinstance(e, events.Resumed) and e.opening == opening]


def _answer(tx: Reading, opening: int, opened: events.Opened) -> Answer | None:
    for entry in tx.entries(events.Answered.kind):
        if isinstance(entry.event, events.Answered) and entry.event.opening == opening:
            return entry.event.answer.replace(declaration=opened.declaration)
    return None
