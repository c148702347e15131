"""What a reader must know to weigh a result. `status` and every report show all of it."""

import math
from collections.abc import Iterable

from oneread.platform.words import count, some
from oneread.protocol import events
from oneread.protocol.declaration import SEARCH
from oneread.protocol.entry import Entry
from oneread.protocol.openings import TargetHistory, is_unsealing
from oneread.protocol.outcome import Overlap
from oneread.protocol.state import State
from oneread.reporting.views import no_effect, results, tuning, vouching

NO_CHECKPOINT = (
    "`train` saved nothing in `trial.out`, so no checkpoint is locked: the lock covers the config "
    "and the code, and no trained weights."
)
_LOOKS = {
    "before": "Read before oneread",
    "lost": "Opened in another workspace",
    "units": "The target's units were looked at",
    "replaced": "An earlier ledger was replaced or cut short",
}


def of(state: State, past: TargetHistory) -> list[str]:
    return of_data(state) + of_selection(state) + of_target(state, past)


def of_data(state: State) -> list[str]:
    if state.declaration.simulated:
        return ["The data is simulated, and says nothing about a real machine."]
    return []


def of_selection(state: State) -> list[str]:
    found = []
    if explored := state.declaration.explored:
        found.append(
            f"The study declares that its candidates come from an exploration of "
            f"{count(explored, 'trial')}, which is not on this record."
        )
    found += tuning.caveats(state)
    found += [
        f"Amended after results were in: {amendment.reason} ({some(amendment.changes, 3)})."
        for amendment in state.amendments
    ]
    if state.lock and state.lock.override:
        failed = "; ".join(v.detail for v in state.lock.verdicts if not v.passed)
        found.append(f"Locked by override: {state.lock.override} (against: {failed}).")
    found += no_effect.sentences(idle := no_effect.of(state))
    if no_effect.SEED not in idle and (same := results.identical_seeds(state)):
        found.append(
            f"Every seed gave the same score for {some(same)}, so stability says nothing there."
        )
    if state.declaration.seeds.max == state.declaration.seeds.discovery:
        found.append("No round adds seeds, so the leader's stability was not tested.")
    found += _doubts(state.all_accepted())
    measured = [*state.all_trained(), *state.evaluations.values()]
    found += of_unlisted(name for result in measured for name in result.unlisted)
    found += of_outside_code(state.outside_names)
    if "gate_arms" in state.declaration.hooks and state.declaration.gate is None:
        found.append("The task's gate was switched off.")
    if state.lock and not state.lock.version.has_checkpoint:
        found.append(NO_CHECKPOINT)
    if state.rounds and not state.declaration.rule:
        found.append(
            "The study was declared with an earlier rule, whose verdict is too sure: it allows "
            "only for seeds, and separates two equal candidates in well over 5 % of studies."
        )
    return found


def _doubts(runs: list[events.Accepted]) -> list[str]:
    doubted: dict[str, list[events.Accepted]] = {}
    for run in runs:
        for doubt in run.doubts:
            doubted.setdefault(doubt, []).append(run)
    return [f"In {_runs(these)}: {doubt}" for doubt, these in doubted.items()]


def of_unlisted(names: Iterable[str]) -> list[str]:
    if not (unlisted := sorted(set(names))):
        return []
    return [
        f"The task read {some(unlisted)}, which neither `code:` nor `source:` lists, so no digest "
        "would show a change there."
    ]


def of_outside_code(names: Iterable[str]) -> list[str]:
    if not (outside := sorted(set(names))):
        return []
    return [
        f"The task loaded code that is outside the release: {some(outside, 10)}. The record has "
        "the digest of each such file, and not its text. To include a file, list it under `code:`."
    ]


def of_overlaps(state: State) -> list[str]:
    declaration = state.declaration
    return [
        f"{declaration.name_of(key)}: {text}" if declaration.more_targets else text
        for key in declaration.targets
        for text in _of_overlap_in(state, key)
    ]


def _of_overlap_in(state: State, target: str) -> list[str]:
    declaration = state.declaration
    return of_overlap(state.overlap(target), bool(declaration.validation), bool(declaration.pins))


def of_overlap(
    overlap: Overlap | None, with_validation: bool = False, with_inputs: bool = False
) -> list[str]:
    if overlap is None or not overlap.shared:
        return []
    sides = ["source"] + ["validation"] * with_validation + ["input"] * with_inputs
    side = " or ".join(sides)
    also = f"is also a {side} row" if overlap.shared == 1 else f"are also {side} rows"
    return [
        f"The target overlaps the {side}{' data' * (len(sides) > 1)}: {overlap.shared:,} of its "
        f"{count(overlap.rows, 'row')} {also}. Unless such rows recur by nature, a result on the "
        "target is not a held-out one."
    ]


def of_target(state: State, past: TargetHistory) -> list[str]:
    found = []
    for target, history in past.by_target.items():
        prefix = f"{state.declaration.name_of(target)}: " if past.further else ""
        found += [prefix + text for text in _of_target(state, target, history)]
    for key, result in state.evaluations.items():
        on = f" on {state.declaration.name_of(result.target)}" if past.further else ""
        found += [f"In the read of {state.version_read(key).cell}{on}: {n}" for n in result.notes]
    before = {name for run in state.all_trained() for name in run.outside}
    if late := sorted(set(state.outside_names) - before - state.declaration.outside.keys()):
        found.append(
            f"The lock does not cover outside code that no run before it had loaded: "
            f"{some(late, 10)}. Nothing shows whether it was edited between the lock and the read."
        )
    return found


