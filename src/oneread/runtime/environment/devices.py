"""Which device each worker gets, found without importing any framework.

`cuda:N` is the Nth of the GPUs that the user was allotted, as it is for CUDA itself.
"""

import contextlib
import itertools
import math
import os
import re
import shutil
import subprocess
import threading
from collections.abc import Iterator
from functools import cache
from importlib import metadata

from oneread.errors import InputError
from oneread.platform.settings import Resources
from oneread.platform.words import count

_ONE_EACH = Resources()
_NAME = re.compile(r"\d+|(GPU|MIG)-\S+")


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
        _require_allotted(devices)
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
    if not slot.startswith("cuda"):
        return slot, "" if narrow else None
    _require_allotted(slot.split(","))
    allotted = _allotted()
    names = [allotted[n] if allotted else str(n) for n in _indices(slot.split(","))]
    # A process can use only the first MIG slice that it sees.
    if narrow or names[0].startswith("MIG-"):
        return "cuda:0", ",".join(names)
    return slot, None


class GpuPool:
    """The GPUs of a Dask worker. Each is lent to one job at a time, whichever study that is of."""

    def __init__(self) -> None:
        self._lent: set[int] = set()
        self._returned = threading.Condition()

    @contextlib.contextmanager
    def slot(self, gpus: int) -> Iterator[str]:
        """Waits for that many to be free. Dask is trusted on how many there are only where
        neither CUDA_VISIBLE_DEVICES nor `nvidia-smi` says."""
        _require_allotted([f"cuda:{index}" for index in range(gpus)])
        total = math.inf if not gpus or (allotted := _allotted()) is None else len(allotted)
        with self._returned:
            self._returned.wait_for(lambda: len(self._lent) + gpus <= total)
            taken = sorted(set(range(len(self._lent) + gpus)) - self._lent)[:gpus]
            self._lent.update(taken)
        try:
            yield ",".join(f"cuda:{index}" for index in taken) or "cpu"
        finally:
            with self._returned:
                self._lent.difference_update(taken)
                self._returned.notify_all()


def _indices(devices: list[str]) -> list[int]:
    return [int(name.removeprefix("cuda:")) for name in devices if name.startswith("cuda:")]


def _require_allotted(devices: list[str]) -> None:
    last = max(_indices(devices), default=None)
    if last is not None and (allotted := _allotted()) is not None and last >= len(allotted):
        raise InputError(
            f"There is no cuda:{last} among the {count(len(allotted), 'GPU')} that may be used "
            "here.\nDevices are numbered from 0 within CUDA_VISIBLE_DEVICES, where that is set."
        )


@cache
def _torch_lacks_cuda() -> bool:
    return any(d.version.endswith("+cpu") for d in metadata.distributions(name="torch"))


def _cores() -> int:
    allowed = getattr(os, "sched_getaffinity", None)
    return len(allowed(0)) if allowed else os.cpu_count() or 1


def _gpus() -> int:
    """How many can be used."""
    return min(len(_allotted() or []), len(_installed()))


def _allotted() -> list[str] | None:
    """As CUDA_VISIBLE_DEVICES would name them. None where nothing is known."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return _installed() or None
    # CUDA stops at the first name that it does not know, such as -1 or Slurm's NoDevFiles.
    names = (name.strip() for name in visible.split(","))
    return list(dict.fromkeys(itertools.takewhile(_NAME.fullmatch, names)))


def _installed() -> list[str]:
    return list(_listed(shutil.which("nvidia-smi")))


@cache
def _listed(program: str | None) -> tuple[str, ...]:
    """Each GPU's index or, for one that is divided, the ids of its MIG slices."""
    try:
        text = (
            subprocess.run([program, "-L"], capture_output=True, text=True).stdout
            if program
            else ""
        )
    except OSError:
        return ()
    gpus = re.findall(r"(?m)^GPU (\d+).*((?:\n\s+MIG .*)*)", text)
    return tuple(n for index, slices in gpus for n in re.findall(r"MIG-[\w/-]+", slices) or [index])
