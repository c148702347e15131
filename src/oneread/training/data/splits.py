"""Dividing the source's groups into train, val and test."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

from oneread.task import InputError

from ..tabular.names import label, nearest
from .sessions import Session
from .spec import Split


class Splits(NamedTuple):
    train: list[Session]
    val: list[Session]
    test: list[Session]


def split_sessions(sessions: Sequence[Session], split: Split) -> Splits:
    """A function of the groups' names and the study's `split` alone."""
    groups = {_key(session.group) for session in sessions}
    if len(groups) < 3:
        raise InputError(
            f"The source has {len(groups)} group(s) of sessions, and train, val and test each need "
            "one. Add files, name a column as `session`, or cut a long log with "
            "`session: {rows: 400}`."
        )
    if isinstance(split.val, tuple) and isinstance(split.test, tuple):
        val, test = _listed(split.val, sessions, "val"), _listed(split.test, sessions, "test")
        if both := val & test:
            raise InputError(f"data.split: {min(both)!r} is in both val and test. Keep it in one.")
        if val | test == groups:
            raise InputError("data.split: val and test leave no group to train on. List fewer.")
    else:
        assert isinstance(split.val, float) and isinstance(split.test, float)
        # Hashing, unlike a library's shuffle, gives the same order under every version.
        order = sorted(groups, key=lambda g: hashlib.sha256(f"{split.seed}:{g}".encode()).digest())
        total = len(order)
        trained = min(max(round(total * (1 - split.val - split.test)), 1), total - 2)
        tested = trained + min(max(round(total * split.val), 1), total - trained - 1)
        val, test = set(order[trained:tested]), set(order[tested:])
    parts = (groups - val - test, val, test)
    return Splits(*([s for s in sessions if _key(s.group) in part] for part in parts))


def _key(name: str) -> str:
    return label(name).casefold()


def _listed(names: Sequence[str], sessions: Sequence[Session], part: str) -> set[str]:
    """The groups that these names stand for. A file's stem stands for all the groups in it."""
    groups = set()
    for name in names:
        found = {_key(s.group) for s in sessions if _key(s.group) == _key(name)}
        found = found or {_key(s.group) for s in sessions if _key(s.stem) == _key(name)}
        if not found:
            known = list(dict.fromkeys(session.group for session in sessions))
            raise InputError(
                f"data.split.{part}: the source has no usable group {name!r}.{nearest(name, known)}"
                f" Its groups are {', '.join(known[:8])}{' and more' if known[8:] else ''}; "
                "sessions under `min_rows` are dropped."
            )
        groups |= found
    return groups
