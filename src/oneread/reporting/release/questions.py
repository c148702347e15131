"""What a release must ask its authors, because it applies and the record does not have it."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import yaml

from oneread.platform.settings import Settings
from oneread.platform.snapshot import Code
from oneread.protocol.state import State
from oneread.reporting.release.bundle import Attestation
from oneread.reporting.views import identities

ATTESTATIONS = {
    "objective": "The objective and gradient routing in the code are those that the paper defines.",
    "licences": "The declared licences are the true ones, and permit this redistribution.",
    "install": "The environment lock installs on a fresh machine.",
    "no-sota-claim": "The paper claims no state of the art from the search alone.",
    "no-official-claim": "The paper calls no in-house approximation an official reproduction.",
    "no-scale-claim": "The paper does not claim that one source and one target settle generality.",
    "no-target-selection": "No method was chosen after anyone had seen a target metric.",
    "anonymity": "No prose, name or figure in the release reveals its authors.",
    "model-paths": "The paths that were saved inside the locked model's files may be published.",
}
"""What no program can check. The authors vouch for each by name, or it stands as not attested."""

MODEL_PATHS = "model-paths"
"""Asked only of those who need it. Libraries such as Lightning save paths in a checkpoint, which
nobody can edit once it is locked."""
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


@dataclass(frozen=True)
class Form:
    """What one study's release asks."""

    whole: bool
    """Whether that is the whole form of the reproducibility contract."""
    identity: Sequence[str]
    """The identity fields that every result must have."""

    @classmethod
    def of(
        cls,
        settings: Settings,
        code: Code,
        hooks: Collection[str],
        known: Sequence[Mapping[str, Any]],
    ) -> Self:
        """`known` has the identity fields of each candidate or result. Authors who have filled in
        the whole form have thereby asked for it."""
        fields = identity_fields(code.files.values())
        complete = all(one.get(name) is not None for one in known for name in fields)
        filled_in = complete and bool(settings.identity or "identity" in hooks)
        whole = (code.builtin or filled_in) if settings.contract is None else settings.contract
        return cls(whole, fields if whole else ())

    def missing_licences(self, declared: Mapping[str, str], has_model: bool = True) -> list[str]:
        """The short form asks only about what the release hands on, and that is never the data."""
        parts = LICENSED if self.whole else ("code", "model") if has_model else ("code",)
        return [part for part in parts if not declared.get(part, "").strip()]

    def attestations(
        self, state: State, anonymous: bool, installed: bool, attested: Collection[str]
    ) -> dict[str, Attestation]:
        """Those that apply, and any other that the authors chose to make."""
        arms = [arm for comparison in state.comparisons.values() for arm in comparison.arms]
        applies = {
            "objective": self.whole,
            "licences": True,
            "install": not installed,
            "no-sota-claim": self.whole,
            "no-official-claim": self.whole or any("in-house" in str(a.identity) for a in arms),
            "no-scale-claim": self.whole,
            "no-target-selection": True,
            "anonymity": anonymous,
            MODEL_PATHS: False,
        }
        return {
            name: Attestation(statement=statement, attested=name in attested)
            for name, statement in ATTESTATIONS.items()
            if applies[name] or name in attested
        }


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
