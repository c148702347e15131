"""Windows over sessions. Only their first rows are stored; a batch is gathered when asked for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Flags, Floats, Ints
from .normalizer import Normalizer, to_z
from .sessions import Session
from .spec import DataSpec

BATCH = 256


@dataclass(frozen=True)
class Batch:
    """All in the train z-score space, with NaN for what is absent."""

    indices: Ints
    """(N,) each window's place in its split."""
    values: Floats
    """(N, K, C) the context."""
    past_actions: Floats
    """(N, K, A)"""
    actions: Floats
    """(N, H, A) for each horizon, the mean action over the steps up to it."""
    truth: Floats
    """(N, H, C) the row at each horizon."""

    def hiding(self, hidden: Flags) -> "Batch":
        """The same windows with part of the context absent. `hidden` broadcasts to (N, K, C)."""
        return replace(self, values=np.where(hidden, np.float32(np.nan), self.values))


class Windows:
    def __init__(self, sessions: Sequence[Session], normalizer: Normalizer, spec: DataSpec) -> None:
        self.sessions = sessions
        self.context = spec.context
        self.horizons = np.array(spec.horizons)
        self.sensors = np.concatenate([to_z(s.sensors, normalizer.sensors) for s in sessions])
        self.actions = np.concatenate([to_z(s.actions, normalizer.actions) for s in sessions])
        lengths = np.array([len(session) for session in sessions])
        counts = np.maximum(lengths - spec.span + 1, 0)
        self.owners: Ints = np.repeat(np.arange(len(sessions)), counts)
        """The session of each window."""
        unused = lengths - counts
        self.starts: Ints = np.arange(counts.sum()) + (unused.cumsum() - unused)[self.owners]

    def __len__(self) -> int:
        return len(self.starts)

    def take(self, indices: Ints) -> Batch:
        past = self.starts[indices, None] + np.arange(self.context)
        return Batch(
            indices=indices,
            values=self.sensors[past],
            past_actions=self.actions[past],
            actions=self.future_actions(indices),
            truth=self.sensors[past[:, -1:] + self.horizons],
        )

    def future_actions(self, indices: Ints) -> Floats:
        ahead = self.starts[indices, None] + self.context + np.arange(self.horizons[-1])
        totals = self.actions[ahead].cumsum(1)[:, self.horizons - 1]
        return np.asarray(totals / self.horizons[:, None], np.float32)

    def outcomes(self, indices: Ints, steps: int) -> Floats:
        """(N, H, steps, C) the rows that end at each horizon. `steps` is at most the context."""
        ends = self.starts[indices, None] + self.context + self.horizons
        return np.asarray(self.sensors[ends[:, :, None] + np.arange(-steps, 0)])

    def spread(self, count: int | None) -> Ints:
        """Up to `count` evenly spaced indices."""
        count = min(count or len(self), len(self))
        return np.arange(count) * len(self) // count

    def batches(self, indices: Ints | None = None) -> Iterator[Batch]:
        indices = self.spread(None) if indices is None else indices
        for start in range(0, len(indices), BATCH):
            yield self.take(indices[start : start + BATCH])
