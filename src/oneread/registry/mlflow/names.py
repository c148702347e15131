"""The tags and aliases that carry oneread's meaning in MLflow, and so are not the user's to set."""

import re
from functools import cache

from oneread.platform import digests

LOCKED = "locked"
EVALUATED = "target-evaluated"
SELECTED = "selected"
HAS_SELECTED = "oneread.alias"
"""The tag of the version to which oneread gave that alias. In the first release the name was
free, and a study whose user took it keeps their alias."""
RESERVED = ("oneread.", "sha256.")
NOTE = "mlflow.note.content"
PARENT = "mlflow.parentRunId"
KIND = "oneread.kind"
RUN_NAME = "mlflow.runName"
GIVEN_NAME = "given_name"
"""Keeps the name that a script gives its run, since a cell's own name is fixed."""
IS_PROMPT = "mlflow.prompt.is_prompt"
"""MLflow leaves a model or a version with this tag out of its lists."""
ARTIFACTS = "mlflow-artifacts:"
"""Stored locations start with this and are relative to the workspace, so that it can move."""


def is_reserved(key: str) -> bool:
    return key.lower().startswith(RESERVED)


def is_frozen_on_run(key: str) -> bool:
    """Of a closed run's tags, only the note and the user's own stay editable."""
    return is_reserved(key) or (key.startswith("mlflow.") and key != NOTE)


def resembles_a_stage(alias: str) -> bool:
    """True for anything that a reader could take for one of the two stage aliases."""
    if not alias.isascii():  # other scripts have letters that look like Latin ones
        return True
    return _outline(alias) in (_outline(LOCKED), _outline(EVALUATED))


def resembles_selected(alias: str) -> bool:
    return _outline(alias) == _outline(SELECTED)


def _outline(alias: str) -> str:
    return re.sub(r"[-_\s]", "", alias.lower()).translate(str.maketrans("01i", "oll"))


def comparison_model(study: str, comparison: str) -> str:
    """No study can have this name, since a study's takes no brackets."""
    return f"{study} ({comparison})"


@cache
def metric_key(name: str) -> str:
    """A metric's name as MLflow can hold it. The ledger has the real one."""
    key = name.replace("@", "_at_")
    steps = key.split("/")
    plain = all(re.fullmatch(r"[\w. -]+", s) and not s.startswith("..") and s != "." for s in steps)
    if plain and len(key) <= 220:
        return key
    # With a digest, since two names may differ only in what is replaced.
    return f"{re.sub(r'[^0-9A-Za-z_ -]', '_', key)[:200]}_{digests.of_bytes(name)[:6]}"
