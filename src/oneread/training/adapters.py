"""The published models that oneread can run from their authors' checkouts, and with what arguments.

baselines/adapter_script.py does the running, in the checkout's own interpreter.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

AdapterName = Literal["patchtst", "itransformer", "simmtm"]
Option = int | float | str
Options = Mapping[str, Option | Mapping[str, Option]]
"""Flags of the authors' script, without their dashes. Those under `pretrain` are for that run."""

_SET_BY_ONEREAD = (
    *("model", "model_id", "task_name", "is_training", "itr", "random_seed", "data", "features"),
    *("seq_len", "label_len", "pred_len", "enc_in", "dec_in", "c_out"),
)


@dataclass(frozen=True)
class Adapter:
    model: str
    """The authors' name for it."""
    commit: str
    script: str
    """From the top of the checkout."""
    experiment: str
    """The class that the script trains with."""
    network: str
    inputs: int
    """How many arguments the network takes. Only the first, the context, is used."""
    defaults: Mapping[str, Option]
    """The authors' settings for ETTh1."""
    pretraining: Mapping[str, Option] = field(default_factory=dict)
    """What differs in a first run of the script, if there is one."""

    def check(self, options: Options) -> None:
        for name, value in options.items():
            if isinstance(value, Mapping) != (name == "pretrain"):
                raise ValueError(
                    f"options.{name} has the wrong form. Give each flag one value, as in "
                    "{train_epochs: 5, pretrain: {train_epochs: 2}}."
                )
            if isinstance(value, Mapping):
                if not self.pretraining:
                    raise ValueError(f"{self.model} is not pretrained. Remove options.pretrain.")
                self.check(value)
            elif name in _SET_BY_ONEREAD:
                raise ValueError(f"options.{name} follows from the study. Remove it.")
            elif not name.isidentifier():
                raise ValueError(f"{name!r} is no flag's name. Write it without dashes.")

    def runs(
        self, options: Options, *, context: int, horizon: int, sensors: int, windows: int
    ) -> list[list[str]]:
        """The script's arguments for each run. `windows` is the smaller split's count."""
        shared = {name: value for name, value in options.items() if name != "pretrain"}
        fixed: dict[str, Any] = {"model": self.model, "model_id": "oneread", "is_training": 1}
        fixed |= {"itr": 1, "data": "oneread", "features": "M"}
        fixed |= {"seq_len": context, "label_len": 0, "pred_len": horizon}
        fixed |= dict.fromkeys(("enc_in", "dec_in", "c_out"), sensors)

        def arguments(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> list[str]:
            flags = {"num_workers": 0, **defaults}
            # The scripts drop a batch that is not full, which could leave a small split with none.
            flags["batch_size"] = min(flags["batch_size"], windows)
            if "patch_len" in flags:
                flags["patch_len"] = min(flags["patch_len"], context)
            if "lm" in flags:
                flags["lm"] = _mask_length(flags["lm"], context)
            return [f"--{name}={value}" for name, value in {**flags, **given, **fixed}.items()]

        if not self.pretraining:
            return [arguments(self.defaults, shared)]
        own = options.get("pretrain", {})
        assert isinstance(own, Mapping)
        # The sizes must agree between the runs. How long and how fast each trains need not.
        apart = ("train_epochs", "learning_rate", "dropout")
        sizes = {name: value for name, value in shared.items() if name not in apart}
        first = arguments({**self.defaults, **self.pretraining}, {**sizes, **own})
        second = arguments(self.defaults, shared)
        return [[*first, "--task_name=pretrain"], [*second, "--task_name=finetune"]]


def _mask_length(usual: int, context: int) -> int:
    """The mean length of SimMTM's masks, shortened until none will hide a whole context.

    Its loss is NaN for a series that is all hidden. At the usual length of 3, a context of 32 steps
    meets that within an epoch or two.
    """
    lengths = range(usual, 1, -1)
    return next((length for length in lengths if (1 - 1 / length) ** (context - 1) < 1e-9), 1)


ADAPTERS: dict[AdapterName, Adapter] = {
    "patchtst": Adapter(
        model="PatchTST",
        commit="204c21efe0b39603ad6e2ca640ef5896646ab1a9",
        script="PatchTST_supervised/run_longExp.py",
        experiment="exp.exp_main:Exp_Main",
        network="models.PatchTST:Model",
        inputs=1,
        defaults={
            "e_layers": 3,
            "n_heads": 4,
            "d_model": 16,
            "d_ff": 128,
            "dropout": 0.3,
            "fc_dropout": 0.3,
            "patch_len": 16,
            "stride": 8,
            "batch_size": 128,
        },
    ),
    "itransformer": Adapter(
        model="iTransformer",
        commit="c2426e68ca13f74aaec08045c5c724d8ad328124",
        script="run.py",
        experiment="experiments.exp_long_term_forecasting:Exp_Long_Term_Forecast",
        network="model.iTransformer:Model",
        inputs=4,
        defaults={"e_layers": 2, "d_model": 256, "d_ff": 256, "batch_size": 32},
    ),
    "simmtm": Adapter(
        model="SimMTM",
        commit="169513bef74fb676e48d98a0e30f8823793f691c",
        script="SimMTM_Forecasting/run.py",
        experiment="exp.exp_simmtm:Exp_SimMTM",
        network="models.SimMTM:Model",
        inputs=2,
        defaults={
            "e_layers": 3,
            "n_heads": 16,
            "d_model": 32,
            "d_ff": 64,
            "dropout": 0.2,
            "batch_size": 16,
        },
        pretraining={"train_epochs": 50, "learning_rate": 0.001, "dropout": 0.1, "lm": 3},
    ),
}
