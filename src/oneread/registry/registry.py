"""The registry as its clients see it, whether its parts run here or on a server."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from oneread.platform.tracking import Access
from oneread.registry.cells import Cells
from oneread.registry.declarations import Declarations
from oneread.registry.journal import Journal
from oneread.registry.leases import Leases
from oneread.registry.openings import Openings
from oneread.registry.part import Part
from oneread.registry.stages import Stages
from oneread.registry.storage import Storage
from oneread.registry.targets import Targets

PARTS: dict[str, type[Part]] = {
    part.__name__.lower(): part
    for part in (Journal, Leases, Declarations, Cells, Stages, Targets, Openings)
}


@dataclass(frozen=True)
class Registry:
    journal: Journal
    leases: Leases
    declarations: Declarations
    cells: Cells
    stages: Stages
    targets: Targets
    openings: Openings
    access: Access
    close: Callable[[], None]
    patience: Callable[[], AbstractContextManager[object]] = nullcontext
    """Inside this, calls wait for a server that has gone away instead of failing at once."""

    @classmethod
    def embedded(cls, storage: Storage) -> "Registry":
        parts: dict[str, Any] = {name: part(storage) for name, part in PARTS.items()}
        return cls(**parts, access=storage.access, close=storage.close)
