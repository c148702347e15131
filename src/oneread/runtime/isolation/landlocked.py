"""`landlocked.py HIDDEN.json COMMAND…` runs a command that cannot read the listed paths.

Landlock can only allow. So everything beside the way to a hidden path is allowed, entry by entry,
and a file that is made later in a folder on that way cannot be read.
"""

import contextlib
import json
import os
import sys
from pathlib import Path

from landlock import FSAccess, Ruleset, landlock_abi_version


def restrict(hidden: set[Path]) -> None:
    if landlock_abi_version() < 2:
        sys.exit("Before Linux 5.19, Landlock would stop every rename between two folders.")
    rules = Ruleset(FSAccess.READ_FILE | FSAccess.REFER)
    rules.allow("/", rules=FSAccess.REFER if hidden else None)
    on_the_way = {folder for path in hidden for folder in path.parents}
    for folder in on_the_way:
        for entry in folder.iterdir():
            if entry not in hidden and entry not in on_the_way and not entry.is_symlink():
                with contextlib.suppress(OSError):  # it has gone, or is not ours to read anyway
                    rules.allow(entry, rules=FSAccess.READ_FILE)
    rules.apply()


if __name__ == "__main__":
    restrict({Path(path) for path in json.loads(Path(sys.argv[1]).read_bytes())})
    os.execv(sys.argv[2], sys.argv[2:])
