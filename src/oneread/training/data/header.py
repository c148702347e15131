"""Finding the wanted columns in a row of names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..settings import nearest
from .names import fold, without_unit
from .origin import Origin, Tally

MAX_COLUMNS = 10_000


@dataclass(frozen=True)
class Wanted:
    required: Sequence[str] = ()
    optional: Sequence[str] = ()
    rename: Mapping[str, str] = field(default_factory=dict)
    """From a file's names to the study's."""
    others: bool = False
    """Whether to read the remaining columns too, under their own names."""

    def score(self, cells: Sequence[str]) -> float:
        """How much a row looks like the header: 1 if it has every required name, and otherwise
        less. With no names to look for, the more words the better."""
        if not (self.required or self.optional):
            return 1 - 1 / (1 + len({cell for cell in cells if cell.strip()[:1].isalpha()}))
        found = self._matches(cells[:MAX_COLUMNS])
        names = self.required or self.optional
        return sum(name in found for name in names) / len(names)

    def locate(self, header: Sequence[str], origin: Origin, line: int | None) -> dict[str, int]:
        """The position of each wanted column that the header has."""
        if len(header) > MAX_COLUMNS:
            raise origin.error(
                f"{len(header):,} columns are over the limit of {MAX_COLUMNS:,}. "
                "Export one column per channel and one row per time step."
            )
        matches = self._matches(header)
        if lacking := [name for name in self.required if name not in matches]:
            raise self._lacks(lacking, header, origin, line if matches else None)
        if not matches and self.optional:
            raise self._lacks(self.optional, header, origin, None)
        for name, positions in matches.items():
            if len(positions) > 1:
                numbers = " and ".join(str(position + 1) for position in positions)
                raise origin.error(f"columns {numbers} share this name. Rename one.", line, name)
        origin.count(Tally.absent_columns, len(set(self.optional) - set(matches)))
        found = {name: positions[0] for name, positions in matches.items()}
        if self.others:
            taken = set(found.values())
            for position, cell in enumerate(header):
                if cell.strip() and position not in taken:
                    found.setdefault(cell.strip(), position)
        return found

    def _spellings(self, name: str) -> list[str]:
        # A later entry comes from a more specific layer of the settings.
        return [*(old for old, new in reversed([*self.rename.items()]) if new == name), name]

    def _matches(self, cells: Sequence[str]) -> dict[str, list[int]]:
        """Looser spellings count only where no stricter one is found."""
        exact: dict[str, list[int]] = {}
        folded: dict[str, list[int]] = {}
        bare: dict[str, list[int]] = {}
        for position, cell in enumerate(cells):
            exact.setdefault(cell.strip(), []).append(position)
            folded.setdefault(fold(cell), []).append(position)
            bare.setdefault(fold(without_unit(cell)), []).append(position)
        matches = {}
        for name in (*self.required, *self.optional):
            for spelling in self._spellings(name):
                key = fold(spelling)
                if positions := exact.get(spelling) or folded.get(key) or bare.get(key):
                    matches[name] = positions
                    break
        return matches

    def _lacks(
        self, names: Sequence[str], header: Sequence[str], origin: Origin, line: int | None
    ) -> Exception:
        spelt = [self._spellings(name)[0] for name in names]
        listing = ", ".join(map(repr, spelt[:6])) + (" and more" if len(spelt) > 6 else "")
        # Without one known name, the row may be data, which a hint must not show for the target.
        hint = nearest(spelt[0], header, 0.75) if line or not origin.secret else ""
        return origin.error(
            f"no column {listing}.{hint} Correct the name under `data:`, map the file's name to it "
            "with `rename: {name in the file: name in the study}`, or leave the file out.",
            line,
        )
