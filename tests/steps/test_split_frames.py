import numpy as np
import pandas as pd
import pytest

import oneread
from oneread import InputError
from oneread.steps.tables.splitting import Rule, split

FRAME = pd.DataFrame(
    {
        "x": np.arange(200) / 7,
        "label": ["rare"] * 20 + ["common"] * 180,
        "patient": np.arange(200) // 2,
        "site": np.arange(200) % 20,
    },
    index=np.arange(200) % 50,
)


@pytest.mark.parametrize("group", [None, "patient", "site"])
def test_every_part_has_its_share_of_each_class(group):
    targets = set()
    for seed in range(3):
        options = {"stratify": "label", "group": group, "seed": seed}
        parts = oneread.split(FRAME, share=0.2, validation=0.1, **options)
        counts = [part.label.value_counts().to_dict() for part in parts]
        assert counts == [{"common": 9 * n, "rare": n} for n in (14, 2, 4)]
        pd.testing.assert_frame_equal(pd.concat(parts).sort_values("x"), FRAME)
        assert sum(part[group or "x"].nunique() for part in parts) == FRAME[group or "x"].nunique()
        _, target = oneread.split(FRAME[::-1], share=0.2, **options)
        assert set(target.x) == set(parts[2].x)
        targets.add(frozenset(target.x))
    assert len(targets) > 1


def test_a_frame_is_cut_as_its_file_is(tmp_path):
    FRAME.to_parquet(tmp_path / "t.parquet", index=False)
    split(tmp_path / "t.parquet", Rule(share=0.3, stratify="label", seed=4), tmp_path)
    _, target = oneread.split(FRAME, share=0.3, stratify="label", seed=4)
    assert list(target.x) == list(pd.read_parquet(tmp_path / "t.target.parquet").x)


def test_long_arrays_and_mixed_cells_are_compared_whole():
    images = [np.r_[np.zeros(600), n % 10, np.zeros(600)] for n in range(20)]
    _, target = oneread.split(pd.DataFrame({0: images, 1: [1, "a"] * 10}), share=0.3)
    assert sorted(target.index % 10) == sorted(2 * list(target.index[:3]))


def test_a_group_may_be_in_the_index():
    source, target = oneread.split(FRAME.set_index("site"), group="site")
    assert (source.index.nunique(), target.index.nunique()) == (16, 4)


def test_a_class_that_misses_a_side_is_a_warning():
    with pytest.warns(UserWarning, match="The target has only 1 of the 2 classes in `label`"):
        oneread.split(FRAME[18:], share=0.05, stratify="label")


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (FRAME.to_numpy(), {}, "takes a pandas DataFrame"),
        (FRAME[:0], {}, "is empty"),
        (FRAME, {"stratify": FRAME.label}, "`stratify` is the name of one column"),
        (FRAME, {"stratify": "lable"}, "Did you mean 'label'"),
        (FRAME, {"stratify": "x"}, "position 0, column 'x': its class is in only one"),
        (FRAME, {"stratify": "patient"}, "40 of 200 distinct rows .* needs 100"),
        (FRAME, {"share": 20}, "between 0 and 1"),
        (FRAME, {"share": 0.5, "validation": 0.5}, "nothing to train on"),
        (FRAME.assign(site=None), {"group": "site"}, "position 0: `site` is empty"),
        (FRAME.assign(site=object()), {}, "`site` cannot be compared"),
    ],
)
def test_a_mistake_is_explained(frame, options, message):
    with pytest.raises(InputError, match=message):
        oneread.split(frame, **options)
