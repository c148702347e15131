"""What counts as an edit to a declared study, and when one is allowed."""

import json
from collections.abc import Iterator
from typing import Any

from oneread.errors import InputError, Refused
from oneread.platform import digests
from oneread.platform.words import some
from oneread.protocol.declaration import Declaration
from oneread.protocol.state import State

OUTSIDE_REMEDY = (
    "Restore it, or put the change on the record with `oneread amend --reason TEXT`, which trains "
    "every cell again. If the change leaves the accepted results as they would have been, add "
    "`--keep-results`."
)


def changes(old: Declaration, new: Declaration) -> list[str]:
    """What tells two declarations apart, in the study file's words."""
    found = [
        f"{key}: {_show(before)} → {_show(after)}"
        for key, before, after in _differing(_settings(old), _settings(new))
    ]
    if (
        not new.tuning
        and old.by_name.keys() == new.by_name.keys()
        and list(old.by_name) != list(new.by_name)
    ):
        found.append("candidates: their order, which settles ties, changed")
    if code := digests.differences(old.code, new.code):
        found.append(f"code: {some(code)}")
    if outside := [name for name, d in new.outside.items() if old.outside.get(name) != d]:
        found.append(f"outside code: {some(f'{name} changed' for name in outside)}")
    if pins := digests.differences(old.pins, new.pins):
        found.append(f"inputs: {some(pins)}")
    sides = [("source", old.source, new.source), ("target", old.target, new.target)]
    if old.validation and new.validation:
        sides.append(("validation", old.validation.files, new.validation.files))
    elif old.validation or new.validation:
        found.append(f"validation: {'added' if new.validation else 'dropped'}")
    for name, held in old.more_targets.items():
        if name in new.more_targets:
            sides.append((f"target.{name}", held.files, new.more_targets[name].files))
        else:
            found.append(f"target.{name}: dropped")
    for side, was, now in sides:
        if was.listing != now.listing:
            found.append(f"{side}: the files changed ({was.count} then, {now.count} now)")
    if old.paper != new.paper:
        found.append(f"paper: {old.paper or 'none'} → {new.paper or 'none'}")
    if old.target_name != new.target_name:
        found.append(f"target: the first is now named {new.target_name or 'nothing'}")
    return found + [f"target.{n}: added" for n in new.more_targets if n not in old.more_targets]


def extension(state: State, new: Declaration) -> Declaration | None:
    """The locked study's declaration with the further targets of `new`, if nothing else changes
    and each that has a result stays. A first target that had no name may take one."""
    old, further = state.declaration, dict(new.more_targets)
    read = {result.target for result in state.evaluations.values()}
    for name, held in old.more_targets.items():
        if name in read or (name in further and further[name].files.listing == held.files.listing):
            further[name] = held
    extended = old.replace(target_name=old.target_name or new.target_name, more_targets=further)
    return extended if state.lock and not changes(extended, new) else None


def require_reason(reason: str) -> None:
    if not reason.strip():
        raise InputError("An amendment needs a reason, which every report will show.")


def refuse_edit(state: State, new: Declaration, reason: str | None, editor: set[str]) -> None:
    """`editor` has each name under which the ledger may know whoever made the edit."""
    changed = changes(state.declaration, new)
    listed = "\n".join(f"  {change}" for change in changed[:10])
    if len(changed) > 10:
        listed += f"\n  and {len(changed) - 10} more"
    if (author := state.entries[0].user) not in editor:
        listed += f"\n{author} declared it. If yours is another study, give it another `name:`."
    if state.evaluations and not extension(state, new):
        raise Refused(
            f"The target has a result, so `{state.study}` can no longer change:\n{listed}\n"
            "Undo the edit, or start a study under another name; its result will be post-selection."
        )
    if (reason or "").strip():
        return
    remedy = "Undo the edit, or put it on the record with `oneread amend --reason TEXT`."
    if (new.code, new.outside) != (state.declaration.code, state.declaration.outside):
        remedy += (
            "\nAfter a change to the code, that trains every cell again. If the change leaves the "
            "accepted results as they would have been, add `--keep-results`."
        )
    raise Refused(
        f"The study has results, and has been edited since it was declared:\n{listed}\n{remedy}"
    )


def trained_with(
    old: Declaration | None, code: digests.Listing, outside: digests.Listing, keep_results: bool
) -> str:
    """What the cells of a new declaration are keyed by."""
    if old and (keep_results or (code, outside) == (old.code, old.outside)):
        return old.trained_with
    return digests.of_json([code, outside] if outside else code)


def refuse_other_outside(state: State, what: str, loaded: digests.Listing) -> None:
    """Results that loaded different versions of a file are not of one experiment."""
    recorded = state.outside
    if other := [name for name, digest in loaded.items() if recorded.get(name, digest) != digest]:
        raise Refused(
            f"{what} loaded another version of outside code than the study's results did: "
            f"{some(other)}.\n{OUTSIDE_REMEDY}"
        )


def refuse_reranking(state: State, new: Declaration) -> None:
    """Another ranking could make a finalist of a run whose checkpoint has been deleted."""

    def rule(d: Declaration) -> object:
        listed = d.tuning or [(c.name, d.inputs(c)) for c in d.candidates]
        return d.selection, d.score, d.seeds, d.top, listed

    possible = [trial.candidate for trial in state.all_trials.values()] if new.tuning else []
    arms = {(c.name, new.inputs(c)) for c in [*new.candidates, *possible]}
    pruned = (r.cell for r in state.results.values() if r.run_id in state.pruned)
    if rule(new) != rule(state.declaration) and any(
        (c.candidate, c.inputs) in arms for c in pruned
    ):
        raise Refused(
            "`retain: finalists` has deleted checkpoints that a new ranking could need.\n"
            "Undo the edit, drop the candidates that missed the final, or use another `name:`."
        )


def _settings(declaration: Declaration) -> dict[str, Any]:
    plain = declaration.model_dump(include={"data", "base", "score", "seeds", "top"})
    # These are left out of the stored form while they have their defaults.
    plain["seeds"]["first"], plain["selection"] = declaration.seeds.first, declaration.selection
    plain |= declaration.model_dump(include={"explored"})
    candidates = {candidate.name: candidate.settings for candidate in declaration.candidates}
    if declaration.tuning:  # its candidates follow from the trials
        plain["tune"], candidates = declaration.tuning.model_dump(), {}
        plain["space"] = plain["tune"].pop("space")
    gate = declaration.gate.seeds if declaration.gate else 0
    plain["final"] = declaration.final
    return plain | {"task": declaration.entry, "candidates": candidates, "gate_seeds": gate}


def _differing(old: Any, new: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            inner = f"{path}.{key}" if path else key
            yield from _differing(old.get(key, ...), new.get(key, ...), inner)
    elif old != new and repr(old) != repr(new):  # repr, because NaN is unequal to itself
        yield path, old, new


def _show(value: Any) -> str:
    return "absent" if value is ... else f"{json.dumps(value, ensure_ascii=False):.80}"
