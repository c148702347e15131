"""The names, sizes and digests of a source's or a target's files."""

from functools import cached_property

from oneread.platform import digests
from oneread.platform.digests import Listing
from oneread.platform.values import Value


class Inventory(Value):
    """The files of a source or a target. It can be large, so the ledger holds only its `id`."""

    files: Listing
    sizes: dict[str, int]
    sessions: list[list[str]] | None = None
    """The task's fingerprints, a list for each session; None if no task has parsed the files."""

    @cached_property
    def id(self) -> str:
        return digests.of_bytes(self.model_dump_json())

    @cached_property
    def marks(self) -> frozenset[str]:
        """Two sets of data overlap when they share a mark."""
        filled = (digest for name, digest in self.files.items() if self.sizes[name])
        return frozenset(filled).union(*self.sessions or [])
