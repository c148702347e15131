"""How settings and paths are written into a command. tests/runtime/test_differential.py holds the
same against real parsers."""

import pytest

from oneread import InputError
from oneread.platform.commands import Commands, config_file_text

HYDRA_SCRIPT = {"src/train.py": b"import hydra\n@hydra.main(config_path='.')\ndef main(c): ..."}


def fill(train, config=None, code=None, root="/data", **keys):
    task = Commands(train=train, evaluate="score {root}", **keys)
    values = {"config": config or {}, "root": root, "files": ["f"], "candidate": "a=1,b=2"}
    return task.fill(task.train, values, code)[1:]


@pytest.mark.parametrize(
    ("booleans", "flags", "overrides", "single"),
    [
        ("bare", ["--a"], ["a=true", "b=false", "c=null"], ["false", "null"]),
        ("negated", ["--a", "--no-b"], ["a=true", "b=false", "c=null"], ["false", "null"]),
        ("value", ["--a=True", "--b=False"], ["a=True", "b=False", "c=None"], ["False", "None"]),
    ],
)
def test_true_false_and_null_are_spelled_as_the_study_says(booleans, flags, overrides, single):
    config = {"a": True, "b": False, "c": None}
    assert fill("run {flags}", config, booleans=booleans) == flags
    assert fill("run {overrides}", config, booleans=booleans) == overrides
    assert fill("run {config.b} {config.c}", config, booleans=booleans) == single


def test_hydra_never_gets_pythons_none_which_it_would_read_as_text():
    command = "python src/train.py {overrides}"
    assert fill(command, {"c": None}, HYDRA_SCRIPT, booleans="value")[1:] == ["c=null"]


@pytest.mark.parametrize(
    ("lists", "items", "flags", "single"),
    [
        ("json", [64, "a"], ['--k=[64, "a"]'], ['[64, "a"]']),
        ("spread", [64, "a,b", -1e-5], ["--k", "64", "a,b", "-0.00001"], ["64", "a,b", "-0.00001"]),
        ("spread", [], ["--k"], []),
        ("comma", [64, "-a"], ["--k=64,-a"], ["64,-a"]),
        ("comma", [], ["--k="], [""]),
    ],
)
def test_a_list_is_spelled_as_the_study_says(lists, items, flags, single):
    assert fill("run {flags}", {"k": items}, lists=lists) == flags
    assert fill("run {config.k}", {"k": items}, lists=lists) == single


@pytest.mark.parametrize(
    ("train", "lists", "items", "message"),
    [
        ("run {flags}", "spread", ["a", "-b"], "take '-b' for an option"),
        ("run {flags}", "spread", [[1], [2]], r"item \[1\] is no number or text"),
        ("run {flags} {files}", "spread", [1], "`{files}` for a part of the list"),
        ("run --k={config.k}", "spread", [1], "only a part of an argument"),
        ("run {flags}", "comma", ["a,b"], "would not give 'a,b' back"),
        ("run {flags}", "comma", [""], "would not give '' back"),
        ("run {flags}", "comma", [None], "item null is no number or text"),
    ],
)
def test_a_list_that_would_arrive_as_another_is_refused(train, lists, items, message):
    with pytest.raises(InputError, match=message):
        fill(train, {"k": items}, lists=lists)


@pytest.mark.parametrize(
    ("train", "filled"),
    [
        ("run d={root} {overrides}", ["d='/é [1]'"]),
        ("run d={root}/x.csv n={candidate} {overrides}", ["d='/é [1]/x.csv'", "n='a=1,b=2'"]),
        ("run 'd=[{root}/a, {root}/b,3]' {overrides}", ["d=['/é [1]/a', '/é [1]/b',3]"]),
        ("run \"d='{root}'\" {overrides}", ["d='/é [1]'"]),
        ("run +d={root}", ["+d='/é [1]'"]),
        ("python src/train.py d={root}", ["src/train.py", "d='/é [1]'"]),
        ("python -m src.train d={root}", ["-m", "src.train", "d='/é [1]'"]),
        ("env D={root} run d={root} {overrides}", ["D=/é [1]", "run", "d='/é [1]'"]),
        ("run --d={root} --set d={root} {overrides}", ["--d=/é [1]", "--set", "d=/é [1]"]),
        ("run with d={root}", ["with", "d=/é [1]"]),
        ("make D={root}", ["D=/é [1]"]),
    ],
)
def test_a_path_is_quoted_only_where_hydra_reads_it(train, filled):
    assert fill(train, code=HYDRA_SCRIPT, root="/é [1]") == filled


def test_a_plain_path_is_never_quoted():
    assert fill("run d={root}/x e=${d}/y {overrides}") == ["d=/data/x", "e=${d}/y"]


def test_the_config_file_writes_numbers_and_leaves_text_that_looks_like_them():
    assert config_file_text({"lr": 1e-5, "1e-05": "1e-05 \\ud83d é😀"}) == (
        '{\n  "lr": 1.0e-05,\n  "1e-05": "1e-05 \\\\ud83d \\u00e9😀"\n}'
    )
