"""What an option or parameter is for, as far as its name says."""

import re
from typing import Literal

Role = Literal["seed", "device", "data", "val", "test", "out", "metrics", "fold"]

_PLACE = "(dir|directory|folder|path|root|file|csv)"
_DATA = f"(_?(data|dataset|set)(_?{_PLACE})?|_?{_PLACE})"
_NAMES: dict[Role, str] = {
    "seed": "((random|manual|rng|global|train|training)_)?seed|random_state|seed_everything",
    "device": "device",
    "fold": "(cv_)?fold(_(id|idx|index))?",
    "val": f"(val|valid|validation|dev){_DATA}?",
    "test": f"(test|testing|eval|holdout){_DATA}?",
    "data": f"(train|training){_DATA}?|(data|dataset|input)(_?{_PLACE})?|root|csv",
    "metrics": "metrics?_(file|json|out|output|path)|json",
    "out": f"(out|output|save|model_out|model_output)(_?{_PLACE})?|save_to"
    "|(model|checkpoint|ckpt|results?|work|run)_?dir",
}


def plain(name: str) -> str:
    return name.lstrip("-").replace("-", "_").lower()


def of(name: str) -> Role | None:
    """Of `trainer.seed` or `trainer/seed`, the last part counts."""
    last = re.split(r"[./]", plain(name))[-1]
    return next((role for role, names in _NAMES.items() if re.fullmatch(names, last)), None)
