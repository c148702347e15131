"""A model that is an outside checkout's command. docs/forecast/baselines.md gives its files."""

import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from oneread.task import InputError

from ..adapters import ADAPTERS
from ..arrays import Floats, Ints
from ..config import Config
from ..data.spec import DataSpec
from ..data.windows import BATCH, Batch, Windows
from ..model.network import PointForecaster
from . import process
from .checkout import Checkout, fill

SAVED = "official"
"""The folder, within the model's, of what the command saved."""

Predictor = Callable[[dict[str, Any]], Floats]


def in_time_order(owners: Ints) -> Iterator[Ints]:
    """Batches with at most one window of each session, and each session's windows in order.

    The next window's context ends in this one's future, so for a process that remembers what it
    was shown there is no other order. `owners` is each window's session, and is sorted.
    """
    place = np.arange(len(owners)) - np.searchsorted(owners, owners)
    order = np.argsort(place, kind="stable")
    for together in np.split(order, np.flatnonzero(np.diff(place[order])) + 1):
        for start in range(0, len(together), BATCH):
            yield together[start : start + BATCH]


class Official(PointForecaster):
    seed: Tensor

    def __init__(self, config: Config, spec: DataSpec, folder: Path) -> None:
        super().__init__(spec)
        assert config.checkout
        self.checkout = Checkout(config.checkout, config.official_commit)
        self.long_lived = bool(config.long_lived or config.adapter)
        self.config, self.spec, self.folder = config, spec, folder
        self.secret = False
        """Whether errors must withhold what the command printed."""
        self.running: Predictor | None = None
        self.register_buffer("seed", torch.tensor(0))

    def fit(self, train: Windows, val: Windows, seed: int) -> None:
        self.seed.fill_(seed)
        with self._workspace() as work:
            for name, split in (("train", train), ("val", val)):
                path = work / "data" / f"{name}.npz"
                np.savez(path, sensors=split.sensors, actions=split.actions, starts=split.starts)
            if self.config.adapter:
                adapter = ADAPTERS[self.config.adapter]
                runs = adapter.runs(
                    self.config.options or {},
                    context=self.spec.context,
                    horizon=self.spec.horizons[-1],
                    sensors=len(self.spec.sensors),
                    windows=min(len(train), len(val)),
                )
                text = json.dumps(asdict(adapter) | {"runs": runs}, indent=2)
                (work / "model" / "adapter.json").write_text(text)
            with self._start("train", work) as command:
                command.finish()
            shutil.copytree(work / "model", self.folder / SAVED)

    def batches(self, windows: Windows) -> Iterator[Batch]:
        """No process is shown a window's future before it has forecast it.

        A long-lived one lasts for this one pass. Any other starts afresh for each batch, whose
        windows are a span apart.
        """
        if not self.long_lived:
            phase = windows.starts % self.spec.span
            for offset in np.unique(phase):
                yield windows.take(np.flatnonzero(phase == offset))
            return
        with self._predictor() as self.running:
            try:
                yield from map(windows.take, in_time_order(windows.owners))
            finally:
                self.running = None

    def mean(self, values: Tensor, past_actions: Tensor, actions: Tensor) -> Tensor:
        context, past, ahead = (part.cpu().numpy() for part in (values, past_actions, actions))
        inputs = {"values": context, "past_actions": past, "actions": ahead}
        if self.running:
            mean = self.running(inputs)
        else:
            with self._predictor() as predict:
                mean = predict(inputs)
        if mean.shape != (shape := (len(values), *self.log_var.shape)):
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
    def _predictor(self) -> Iterator[Predictor]:
        """One process's predictions: any number if it is long-lived, and otherwise one."""
        with self._workspace() as work:
            inputs_file, out = work / "data" / "inputs.npz", work / "predictions.npy"

            def run_once(inputs: dict[str, Any]) -> Floats:
                np.savez(inputs_file, **inputs)
                with self._start("predict", work) as command:
                    command.finish()
                return _take_predictions(out)

            def ask(inputs: dict[str, Any]) -> Floats:
                np.savez(inputs_file, **inputs)
                command.ask()
                return _take_predictions(out)

            if self.long_lived:
                with self._start("predict", work) as command:
                    yield ask
            else:
                yield run_once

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

    def _start(self, stage: str, work: Path) -> AbstractContextManager[process.Process]:
        fields = {
            "stage": stage,
            "data": work / "data",
            "model": work / "model",
            "out": work / "predictions.npy",
            "seed": int(self.seed),
        }
        if self.config.python:
            script = Path(__file__).with_name("adapter_script.py")
            command = [_interpreter(self.config.python), str(script), *map(str, fields.values())]
        else:
            command = [fill(part, fields) for part in self.config.command or ()]
        copy = self.checkout.copy_to(work / "checkout")
        asked = self.long_lived and stage == "predict"
        name = self.checkout.path
        return process.start(command, copy, work, name, secret=self.secret, asked=asked)


def _interpreter(python: str) -> str:
    """A name on PATH, or a path that holds in any folder. A virtual environment's link stays."""
    name = fill(python, {})
    return str(Path(name).expanduser().absolute()) if "/" in name else name


def _take_predictions(out: Path) -> Floats:
    """The file is removed, so that it cannot pass for the next answer."""
    try:
        mean = np.asarray(np.load(out), np.float32)
    except (OSError, EOFError, TypeError, ValueError):
        raise InputError(
            "The command left no array of numbers at {out}. Have it call `numpy.save`."
        ) from None
    out.unlink()
    return mean
