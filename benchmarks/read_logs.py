"""Time and peak memory of reading a simulated 500 Hz trace in the DS03 layout.

    python benchmarks/read_logs.py [ROWS ...]

Each read runs in a new process, so that the peak is its own, imports included. Linux and macOS.
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from oneread.training.data.log import read_log
from oneread.training.data.spec import parse_spec

READING = parse_spec({"source": {"preset": "joanneum"}}).reading("source")
BLOCK = 100_000


def write(stem: Path, rows: int) -> None:
    generator = np.random.default_rng(0)
    names = list(READING.layout.rename)
    schema = pa.schema([("Cycle", pa.int64()), *((name, pa.float64()) for name in names)])
    with (
        csv.CSVWriter(stem.with_suffix(".csv"), schema) as text,
        parquet.ParquetWriter(stem.with_suffix(".parquet"), schema) as columnar,
    ):
        for start in range(0, rows, BLOCK):
            cycle = np.arange(start, min(start + BLOCK, rows))
            channels = generator.normal(10, 3, (len(names), len(cycle))).round(4)
            block = pa.table([cycle, *channels], schema=schema)
            text.write_table(block)
            columnar.write_table(block)


def read(file: Path, cache: Path) -> tuple[float, float, int]:
    """Seconds, peak megabytes, and steps on the grid."""
    start = time.perf_counter()
    log = read_log([file], file.parent, READING, cache)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6
    return seconds, megabytes, sum(map(len, log.sessions))


def main() -> None:
    print("| Rows | Format | File | First read | Peak memory | Cached read | Steps at 1 Hz |")
    print("|---:|---|---:|---:|---:|---:|---:|")
    context = get_context("spawn")
    for rows in [int(argument) for argument in sys.argv[1:]] or [500_000, 5_000_000]:
        with (
            tempfile.TemporaryDirectory() as folder,
            ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool,
        ):
            stem, cache = Path(folder, "simulated"), Path(folder, "cache")
            pool.submit(write, stem, rows).result()
            for file in (stem.with_suffix(".csv"), stem.with_suffix(".parquet")):
                seconds, peak, steps = pool.submit(read, file, cache).result()
                cached, _, _ = pool.submit(read, file, cache).result()
                print(
                    f"| {rows:,} | {file.suffix[1:]} | {file.stat().st_size / 1e6:.0f} MB "
                    f"| {seconds:.1f} s | {peak:.0f} MB | {cached:.2f} s | {steps:,} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
