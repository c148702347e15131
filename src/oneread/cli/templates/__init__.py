"""The studies that `init` and `demo` write."""

import os
import re
import shutil
from importlib.util import find_spec
from pathlib import Path

import yaml

from oneread.errors import InputError
from oneread.platform.yaml_text import inline

_HERE = Path(__file__).parent
_TRANSFER_SCORE = """\
# The protocol's composite, with some of its weight moved to `shift_rmse`: the validation error when
# the sensors read with other gains and offsets, as another machine's do.
score:
  weights:
    shift_rmse: 0.30
    clean_rmse: 0.15
    schema_drop_rmse: 0.20
    masked_rmse: 0.10
    long_horizon_rmse: 0.10
    calibration_penalty: 0.10
    ssl_latent_val: 0.05
  penalties: {collapse_flag: 3.0, weak_action_flag: 1.0}
"""


def write(
    folder: Path,
    template: str,
    name: str | None = None,
    log: Path | None = None,
    encoding: str | None = None,
) -> None:
    """The study file comes last, so that its presence means that the rest is there."""
    written = [
        "study.yaml",
        *(["task.py"] if template == "custom" else []),
        *([] if log else ["data"]),
    ]
    if folder.is_file() or any((folder / part).exists() for part in written):
        raise InputError(f"{folder} already has {' or '.join(written)}. Name another folder.")
    name = name or study_name(folder)
    body = _custom(folder) if template == "custom" else _forecast(folder, name, log, encoding)
    (folder / "study.yaml").write_text(f"name: {inline(name)}\n{body}", encoding="utf-8")


def study_name(folder: Path) -> str:
    return re.sub(r"\W+", "-", folder.resolve().name)[:100].strip("-") or "study"


def _custom(folder: Path) -> str:
    from sklearn.datasets import load_digits

    digits = load_digits(as_frame=True).frame.astype(int).rename(columns={"target": "digit"})
    (folder / "data").mkdir(parents=True)
    digits[:1000].to_csv(folder / "data/source.csv", index=False)
    digits[1000:1400].to_csv(folder / "data/validation.csv", index=False)
    digits[1400:].to_csv(folder / "data/target.csv", index=False)
    shutil.copy(_HERE / "task.py", folder)
    return (_HERE / "custom.yaml").read_text()


def _forecast(folder: Path, name: str, log: Path | None, encoding: str | None) -> str:
    if not all(map(find_spec, ["torch", "safetensors"])):
        raise InputError(
            "The `forecast` task needs torch. Install oneread with its extra: `pip install "
            "'.[forecast]'` in its folder.\nWithout it, `oneread init DIR --template custom` works."
        )
    from oneread import training
    from oneread.training import simulator

    if log:
        data = training.draft(log, encoding)
        paths = (
            f"source: {inline(os.path.relpath(log, folder))}  # widen this to a folder or a glob\n"
            f"target: sealed:{name}-target  # `oneread seal` it, or put its path here\n"
        )
        score = _TRANSFER_SCORE
        folder.mkdir(parents=True, exist_ok=True)
    else:
        block = {"data": simulator.write(folder / "data")}
        data = yaml.safe_dump(block, sort_keys=False, default_flow_style=None, width=96)
        paths = "# Both machines are simulated.\nsource: data/source\ntarget: data/target\n"
        score = "# The score is the protocol's composite, unless you declare your own.\n"
    return (
        f"task: forecast\n{paths}\n{data.strip()}\n\n{score}\n"
        "# The candidates are M00 to M19, unless you declare your own. `paper` is the published\n"
        "# model and size, and wants a GPU.\n"
        "base:\n  profile: cpu\n"
        "  action_refit_steps: 300  # only for `oneread plan`; it changes no forecast\n"
    )
