"""How a round's lead fares when its seeds are drawn again, or left out."""

from collections.abc import Mapping

import numpy as np

from oneread.platform.settings import Score
from oneread.platform.words import some
from oneread.protocol.score import Round, Row, rank
from oneread.protocol.state import State
from oneread.reporting.views.statistics import RESAMPLES


def applies(round_: Round) -> bool:
    """Whether the candidates have the same seeds, and those make a difference."""
    return not round_.counts and any(standing.composite_sd for standing in round_.standings)


def win_shares(round_: Round, top: int) -> dict[str, float]:
    """How often each finalist has the best mean composite when the seeds are drawn again, with
    replacement and the same for all. A tie is shared."""
    finalists = round_.standings[:top]
    if not finalists:
        return {}
    seeds = round_.seeds_of(finalists[0].candidate)
    table = np.array([[s.by_seed.get(seed, np.nan) for seed in seeds] for s in finalists])
    even = np.full(round_.seeds, 1 / round_.seeds)
    draws = np.random.default_rng(0).multinomial(round_.seeds, even, RESAMPLES)
    counts = draws @ ~np.isnan(table).T
    means = np.where(counts > 0, draws @ np.nan_to_num(table).T / np.maximum(counts, 1), np.inf)
    best = np.isclose(means, means.min(axis=1, keepdims=True), rtol=0, atol=1e-12)
    shares = (best / best.sum(axis=1, keepdims=True)).mean(axis=0)
    return {s.candidate: float(share) for s, share in zip(finalists, shares, strict=True)}


def upsets(round_: Round, rows: Mapping[tuple[str, int], Row], score: Score) -> dict[int, str]:
    """The seeds without which another candidate would lead, and who that would be."""
    found, pool = {}, round_.rows(rows)
    for seed in sorted({row.seed for row in pool}):
        rest = (row for row in pool if row.seed != seed)
        standings = rank(rest, score, round_.pool, min(2, round_.seeds - 1))
        if standings and standings[0].candidate != round_.leader:
            found[seed] = standings[0].candidate
    return found


def sentence(state: State, round_: Round) -> str:
    share = win_shares(round_, state.declaration.top)[round_.standings[0].candidate]
    others = upsets(round_, state.rows(), state.declaration.score)
    changes = some(f"{name} leads without seed {seed}" for seed, name in others.items())
    return f"{round_.leader} wins {share:.0%} of seed resamples. " + (
        f"Leaving out one seed can change the leader: {changes}."
        if others
        else "Leaving out any one seed does not change the leader."
    )
