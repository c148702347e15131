"""Drawing units at random. A unit is a set of rows that must stay on one side of a split."""

import warnings
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oneread.platform import digests

Units = NDArray[np.int64]

_MOST_FOLDS = 20
"""StratifiedGroupKFold tries every group in every fold, so many folds are slow."""


def units(names: Sequence[str], ties: Sequence[Sequence[str]], seed: int) -> Units:
    """The unit of each row. Two rows are in one unit if they share a key in any of `ties`.

    Units are numbered by a seeded hash of their rows' `names`. So the first few are a random
    draw, which depends neither on the order of the rows nor on the version of any library.
    """
    above = list(range(len(names)))

    def root(row: int) -> int:
        while above[row] != row:
            above[row] = above[above[row]]
            row = above[row]
        return row

    for keys in ties:
        first: dict[str, int] = {}
        for row, key in enumerate(keys):
            joined = root(first.setdefault(key, row))
            above[root(row)] = joined
    roots = list(map(root, range(len(names))))
    least: dict[int, str] = {}
    for unit, name in zip(roots, names, strict=True):
        least[unit] = min(least.get(unit, name), name)
    order = sorted(least, key=lambda unit: digests.of_bytes(f"{seed}/{least[unit]}"))
    number = {unit: at for at, unit in enumerate(order)}
    return np.array([number[unit] for unit in roots], np.int64)


def lone_row(units: Units, classes: NDArray[Any]) -> int | None:
    """The position of a row whose class is in one unit only."""
    kinds, counts = np.unique([kind for _, kind in _pairs(units, classes)], return_counts=True)
    return int(np.isin(classes, kinds[counts == 1]).argmax()) if 1 in counts else None


def fewest(units: Units, classes: NDArray[Any]) -> int:
    """How many units a side needs, if it is to have every class."""
    return 1 if _are_mixed(units, classes) else len(set(classes))


def stratified(units: Units, classes: NDArray[Any], wanted: int, seed: int) -> Units:
    """About `wanted` of the rows' units, with the same mix of classes as all the rows have."""
    from sklearn.model_selection import StratifiedGroupKFold, train_test_split

    random = np.random.RandomState(seed % 2**32)
    if not _are_mixed(units, classes):
        distinct, kinds = zip(*_pairs(units, classes), strict=True)
        _, drawn = train_test_split(distinct, test_size=wanted, stratify=kinds, random_state=random)
        return np.array(drawn)
    # Only StratifiedGroupKFold takes units that hold several classes, so whole folds are drawn.
    share = Fraction(wanted, len(set(units)))
    most = max(_MOST_FOLDS, round(1 / min(share, 1 - share)))
    share = share.limit_denominator(most)
    # It refuses more folds than any class has rows. Repeating every row changes no proportion.
    repeats = -(-share.denominator // np.unique(classes, return_counts=True)[1].max())
    units, classes = np.repeat(units, repeats), np.repeat(classes, repeats)
    splitter = StratifiedGroupKFold(share.denominator)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of a class in few folds
        folds = [rows for _, rows in splitter.split(units, classes, units)]
    chosen = random.permutation(len(folds))[: share.numerator]
    return np.unique(np.concatenate([units[folds[at]] for at in chosen]))


def _pairs(units: Units, classes: NDArray[Any]) -> list[tuple[int, str]]:
    return sorted(set(zip(units.tolist(), classes.tolist(), strict=True)))


def _are_mixed(units: Units, classes: NDArray[Any]) -> bool:
    return len(_pairs(units, classes)) > len(np.unique(units))
