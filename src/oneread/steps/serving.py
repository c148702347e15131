"""Whether a model can be served, found while its `predict` can still be added or mended."""

import os
from dataclasses import replace
from pathlib import Path

from oneread.errors import OnereadError
from oneread.platform import fileset
from oneread.platform.fileset import FileSet
from oneread.platform.predict_edits import is_of_predict_alone
from oneread.platform.snapshot import COMMANDS, Code
from oneread.runtime import predictions
from oneread.runtime.crash import cause_of
from oneread.runtime.hooks import HOOKS, Predict
from oneread.runtime.worker_setup import Setup
from oneread.steps.workspace.session import Session

REASON = "only `predict` was added or changed, which no result depends on"
_ROWS, _SECONDS = 5, 120
_REMEDY = "before the read, and run `oneread run`, which keeps every result"


def is_only_edit(session: Session, code: Code, changed: list[str]) -> bool:
    """Whether `changed` is an edit to `predict` and nothing else, in a study that is not read."""
    state = session.state()
    if not state.committed or state.openings or len(changed) != 1:
        return False
    declared = session.registry.declarations.code(state.experiment, state.declaration)
    return is_of_predict_alone(declared, code, {"train", "evaluate", *HOOKS} - {"predict"})


def without_predict(entry: str) -> str:
    what = "a `predict:` command under `task:`" if entry == COMMANDS else "a `predict` function"
    return (
        f"The model cannot be served, as the task has no `predict`. To serve it, add {what} "
        f"{_REMEDY}."
    )


def rehearse(session: Session, setup: Setup, model: Path, slots: list[str]) -> list[str]:
    """Call `predict` as a served model will: with no source, inputs or study folder. It gets a few
    rows of the source, and if that fails its smallest file. A Python hook may be meant for any
    other object, so it is tried only where the source is a table."""
    assert setup.source
    source = FileSet(setup.source.root, setup.rehearsal or setup.source.names)
    ending = predictions.table_format(source.names)
    if setup.code.builtin or not (ending or setup.code.is_commands):
        return []
    usual = predictions.usual_ending(source.names)
    alike = [path for path in source.paths if path.suffix.lower() == usual]
    file = min(alike, key=lambda path: fileset.require_file(path).st_size)
    rows = predictions.first_rows(file, _ROWS) if ending else None
    served = replace(
        setup, folder=Path(os.devnull), code_folder=None, source=None, inputs=[], foreground=False
    )
    causes = []
    with session.pool(served, slots) as pool:
        for inputs in [file] if rows is None else [rows, file]:
            try:
                pool.run(Predict(model, inputs, None, ending or predictions.CSV, _SECONDS))
                break
            except OnereadError as error:
                causes.append(cause_of(error))
        else:
            return [
                f"The model may not be servable: without the study's folder, `predict` failed on "
                f"the source's {file.name} ({causes[0]}). If it should take such data, mend it "
                f"{_REMEDY}."
            ]
    if causes and setup.code.is_commands:
        return [
            f"`predict` works on {file.name}, and fails on a table of its first rows, as a served "
            f"model would get it ({causes[0]}). To serve the model, mend that {_REMEDY}."
        ]
    return []
