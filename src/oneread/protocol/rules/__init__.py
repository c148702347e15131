"""The selection rules, by the names under which declarations store them."""

from collections.abc import Callable

from oneread.platform.settings import Score, Seeds
from oneread.protocol.declaration import Declaration
from oneread.protocol.rules.corrected_fixed import CorrectedFixed
from oneread.protocol.rules.corrected_race import CorrectedRace
from oneread.protocol.rules.fixed import Fixed
from oneread.protocol.rules.race import Race
from oneread.protocol.rules.rule import Rule

RULES: dict[str, Callable[[list[str], Score, Seeds, int], Rule]] = {
    "fixed": Fixed,
    "race": Race,
    "fixed-2": CorrectedFixed,
    "race-2": CorrectedRace,
}
CURRENT = {"fixed": "fixed-2", "race": "race-2"}
"""The rule that a new declaration gets, by the study file's `selection`."""


def to_declare(selection: str, old: Declaration | None) -> str:
    """A study keeps its rule for as long as it keeps its `selection`."""
    return old.rule if old and old.selection == selection else CURRENT[selection]


def rule_of(declaration: Declaration) -> Rule:
    make = RULES[declaration.rule or declaration.selection]
    return make(list(declaration.by_name), declaration.score, declaration.seeds, declaration.top)
