"""Whose word the count of a target's openings rests on."""

from oneread.platform.words import count, some
from oneread.protocol import custody
from oneread.protocol.exchange import Answer, Card
from oneread.protocol.state import State
from oneread.reporting.table import show

OWN_WORD = (
    "That count rests on the word of whoever owns the workspace, who could have started again in "
    "another."
)


def sentence(card: Card | None, answers: list[Answer]) -> str:
    """It follows the sentence that gives the count."""
    if card is None:
        return OWN_WORD
    if not answers:
        return f"That is in this workspace. The target is with {card.title}, who keeps the count."
    return (
        f"That count rests on the word of {card.title}, who signed the result as opening "
        f"{answers[-1].opening}."
    )


def for_verify(state: State, cards: dict[str, Card]) -> list[str]:
    """A sentence for each target that has a result, with the figures that a custodian signed."""
    found = []
    for target in state.declaration.targets:
        if not (results := state.results_on(target)):
            continue
        which = f"the target {state.declaration.name_of(target)}".strip()
        number = state.openings[results[0].opening].event.number
        text = f"The result is from opening {number} of {which}. "
        text += sentence(cards.get(target), answers := custody.answers_on(state, target)[:1])
        if answers:
            figures = some(f"{name} {show(value)}" for name, value in results[0].metrics.items())
            text += f" Signed for {state.version_read(results[0].version).cell}: {figures}."
            text += "" if answers[0].is_first_read else " It is post-selection."
        found.append(text)
    return found


def caveats(answer: Answer, declaration: str | None) -> list[str]:
    found = []
    if answer.opening > 1 or declaration:
        declared = f", declared: {declaration}" if declaration else ""
        found.append(f"By its custodian's count this is opening {answer.opening}{declared}.")
    if answer.prior_reads:
        reads = count(answer.prior_reads, "other read")
        found.append(f"Its custodian counts {reads} of the target before the answer.")
    if answer.attempts > 1:
        found.append(f"At the custodian's, the opening took {answer.attempts} attempts.")
    return found
