"""The cells that stand failed, and the way on from them."""

import re
from collections.abc import Mapping

from oneread.protocol.outcome import Failure
from oneread.protocol.state import State

_EXCEPTION = re.compile(r"(  \| )?[\w.]*(Error|Exception|Exit|Interrupt)\b.*")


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
    """The one line of an error that says most: its last exception, or else its start."""
    lines = error.splitlines() or [""]
    if exceptions := [line for line in lines if _EXCEPTION.fullmatch(line)]:
        return exceptions[-1].removeprefix("  | ")[:300]
    output = [line.removeprefix("  | ") for line in lines if line.startswith("  | ")]
    return " ".join([lines[0], *output[-1:]])[:300]
