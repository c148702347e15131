import numpy as np
import pytest

from oneread.protocol import bootstrap
from oneread.runtime import by_example

CLEAN = "id,accuracy\nb,0\na,1\nc,1\nd,1\n"
REPORTED = {"accuracy": 0.75, "loss": 2.0}


@pytest.fixture
def read(tmp_path):
    def read(content, metrics=REPORTED):
        (file := tmp_path / "units.csv").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return by_example.read(file, metrics)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "id,accuracy\na,1\nb,0\nd,1\nc,1",
        "\ufeff" + CLEAN.replace("\n", "\r\n") + "\r\n,\r\n",
        "\n" + CLEAN.replace("\na", "\n  \na"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "name,label,accuracy\nb,cat,False\na,dog,True\nc,dog,TRUE\nd,cat,true\n",
        '"","id","accuracy"\n"1","b",0\n"2","a",1\n"3","c",1\n"4","d",1\n',
    ],
)
def test_examples_are_paired_by_name_however_the_file_was_saved(read, text):
    scores = read(text)
    assert (scores.pairing, scores.problems) == (read(CLEAN).pairing, [])
    assert {name: list(values) for name, values in scores.columns.items()} == {
        "accuracy": [1, 0, 1, 1]
    }
    assert read(CLEAN.replace("b,", "e,")).pairing != scores.pairing


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "is empty"),
        ("id,accuracy\n", "fewer than two examples"),
        ("secret,1\nb,0\n", "no column named for a reported metric (accuracy, loss)"),
        ("accuracy\n1\n0\n", "names in its first column"),
        ("id,accuracy,accuracy\na,1,1\nb,0,0\n", "two columns named `accuracy`"),
        ("id,accuracy\nsecret,1\n\nb,0\nsecret,1\n", "repeats the name of line 2 on line 5"),
        (CLEAN + ",1\n", "no name on line 6"),
        (CLEAN + "e,0,75\n", "3 cells on line 6"),
        (CLEAN + "e,\n", "no finite number for `accuracy` on line 6"),
        (CLEAN + "e,nan\n", "no finite number"),
        (CLEAN + "e,secret\n", "no finite number"),
        (CLEAN.replace(",1", ",100"), "a mean of 75, and the task reported 0.75"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_file_gives_no_scores_and_a_message_that_quotes_none_of_it(read, text, said):
    scores = read(text)
    (problem,) = scores.problems
    assert (scores.columns, said in problem, "secret" in problem) == ({}, True, False)


def test_a_metric_may_be_reported_rounded_and_a_bad_column_costs_only_itself(read):
    scores = read("id,error,rmse\na,0,1\nb,0,4\nc,0.35,4\n", {"error": 0.12, "rmse": 3**0.5})
    assert (list(scores.columns), len(scores.problems)) == (["error"], 1)


@pytest.mark.parametrize(("reported", "usable"), [(0.9073, False), (0.9012, True), (0.9, True)])
def test_a_figure_that_its_interval_would_miss_is_another_statistic(read, reported, usable):
    rows = "".join(f"p{n},{0.899 + n % 2 * 0.004}\n" for n in range(50))
    assert bool(read("id,accuracy\n" + rows, {"accuracy": reported}).columns) == usable


def test_the_targets_resamples_pair_across_models_and_follow_from_its_content(read, tmp_path):
    values = np.random.default_rng(0).normal(size=400)

    def resampled(shift, content):
        (target := tmp_path / "target").write_text(content)
        lines = [f"{n},{value + shift}" for n, value in enumerate(values)]
        scores = read("\n".join(["id,loss", *lines]), {"loss": values.mean() + shift})
        return by_example.resample(scores, [target])[0]

    one = resampled(0, "rows")
    low, high = bootstrap.interval(one)
    assert high - low == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.1)
    assert bootstrap.difference(resampled(1, "rows"), one).values == pytest.approx([1] * 1000)
    assert resampled(0, "other rows").values != one.values
