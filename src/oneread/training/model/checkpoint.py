"""Weights on disk, as safetensors, and the audit of loading them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

FILE = "model.safetensors"


@dataclass(frozen=True)
class LoadAudit:
    missing: list[str]
    unexpected: list[str]
    mismatched: list[str]
    """Tensors of another shape, or not finite."""
    loaded: int
    changed: int
    """How many tensors the load altered: proof that it did something."""

    @property
    def problem(self) -> str | None:
        for kind in ("missing", "unexpected", "mismatched"):
            if names := getattr(self, kind):
                return f"{len(names)} {kind} tensors, such as {names[0]}"
        return None if self.changed else "no weight changed"


def weights(model: nn.Module) -> dict[str, Tensor]:
    """A copy that later training leaves alone."""
    return {name: tensor.to("cpu", copy=True) for name, tensor in model.state_dict().items()}


def write(model: nn.Module, folder: Path) -> None:
    (folder / FILE).write_bytes(save(weights(model)))


def read(folder: Path) -> dict[str, Tensor]:
    return load_file(folder / FILE)


def load(model: nn.Module, stored: Mapping[str, Tensor], skip: tuple[str, ...] = ()) -> LoadAudit:
    """Load every tensor whose name does not start with one of `skip`."""
    before = {name: t for name, t in weights(model).items() if not name.startswith(skip)}
    given = {name: t for name, t in stored.items() if not name.startswith(skip)}
    usable = {
        name: tensor
        for name, tensor in given.items()
        if name in before and tensor.shape == before[name].shape and tensor.isfinite().all()
    }
    model.load_state_dict(usable, strict=False)
    after = weights(model)
    return LoadAudit(
        missing=sorted(before.keys() - given.keys()),
        unexpected=sorted(given.keys() - before.keys()),
        mismatched=sorted((given.keys() & before.keys()) - usable.keys()),
        loaded=len(usable),
        changed=sum(not torch.equal(before[name], after[name]) for name in usable),
    )
