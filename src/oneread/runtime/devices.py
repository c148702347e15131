"""Which device each worker gets, found without importing any framework."""

import os
import re
import subprocess
from importlib import metadata

from oneread.errors import InputError


def assign(workers: int | None, device: str | None) -> list[str]:
    """A device for each worker. By default there is one for each GPU, or else for each core."""
    if workers is not None and workers < 1:
        raise InputError(f"`--workers` must be at least 1, not {workers}.")
    wanted = (device or "auto").lower().replace(" ", "")
    if wanted in ("auto", "cuda"):
        devices = [f"cuda:{index}" for index in range(_gpus())]
        if not devices and wanted == "cuda":
            raise InputError("No usable CUDA GPU was found. Use `--device cpu`.")
    elif re.fullmatch(r"cpu|mps|cuda:\d+(,cuda:\d+)*", wanted):
        devices = [] if wanted == "cpu" else wanted.split(",")
    else:
        raise InputError(
            f"`{device}` is not a device. Use auto, cpu, cuda, mps, or a list like cuda:0,cuda:2."
        )
    devices = devices or ["cpu"] * _cores()
    return [devices[index % len(devices)] for index in range(workers or len(devices))]


def _cores() -> int:
    allowed = getattr(os, "sched_getaffinity", None)
    return len(allowed(0)) if allowed else os.cpu_count() or 1


def _gpus() -> int:
    if any(d.version.endswith("+cpu") for d in metadata.distributions(name="torch")):
        return 0
    try:
        listed = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout
    except OSError:
        return 0
    present = len(re.findall(r"(?m)^GPU \d", listed))
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return present
    return min(present, sum(1 for name in visible.split(",") if name.strip() not in ("", "-1")))
