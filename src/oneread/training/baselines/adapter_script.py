"""Trains a published model with its authors' script, and forecasts with their network.

It runs as a script in a copy of their checkout and in their interpreter, so it keeps to Python 3.9,
NumPy and torch. What to run is in the model folder's adapter.json, written by official.py.
"""

from __future__ import annotations

import importlib
import json
import os
import random
import runpy
import sys
from argparse import Namespace
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch


def fill_gaps(rows: Any) -> Any:
    """(..., steps, sensors) with each gap holding the reading before it, or else the first one.

    These models have no flag for an absent input. A sensor without a reading gets the train mean.
    """
    known = np.isfinite(rows)
    if known.all():
        return rows
    steps = np.arange(rows.shape[-2])[:, None]
    first = np.expand_dims(known.argmax(-2), -2)
    latest = np.maximum.accumulate(np.where(known, steps, first), -2)
    return np.nan_to_num(np.take_along_axis(rows, latest, -2))


class Split:
    """One split's windows, as the scripts' loaders expect them."""

    def __init__(self, file: Path, context: int, horizon: int, most: int | None = None) -> None:
        with np.load(file) as stored:
            self.rows, self.starts = stored["sensors"], stored["starts"][:most]
        self.context, self.horizon = context, horizon

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: int) -> tuple[Any, Any, Any, Any]:
        """The context, the future, and for each its calendar features, of which there are none."""
        start = self.starts[index]
        middle = start + self.context
        past = fill_gaps(self.rows[start:middle])
        future = fill_gaps(np.concatenate([past[-1:], self.rows[middle : middle + self.horizon]]))
        return past, future[1:], past[:, :0], future[1:, :0]


def named(path: str) -> Any:
    module, _, name = path.partition(":")
    return getattr(importlib.import_module(module), name)


def _unused_reader(name: str) -> None:
    if name.startswith("__"):
        raise AttributeError(name)


def train(adapter: dict[str, Any], data: Path, model: Path, seed: int) -> None:
    experiments: list[Any] = []

    def dataset(flag: str, size: list[int], **unused: Any) -> Split:
        file = data / ("train.npz" if flag == "train" else "val.npz")
        # The scripts print a test loss and decide nothing by it. One batch of val stands in.
        most = experiments[-1].args.batch_size if flag == "test" else None
        return Split(file, size[0], size[2], most)

    # Their readers of data sets go unused, and SimMTM's import a name that sktime has removed.
    readers = ModuleType("data_provider.data_loader")
    vars(readers)["__getattr__"] = _unused_reader
    sys.modules[readers.__name__] = readers

    experiment = named(adapter["experiment"])
    construct = experiment.__init__

    def construct_seeded(self: Any, args: Namespace) -> None:
        # Two of the scripts fix their seed, and have no flag for it.
        random.seed(seed)
        np.random.seed(seed % 2**32)
        torch.manual_seed(seed)
        construct(self, args)
        experiments.append(self)

    named("data_provider.data_factory:data_dict")["oneread"] = dataset
    experiment.__init__ = construct_seeded
    experiment.test = lambda *args, **options: None
    script = Path(adapter["script"]).name
    for arguments in adapter["runs"]:
        sys.argv = [script, *arguments]
        runpy.run_path(script, run_name="__main__")

    # Training ends by loading its best checkpoint. It is kept as arrays, so nothing is unpickled.
    last = experiments[-1]
    network = last.model.module if isinstance(last.model, torch.nn.DataParallel) else last.model
    weights = {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}
    if not all(np.isfinite(array).all() for array in weights.values()):
        sys.exit("Training ended in weights that are not finite. Try a lower `learning_rate`.")
    np.savez(model / "weights.npz", **weights)
    (model / "arguments.json").write_text(json.dumps(vars(last.args), indent=2))


def predict(adapter: dict[str, Any], data: Path, model: Path, out: Path) -> None:
    arguments = Namespace(**json.loads((model / "arguments.json").read_text()))
    network = named(adapter["network"])(arguments).float().eval()
    with np.load(model / "weights.npz") as weights:
        network.load_state_dict({name: torch.from_numpy(weights[name]) for name in weights})
    steps = [horizon - 1 for horizon in json.loads((data / "task.json").read_text())["horizons"]]
    unused = [None] * (adapter["inputs"] - 1)
    for _ in sys.stdin:
        with np.load(data / "inputs.npz") as inputs, torch.no_grad():
            forecast = network(torch.from_numpy(fill_gaps(inputs["values"])), *unused)
        np.save(out, forecast[:, steps].numpy())
        print("oneread: answered", flush=True)


def main(stage: str, data: str, model: str, out: str, seed: str) -> None:
    adapter = json.loads(Path(model, "adapter.json").read_text())
    script = Path(adapter["script"]).absolute()
    if not script.is_file():
        sys.exit(f"The checkout has no {adapter['script']}. Is it {adapter['model']}'s?")
    os.chdir(script.parent)
    sys.path.insert(0, str(script.parent))
    if stage == "train":
        train(adapter, Path(data), Path(model), int(seed))
    else:
        predict(adapter, Path(data), Path(model), Path(out))


if __name__ == "__main__":
    main(*sys.argv[1:])
