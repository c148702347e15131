"""Telling the folders that trackers and earlier runs wrote from a project's own.

They often hold copies of the scripts that ran, which are no part of the code.
"""

import os
import re
from pathlib import Path

_OF_TRACKERS = (
    *("wandb", "mlruns", "mlartifacts", "lightning_logs", "tb_logs", "ray_results", "multirun"),
    *("swanlog", "dvclive", "catboost_info", "_sources"),
)
# A project may keep code under these names too, so only the runs inside them are left out.
_OF_RUNS_OR_CODE = re.compile(r"outputs?|out|runs|logs?|results|checkpoints|work_dirs")
_NAME_OF_A_RUN = re.compile(
    r"(version_|(offline-)?run[-_]?|checkpoint-)?\d+|.*20\d\d-?\d\d-?\d\d.*"
)
_WRITTEN_BY_A_RUN = re.compile(r"\.hydra|MLmodel|events\.out\.tfevents\..*")


def is_run_folder(folder: Path, top: Path) -> bool:
    """`top` is the project's folder, whose own name and parents say nothing."""
    if _is_package(folder):
        return False
    if folder.name in _OF_TRACKERS and (folder.parent == top or not _is_package(folder.parent)):
        return True
    above = folder.relative_to(top).parts[:-1]
    if not any(name in _OF_TRACKERS or _OF_RUNS_OR_CODE.fullmatch(name) for name in above):
        return False
    return bool(_NAME_OF_A_RUN.fullmatch(folder.name)) or any(
        _WRITTEN_BY_A_RUN.fullmatch(path.name) for path in folder.glob("[.Me]*")
    )


def _is_package(folder: Path) -> bool:
    return os.path.exists(folder / "__init__.py")  # noqa: PTH110  # false where it cannot be read
