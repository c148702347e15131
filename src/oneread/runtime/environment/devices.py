"""Which device each worker gets, found without importing any framework."""

import os
import re
import subprocess
from importlib import metadata

from oneread.errors import InputError
from oneread.platform.settings import Resources
from oneread.platform.words import count

_ONE_EACH = Resources()


def assign(
    workers: int | None,
    device: str | None,
    resources: Resources = _ONE_EACH,
    own_torch: bool = True,
) -> list[str]:
    """Each worker's slot: `cpu`, `mps`, or its GPUs, as in `cuda:0,cuda:1`. By default there are
    as many as the machine has room for. `own_torch` says that the task has oneread's torch."""
    if workers is not None and workers < 1:
        raise InputError(f"`--workers` must be at least 1, not {workers}.")
    wanted = (device or "auto").lower().replace(" ", "")
    if wanted in ("auto", "cuda"):
        unusable = (wanted, resources.gpus) == ("auto", 0) or (own_torch and _torch_lacks_cuda())
        devices = [] if unusable else [f"cuda:{index}" for index in range(_gpus())]
        if not devices and wanted == "cuda":
            raise InputError("No usable CUDA GPU was found. Use `--device cpu`.")
    elif re.fullmatch(r"cpu|mps|cuda:\d+(,cuda:\d+)*", wanted):
        devices = [] if wanted == "cpu" else wanted.split(",")
    else:
        raise InputError(
            f"`{device}` is not a device. Use auto, cpu, cuda, mps, or a list like cuda:0,cuda:2."
        )
    each = resources.gpus or 1
    if resources.gpus and wanted not in ("cpu", "mps") and len(devices) < each:
        raise InputError(
            f"`resources:` asks for {count(each, 'GPU')} a cell, and {len(devices)} can be used."
            "\nLower `gpus`, or run without them with `--device cpu`."
        )
    slots = [",".join(devices[n : n + each]) for n in range(0, len(devices) - each + 1, each)]
    by_cores = max(1, _cores() // (resources.cpus or 1))
    if not slots:
        slots = ["cpu"] * by_cores
    elif resources.cpus and workers is None:
        slots = slots[:by_cores]
    return [slots[index % len(slots)] for index in range(workers or len(slots))]


def for_task(slot: str, narrow: bool) -> tuple[str, str | None]:
    """The device that a task is told and, with `narrow`, its CUDA_VISIBLE_DEVICES."""
    if not narrow:
        return slot, None
    if not slot.startswith("cuda"):
        return slot, ""
    indices = [int(name.removeprefix("cuda:")) for name in slot.split(",")]
    visible = [name.strip() for name in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")]
    names = [visible[n] if n < len(visible) and visible[n] else str(n) for n in indices]
    return "cuda:0", ",".join(names)


def _torch_lacks_cuda() -> bool:
    return any(d.version.endswith("+cpu") for d in metadata.distributions(name="torch"))


def _cores() -> int:
    allowed = getattr(os, "sched_getaffinity", None)
    return len(allowed(0)) if allowed else os.cpu_count() or 1


def _gpus() -> int:
    try:
        listed = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout
    except OSError:
        return 0
    present = len(re.findall(r"(?m)^GPU \d", listed))
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return present
    return min(present, sum(1 for name in visible.split(",") if name.strip() not in ("", "-1")))
