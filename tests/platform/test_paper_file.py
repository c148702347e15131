"""A paper's file amounts to ordinary studies, and a mistake in it is named with its line."""

import pytest

from oneread import InputError, Paper, Refused, Study
from oneread.platform.paper_file import PaperFile
from oneread.platform.study_file import read_document

PAPER = """name: p
task: task.py
score: {weights: {loss: 1}}
base: {epochs: 3, net: {width: 8}}
tune: {trials: 5}
datasets:
  iris: {source: a.txt, target: x.txt, base: {net: {classes: 3}}}
  wine:
    source: b.txt
    target: y.txt
methods:
  forest (ours):
    space: {depth: {int: [2, 12]}}
    tune: {finalists: 1}
  knn:
    grid: {k: [1, 5]}
  mean:
"""


def write(folder, text=PAPER):
    (folder / "paper.yaml").write_text(text)
    (folder / "task.py").write_text("def train(trial): ...\ndef evaluate(evaluation): ...\n")
    for name in "abxy":
        (folder / f"{name}.txt").write_text(name)
    return folder


def members(folder, text=PAPER):
    file = PaperFile.of(read_document(write(folder, text)))
    return {member.study: own.settings for member, own in file.members.items()}


def test_each_pair_is_a_study_with_the_keys_of_the_paper_its_data_set_and_its_method(tmp_path):
    found = members(tmp_path)
    assert list(found)[:3] == ["p.iris.forest__ours_", "p.wine.forest__ours_", "p.iris.knn"]
    forest, knn, mean = (found[f"p.iris.{name}"] for name in ("forest__ours_", "knn", "mean"))
    assert forest.base == {"epochs": 3, "net": {"width": 8, "classes": 3}}
    assert (forest.tune.trials, forest.tune.finalists, forest.final) == (5, 1, "all")
    assert (knn.grid, knn.space, mean.candidates) == ({"k": [1, 5]}, {}, {"mean": {}})
    assert found["p.wine.knn"].target == ["y.txt"]
    assert isinstance(Study(tmp_path), Paper)


def test_a_methods_base_may_be_what_some_candidates_or_its_own_start_from(tmp_path):
    shared = PAPER.replace("  mean:", "  mean: {base: {k: 3}}\ncandidates: {a: {k: 1}, b: {}}")
    own = PAPER.replace("  mean:", "  mean: {base: {k: 3}, candidates: {a: {k: 1}}}")
    assert [members(tmp_path, text)["p.iris.mean"].base["k"] for text in (shared, own)] == [3, 3]


def test_either_key_may_stand_alone(tmp_path):
    head = "name: p\ntask: task.py\nscore: {weights: {loss: 1}}\ngrid: {k: [1]}\n"
    only_methods = head + "source: a.txt\ntarget: x.txt\nmethods: {a: {}, b: {grid: {k: [2]}}}"
    assert [s.grid["k"] for s in members(tmp_path, only_methods).values()] == [[1], [2]]
    only_data = head + "datasets: {d: {source: a.txt, target: x.txt}}"
    assert list(members(tmp_path, only_data)) == ["p.d"]


@pytest.mark.parametrize(
    ("old", "new", "line", "said"),
    [
        ("[2, 12]", "[12, 2]", 13, "lower one first"),
        ("finalists: 1", "finalist: 1", 14, "Did you mean `finalists`"),
        ("grid: {k", "gird: {k", 16, "Did you mean `grid`"),
        ("grid: {k: [1, 5]}", "lr: 0.1", 16, "goes under `base:`"),
        ("grid: {k: [1, 5]}", "target: y.txt", 16, "belongs under `datasets:`"),
        ("grid: {k: [1, 5]}", "base: {net: {classes: 4}}", 16, "both set `base.net.classes`"),
        ("grid: {k: [1, 5]}", "task: gone.py", 16, "gone.py does not exist"),
        ("grid: {k: [1, 5]}", "python: nowhere/python", 16, "python"),
        ("{net: {classes: 3}}", "{depth: 3}", 7, "would never reach the task"),
        (
            "  mean:",
            "  mean: {base: {k: 3}}\ncandidates: {a: {k: 1}, b: {k: 2}}",
            17,
            "never reach",
        ),
        ("grid: {k: [1, 5]}", "candidates: {a: {net.classes: 1}}", 7, "under `candidates`"),
        ("  mean:", "  KNN:", 11, "both `knn` and `KNN`"),
        ("  mean:", "  mean: fast", 11, "must give `mean` a mapping"),
        ("    target: y.txt\n", "", 8, "`target` is missing"),
        ("b.txt", "c.txt", 9, "No source file matches"),
        ("y.txt", "z.txt", 10, "No target file matches"),
        ("y.txt", "b.txt", 9, "overlaps the target"),
        ("y.txt", "{a: x.txt, b: y.txt}", 10, "one target"),
        ("y.txt", "custodian:card.json", 10, "a target that a custodian keeps"),
        ("    space: {depth: {int: [2, 12]}}\n    tune: {finalists: 1}\n", "", 5, "needs a method"),
        ("name: p\n", "name: p\nheadline: {loss: less}\n", 2, "`{NAME: lower}`"),
    ],
)
def test_a_mistake_is_named_with_its_line_before_anything_is_recorded(
    tmp_path, old, new, line, said
):
    write(tmp_path, PAPER.replace(old, new))
    with pytest.raises((InputError, Refused), match=f"paper.yaml, line {line}: ") as raised:
        Paper(tmp_path).search()
    assert said in str(raised.value)
    assert not list(tmp_path.glob(".oneread/*.db"))
