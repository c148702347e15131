"""The release's clean-environment gate: its own code and model, run apart from everything else."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from oneread.errors import Refused
from oneread.platform.snapshot import Code
from oneread.platform.temporary import temporary_folder
from oneread.platform.words import some
from oneread.reporting.release import bundle
from oneread.runtime.environment import fresh_environment
from oneread.runtime.jobs import Evaluate
from oneread.runtime.pool import Pool
from oneread.steps import drafting
from oneread.steps.workspace.session import Session


def rehearse(
    session: Session, folder: Path, config: bytes, install: bool, without: Sequence[str]
) -> str:
    """Says what it did. `config` is the locked one, since the code may need a redacted value."""
    setup, lock = drafting.declared_setup(session), (folder / bundle.ENVIRONMENT).read_text("utf-8")
    code = Code.stored(setup.code.entry, folder / "code")
    setup = replace(setup, code=code, folder=Path(os.devnull), local=None, clean=True)
    remarks = []
    with temporary_folder() as temporary:
        if install:
            session.progress.say("Installing the environment lock.")
            built = fresh_environment.build(lock, temporary / "env", setup.python, without)
            setup, remarks = (
                replace(setup, python=built.python),
                [built.summary, *built.differences],
            )
        with Pool(setup) as pool:
            shutil.copytree(folder / "model", pool.folder / "in/model")
            (pool.folder / "in/config.json").write_bytes(config)
            (imports := pool.folder / "imports").touch()
            pool.run(Evaluate(pool.folder / "in", pool.folder / "out", note_imports=imports))
            used = set(imports.read_text("utf-8").splitlines())
    if unpinned := used - set(lock.splitlines()):
        raise Refused(f"`evaluate` uses what the environment lock lacks: {some(sorted(unpinned))}")
    done = (
        "the released code and model ran on the source in a new process with an empty folder and "
        f"environment, using {len(used)} packages, all at their locked versions"
    )
    if config != (folder / bundle.LOCKED_CONFIG).read_bytes():
        done += ", and the config as it was before redaction"
    return "; ".join([done, *remarks])
