"""A model that is an outside checkout's command. docs/baselines.md gives the files it exchanges."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from oneread.task import InputError

from ..config import Config
from ..data.spec import DataSpec
from ..data.windows import Batch, Windows
from ..model.network import PointForecaster
from .checkout import Checkout, fill

SAVED = "official"
"""The folder, within the model's, of what the command saved."""


class Official(PointForecaster):
    seed: Tensor

    def __init__(self, config: Config, spec: DataSpec, folder: Path) -> None:
        super().__init__(spec)
        assert config.checkout and config.commit and config.command
        self.checkout, self.command = Checkout(config.checkout, config.commit), config.command
        self.spec, self.folder = spec, folder
        self.secret = False
        """Whether errors must withhold what the command printed."""
        self.register_buffer("seed", torch.tensor(0))

    def fit(self, train: Windows, val: Windows, seed: int) -> None:
        self.seed.fill_(seed)
        with self._workspace() as work:
            for name, split in (("train", train), ("val", val)):
                path = work / "data" / f"{name}.npz"
                np.savez(path, sensors=split.sensors, actions=split.actions, starts=split.starts)
            self._run("train", work)
            shutil.copytree(work / "model", self.folder / SAVED)

    def batches(self, windows: Windows) -> Iterator[Batch]:
        """Windows a span apart: one's context would otherwise hold another's future."""
        phase = windows.starts % self.spec.span
        for offset in np.unique(phase):
            yield windows.take(np.flatnonzero(phase == offset))

    def mean(self, values: Tensor, past_actions: Tensor, actions: Tensor) -> Tensor:
        context, past, ahead = (part.cpu().numpy() for part in (values, past_actions, actions))
        shape = (len(values), *self.log_var.shape)
        with self._workspace() as work:
            np.savez(work / "data" / "inputs.npz", values=context, past_actions=past, actions=ahead)
            self._run("predict", work)
            try:
                mean = np.asarray(np.load(work / "predictions.npy"), np.float32)
            except (OSError, EOFError, TypeError, ValueError):
                raise InputError(
                    "The command left no array of numbers at {out}. Have it call `numpy.save`."
                ) from None
        if mean.shape != shape:
            raise InputError(
                f"The command's predictions have shape {mean.shape}. Have it write {shape}: "
                "windows, horizons and sensors."
            )
        if (~np.isfinite(mean) & np.isfinite(context).any(1, keepdims=True)).any():
            raise InputError(
                "The command's predictions are not finite for a sensor that has readings. Absent "
                "inputs are NaN; have it fill them."
            )
        return torch.from_numpy(np.where(np.isfinite(mean), mean, 0)).to(values)

    @contextmanager
    def _workspace(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as name:
            work = Path(name)
            (work / "data").mkdir()
            shutil.copy(self.folder / "normalizer.json", work / "data")
            keys = {"sensors", "shared", "actions", "context", "horizons", "simulated"}
            (work / "data" / "task.json").write_text(json.dumps(self.spec.model_dump(include=keys)))
            (work / "model").mkdir()
            if (self.folder / SAVED).exists():
                shutil.copytree(self.folder / SAVED, work / "model", dirs_exist_ok=True)
            yield work

    def _run(self, stage: str, work: Path) -> None:
        fields = {
            "stage": stage,
            "data": work / "data",
            "model": work / "model",
            "out": work / "predictions.npy",
            "seed": int(self.seed),
        }
        self.checkout.run([fill(part, fields) for part in self.command], work, secret=self.secret)
