"""The evaluator: the only code that hands the target to a model, and only to a Locked one.

It runs on the client, since task code never runs on a server. Everything that can fail is tried
before the opening is recorded.
"""

import shutil
from collections.abc import Callable
from pathlib import Path

from oneread.errors import InputError, OnereadError, TaskError, Unreachable, VerificationError
from oneread.platform.disk import empty_folder
from oneread.platform.fileset import FileSet
from oneread.platform.identity import Revision
from oneread.platform.inventory import Inventory
from oneread.platform.words import some
from oneread.protocol.events import Sealed, Version
from oneread.protocol.gates import require_intact
from oneread.protocol.openings import Request
from oneread.registry.api.leases import Lease
from oneread.registry.api.registry import Registry
from oneread.registry.target.vault import Splitter
from oneread.runtime.hooks import Fingerprint
from oneread.runtime.jobs import Evaluate, Fetch, Upload
from oneread.runtime.pool import Pool

_UPLOAD_ATTEMPTS = 5
_AFTER_A_FAILED_READ = (
    "The opening counts. The same command resumes it, with the same locked code. To change that "
    "code, run `oneread amend --keep-results --reason TEXT`, `oneread run` and `oneread evaluate "
    "--declare TEXT`; the result is then post-selection."
)


def read_target(
    registry: Registry,
    lease: Lease,
    request: Request,
    versions: list[Version],
    seal: Sealed,
    pool: Pool,
    git: Revision,
    say: Callable[[str], None],
    on_opened: Callable[[], None],
) -> None:
    out = pool.folder / "out"
    rehearsals = []
    for version in versions:
        say(f"Checking {version.cell}, and rehearsing it on the source.")
        model = fetch(registry, version, pool)
        rehearsals.append((version, model, pool.run(Evaluate(model, out))))
    inventory = registry.declarations.inventory(seal.target.inventory)
    _require_space(pool.folder, inventory)

    opening = registry.openings.open(lease, request)
    on_opened()
    say("The opening is on the record. Reading the target.")
    target = _decrypt(registry, lease, opening, inventory, pool.folder / "target")
    if inventory.sessions is None and (sessions := pool.run(Fingerprint(target))):
        registry.openings.identify(lease, opening, sessions)
    for version, model, rehearsal in rehearsals:
        slot = registry.openings.begin(lease, opening, version.key)
        try:
            outcome = pool.run(Evaluate(model, out, target))
        except (TaskError, InputError) as error:
            raise type(error)(f"{error}\n{_AFTER_A_FAILED_READ}") from None
        for attempts_left in reversed(range(_UPLOAD_ATTEMPTS)):
            try:
                pool.run(Upload(out, slot.location, registry.access))
                break
            except Unreachable:
                if not attempts_left:
                    raise
                registry.ledger.head()  # waits for the server, so the read is not wasted
        registry.openings.record(lease, opening, version.key, outcome, rehearsal, git)


def fetch(registry: Registry, version: Version, pool: Pool) -> Path:
    """Download a version, and check all four digests of what arrived."""
    folder = pool.folder / "models" / version.run_id
    listing = pool.run(Fetch(version.location, registry.access, folder))
    require_intact(version, {"the download": listing})
    return folder


def _require_space(folder: Path, inventory: Inventory) -> None:
    block = 4096
    needed = sum(-(-size // block) * block for size in inventory.sizes.values()) + (1 << 20)
    if needed > (free := shutil.disk_usage(folder).free):
        raise OnereadError(
            f"Nothing was opened: the target needs {needed / 1e6:,.0f} MB, and {folder.parent} has "
            f"{free / 1e6:,.0f} MB free.\nSet ONEREAD_TMP to a folder with more room."
        )


def _decrypt(
    registry: Registry, lease: Lease, opening: int, inventory: Inventory, folder: Path
) -> FileSet:
    splitter = Splitter(inventory, empty_folder(folder))
    try:
        registry.openings.stream(lease, opening, splitter.write)
        problems = splitter.finish()
    finally:
        splitter.close()
    if problems:
        raise VerificationError(
            f"What came out of the vault is not the sealed target: {some(problems)}.\n"
            "Run `oneread verify`, and then `oneread evaluate` to resume the opening."
        )
    return FileSet(folder, sorted(inventory.files))
