"""Modules that have moved since a release can still be imported by their released names."""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "drafts": "verbs.drafts",
    "outsiders": "verbs.outsiders",
    "registry.mlflow.private_server": "registry.private_server",
    "registry.mlflow.storage": "registry.storage",
    "runtime.confined.new_root": "runtime.isolation.new_root",
    "runtime.confined.sandbox": "runtime.isolation.sandbox",
    "runtime.confined.scoring": "steps.custody.scoring",
    "runtime.devices": "runtime.environment.devices",
    "runtime.fresh_environment": "runtime.environment.fresh_environment",
    "runtime.interpreter": "runtime.environment.interpreter",
    "runtime.landlocked": "runtime.isolation.landlocked",
    "search.exploration": "steps.init.exploration",
    "search.optuna_trials": "steps.init.optuna_trials",
    "steps.clean_run": "steps.release.clean_run",
    "steps.evaluating": "steps.admission",
    "steps.evaluator": "steps.target.evaluator",
    "steps.exchange_files": "steps.target.exchange_files",
    "steps.init.study_draft": "steps.init.study_writer",
    "steps.receipt": "steps.workspace.receipt",
    "steps.releasing": "steps.release.releasing",
    "steps.reproducing": "steps.release.reproducing",
    "steps.results_file": "steps.tables.results_file",
    "steps.run_store": "steps.workspace.run_store",
    "steps.sealing": "steps.target.sealing",
    "steps.session": "steps.workspace.session",
    "steps.splitting": "steps.tables.splitting",
    "steps.targets": "steps.target.lookup",
    "steps.unsealing": "steps.target.unsealing",
    "table_files": "verbs.table_files",
    "workspaces": "verbs.workspaces",
    "runtime.confined": "runtime.isolation",
}
"""The present name by the released one, both below `oneread`."""


class MovedModules:
    """An import finder that gives the moved module itself, and no copy of it."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        package, _, inner = name.partition(".")
        if package == "oneread" and inner in MOVED:
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        present = MOVED[module.__name__.removeprefix("oneread.")]
        sys.modules[module.__name__] = importlib.import_module(f"oneread.{present}")
