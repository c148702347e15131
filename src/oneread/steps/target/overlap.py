"""When a target's rows are compared with the source's: before any training if the author holds its
plain files, and otherwise only during its opening, so that no count can probe a sealed target."""

import json
import subprocess
import sys
from collections.abc import Callable, Sequence

from oneread.errors import InputError
from oneread.platform.fileset import TABLE_ENDINGS, FileSet
from oneread.platform.inventory import Inventory
from oneread.platform.settings import FIRST
from oneread.protocol.outcome import Overlap
from oneread.runtime.worker_setup import Setup
from oneread.steps.target.lookup import Target

_MOST_SECONDS = 1800


def data_files(files: FileSet, inventory: Inventory) -> FileSet:
    """Without a README, a list of classes and the like, which every split may have."""
    return FileSet(files.root, [n for n in files.names if inventory.files[n] in inventory.marks])


def seen_in_selection(
    setup: Setup, source: Inventory, validation: Inventory | None = None
) -> list[FileSet]:
    """The data that the models were trained and chosen with: the source, the validation data, and
    then the tables among the inputs."""
    assert setup.source
    held = [data_files(setup.validation, validation)] if setup.validation and validation else []
    inputs = [_tables(given.files) for given in setup.inputs if given.files]
    return [data_files(setup.source, source), *held, *inputs]


def _tables(files: FileSet) -> FileSet:
    names = [n for n in files.names if n.lower().removesuffix(".gz").endswith(TABLE_ENDINGS)]
    return FileSet(files.root, names)


def of_plain_targets(
    targets: dict[str, Target], others: Sequence[FileSet], warn: Callable[[str], None]
) -> dict[str, Overlap]:
    """By key, for those that could be counted."""
    found = {}
    for key, target in targets.items():
        if target.plain is None:
            continue
        from oneread.steps.tables import shared_rows

        try:
            if counted := shared_rows.count(data_files(target.plain, target.inventory), others):
                found[key] = counted
        except InputError as error:
            which = "the target" if key == FIRST else f"the target {key}"
            warn(f"The rows of {which} were not compared with the source's. {error}")
    return found


def of_opened_target(target: FileSet, others: Sequence[FileSet]) -> Overlap | None:
    """In a process of its own, so that no file can crash or stall the read, or be quoted."""
    sets = json.dumps([[str(files.root), files.names] for files in (target, *others)])
    command = [sys.executable, "-P", "-m", "oneread.steps.tables.shared_rows"]
    try:
        done = subprocess.run(
            command, input=sets.encode(), capture_output=True, check=True, timeout=_MOST_SECONDS
        )
        return Overlap.model_validate_json(done.stdout)
    except (OSError, subprocess.SubprocessError, ValueError):
        return None
