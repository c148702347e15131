import numpy as np
import pytest

from oneread.training.masks import training_masks, validation_masks

KINDS = ["random", "block", "channel", "event", "mixed"]
VALUES = np.random.default_rng(0).normal(size=(1500, 32, 6)).astype(np.float32)


def draw(kind, ratio, values=VALUES):
    return training_masks(values, kind, ratio, np.random.default_rng(1))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("ratio", [0.0, 0.15, 0.5])
def test_the_ratio_is_the_share_hidden(kind, ratio):
    assert draw(kind, ratio).mean() == pytest.approx(ratio, abs=0.006)


@pytest.mark.parametrize("kind", KINDS)
def test_a_validation_mask_depends_on_its_window_alone(kind):
    together = validation_masks(VALUES[:50], kind, 0.35, 0, np.arange(50))
    some = np.array([41, 7])
    assert (validation_masks(VALUES[some], kind, 0.35, 0, some) == together[some]).all()
    assert (validation_masks(VALUES[:50], kind, 0.35, 1, np.arange(50)) != together).any()
    assert (together[1:] != together[0]).any()


@pytest.mark.parametrize("kind", KINDS)
def test_training_masks_are_redrawn(kind):
    generator = np.random.default_rng(0)
    first, second = (training_masks(VALUES[:20], kind, 0.35, generator) for _ in range(2))
    assert (first != second).any()


def test_channel_masks_hide_whole_channels():
    hidden = draw("channel", 0.5)
    assert (hidden == hidden[:, :1]).all()
    assert (hidden[:, 0].sum(1) == 3).all()


def test_block_masks_hide_runs_of_steps():
    hidden = draw("block", 0.35)
    assert (hidden == hidden[:, :, :1]).all()
    runs = (np.diff(hidden[:, :, 0].astype(int), prepend=0) == 1).sum()
    assert 5 < hidden[:, :, 0].sum() / runs < 9


def test_event_masks_hide_the_steepest_steps_first():
    jumps = [3, 9, 10, 17, 25, 30]
    values = 0.01 * VALUES[:40] + np.isin(np.arange(32), jumps).cumsum()[:, None]
    assert draw("event", 0.35, values)[:, jumps].all()
    assert not np.delete(draw("event", 0.1, values), jumps, axis=1).any()


def test_mixed_masks_use_several_kinds():
    hidden = draw("mixed", 0.35)
    by_channel = (hidden == hidden[:, :1]).all((1, 2)).mean()
    by_step = (hidden == hidden[:, :, :1]).all((1, 2)).mean()
    assert (by_channel, by_step) == pytest.approx((0.25, 0.5), abs=0.04)
