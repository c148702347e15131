"""Running an unpacked request in the sandbox, and reading what comes back as a stranger's word."""

import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from oneread.platform.fileset import FileSet
from oneread.runtime.isolation.sandbox import Sandbox
from oneread.steps.custody.scoring import Scored, Scoring

# oneread's folder may be on the import path through a file that the sandbox does not show.
_START = (
    "import runpy, sys; sys.path.append(sys.argv.pop(1)); "
    "runpy.run_module('oneread.steps.custody.scoring', run_name='__main__')"
)


@dataclass(frozen=True)
class Run:
    scored: list[Scored]
    """One for each model."""
    output: str
    exceeded: str | None


def run(sandbox: Sandbox, job: Scoring) -> Run:
    package_parent = str(Path(__file__).parents[3])
    command = [sys.executable, "-P", "-c", _START, package_parent, job.model_dump_json()]
    ended = sandbox.run(command, [job.request, *([job.data] if job.data else [])])
    output, scored = ended.stderr.decode(errors="replace"), []
    for line in ended.stdout.splitlines()[: job.models]:
        try:
            scored.append(Scored.model_validate_json(line))
        except ValueError:
            break
    cause = f"It was ended at its limit of {ended.exceeded}."
    if not ended.exceeded:
        last = "\n".join(output.splitlines()[-15:])
        cause = f"It ended with the code {ended.code}, and no result. Its output ends:\n{last}"
    return Run(scored + [Scored(error=cause)] * (job.models - len(scored)), output, ended.exceeded)


def gather(files: FileSet, folder: Path) -> Path:
    """A folder with just these files, since the sandbox shows whole folders."""
    for name, path in zip(files.names, files.paths, strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        try:
            os.link(path.resolve(), folder / name)
        except OSError:  # on another file system
            shutil.copyfile(path, folder / name)
    return folder
