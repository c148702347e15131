"""The cells that stand failed, and the way on from them."""

from collections.abc import Mapping

from oneread.protocol.outcome import Failure
from oneread.protocol.state import State


def standing(state: State, by_run: Mapping[str, Failure]) -> list[Failure]:
    """Those of the study as it is declared now, in the order of its candidates."""
    order = {arm[:2]: (place, arm[2]) for place, arm in enumerate(state.arms)}
    found = []
    for run_id, failure in by_run.items():
        place, inputs = order.get((failure.group, failure.candidate), (0, ""))
        if run_id == state.run_id(failure.group, failure.candidate, failure.seed, inputs):
            found.append((place, failure.seed, failure))
    return [failure for *_, failure in sorted(found, key=lambda item: item[:2])]


def cause(error: str) -> str:
    """A recorded failure starts with its cause. One from an older release may start with a
    heading, and then the cause is its last line."""
    first, *rest = error.splitlines() or [""]
    return (rest[-1].removeprefix("  | ") if rest and first.endswith(":") else first)[:300]
