"""Scores a saved model on a CSV: `score.py MODEL DATA METRICS.json`."""

import json
import sys
from pathlib import Path

from train import read, score

model, data, metrics = map(Path, sys.argv[1:])
metrics.write_text(json.dumps(score(json.loads(model.read_text()), read(data))))
