"""Runs the benchmarks and prints their ratios: `python -m benchmarks [NAME …]`."""

import importlib
import sys
import tempfile
from pathlib import Path

NAMES = (
    "overhead",
    "cells",
    "scale",
    "paper",
    "large",
    "overlap",
    "output",
    "pages",
    "startup",
    "compute",
    "by_example",
)

for name in sys.argv[1:] or NAMES:
    if name not in NAMES:
        sys.exit(f"Choose from: {', '.join(NAMES)}.")
    print(f"\n{name}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        importlib.import_module(f"benchmarks.{name}").main(Path(folder))
