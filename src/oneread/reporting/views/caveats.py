"""What a reader must know to weigh a result. `status` and every report show all of it."""

from oneread.platform.words import count, some
from oneread.protocol import events
from oneread.protocol.entry import Entry
from oneread.protocol.openings import TargetHistory
from oneread.protocol.state import State
from oneread.reporting.views import results

_LOOKS = {
    "before": "Read before oneread",
    "lost": "Opened in another workspace",
    "units": "The target's units were looked at",
    "replaced": "An earlier ledger was replaced or cut short",
}


def of(state: State, past: TargetHistory) -> list[str]:
    found = []
    if state.declaration.simulated:
        found.append("The data is simulated, and says nothing about a real machine.")
    found += [
        f"Amended after results were in: {amendment.reason} ({some(amendment.changes, 3)})."
        for amendment in state.amendments
    ]
    if state.lock and state.lock.override:
        failed = "; ".join(v.detail for v in state.lock.verdicts if not v.passed)
        found.append(f"Locked by override: {state.lock.override} (against: {failed}).")
    if same := results.identical_seeds(state):
        found.append(
            f"Every seed gave the same score for {some(same)}, so stability says nothing there."
        )
    if state.declaration.seeds.max == state.declaration.seeds.discovery:
        found.append("No round adds seeds, so the leader's stability was not tested.")
    measured = [*state.all_accepted(), *state.evaluations.values()]
    if unlisted := sorted({name for result in measured for name in result.unlisted}):
        found.append(
            f"The task read {some(unlisted)}, which neither `code:` nor `source:` lists, so no "
            "digest would show a change there."
        )
    if "gate_arms" in state.declaration.hooks and state.declaration.gate is None:
        found.append("The task's gate was switched off.")
    found += [f"{_LOOKS[look.how]}: {look.text}." for look in past.looked(*_LOOKS)]
    for entry in past.openings:
        found += _of_opening(state, entry)
    if state.result and state.result.post_selection:
        found.append("The target result is post-selection: the target had been seen before.")
    return found


def _of_opening(state: State, entry: Entry) -> list[str]:
    assert isinstance(entry.event, events.Opened)
    number, opening = entry.event.number, state.openings.get(entry.seq)
    declaration = opening.declaration if opening else entry.event.declaration
    found = []
    if declaration or not opening:
        text = f"Opening {number} of the target, on {entry.at[:10]}"
        if not opening:
            text += ", was for another study"
        found.append(f"{text}, declared: {declaration}." if declaration else f"{text}.")
    if opening and (len(opening.attempts) > 1 or not opening.finished):
        verb = "took" if opening.finished else "is unfinished after"
        found.append(f"Opening {number} {verb} {count(len(opening.attempts), 'attempt')}.")
    return found
