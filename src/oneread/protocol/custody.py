"""The rules of a read by a custodian: what may leave, and which answer fits which study."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping

from oneread.errors import InputError, Refused, VerificationError
from oneread.platform import digests
from oneread.protocol import events
from oneread.protocol.entry import Entry, chained
from oneread.protocol.exchange import Answer, Card, Question, RequestManifest
from oneread.protocol.state import State

_FETCH_AGAIN = (
    "Ask the custodian to run `oneread answer` on the request again, which opens nothing."
)


def permitted(question: Question, reported: Mapping[str, object]) -> dict[str, float]:
    """Only finite numbers under the declared names, and in the declared order."""
    values = {name: reported.get(name) for name in question.metrics}
    return {k: v for k, v in values.items() if isinstance(v, float) and math.isfinite(v)}


def locked_models(manifest: RequestManifest) -> list[str]:
    """Those of the request that the lock names. Raises unless its entry is whole, and names the
    study and the code of the request."""
    lock = manifest.lock
    try:
        content = json.loads(lock.text)
        locked = events.Locked.model_validate(content["body"])
        fits = (content["kind"], content["study"]) == (events.Locked.kind, manifest.study)
    except (ValueError, KeyError, TypeError, RecursionError):
        fits = False
    if not fits or chained(lock.previous, digests.of_bytes(lock.text)) != lock.hash:
        raise InputError("The request's ledger entry is not an intact lock of its study.")
    due = {version.key: version.digests for version in locked.versions}
    for key, parts in manifest.models.items():
        # The other models are the arms of comparisons, which share the locked model's code.
        expected = due.get(key.partition(events.ON)[0]) or {"code": locked.version.digests["code"]}
        if not expected.items() <= parts.items():
            raise InputError(f"The request's model {key} is not the one that was locked.")
    return [key for key in manifest.models if key.partition(events.ON)[0] in due]


def is_signed(answer: Answer) -> bool:
    """By the key on the answer's own card."""
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    try:
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(answer.card.key))
        key.verify(bytes.fromhex(answer.signature), answer.signed_text)
    except (InvalidSignature, ValueError):
        return False
    return True


def request_of(state: State, cards: Mapping[str, Card], answer: Answer) -> events.Requested:
    """The study's request that this answers. `cards` are the study's, by target."""
    text = answer.declaration
    if not is_signed(answer) or answer.declaration_sha256 != (text and digests.of_bytes(text)):
        raise VerificationError(
            f"The answer was edited: its signature does not hold.\n{_FETCH_AGAIN}"
        )
    if answer.card.key not in [card.key for card in cards.values()]:
        known = " or ".join(card.title for card in cards.values()) or "no custodian"
        raise Refused(
            f"The answer is from {answer.card.title}, and this study's target is with {known}.\n"
            "Use the answer from the custodian whose card the study names."
        )
    requested = state.requests.get(answer.request)
    if requested is None or cards.get(requested.target) != answer.card:
        what = "request" if answer.card in cards.values() else "target"
        raise Refused(
            f"The answer is for another {what}: `{state.study}` has not made the request "
            f"{answer.request[:12]} in this workspace.\nWrite one with `oneread evaluate --request "
            "FILE`, and send that to the custodian."
        )
    question = requested.question
    if not (state.lock and state.lock_hash == question.lock == answer.lock):
        raise Refused(
            "The answer is for a lock that has been withdrawn since.\nWrite a new request with "
            "`oneread evaluate --request FILE`. Its answer will be a further opening."
        )
    if {key: model.digests for key, model in answer.models.items()} != question.models or any(
        model.metrics != permitted(question, model.metrics) for model in answer.models.values()
    ):
        raise Refused(f"The answer has other models or metrics than the request.\n{_FETCH_AGAIN}")
    return requested


def cards_of(state: State, entries: Iterable[Entry]) -> dict[str, Card]:
    """By target, for those that a custodian keeps. `entries` include their seals."""
    seals = {e.seq: e.event for e in entries if isinstance(e.event, events.Sealed)}
    cards = {key: seals[held.seal].custodian for key, held in state.declaration.targets.items()}
    return {key: card for key, card in cards.items() if card}


def answers_on(state: State, target: str) -> list[Answer]:
    """Those behind the study's results on one target."""
    openings = {r.opening for r in state.evaluations.values() if r.target == target}
    return [answer for seq in sorted(openings) if (answer := state.openings[seq].event.answer)]


def departures(state: State, cards: Mapping[str, Card]) -> Iterator[str]:
    """For `verify`: every result on a custodian's target must be just as the custodian signed."""
    for key, result in state.evaluations.items():
        opened = state.openings[result.opening].event
        answer, card = opened.answer, cards.get(result.target)
        if answer is None and card is None:
            continue
        if answer is None or answer.card != card:
            yield f"the result of {key} has no answer from the target's custodian"
            continue
        signed = answer.models.get(key)
        if not is_signed(answer):
            yield f"the custodian's signature does not hold for the result of {key}"
        elif answer.card.target != state.declaration.targets[result.target].files.digest:
            yield f"the custodian read another target than the declared one for {key}"
        elif signed is None or signed.digests != state.version_read(key).digests:
            yield f"the custodian read another model than {key}"
        elif answer.lock != state.lock_hash:
            yield f"the custodian was shown another lock for {key}"
        elif signed.metrics != result.metrics:
            yield f"the metrics of {key} are not those that the custodian signed"
        elif opened.number < answer.opening or not (answer.is_first_read or result.post_selection):
            yield f"the result of {key} claims fewer reads than the custodian counted"
