"""One candidate on one seed, from the source's files to a saved model and its metrics."""

import math
from dataclasses import dataclass

import numpy as np

from oneread.task import InvalidRun, Trial

from . import by_session
from .action_refit import refit_action_head
from .baselines.fixed import Ridge
from .baselines.official import Official
from .baselines.reconstruction import Reconstructor
from .config import MASKED, NEURAL, Config, parse_config
from .data.log import read_log
from .data.normalizer import Normalizer
from .data.spec import DataSpec, parse_spec
from .data.splits import split_sessions
from .data.windows import Windows
from .forecaster import build, forecast, restore
from .metrics import Errors
from .model import checkpoint
from .model.anchor import Anchor
from .model.jepa import Jepa
from .model.loop import optimise
from .model.network import Network, PointForecaster
from .model.runtime import reproducible
from .phases import finetuning, pretraining
from .shared_work import SharedWork
from .validation import (
    Latents,
    forecast_metrics,
    mean_spread,
    probe_latents,
    replays,
)

VARIANCE_WINDOWS = 2048
"""A baseline's intervals are fitted on this many evenly spaced train windows."""

Metrics = dict[str, float]


@dataclass(frozen=True)
class Cell:
    trial: Trial
    config: Config
    spec: DataSpec
    normalizer: Normalizer
    train: Windows
    val: Windows
    shared: SharedWork

    def streams(self) -> list[np.random.Generator]:
        """One per phase, so that how long pretraining ran does not change fine-tuning's batches."""
        return np.random.default_rng(self.trial.seed).spawn(3)

    def anchor(self) -> Anchor | None:
        return self.shared.anchor if self.config.adapts else None

    def validate(self, model: Network) -> Metrics:
        views = self.shared.views(self.config.adapts)
        return forecast_metrics(model, self.val, self.spec, views, self.trial.units)

    def finetune(self, model: Network) -> Metrics:
        stream = self.streams()[1]
        phase = finetuning(model, self.config, self.train, self.val, stream)
        step = optimise(model, phase, self.config, len(self.train), stream, self.trial.log)
        return {"finetune/best_step": step}


def train(trial: Trial) -> Metrics:
    config, spec = parse_config(trial.config), parse_spec(trial.data)
    log = read_log(trial.files, trial.root, spec.reading("source"), trial.cache)
    splits = split_sessions(log.sessions, spec.split)
    normalizer = Normalizer.fit(splits.train, spec, config.normalizer)
    windows, val = Windows(splits.train, normalizer, spec), Windows(splits.val, normalizer, spec)
    shared = SharedWork(spec, normalizer, windows, val, trial.cache)
    cell = Cell(trial, config, spec, normalizer, windows, val, shared)
    normalizer.save(trial.out)

    with reproducible(trial.seed, trial.device):
        model, metrics = {"jepa": _jepa, "official": _official}.get(config.model, _baseline)(cell)
        metrics["windows"] = len(val)
        if config.diagnostics:
            metrics |= shared.references()
            if config.adapts:
                metrics["reference/anchor"] = shared.anchor_rmse()
        if broken := [name for name, value in metrics.items() if not math.isfinite(value)]:
            raise InvalidRun(f"not finite: {', '.join(broken)}")

        checkpoint.write(model, trial.out)
        restored, _ = restore(trial.out, config, spec, trial.device)
        # An outside command forecasts from its saved files in the first place.
        if config.model != "official" and not replays(model, restored, val, spec):
            raise InvalidRun("validation does not replay from the saved model")
    return {name: float(value) for name, value in metrics.items()}


