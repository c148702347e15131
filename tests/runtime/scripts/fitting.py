"""What the scripts beside this file do once they have their settings."""

import json
import random
from pathlib import Path


def fit(settings, data, seed, out):
    """The model and the loss depend on every setting, on the data and on the seed."""
    seen = json.dumps(settings, sort_keys=True)
    rows = [path.read_text() for path in sorted(Path(data).iterdir())]
    generator = random.Random(json.dumps([seen, rows, seed]))
    Path(out, "settings.json").write_text(seen)
    Path(out, "weights.bin").write_bytes(generator.randbytes(4096))
    for epoch in range(3):
        print(f"epoch {epoch} loss {generator.random()!r}")
