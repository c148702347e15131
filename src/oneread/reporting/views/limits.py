"""What a study's result does not show."""

import re
from collections.abc import Iterator

from oneread.platform.words import count, listing, some
from oneread.protocol.events import ReadFile
from oneread.protocol.openings import TargetHistory
from oneread.protocol.state import State
from oneread.reporting.views import comparisons, planning, results


def of(state: State, past: TargetHistory, read: ReadFile) -> Iterator[str]:
    if state.declaration.simulated:
        yield "Anything about a real machine: source and target are both simulated."
    if state.result is None:
        yield "How the model does on the target, which has no recorded result."
    else:
        if state.lock and not state.lock.other_seeds:
            yield "The spread of the target figure over seeds: it is one checkpoint, read once."
        units = len(comparisons.units(state.result, read)) or past.seal.sessions
        if units and units < 30:
            yield (
                f"Small differences on the target: with {count(units, 'unit')}, a paired sign-flip "
                f"test cannot go below p = {0.5**units:.2g}, and bootstrap intervals run narrow."
            )
        if state.result.post_selection:
            yield "A blind result: the target had been seen before this read."
    targets = count(more + 1, "target") if (more := len(past.further)) else "one target"
    yield f"That the result carries over to other data: there is one source and {targets}."
    if state.refit and state.declaration.validation:
        yield "A fair validation score of the locked model: the refit may have trained on it."
    elif state.refit:
        yield "A validation score of the locked model: it was trained again after the selection."
    if sure := state.certainty():
        if not sure.separated:
            rivals = f" from {listing(sure.rivals)}" if sure.rivals else ""
            yield f"That {sure.leader} is truly the best: it was not separated{rivals}."
        if "examples" not in sure.covers:
            yield "That the order holds on other validation data: only the seeds were varied."
        if len(state.rounds) == 1 or sure.leader in results.identical_seeds(state):
            yield "That the leader is stable: seeds were not added, or made no difference."
        yield "Unbiased validation figures for the winner, which was chosen on them."
    if not any(comparisons.on_target(state, c) for c in state.comparisons.values()):
        yield "That the model beats any trained baseline on the target: none was read there."
    arms = [arm for comparison in state.comparisons.values() for arm in comparison.arms]
    if in_house := [arm.name for arm in arms if "in-house" in str(arm.identity)]:
        yield f"How the published methods do: {some(in_house, 10)} are in-house approximations."
    if planning.topic(state) in state.published:
        yield "That the planners control a real machine: the episodes are simulated."
    on_hub = {name: pin for name, pin in state.declaration.pins.items() if "://" in pin}
    if pinned := [name for name, pin in on_hub.items() if re.fullmatch(r".*/[0-9a-f]{40}", pin)]:
        yield f"That the task loaded {some(pinned)} at the pinned commit. No file of it was hashed."
    if movable := [name for name in on_hub if name not in pinned]:
        yield (
            f"Which version of {some(movable)} the task loaded. Its revision is no full commit "
            "hash, so it may be a tag that has moved, and no file of it was hashed."
        )
    yield "State of the art. A search among declared candidates cannot establish that."
    if past.answers:
        yield (
            "That the metrics are true, or that the target was not opened again after the answer. "
            "They are what the author's code gave at the custodian's, who has today's count."
        )
    else:
        yield (
            "That the metrics are true, or that nobody saw the target outside this workspace. They "
            "are what the task reported; the record makes them reproducible."
        )
