"""A candidate's settings, and the profiles that give their defaults.

The keys are flat so that YAML's `<<`, which merges one level only, derives one candidate from
another.
"""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from .adapters import ADAPTERS, AdapterName, Option
from .masks import MaskKind
from .settings import Settings, parse

Count = Annotated[int, Field(ge=1, strict=True)]
Positive = Annotated[float, Field(gt=0)]
Weight = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, lt=1)]
Aggregation = Literal["per_horizon", "pooled"]
Fixed = Literal["persistence", "drift", "ridge"]
Neural = Literal["dlinear", "mlp", "gru", "patchtst-like", "itransformer-like"]
Masked = Literal["simmtm-style", "patchformer-style", "emit-style", "mmr-style", "lomar-style"]
Model = Literal["jepa", Fixed, Neural, Masked, "official"]

FIXED, NEURAL, MASKED = get_args(Fixed), get_args(Neural), get_args(Masked)

NLL_WEIGHT = 0.1
RIDGE_ALPHA = 100.0

ANCHORED = {"pretrain_steps": 20, "finetune_steps": 30}
"""Under `cpu`, a model that starts from the anchor's forecast has less to learn."""

PAPER = {
    "adapt": False,
    "width": 256,
    "heads": 8,
    "encoder_layers": 6,
    "predictor_layers": 4,
    "feedforward": 4,
    "dropout": 0.1,
    "batch": 128,
    "lr": 3e-4,
    "pretrain_steps": None,
    "finetune_steps": None,
    "validate_every": None,
    "selection_windows": None,
    "ema": 0.996,
    "ema_start": 0.99,
    "ema_end": 0.9999,
    "mixed_precision": True,
}


