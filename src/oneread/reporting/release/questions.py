"""What a release must ask its authors, because it applies and the record does not have it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import yaml

from oneread.reporting.views import identities

LICENSED = ("code", "model", "source", "target")
_OF_NETWORKS = (
    *("loss_weights", "parameter_sharing", "optimizer"),
    *("learning_rate", "batch_size", "precision", "epoch"),
)
_TRAINS_A_NETWORK = re.compile(
    rb"(?m)^\s*(?:from|import) (?:torch|lightning|pytorch_lightning|tensorflow|keras|jax|flax"
    rb"|transformers|timm|fastai|mxnet|paddle|sklearn\.neural_network)\b"
    rb"|library\((?:torch|keras3?)\)|using (?:Flux|Lux)\b|@tensorflow/"
)
_HINTS = {
    "dataset": "its name and version",
    "objective": "the training loss",
    "loss_weights": "of the loss's terms, or n/a",
    "architecture": "the kind of model",
    "parameter_sharing": "between tasks or parts, or n/a",
    "precision": "such as float32",
    "epoch": "of the checkpoint; metric:NAME takes it from each run",
    "code": "such as MIT",
    "source": "such as CC-BY-4.0",
}


def identity_fields(code: Iterable[bytes]) -> list[str]:
    """Those that apply to a task with these files. A planner's are filled in where it has none."""
    network = any(map(_TRAINS_A_NETWORK.search, code))
    return [name for name in identities.DECLARED if network or name not in _OF_NETWORKS]


def missing_licences(declared: Mapping[str, str]) -> list[str]:
    return [part for part in LICENSED if not declared.get(part, "").strip()]


def as_yaml(blocks: Mapping[str, tuple[Mapping[str, Any], Sequence[str]]]) -> str:
    """`blocks` has, by key of the study file, what is there and what is missing. Each block is
    given whole, so that it can replace the old one."""
    lines = []
    for key, (present, missing) in blocks.items():
        if not missing:
            continue
        lines.append(f"{key}:")
        if kept := {name: value for name, value in present.items() if name not in missing}:
            text = yaml.safe_dump(kept, sort_keys=False, allow_unicode=True)
            lines += [f"  {line}" for line in text.splitlines()]
        for name in missing:
            lines.append(f'  {name}: ""' + (f"  # {_HINTS[name]}" if name in _HINTS else ""))
    return "\n".join(lines)
