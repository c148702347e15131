"""Downloads the pretrained model, and deals the reviews out as source, validation and target."""

import random
from pathlib import Path

from huggingface_hub import snapshot_download

folder = Path(__file__).parent / "data"
wanted = ["*.json", "model.safetensors"]
snapshot_download("google/flan-t5-small", local_dir=folder / "flan-t5-small", allow_patterns=wanted)
header, *rows = Path(__file__).with_name("reviews.csv").read_text("utf-8").splitlines(keepends=True)
rest = random.Random(0).sample(rows[4:], len(rows) - 4)
for side, lines in [("source", rows[:4]), ("validation", rest[:60]), ("target", rest[60:])]:
    (folder / f"{side}.csv").write_text("".join([header, *lines]), "utf-8")
