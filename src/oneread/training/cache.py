"""Arrays that one cell works out, and that the other cells of a study then read from the cache."""

import hashlib
import uuid
import zipfile
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


def cached(folder: Path, name: str, inputs: Iterable[str], make: Callable[[], Arrays]) -> Arrays:
    """What `make` returns. `inputs` must cover all that it depends on, but for this package."""
    key = hashlib.sha256(repr([_code_digest(), *inputs]).encode()).hexdigest()
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}-{key}.npz"
    if (arrays := _load(path)) is not None:
        return arrays
    # Workers start together; all but one wait here and then find the result.
    with FileLock(path.with_suffix(".lock")):
        if (arrays := _load(path)) is None:
            arrays = make()
            _save(arrays, path)
    return arrays


@cache
def _code_digest() -> str:
    """Studies share a cache, and each may run its own version of this package."""
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def _save(arrays: Arrays, path: Path) -> None:
    draft = path.with_suffix(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as file:
            np.savez(file, **arrays)  # type: ignore[arg-type]
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _load(path: Path) -> Arrays | None:
    """None for an entry that is absent or fails the archive's checksums."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            return dict(stored)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        return None