def _jepa(cell: Cell) -> tuple[Network, Metrics]:
    config, spec, val, trial = cell.config, cell.spec, cell.val, cell.trial
    anchor = cell.anchor()
    pretrained, model = (
        Jepa(config, spec, cell.normalizer, anchor).to(trial.device) for _ in range(2)
    )
    metrics: Metrics = {}
    if config.head == "scratch":
        after_ssl = probe_latents(model.eval(), val)
    else:
        stream = cell.streams()[0]
        phase = pretraining(pretrained, config, spec, cell.train, val, stream)
        step = optimise(pretrained, phase, config, len(cell.train), stream, trial.log)
        after_ssl = probe_latents(pretrained, val)
        _refuse_collapse(after_ssl)
        fresh = ("head.",) if config.head == "fresh" else ()
        audit = checkpoint.load(model, checkpoint.weights(pretrained), skip=fresh)
        if audit.problem:
            raise InvalidRun(f"the pretrained checkpoint failed its audit: {audit.problem}")
        metrics |= after_ssl.metrics("pretrain")
        metrics |= {"pretrain/best_step": step, "pretrain/tensors_loaded": audit.loaded}
        if config.diagnostics:
            metrics["pretrain/tensors_changed"] = audit.changed
            metrics["pretrain/mean_spread"] = mean_spread(pretrained, val)

    metrics |= cell.finetune(model)
    if config.refits_actions:
        refit_action_head(model, config, cell.train, cell.streams()[2])
    if config.diagnostics:
        metrics["finetune/mean_spread"] = mean_spread(model, val)
    final = probe_latents(model, val)
    return model, {
        **cell.validate(model),
        "ssl_latent_val": after_ssl.error,
        "collapse_flag": final.collapsed,
        "parameters": model.size,
        **metrics,
        **final.metrics("finetune"),
    }


def _baseline(cell: Cell) -> tuple[Network, Metrics]:
    config, spec, trial, train = cell.config, cell.spec, cell.trial, cell.train
    model = build(config, spec, cell.normalizer, trial.out, cell.anchor())
    model = model.to(trial.device).eval()
    metrics: Metrics = {}
    if isinstance(model, Jepa):
        reconstructor, stream = (
            Reconstructor(model, config, spec).to(trial.device),
            cell.streams()[0],
        )
        phase = reconstructor.phase(train, cell.val, stream)
        step = optimise(reconstructor, phase, config, len(train), stream, trial.log)
        metrics["pretrain/best_step"] = step
    if config.model in (*NEURAL, *MASKED):
        metrics |= cell.finetune(model)
    if isinstance(model, Ridge):
        model.fit(train, train.spread(None))
    if isinstance(model, PointForecaster):
        batches = train.batches(train.spread(VARIANCE_WINDOWS))
        errors = (Errors.of(batch.truth, forecast(model, batch)[0]) for batch in batches)
        model.fit_variance(sum(errors, Errors.none()))
    return model, {**cell.validate(model), "parameters": model.size, **metrics}


def _official(cell: Cell) -> tuple[Network, Metrics]:
    model = Official(cell.config, cell.spec, cell.trial.out)
    model.fit(cell.train, cell.val, cell.trial.seed)
    # Training was given all of val, so a command that starts anew for each batch gets just one.
    val = cell.val
    batches = model.batches(val) if model.long_lived else [val.take(val.spread(None))]
    grouped = by_session.GroupErrors(val)
    for batch in batches:
        grouped.add(batch, forecast(model, batch)[0])
    by_session.write({"clean_rmse": by_session.shares(grouped.groups, "rmse")}, cell.trial.units)
    errors = grouped.total
    model.fit_variance(errors)
    return model, {
        "clean_rmse": errors.rmse,
        "long_horizon_rmse": errors.worst_horizon_rmse,
        "official": 1,  # any other checkout has been refused
    }


def _refuse_collapse(latents: Latents) -> None:
    for side, health in (("predicted", latents.predicted), ("target", latents.target)):
        if health.collapsed:
            raise InvalidRun(
                f"the {side} latents collapsed in pretraining: effective rank "
                f"{health.rank_share:.0%} of the width, narrowest dimension {health.sd_share:.0%} "
                "of the mean SD"
            )
