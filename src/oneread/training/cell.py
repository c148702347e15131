"""One candidate on one seed, from the source's files to a saved model and its metrics."""

import math

import numpy as np

from oneread.task import InvalidRun, Trial

from .config import parse_config
from .data.log import read_log
from .data.normalizer import Normalizer
from .data.spec import parse_spec
from .data.splits import split_sessions
from .data.windows import Windows
from .model import checkpoint
from .model.forecaster import restore
from .model.jepa import Jepa
from .model.loop import optimise
from .model.runtime import reproducible
from .phases import finetuning, pretraining
from .validation import Latents, forecast_metrics, probe_latents, replays


def train(trial: Trial) -> dict[str, float]:
    config, spec = parse_config(trial.config), parse_spec(trial.data)
    log = read_log(trial.files, trial.root, spec.reading("source"), trial.cache)
    splits = split_sessions(log.sessions, spec.split)
    normalizer = Normalizer.fit(splits.train, spec, config.normalizer)
    windows, val = Windows(splits.train, normalizer, spec), Windows(splits.val, normalizer, spec)
    # A stream per phase, so that how long pretraining ran does not change fine-tuning's batches.
    first, second = np.random.default_rng(trial.seed).spawn(2)
    metrics: dict[str, float] = {}

    with reproducible(trial.seed, trial.device):
        pretrained, model = (Jepa(config, spec, normalizer).to(trial.device) for _ in range(2))
        if config.head == "scratch":
            after_ssl = probe_latents(model.eval(), val)
        else:
            phase = pretraining(pretrained, config, spec, windows, val, first)
            step = optimise(pretrained, phase, config, len(windows), first, trial.log)
            after_ssl = probe_latents(pretrained, val)
            _refuse_collapse(after_ssl)
            fresh = ("head.",) if config.head == "fresh" else ()
            audit = checkpoint.load(model, checkpoint.weights(pretrained), skip=fresh)
            if audit.problem:
                raise InvalidRun(f"the pretrained checkpoint failed its audit: {audit.problem}")
            metrics |= after_ssl.metrics("pretrain")
            metrics |= {"pretrain/best_step": step, "pretrain/tensors_loaded": audit.loaded}

        phase = finetuning(model, config, windows, val, second)
        step = optimise(model, phase, config, len(windows), second, trial.log)
        final = probe_latents(model, val)
        metrics = {
            **forecast_metrics(model, val, spec),
            "ssl_latent_val": after_ssl.error,
            "collapse_flag": final.collapsed,
            "parameters": sum(p.numel() for p in model.parameters() if p.requires_grad),
            **metrics,
            **final.metrics("finetune"),
            "finetune/best_step": step,
        }
        if broken := [name for name, value in metrics.items() if not math.isfinite(value)]:
            raise InvalidRun(f"not finite: {', '.join(broken)}")

        normalizer.save(trial.out)
        checkpoint.write(model, trial.out)
        if not replays(model, restore(trial.out, config, spec, trial.device)[0], val, spec):
            raise InvalidRun("validation does not replay from the saved model")
    return {name: float(value) for name, value in metrics.items()}


def _refuse_collapse(latents: Latents) -> None:
    for side, health in (("predicted", latents.predicted), ("target", latents.target)):
        if health.collapsed:
            raise InvalidRun(
                f"the {side} latents collapsed in pretraining: effective rank "
                f"{health.rank_share:.0%} of the width, narrowest dimension {health.sd_share:.0%} "
                "of the mean SD"
            )
