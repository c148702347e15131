"""What the ledger holds of scores by example, and of a round's verdict. This is a stored format."""

from typing import Literal

from oneread.platform.values import Value, added

Chance = Literal["seeds", "examples"]
FOLDER = "by-example"
"""Among a cell's files."""


class Column(Value):
    """One metric of one cell by example: a file of little-endian doubles, sorted by name."""

    digest: str
    examples: int
    pairing: str
    """Equal for two columns only if they have the same examples, or the same resamples of them."""
    resampled: bool = added(False)
    """The file has the metric on each resample of `bootstrap`, and not on each example."""
    out_of_fold: bool = added(False)
    """The scores come from `train`, and not from `evaluate` on the validation data."""

    @property
    def file(self) -> str:
        return f"{FOLDER}/{self.digest[:16]}.f64"


class Lead(Value):
    """The verdict on a round's leader. `status` reads it, and `verify` computes it again."""

    others: int
    covers: list[Chance]
    confidence: float | None
    separated: bool
    rivals: list[str]
    within: float | None
    unit: str | None = added(None)
    """The metric in whose units `within` is. None for those of the composite."""
    tied: list[str] = added([])
    ahead: list[str] = added([])
    examples: int | None = added(None)
    limit: Chance | None = added(None)
    """The larger chance between the leader and its closest rival."""
    needs: dict[Chance, int] = added({})
    """About how many in all would separate the two, if the lead is as large as it looks."""
    seedless: bool = added(False)
    """Whether the seed changed neither the leader's model nor its score."""
