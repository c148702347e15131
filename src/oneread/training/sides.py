"""The two comparisons between source and target that are allowed before the lock."""

from collections import Counter

import numpy as np

from oneread.task import Dataset, InputError

from .arrays import Floats
from .data.log import read_log
from .data.sessions import Session
from .data.spec import DataSpec, parse_spec

ODD_FACTOR = 5.0


def fingerprints(dataset: Dataset) -> list[list[str]]:
    spec = parse_spec(dataset.data)
    if dataset.side == "source":
        return [list(session.digests) for session in _sessions(dataset, spec)]
    # Another study may declare other sensors of this target, so its undeclared columns count too.
    reading = spec.reading("target").model_copy(update={"sketch_others": True})
    sessions = read_log(dataset.files, dataset.root, reading, None).sessions
    for name, values in _shared_channels(sessions, spec).items():
        if not len(values) and name not in reading.layout.optional:
            raise InputError(
                f"The target's column {name!r} holds no number in any usable session. "
                "Take it out of `shared`, or export the files again."
            )
    uses = Counter(
        (column, digest)
        for session in sessions
        for column, digests in session.other_digests.items()
        for digest in digests
    )
    # A column that repeats itself from run to run is commanded, and would match other targets.
    commanded = {column for (column, _), count in uses.items() if count > 1}
    return [
        sorted(
            set(s.digests).union(*(s.other_digests[c] for c in s.other_digests.keys() - commanded))
        )
        for s in sessions
    ]


def odd_units(source: Dataset, target: Dataset) -> list[str]:
    spec = parse_spec(source.data)
    ours, theirs = (_shared_channels(_sessions(side, spec), spec) for side in (source, target))
    odd = []
    for name in ours:
        small, large = sorted((_size(ours[name]), _size(theirs[name])))
        if large > ODD_FACTOR * small > 0:
            odd.append(name)
    return odd


def _sessions(dataset: Dataset, spec: DataSpec) -> list[Session]:
    cache = dataset.cache if dataset.side == "source" else None
    return read_log(dataset.files, dataset.root, spec.reading(dataset.side), cache).sessions


def _shared_channels(sessions: list[Session], spec: DataSpec) -> dict[str, Floats]:
    table = np.concatenate([np.hstack([s.sensors, s.actions]) for s in sessions])
    return {
        name: table[np.isfinite(table[:, at]), at]
        for at, name in enumerate(spec.sensors + spec.actions)
        if name in spec.shared + spec.actions
    }


def _size(values: Floats) -> float:
    """A high quantile of the non-zero magnitudes, which neither idle time nor a spike moves."""
    active = np.abs(values[values != 0])
    return float(np.quantile(active, 0.95)) if len(active) else 0.0
