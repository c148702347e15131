"""Select a model on many seeds, lock it by SHA-256, and read the held-out target once."""

import os
import sys
from typing import TYPE_CHECKING, Any

from oneread.errors import (
    InputError,
    OnereadError,
    Refused,
    TaskError,
    Unreachable,
    VerificationError,
)
from oneread.moved import MovedModules
from oneread.task import Audit, Dataset, Evaluation, InvalidRun, Planning, Prediction, Trial

if TYPE_CHECKING:
    from oneread.paper import Paper
    from oneread.steps.replaying import replay
    from oneread.steps.tables.split_frame import split
    from oneread.study import Study
    from oneread.verbs.outsiders import answer, reproduce

__all__ = [
    "Audit",
    "Dataset",
    "Evaluation",
    "InputError",
    "InvalidRun",
    "OnereadError",
    "Paper",
    "Planning",
    "Prediction",
    "Refused",
    "Study",
    "TaskError",
    "Trial",
    "Unreachable",
    "VerificationError",
    "answer",
    "replay",
    "reproduce",
    "split",
]

sys.meta_path.insert(0, MovedModules())

# MLflow calls home unless it is told not to before it is imported.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")


def __getattr__(name: str) -> Any:
    # Task code and `--help` import this package, and neither should wait for the registry.
    if name == "Study":
        from oneread.study import Study

        return Study
    if name == "Paper":
        from oneread.paper import Paper

        return Paper
    if name == "replay":
        from oneread.steps.replaying import replay

        return replay
    if name == "split":
        from oneread.steps.tables.split_frame import split

        return split
    if name in ("answer", "reproduce"):
        from oneread.verbs import outsiders

        return getattr(outsiders, name)
    raise AttributeError(f"module 'oneread' has no attribute {name!r}")
