"""The registry as its clients see it, whether its parts run here or on a server."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from oneread.registry.api.cells import Cells
from oneread.registry.api.custodian import Custodian
from oneread.registry.api.declarations import Declarations
from oneread.registry.api.entries import Entries
from oneread.registry.api.files import Files
from oneread.registry.api.leases import Leases
from oneread.registry.api.openings import Openings
from oneread.registry.api.papers import Papers
from oneread.registry.api.requests import Requests
from oneread.registry.api.route import Routes
from oneread.registry.api.stages import Stages
from oneread.registry.api.targets import Targets
from oneread.registry.api.tuning import Tuning
from oneread.registry.storage import Access, Storage

PARTS: dict[str, type[Routes]] = {
    "ledger": Entries,
    "leases": Leases,
    "declarations": Declarations,
    "cells": Cells,
    "stages": Stages,
    "targets": Targets,
    "openings": Openings,
    "files": Files,
    "requests": Requests,
    "custodian": Custodian,
    "tuning": Tuning,
    "papers": Papers,
}
"""By their names on `Registry`."""


@dataclass(frozen=True)
class Registry:
    ledger: Entries
    leases: Leases
    declarations: Declarations
    cells: Cells
    stages: Stages
    targets: Targets
    openings: Openings
    files: Files
    requests: Requests
    custodian: Custodian
    tuning: Tuning
    papers: Papers
    access: Access
    close: Callable[[], None]
    patience: Callable[[], AbstractContextManager[object]] = nullcontext
    """Inside this, calls wait for a server, or its database or bucket, instead of failing."""

    @property
    def journal(self) -> Entries:
        """A released name of `ledger`."""
        return self.ledger

    @classmethod
    def embedded(cls, storage: Storage) -> "Registry":
        parts: dict[str, Any] = {name: part(storage) for name, part in PARTS.items()}
        return cls(**parts, access=storage.access, close=storage.close)
