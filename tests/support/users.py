"""Running a command as someone who is not root: `python -m tests.support.users COMMAND…`."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.lab import ROOT, program

NOBODY = 65534


def as_ordinary_user(folder):
    """What goes before a command line. Root's own folders, where the interpreter may be, are made
    passable in a mount namespace that only this command sees."""
    if os.geteuid() != 0:
        return []
    program("unshare", "--mount", "true", what="a mount namespace")
    subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", folder], check=True)
    data = filter(os.path.exists, [os.environ.get("ONEREAD_TEST_DATA", "")])
    needed = {Path(p).resolve() for p in (sys.base_prefix, sys.prefix, ROOT, *data)}
    closed = {p: [f for f in p.parents if not f.stat().st_mode & 0o001] for p in needed}
    closed = {path: folders[-1] for path, folders in closed.items() if folders}
    steps = []
    for number, path in enumerate(closed):
        (aside := folder / f"aside{number}").mkdir()
        steps.insert(0, ["mount", "--rbind", path, aside])
        steps += [["mkdir", "-p", path], ["mount", "--rbind", aside, path]]
    covers = [["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", f] for f in set(closed.values())]
    steps[len(closed) : len(closed)] = covers
    script = " && ".join([*(shlex.join(map(str, step)) for step in steps), 'exec "$@"'])
    user = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    return ["unshare", "--mount", "sh", "-c", script, "sh", *user]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        # The clone stays root's, so whatever the tests would write in it goes to the user's home.
        variables = {
            "HOME": home,
            "USER": "nobody",
            "LOGNAME": "nobody",
            "HYPOTHESIS_STORAGE_DIRECTORY": f"{home}/hypothesis",
            "PYTEST_ADDOPTS": f"-o cache_dir={home}/pytest",
        }
        Path(home, ".gitconfig").write_text("[safe]\ndirectory = *\n")
        command = [*as_ordinary_user(Path(home)), *sys.argv[1:]]
        sys.exit(subprocess.run(command, env=os.environ | variables).returncode)
