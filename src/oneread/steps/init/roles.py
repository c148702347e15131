"""What an option or parameter is for, as far as its name says."""

import re
from typing import Literal

Shape = Literal["file", "folder"]
Role = Literal["seed", "device", "data", "val", "test", "out", "metrics", "fold"]

_PLACE = "(dir|directory|folder|path|root|file|csv|loc|location)"
_DATA = f"(_?(data|dataset|set)(_?{_PLACE})?|_?{_PLACE})"
_NAMES: dict[Role, str] = {
    "seed": "((random|manual|rng|global|train|training)_)?seed|random_state|seed_everything",
    "device": "device",
    "fold": "(cv_)?fold(_(id|idx|index))?",
    "val": f"(val|valid|validation|dev){_DATA}?",
    "test": f"(test|testing|eval|holdout){_DATA}?",
    "data": f"(train|training){_DATA}?|(data|dataset|input)(_?{_PLACE})?|root(_?{_PLACE})?|csv",
    "metrics": "metrics?_(file|json|out|output|path)|json",
    "out": f"(out|output|save|model_out|model_output)(_?{_PLACE})?|save_to"
    "|(model|checkpoint|ckpt|results?|work|run)_?dir|checkpoints",
}


def plain(name: str) -> str:
    return name.lstrip("-").replace("-", "_").lower()


def of(name: str) -> Role | None:
    """Of `trainer.seed` or `trainer/seed`, the last part counts."""
    last = re.split(r"[./]", plain(name))[-1]
    return next((role for role, names in _NAMES.items() if re.fullmatch(names, last)), None)


def shape(name: str, default: object, described: str = "") -> Shape | None:
    """Whether an option takes a file or a folder. None if that is open, or it may take a name."""
    name, text = plain(name), default if isinstance(default, str) else ""
    if name.endswith(("dir", "directory", "folder", "root", "root_path")):
        return "folder"
    if name.endswith(("file", "csv")) or re.search(r"\w\.[A-Za-z]\w*$", text):
        return "file"
    words = set(re.findall(r"[a-z]+", f"{name} {described}"))
    if re.search(r"^[.~]{0,2}/|/$|^\.+$|^data(sets?)?(/|$)", text):
        return "folder"
    if "name" in words:
        return None
    is_file, is_folder = bool(words & {"file", "csv"}), bool(words & {"dir", "directory", "folder"})
    return None if is_file == is_folder else "file" if is_file else "folder"