def _of_target(state: State, target: str, past: TargetHistory) -> list[str]:
    found = []
    if state.named_at[target] > state.declared_at:
        earlier = [o for o in state.openings.values() if o.entry.seq < state.named_at[target]]
        since = "another target had been read" if earlier else "the lock"
        found.append(f"This target was added later, after {since}.")
    found += _of_overlap_in(state, target)
    if not past.seal.custodian and (early := state.trained_before(target)):
        found.append(
            f"{count(len(early), 'run')} could read the target's files, wherever a plain copy was "
            f"within reach, as the target was declared after they were trained: {_runs(early)}."
        )
    for entry in past.looks:
        found += _of_look(past, entry)
    for entry in past.openings:
        found += _of_opening(state, past, entry)
    own = {entry.seq for entry in [*past.openings, *past.looks]}
    if past.paper and any(entry.seq not in own for entry in past.paper.seen):
        found.append("Another target of the paper had been seen before this study was opened.")
    found = list(dict.fromkeys(found))  # one opening of a paper has an entry for each member
    found += _unanswered_requests(state, target)
    found += _equal_scores(state, target)
    read = state.results_on(target)
    if any(result.post_selection for result in read):
        found.append("The target result is post-selection: the target had been seen before.")
    if state.evaluations and not read:
        found.append("This target has no result yet.")
    return found


def _runs(runs: list[events.Accepted]) -> str:
    seeds: dict[str, list[int]] = {}
    for cell in (run.cell for run in runs):
        name = cell.candidate if cell.group == SEARCH else f"{cell.group}/{cell.candidate}"
        seeds.setdefault(name, []).append(cell.seed)
    return some((f"{name} (seed{'s' * (len(s) > 1)} {some(s)})" for name, s in seeds.items()), 10)


def _of_look(past: TargetHistory, entry: Entry) -> list[str]:
    assert isinstance(entry.event, events.Looked)
    if entry.event.how not in _LOOKS:
        return []
    who = "" if entry.user == past.sealed.user else f", as recorded by {entry.user}"
    return [f"{_LOOKS[entry.event.how]}{who}: {entry.event.text}."]


def _of_opening(state: State, past: TargetHistory, entry: Entry) -> list[str]:
    assert isinstance(entry.event, events.Opened)
    number, opening = entry.event.number, state.openings.get(entry.seq)
    declaration = opening.declaration if opening else entry.event.declaration
    found = []
    if declaration or not opening:
        text = f"Opening {number} of the target, on {entry.at[:10]}"
        if is_unsealing(entry):
            text += f", was `unseal`, which gave {entry.user} the plain files"
        elif not opening:
            text += ", was for " + ("a paper's members" if entry.event.joint else "another study")
        found.append(f"{text}, declared: {declaration}." if declaration else f"{text}.")
    if opening and entry.event.answer:
        found += vouching.caveats(entry.event.answer, entry.event.custodians_declaration)
    resumed = (e.event for e in past.resumptions if isinstance(e.event, events.Resumed))
    attempts = 1 + sum(event.opening == entry.seq for event in resumed)
    if opening and not opening.finished:
        found.append(f"Opening {number} is unfinished after {count(attempts, 'attempt')}.")
    elif attempts > 1:
        found.append(f"Opening {number} took {attempts} attempts.")
    if opening and _target_has_changed(state, entry):
        found.append(f"The study's target was changed after opening {number}, which still counts.")
    return found


def _unanswered_requests(state: State, target: str) -> list[str]:
    """A custodian may have answered them all the same, before or after the recorded answer."""
    answers = [opening.event.answer for opening in state.openings.values()]
    answered = {answer.request for answer in answers if answer}
    asked = [key for key, request in state.requests.items() if request.target == target]
    if answered.isdisjoint(asked) or not (others := set(asked) - answered):
        return []
    return [f"This record has no answer to {count(len(others), 'other request')} to the custodian."]


def _target_has_changed(state: State, since: Entry) -> bool:
    made = (e.event for e in state.entries if e.seq < since.seq)
    *_, then = (event for event in made if isinstance(event, events.Declared))
    assert isinstance(since.event, events.Opened)
    opened = then.declaration.targets[since.event.target].files.listing
    return all(held.files.listing != opened for held in state.declaration.targets.values())


def _equal_scores(state: State, target: str) -> list[str]:
    """The mark that is left when `train` has scored the target, by whatever way."""
    if state.lock is None or not (read := state.results_on(target)):
        return []
    validation = state.results[state.lock.version.cell.key].metrics
    return [
        f"The locked model's validation score `{name}` equals its `{other}` on the target "
        f"({value:.6g}). Check that training did not score the target, or a copy of it."
        for name in state.declaration.score.weights
        for other, value in read[0].metrics.items()
        if math.isclose(validation.get(name, math.nan), value, rel_tol=1e-6)
    ]
