"""What `mlflow.pyfunc.load_model("models:/NAME@locked")` returns."""

import json
import weakref
from pathlib import Path
from typing import Any

import yaml

from oneread.platform.snapshot import Code
from oneread.registry.mlflow.flavour import TABLE_FORMAT
from oneread.runtime import predictions
from oneread.runtime.hooks import Predict
from oneread.runtime.pool import Pool
from oneread.runtime.worker_setup import Setup


class Predictor:
    """Runs the version's own code in a worker, so that two versions never share a module."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        entry = json.loads((folder / "config.json").read_bytes())["task"]
        flavours = yaml.safe_load((folder / "MLmodel").read_bytes())["flavors"]
        self._tables = flavours["python_function"].get(TABLE_FORMAT, predictions.CSV)
        self._pool = Pool(Setup(Code.stored(entry, folder / "code"), Path.cwd()))
        weakref.finalize(self, self._pool.close)

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        return self._pool.run(Predict(self._folder, model_input, None, self._tables))


def _load_pyfunc(path: str) -> Predictor:
    """MLflow calls this by name."""
    return Predictor(Path(path))
