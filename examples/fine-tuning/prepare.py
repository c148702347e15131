"""Downloads the pretrained weights, and writes scikit-learn's digits as a source and a target."""

from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from sklearn.datasets import load_digits

folder = Path(__file__).parent / "data"
wanted = ["config.json", "model.safetensors"]
snapshot_download("facebook/dinov2-small", local_dir=folder / "dinov2", allow_patterns=wanted)
digits = load_digits()
for side, rows in [("source", slice(0, 800)), ("target", slice(1400, None))]:
    np.savez(folder / f"{side}.npz", images=digits.images[rows], labels=digits.target[rows])
