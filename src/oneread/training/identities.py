"""The reproducibility contract's identity fields, for each kind of model."""

from collections.abc import Mapping
from typing import Any

from .config import FIXED, MASKED, NLL_WEIGHT, RIDGE_ALPHA, Config, parse_config
from .data.spec import DataSpec, parse_spec

NOT_APPLICABLE = "n/a"

_TRAINING = ("loss_weights", "optimizer", "learning_rate", "batch_size", "precision", "epoch")
_ALL_SENSORS = "one network for all sensors and horizons"
_EACH_SENSOR = "the same weights for each sensor, applied to it alone"
_BASELINES = {
    "persistence": ("the last reading", NOT_APPLICABLE),
    "drift": ("the line through the context's first and last readings", NOT_APPLICABLE),
    "ridge": (
        "linear in the flattened context and the mean future action",
        "none: a ridge per horizon and sensor, on all sensors and on the shared ones",
    ),
    "dlinear": ("linear maps of the moving average and of the remainder", _EACH_SENSOR),
    "mlp": ("an MLP on the flattened context, with a readout of the actions", _ALL_SENSORS),
    "gru": ("a one-layer GRU, with a readout of the actions", _ALL_SENSORS),
    "patchtst-like": ("an in-house transformer over one sensor's patches", _EACH_SENSOR),
    "itransformer-like": ("an in-house transformer with a token per channel", _ALL_SENSORS),
}
_RECONSTRUCTED = {
    "simmtm-style": "all values from three randomly masked views",
    "patchformer-style": "the values of hidden patches",
    "emit-style": "the values and changes of hidden events",
    "mmr-style": "the Haar bands of hidden blocks",
    "lomar-style": "standardised values hidden within a local stretch",
}


def identity(raw_config: Mapping[str, Any], data: Mapping[str, Any]) -> dict[str, Any]:
    config, spec = parse_config(raw_config), parse_spec(data)
    if config.model == "official":
        model = _official(config)
    else:
        model = _fixed(config) if config.model in FIXED else _trained(config)
    horizons = ", ".join(map(str, spec.horizons))
    return {
        "dataset": _dataset(spec),
        "split": _split(spec),
        **model,
        "inference_interface": f"direct forecast from {spec.context} steps to horizons {horizons}",
        "planner": NOT_APPLICABLE,
        "evaluation_seed": NOT_APPLICABLE if config.model == "official" else spec.val_masks.seed,
        "episodes": {"windows": "metric:windows"},
    }


def _dataset(spec: DataSpec) -> str:
    presets = " and ".join(side.preset for side in (spec.source, spec.target) if side.preset)
    return (
        f"{'simulated' if spec.simulated else 'machine'} logs of {len(spec.sensors)} sensors "
        f"({len(spec.shared)} shared) and {len(spec.actions)} actions"
    ) + (f", read as {presets}" if presets else "")


def _split(spec: DataSpec) -> str:
    val, test = spec.split.val, spec.split.test
    if isinstance(val, tuple) and isinstance(test, tuple):
        return f"group-disjoint; val {', '.join(val)}; test {', '.join(test)}"
    return f"group-disjoint; val {val}, test {test}, seed {spec.split.seed}"


def _official(config: Config) -> dict[str, Any]:
    keys = ("objective", "parameter_sharing", *_TRAINING)
    commit, how = config.official_commit, f"run as {list(config.command or ())}"
    if config.adapter:
        how = f"run by oneread's {config.adapter} adapter with options {config.options or {}}"
    return {
        **dict.fromkeys(keys, f"set by the command at commit {commit}"),
        "architecture": f"official: commit {commit}, {how}",
    }


def _fixed(config: Config) -> dict[str, Any]:
    architecture, sharing = _BASELINES[config.model]
    fields: dict[str, Any] = dict.fromkeys(("objective", *_TRAINING), NOT_APPLICABLE)
    fields |= {"architecture": f"{config.model}: {architecture}", "parameter_sharing": sharing}
    if config.model != "ridge":
        return fields | {"precision": "float32"}
    return fields | {
        "objective": "squared error with an L2 penalty",
        "loss_weights": {"mse": 1, "l2": RIDGE_ALPHA},
        "optimizer": "normal equations",
        "precision": "solved in float64, applied in float32",
    }


def _trained(config: Config) -> dict[str, Any]:
    objective, weights = "squared error of the forecast", {"mse": 1.0}
    steps = {"fine-tuning step": "metric:finetune/best_step"}
    if config.model in _BASELINES:
        architecture, sharing = _BASELINES[config.model]
        architecture += "" if config.model == "dlinear" else f", sized from width {config.dim}"
    else:
        objective += ", and Gaussian NLL of the detached error"
        weights["nll"] = NLL_WEIGHT
        architecture, sharing = (
            (
                f"width {config.dim}, {config.encoder_depth} encoder and {config.predictor_depth} "
                f"predictor layers, {config.heads} heads, {config.action_injection} actions"
            ),
            _ALL_SENSORS,
        )
        if config.adapts:
            architecture += (
                ", added to an anchor: a cross-validated ridge across channels, weighed against "
                "each sensor's own past by what the window shows"
            )
            objective += f", with {config.finetune_shifted:.0%} of windows shifted"
        if config.model == "jepa":
            sharing += "; the target encoder is a moving average of the encoder"
    if pretraining := _pretraining(config):
        objective = f"{pretraining[0]}, with no gradient to the head; then {objective}"
        weights = pretraining[1] | weights
        steps = {"pretraining step": "metric:pretrain/best_step", **steps}
    if config.refits_actions:
        objective += (
            f"; then {config.action_refit_steps} steps of action recovery on frozen latents"
        )
    mixed = "bfloat16 training on a GPU that has it, otherwise float32"
    return {
        "objective": objective,
        "loss_weights": weights,
        "architecture": f"{config.model}: {architecture}"
        + (f", RevIN with floor {config.revin_floor}" if config.revin else ""),
        "parameter_sharing": sharing,
        "optimizer": f"AdamW, weight decay {config.weight_decay}, clip {config.clip}",
        "learning_rate": config.lr,
        "batch_size": config.batch,
        "precision": mixed if config.mixed_precision else "float32",
        "epoch": steps,
    }


def _pretraining(config: Config) -> tuple[str, dict[str, float]] | None:
    if config.model in MASKED:
        return f"in-house reconstruction of {_RECONSTRUCTED[config.model]}", {"reconstruction": 1.0}
    if config.model != "jepa" or config.head == "scratch":
        return None
    return f"smooth-L1 latent prediction under {config.mask} masks of {config.mask_ratio}", {
        "latent": config.latent_weight,
        "vicreg": config.vicreg_weight,
        "schema": config.schema_weight,
        "action": config.action_weight,
    }
