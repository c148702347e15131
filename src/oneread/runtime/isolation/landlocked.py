"""`landlocked.py PATHS.json COMMAND…` runs a command that cannot read the hidden paths.

Landlock can only allow. So everything beside the way to a hidden path is allowed, entry by entry,
and a file that is made later in a folder on that way cannot be read.
"""

import contextlib
import json
import os
import sys
from pathlib import Path

from landlock import FSAccess, Ruleset, landlock_abi_version


def restrict(hidden: set[Path], needed: list[Path]) -> None:
    if landlock_abi_version() < 2:
        sys.exit("Before Linux 5.19, Landlock would stop every rename between two folders.")
    rules = Ruleset(FSAccess.READ_FILE | FSAccess.REFER)
    rules.allow("/", rules=FSAccess.REFER if hidden else None)
    on_the_way = {folder for path in hidden for folder in path.parents}
    for folder in on_the_way:
        for entry in _entries(folder, needed):
            if entry not in hidden and entry not in on_the_way and not entry.is_symlink():
                with contextlib.suppress(OSError):  # it has gone, or is not ours to read anyway
                    rules.allow(entry, rules=FSAccess.READ_FILE)
    rules.apply()


def _entries(folder: Path, needed: list[Path]) -> list[Path]:
    """Of a folder that may be passed but not listed, those that lead to a needed path."""
    try:
        return list(folder.iterdir())
    except PermissionError:
        return [step for path in needed for step in (path, *path.parents) if step.parent == folder]


if __name__ == "__main__":
    given = json.loads(Path(sys.argv[1]).read_bytes())
    restrict(set(map(Path, given["hidden"])), list(map(Path, given["needed"])))
    os.execv(sys.argv[2], sys.argv[2:])
