"""The release's clean-environment gate: its own code and model, run apart from everything else."""

import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from oneread.errors import Refused
from oneread.platform.snapshot import Code
from oneread.platform.temporary import temporary_folder
from oneread.platform.words import some
from oneread.reporting.release import bundle, gates
from oneread.runtime.environment import fresh_environment
from oneread.runtime.evaluation import Evaluate
from oneread.runtime.pool import Pool
from oneread.runtime.worker_setup import Setup


@dataclass(frozen=True)
class CleanRun:
    slots: list[str]
    install: bool
    without: Sequence[str]
    say: Callable[[str], None]

    def rehearse(self, setup: Setup, folder: Path, config: bytes) -> gates.CleanResult:
        """`config` is the locked one, since the code may need a redacted value."""
        lock, remarks = (folder / bundle.ENVIRONMENT).read_text("utf-8"), []
        setup = replace(bare(setup), code=Code.stored(setup.code.entry, folder / "code"))
        with temporary_folder() as temporary:
            if self.install:
                self.say("Installing the environment lock.")
                built = fresh_environment.build(lock, temporary / "env", setup.python, self.without)
                setup = replace(setup, python=built.python)
                remarks = [built.summary, *built.differences]
            with Pool(setup, self.slots) as pool:
                shutil.copytree(folder / "model", pool.folder / "in/model")
                (pool.folder / "in/config.json").write_bytes(config)
                job = Evaluate(
                    pool.folder / "in", pool.folder / "out", note_imports=temporary / "pins"
                )
                outside = pool.run(job).outside
            # No file is written unless some Python ran.
            pins = (
                (temporary / "pins").read_text("utf-8") if (temporary / "pins").exists() else None
            )
        used = set((pins or "").splitlines())
        if unpinned := used - set(lock.splitlines()):
            raise Refused(
                f"`evaluate` uses what the environment lock lacks: {some(sorted(unpinned))}"
            )
        done = (
            "the released code and model ran on the source in a new process with an empty folder "
            "and environment"
        )
        unchecked = ""
        if pins is None or not fresh_environment.names_python(lock):
            unchecked = "it ran, but the packages of a task that is not Python are not recorded"
        elif outside:
            unchecked = f"it ran, but with {some(sorted(outside))}, which the release lacks"
        else:
            done += f", using {len(used)} packages, all at their locked versions"
        if config != (folder / bundle.LOCKED_CONFIG).read_bytes():
            done += ", and the config as it was before redaction"
        return gates.CleanResult("; ".join([done, *remarks]), unchecked)


def bare(setup: Setup) -> Setup:
    """Without the user's environment variables, home folder and the study's folder."""
    return replace(setup, folder=Path(os.devnull), local=None, clean=True, foreground=False)
