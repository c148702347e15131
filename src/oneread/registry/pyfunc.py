"""What `mlflow.pyfunc.load_model("models:/NAME@locked")` returns."""

import json
import weakref
from pathlib import Path
from typing import Any

from oneread.platform.snapshot import Code
from oneread.runtime.hooks import Predict
from oneread.runtime.pool import Pool
from oneread.runtime.runner import Setup


class Predictor:
    """Runs the version's own code in a worker, so that two versions never share a module."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        entry = json.loads((folder / "config.json").read_bytes())["task"]
        self._pool = Pool(Setup(Code.stored(entry, folder / "code"), Path.cwd()))
        weakref.finalize(self, self._pool.close)

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        return self._pool.run(Predict(self._folder, model_input))


def _load_pyfunc(path: str) -> Predictor:
    """MLflow calls this by name."""
    return Predictor(Path(path))
