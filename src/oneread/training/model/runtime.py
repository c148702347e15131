"""The process-wide state that a cell's result depends on, set for the cell and then put back."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from oneread.task import InputError


@contextmanager
def reproducible(seed: int, device: str) -> Iterator[None]:
    target = torch.device(device)
    on_gpu = target.type == "cuda"
    if on_gpu:
        # cuBLAS reads this when it starts, and is not deterministic without it.
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        if (target.index or 0) >= torch.cuda.device_count():
            raise InputError(
                f"torch sees no device {device}. Use `--device cpu`, or install a CUDA build."
            )
    if target.type == "mps" and not torch.backends.mps.is_available():
        raise InputError("torch sees no device mps, which is the GPU of a Mac. Use `--device cpu`.")
    # Once glibc has freed a block this large, it keeps smaller ones for reuse. Otherwise every
    # batch faults its pages in again, which is a tenth of a cell's time.
    torch.empty(24 << 20, dtype=torch.uint8)
    threads = torch.get_num_threads()
    strict = torch.are_deterministic_algorithms_enabled()
    lenient = torch.is_deterministic_algorithms_warn_only_enabled()
    with torch.random.fork_rng(devices=[target.index or 0] if on_gpu else []):
        torch.manual_seed(seed)
        torch.set_num_threads(1)  # sums are ordered by how they are shared among threads
        if on_gpu:
            torch.use_deterministic_algorithms(True)
        try:
            yield
        finally:
            torch.set_num_threads(threads)
            if on_gpu:
                torch.use_deterministic_algorithms(strict, warn_only=lenient)


def mixed_precision(wanted: bool, device: torch.device) -> torch.autocast:
    """bfloat16 has float32's range, so it needs no loss scaling. Older GPUs stay in float32."""
    enabled = wanted and device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled)