class Config(Settings):
    """The defaults are M01 at the `cpu` profile."""

    profile: Literal["cpu", "paper"] = "cpu"
    model: Model = "jepa"
    adapt: bool = True
    """Work out each sensor's level and gain from the window. RevIN, if on, takes its place."""
    revin: bool = False
    revin_floor: Positive = 0.75
    """The least scale that RevIN divides by: in train SDs, or for a slow sensor, usual changes."""
    diagnostics: bool = False
    """Also report what the gate judges."""

    checkout: str | None = None
    """What `model: official` runs: with `adapter` and `python`, or `commit` and `command`."""
    adapter: AdapterName | None = None
    python: str | None = None
    options: dict[str, Option | dict[str, Option]] | None = None
    commit: str | None = None
    command: tuple[str, ...] | None = None
    long_lived: bool | None = None
    """Whether one process of `command` makes all predictions, as an adapter's does."""

    width: Count = 32
    heads: Count = 2
    encoder_layers: Count = 2
    predictor_layers: Count = 1
    width_scale: Positive = 1.0
    """Multiplies `width`, so that a candidate can be "twice as wide" under any profile."""
    encoder_scale: Positive = 1.0
    predictor_scale: Positive = 1.0
    feedforward: Count = 2
    """The hidden size of a block's MLP, in widths."""
    patch: Count = 4
    """Steps per token."""
    dropout: Share = 0.0
    encoder_norm: Literal["pre", "post"] = "pre"
    latent_norm: bool = False
    action_injection: Literal["token", "film", "cross_attention"] = "token"
    normalizer: Literal["zscore", "robust"] = "zscore"

    mask: MaskKind = "mixed"
    mask_ratio: Share = 0.35
    latent_weight: Weight = 1.0
    targets: Aggregation = "per_horizon"
    vicreg_weight: Weight = 0.05
    vicreg: Aggregation = "per_horizon"
    schema_weight: Weight = 0.0
    schema_keep: Share = 0.65
    action_weight: Weight = 0.0
    action_refit_steps: Annotated[int, Field(ge=0, strict=True)] = 0
    """Steps that fit the action head, if there is one, to the fine-tuned latents."""
    ema: Share = 0.9
    """Far below the paper's, so that the target encoder gets somewhere in a few dozen steps."""
    ema_schedule: bool = False
    """Move the momentum from `ema_start` to `ema_end` in each phase, in place of `ema`."""
    ema_start: Share = 0.75
    ema_end: Share = 0.9975

    head: Literal["fresh", "loaded", "scratch"] = "fresh"
    """What fine-tuning starts from: the pretrained body, the whole checkpoint, or nothing."""
    finetune_masked: Annotated[float, Field(ge=0, le=1)] = 0.25
    """The share of fine-tuning windows that are masked."""
    finetune_shifted: Annotated[float, Field(ge=0, le=1)] = 0.25
    """The share that are given other gains and offsets, if the model adapts."""

    batch: Annotated[int, Field(ge=2, strict=True)] = 48
    lr: Positive = 0.015
    weight_decay: Weight = 0.01
    clip: Positive = 1.0
    epochs: Count = 100
    pretrain_steps: Count | None = 25
    """A phase ends after this many steps or after `epochs`, whichever comes first."""
    finetune_steps: Count | None = 100
    validate_every: Count | None = 50
    """Steps between validations; None for once an epoch."""
    patience: Count = 15
    selection_windows: Annotated[int, Field(ge=2)] | None = 256
    """How many evenly spaced val windows choose the checkpoint; None for all."""
    mixed_precision: bool = False
    """bfloat16 on a GPU that has it; no effect on a CPU."""

    @field_validator("command", mode="before")
    @classmethod
    def _no_shell(cls, command: Any) -> Any:
        if isinstance(command, str):
            raise ValueError("no shell runs it, so give a list, as in [python, run.py].")
        return command

    @field_validator("model", mode="before")
    @classmethod
    def _approximations_say_so(cls, model: Any) -> Any:
        for name in (*NEURAL, *MASKED):
            if "-" in name and str(model).casefold() == name.partition("-")[0]:
                raise ValueError(
                    f"{model!r} would pass oneread's approximation off as the published method. "
                    f"Write {name!r}, or run the authors' code with `model: official`."
                )
        return model

    @model_validator(mode="after")
    def _settings_suit_the_model(self) -> Self:
        if self.revin and self.model in (*FIXED, "official"):
            raise ValueError(f"RevIN is not an option of {self.model}. Set `revin: false` for it.")
        return self

    @model_validator(mode="after")
    def _official_code_is_named(self) -> Self:
        shipped, own = ("adapter", "python", "options"), ("command", "long_lived")
        given = [key for key in ("checkout", "commit", *shipped, *own) if getattr(self, key)]
        if self.model != "official":
            if given:
                raise ValueError(f"{', '.join(given)}: such keys need `model: official`. Add it.")
            return self
        needed, barred = (shipped[:2], own) if self.adapter else (("commit", "command"), shipped)
        if not {"checkout", *needed} <= set(given) or set(barred) & set(given):
            raise ValueError(
                "`model: official` needs checkout, commit and command, or else checkout, adapter "
                f"and python. It has {', '.join(given) or 'none of them'}."
            )
        if self.adapter:
            ADAPTERS[self.adapter].check(self.options or {})
        if not re.fullmatch("[0-9a-f]{7,64}", self.official_commit):
            raise ValueError(
                f"commit is {self.commit!r}. Give at least 7 digits of its hash, in quotes: a "
                "branch or a tag can move."
            )
        return self

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.dim < 2 or self.dim % self.heads:
            raise ValueError(
                f"width × width_scale is {self.dim}, which must be at least 2 and a multiple of "
                f"heads ({self.heads}). Change one of the three."
            )
        return self

    @property
    def adapts(self) -> bool:
        return self.adapt and not self.revin and self.model in ("jepa", *MASKED)

    @property
    def official_commit(self) -> str:
        return self.commit or (ADAPTERS[self.adapter].commit if self.adapter else "")

    @property
    def refits_actions(self) -> bool:
        return bool(self.model == "jepa" and self.action_weight and self.action_refit_steps)

    @property
    def dim(self) -> int:
        return round(self.width * self.width_scale)

    @property
    def encoder_depth(self) -> int:
        return max(1, round(self.encoder_layers * self.encoder_scale))

    @property
    def predictor_depth(self) -> int:
        return max(1, round(self.predictor_layers * self.predictor_scale))


def parse_config(raw: Mapping[str, Any]) -> Config:
    if raw.get("profile") == "paper":
        return parse(Config, {**PAPER, **raw}, "config")
    config = parse(Config, raw, "config")
    return parse(Config, {**ANCHORED, **raw}, "config") if config.adapts else config
