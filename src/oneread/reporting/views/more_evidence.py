"""The edits to a study that could decide between its leader and the rivals, and their costs."""

from collections import Counter
from dataclasses import dataclass

from oneread.platform.settings import MAX_CELLS, Seeds
from oneread.platform.words import count
from oneread.protocol.certainty import Certainty
from oneread.protocol.rules.race import RIVALS
from oneread.protocol.state import State
from oneread.protocol.verdict_words import CorrectedCertainty

_FOR_A_SPREAD = 5
"""How many seeds to suggest to a study that has next to none."""
_MOST_SEEDS = 100
"""A greater need comes from a lead that is itself mostly noise, so twice the seeds are offered."""


@dataclass(frozen=True)
class Edit:
    text: str
    purpose: str
    runs: str | None = None
    """The training that follows from it."""


def higher_cap(state: State) -> Edit:
    """For a search that has ended with a leader which its rule does not accept."""
    last, seeds = state.rounds[-1], state.declaration.seeds
    if last.seeds < seeds.max:
        return Edit("Mend what makes the runs invalid", "put the change on the record")
    raised = seeds.replace(max=seeds.max + 2 * seeds.step)
    runs = f"up to {count(_runs_to(state, raised.max, state.declaration.top), 'more run')}"
    return Edit(f"Set `{_as_yaml(raised)}`", "allow more seeds", runs)


def to_decide(state: State, sure: Certainty) -> list[Edit]:
    """For a leader that is not separated. Empty if nothing would help, or could be declared."""
    if state.pruned:  # another ranking is refused, as it could need a deleted checkpoint
        return []
    seeds, examples = _more_seeds(state, sure), _more_examples(state, sure)
    if len(sure.needs) < 2:
        return [edit for edit in (seeds, examples) if edit]
    if _seeds_that_decide(state, sure) is None:
        return [seeds] if seeds else []
    if not (seeds and examples):
        return []
    text = f"{examples.text} and {seeds.text[0].lower()}{seeds.text[1:]}"
    return [Edit(text, "decide it", f"{examples.runs}, and {seeds.runs}")]


def _seeds_that_decide(state: State, sure: Certainty) -> int | None:
    needed = sure.needs.get("seeds")
    return needed if needed and needed <= max(_MOST_SEEDS, 2 * state.rounds[-1].seeds) else None


def _more_seeds(state: State, sure: Certainty) -> Edit | None:
    limit = sure.limit if isinstance(sure, CorrectedCertainty) else None
    may_help = not sure.needs and limit != "examples" and (sure.varies or sure.seeds == 1)
    if not ("seeds" in sure.needs or may_help) or _are_twins(state):
        return None
    declaration, last = state.declaration, state.rounds[-1]
    old, enough = declaration.seeds, _seeds_that_decide(state, sure)
    wanted = max(enough or max(2 * last.seeds, _FOR_A_SPREAD), last.seeds + 1)
    # Room above `confirm`, so that a new leader can still be confirmed.
    new = old.replace(confirm=wanted, max=max(old.max, wanted + 2 * old.step))
    size, is_race = len(declaration.candidates), declaration.selection == "race"
    top = declaration.top
    if not is_race:  # only finalists get more seeds, so every rival must be one
        first = enumerate(state.rounds[0].standings, 1)
        top = max([top, *(rank for rank, standing in first if standing.candidate in sure.rivals)])
    if (new.race_cells(size) if is_race else new.cells(size, top))[1] > MAX_CELLS:
        return None
    runs = f"about {count(_runs_to(state, wanted, top), 'more run')}"
    purpose = "decide it with more seeds" if enough else "try more seeds"
    wider = f" and `top: {top}`" if top > declaration.top else ""
    return Edit(f"Set `{_as_yaml(new)}`{wider}", purpose, runs)


def _more_examples(state: State, sure: Certainty) -> Edit | None:
    again = f"all {count(len(state.accepted()), 'run')} again"
    if "examples" in sure.needs:
        text = f"Enlarge the validation data to about {count(sure.needs['examples'], 'example')}"
        return Edit(text, "decide it with more examples", again)
    if not isinstance(sure, CorrectedCertainty):
        return None
    if not sure.examples and (sure.limit == "examples" or not sure.covers):
        return Edit("Have the task give scores by example", "test the order on those", again)
    if sure.limit == "examples" and not sure.needs and not _are_twins(state):
        return Edit("Enlarge the validation data", "try more examples", again)
    return None


def _are_twins(state: State) -> bool:
    """Whether the first two score alike on each of several seeds."""
    first, *others = state.rounds[-1].standings
    return bool(others) and first.valid_seeds > 1 and first.by_seed == others[0].by_seed


def _runs_to(state: State, seeds: int, top: int) -> int:
    """How many the contenders lack until each has this many seeds."""
    is_race = state.declaration.selection == "race"
    contenders = (
        state.rounds[-1].standings[: 1 + RIVALS] if is_race else state.rounds[0].standings[:top]
    )
    has = Counter(name for name, _ in state.rows())
    return sum(max(0, seeds - has[standing.candidate]) for standing in contenders)


def _as_yaml(seeds: Seeds) -> str:
    values = seeds.model_dump()
    if seeds.step == Seeds().step:
        del values["step"]
    return "seeds: {" + ", ".join(f"{key}: {value}" for key, value in values.items()) + "}"
