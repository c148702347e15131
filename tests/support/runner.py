"""Running a task's jobs on real workers, without a workspace."""

import json
import sys

from oneread.platform import snapshot
from oneread.platform.commands import Commands
from oneread.platform.disk import write_files
from oneread.platform.fileset import FileSet
from oneread.platform.settings import Score
from oneread.protocol.declaration import Cell
from oneread.protocol.outcome import Slot
from oneread.runtime.jobs import Train
from oneread.runtime.worker_setup import Setup

SCORE = Score(weights={"loss": 1})
NO_EVALUATE = "\ndef evaluate(evaluation): return {'rows': 1}\n"


def write(folder, files):
    write_files(folder, {name: text.encode() for name, text in files.items()})
    return folder


def setup_of(folder, task="task.py", source=("data/a.txt",), **options):
    """`task` is a file, or the keys of a command task. The snapshot is taken now."""
    write(folder, dict.fromkeys(source, "row\n"))
    if isinstance(task, dict):
        task = Commands(**{"evaluate": "true {root}", "metrics": {"loss": r"loss (\S+)"}} | task)
    files = FileSet(folder / "data", sorted(name.removeprefix("data/") for name in source))
    return Setup(
        snapshot.take(task, [], folder),
        folder,
        **{"source": files, "source_digests": files.inventory().files, "python": sys.executable}
        | options,
    )


def train(seed=0, config=None, store=None):
    cell = Cell(group="search", candidate="c", seed=seed, inputs="")
    stored = json.dumps({"candidate": "c", "seed": seed, "config": config or {}})
    return Train(cell, stored, SCORE, Slot(experiment=0, run_id=f"{seed:032}"), store)


def saved(pool, name, seed=0):
    """A file of the model that `train(seed)` saved on the first worker."""
    return (pool.folder / f"0/cells/{seed:032}/files/model" / name).read_bytes()
