"""Small logs with known content, and short ways to put them through the task."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from oneread import training
from oneread.task import Dataset, Evaluation, Trial
from oneread.training.data.log import read_log
from oneread.training.data.normalizer import Normalizer
from oneread.training.data.spec import parse_spec
from oneread.training.data.windows import Windows

REPOSITORY = Path(__file__).parents[2]
DEFAULTS = yaml.safe_load(Path(training.__file__).with_name("defaults.yaml").read_text())
CANDIDATES = DEFAULTS["candidates"]

DATA = {
    "sensors": ["current", "torque", "temp"],
    "shared": ["current", "temp"],
    "actions": ["feed"],
    "context": 8,
    "horizons": [1, 2, 4],
    "min_rows": 12,
}
TIMED = {**DATA, "time": "time"}
QUICK = {"pretrain_steps": 4, "finetune_steps": 4, "batch": 32}


def recording(seed=0, rows=80):
    """Two sensors that follow the feed, and a temperature that barely moves."""
    rng = np.random.default_rng(seed)
    feed = np.repeat(rng.uniform(-1, 1, rows), 3)[:rows]
    return pd.DataFrame(
        {
            "time": np.arange(rows),
            "current": 5 + 3 * feed + rng.normal(0, 0.3, rows),
            "torque": 1500 * feed**2 + rng.normal(0, 100, rows),
            "temp": rng.normal(40, 4) + rng.normal(0, 0.05, rows).cumsum(),
            "feed": 100 * feed,
        }
    ).round(4)


def write(folder, tables, **options):
    """Tables by file name, or in a list; text and bytes are written as they are."""
    if isinstance(tables, list):
        tables = {f"run_{at}.csv": table for at, table in enumerate(tables)}
    for name, table in tables.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(table, pd.DataFrame):
            table = table.to_csv(index=False, **options)
        path.write_bytes(table.encode() if isinstance(table, str) else table)
    return folder


def files(folder, data=DATA):
    found = sorted(path for path in folder.rglob("*") if path.is_file())
    return {"files": found, "root": folder, "data": data}


def read(folder, data=DATA, side="source", cache=None):
    return read_log(files(folder)["files"], folder, parse_spec(data).reading(side), cache)


def check(folder, data=DATA):
    return training.check(Dataset(**files(folder, data)))


def train(source, out, config, seed=0, **options):
    out.mkdir(parents=True)
    config = training.resolve(config, source["data"])
    trial = Trial(
        **source, candidate="A", seed=seed, config=config, out=out, scratch=out, **options
    )
    return training.train(trial)


def evaluate(dataset, model, out, config, rehearsal=False):
    out.mkdir(parents=True)
    config = training.resolve(config, dataset["data"])
    return training.evaluate(
        Evaluation(**dataset, model=model, config=config, seed=0, out=out, rehearsal=rehearsal)
    )


def umich_source(cache):
    folder = real_data("umich_cnc")
    study = yaml.safe_load((REPOSITORY / "examples/umich/study.yaml").read_text())
    patterns = [entry.removeprefix("${UMICH_DATA}/") for entry in study["source"]]
    found = sorted(path for pattern in patterns for path in folder.glob(pattern))
    return {"files": found, "root": folder, "data": study["data"], "cache": cache}


def windows(source):
    """The normalizer and the windows of all of a source's sessions."""
    spec, sessions = parse_spec(source["data"]), read(source["root"], source["data"]).sessions
    normalizer = Normalizer.fit(sessions, spec)
    return normalizer, Windows(sessions, normalizer, spec)


def real_data(name):
    if folder := os.environ.get("ONEREAD_TEST_DATA"):
        return Path(folder) / name
    stop = pytest.fail if os.environ.get("CI") else pytest.skip
    return stop("ONEREAD_TEST_DATA does not name the folder of real data")
