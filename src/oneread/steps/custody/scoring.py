"""Scoring the models of an unpacked request. As a program, this is what runs in the sandbox.

It shares the sandbox with the stranger's code, so nothing that it prints is trusted outside.
"""

import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from oneread.errors import OnereadError
from oneread.platform.fileset import FileSet
from oneread.platform.inputs import HUB, Input
from oneread.platform.snapshot import Code
from oneread.platform.temporary import temporary_folder
from oneread.platform.values import Value
from oneread.protocol import bootstrap
from oneread.protocol.exchange import ShippedInput
from oneread.runtime.evaluation import Evaluate
from oneread.runtime.hooks import ListHooks
from oneread.runtime.pool import Pool
from oneread.runtime.stand_in_folder import StandInFolder
from oneread.runtime.worker_setup import Setup


class Scoring(Value):
    request: Path
    """The folder with `code`, `models` and `inputs`."""
    models: int
    inputs: list[ShippedInput]
    target_name: str
    python: str | None
    data: Path | None = None
    """The folder of the files to score. Without one, the task is only loaded."""
    rehearsal: bool = False


class Scored(Value):
    metrics: dict[str, float] = {}  # noqa: RUF012
    error: str | None = None


def score(job: Scoring, forbidden: Sequence[str] = ()) -> Iterator[Scored]:
    """One for each model."""
    with temporary_folder() as temporary, Pool(_setup(job, temporary, forbidden)) as pool:
        for number in range(job.models):
            try:
                yield Scored(metrics=_metrics(job, pool, job.request / "models" / str(number)))
            except OnereadError as error:
                yield Scored(error=str(error))


def _metrics(job: Scoring, pool: Pool, model: Path) -> dict[str, float]:
    if job.data is None:
        pool.run(ListHooks())
        return {}
    out, target = pool.folder / "out", None if job.rehearsal else _files_in(job.data)
    metrics = pool.run(Evaluate(model, out, target, shows_target_output=True)).metrics
    return metrics | _interval_ends(out / bootstrap.FILE, metrics, job.rehearsal)


def _interval_ends(file: Path, metrics: dict[str, float], rehearsal: bool) -> dict[str, float]:
    """The resamples themselves could give rows away, so only the ends of an interval leave. A
    rehearsal names them even where the source, often scored perfectly, gives no interval."""
    try:
        entries, _ = bootstrap.attribute(bootstrap.parse(file.read_bytes()), metrics)
    except (OSError, ValueError):
        return {}
    ends = {}
    for name, entry in entries.items():
        point = (metrics[name], metrics[name]) if rehearsal and name in metrics else None
        if bounds := bootstrap.interval(entry) or point:
            ends[f"{name}.low95"], ends[f"{name}.high95"] = bounds
    return ends


def _setup(job: Scoring, temporary: Path, forbidden: Sequence[str]) -> Setup:
    stored = json.loads((job.request / "models/0/config.json").read_bytes())
    code = Code.stored(stored["task"], job.request / "code")
    home = StandInFolder(temporary, code, [given.place for given in job.inputs if given.place])
    inputs = []
    for number, given in enumerate(job.inputs):
        pin = stored["inputs"][given.name]
        if given.place is None:
            inputs.append(Input(given.name, pin, pin.removeprefix(HUB)))
        else:
            files = home.put(_files_in(job.request / "inputs" / str(number)), given.place)
            inputs.append(Input(given.name, pin, files.root / given.path, files))
    source = _files_in(job.data) if job.data and job.rehearsal else None
    return Setup(
        code=code,
        folder=home.path,
        data=stored["data"],
        source=source,
        source_digests=source.inventory().files if source else {},
        inputs=inputs,
        target_name=job.target_name,
        forbidden=list(forbidden),
        python=job.python,
    )


def _files_in(folder: Path) -> FileSet:
    paths = (path for path in folder.rglob("*") if path.is_file())
    return FileSet(folder, sorted(path.relative_to(folder).as_posix() for path in paths))


if __name__ == "__main__":
    for scored in score(Scoring.model_validate_json(sys.argv[1])):
        print(scored.model_dump_json(), flush=True)
