"""No setting is lost without a word: merging, and the warnings before any training."""

import re

import pytest

from oneread import InputError
from oneread.platform import inputs
from oneread.platform.commands import fill
from oneread.platform.setting_warnings import setting_warnings
from oneread.platform.snapshot import Code
from oneread.platform.study_file import StudyFile

CODE = Code(entry="task.py", files={})


def study(folder, keys, train="run {seed} {overrides}", task=""):
    """`keys` start on line 5. With no `train`, the task is Python."""
    task = f"{{train: '{train}', evaluate: 'score {{root}}', {task}}}" if train else "task.py"
    (folder / "study.yaml").write_text(f"name: s\nsource: a\ntarget: b\ntask: {task}\n{keys}")
    return StudyFile.read(folder)


def warnings(file, code=None):
    return setting_warnings(file, file.candidates(CODE), code)


@pytest.mark.parametrize(
    "keys",
    [
        "grid: {opt: [adam], opt.lr: [0.5]}",
        "grid: {opt.lr: [0.5], opt: [adam]}",
        "base: {opt: adam}\ngrid: {opt.lr: [0.5]}",
        "base: {opt: {lr: 0.5}}\ngrid: {opt: [adam]}",
        "base: {opt: sgd, opt.lr: 9}\ncandidates: {A: {opt: adam}}\ngrid: {opt.lr: [0.5]}",
        "base: {opt: adam}\ncandidates: {A: {opt: {lr: 0.5}}}",
    ],
)
def test_a_group_is_passed_before_its_member(tmp_path, keys):
    file = study(tmp_path, keys)
    (config,) = file.candidates(CODE).values()
    assert fill(["{overrides}"], {"config": config}) == ["opt=adam", "opt.lr=0.5"]
    assert warnings(file) == []
    arm = file.overlay(config, {"opt": {"lr": 2}})
    assert fill(["{overrides}"], {"config": arm}) == ["opt=adam", "opt.lr=2"]


def test_the_grid_wins_over_a_dotted_key_of_base(tmp_path):
    file = study(tmp_path, "base: {opt: {m: 1}, opt.lr: 9}\ngrid: {opt.lr: [0.5]}")
    (config,) = file.candidates(CODE).values()
    assert fill(["{overrides}"], {"config": config}) == ["opt.m=1", "opt.lr=0.5"]


@pytest.mark.parametrize(
    ("train", "keys", "line"),
    [
        (None, "grid:\n  opt: [adam]\n  opt.lr: [1]", 7),
        ("run {config_file}", "grid:\n  opt.lr: [1]\n  opt: [adam]", 6),
        (None, "base: {opt: adam}\ngrid: {opt.lr: [1]}", 6),
        ("run {overrides}", "grid:\n  opt: [null, adam]\n  opt.lr: [1]", 7),
        ("run {overrides}", "candidates: {A: {opt: false}}\ngrid: {opt.lr: [1]}", 6),
        ("run {overrides}", "base: {opt: [1, 2]}\ngrid: {opt.0: [3]}", 6),
        ("run {overrides}", "grid:\n  opt: [{lr: 2}]\n  opt.lr: [1]", 7),
    ],
)
def test_a_grid_that_would_drop_a_setting_is_refused_with_its_line(tmp_path, train, keys, line):
    with pytest.raises(InputError, match=f"line {line}: `opt.* cannot both reach the task"):
        study(tmp_path, keys, train).candidates(CODE)


@pytest.mark.parametrize("train", [None, "run {seed} {overrides}"])
@pytest.mark.parametrize(
    ("keys", "config"),
    [
        ("base: {a: {b: 1}, c.d: 2}\ngrid: {a.e: [3]}", {"a": {"b": 1, "e": 3}, "c.d": 2}),
        ("base: {a: null}\ngrid: {a.b: [1]}", {"a": {"b": 1}}),
        ("base: {a: {b: 1}}\ncandidates: {A: {a: null}}", {"a": None}),
        ("base: {a: {b: 1}}\ncandidates: {A: {a: {}}}", {"a": {"b": 1}}),
        ("base: {a.b: 1}\ngrid: {a: [x]}", {"a.b": 1, "a": "x"}),
    ],
)
def test_a_study_that_lost_nothing_keeps_its_released_config(tmp_path, train, keys, config):
    file = study(tmp_path, keys, train)
    assert (list(file.candidates(CODE).values()), warnings(file)) == ([config], [])


FLAGS = "run {seed} {flags}"


@pytest.mark.parametrize(
    ("train", "task", "keys", "expected"),
    [
        (
            FLAGS,
            "",
            "candidates: {A: {}, B: {aug: false}}",
            ["`A` and `B` would start the very same .*`booleans: value`", "where `aug` is false"],
        ),
        (FLAGS, "booleans: negated", "candidates: {A: {}, B: {aug: false}}", []),
        (FLAGS, "booleans: bare", "grid: {aug: [true, false]}", []),
        (FLAGS, "booleans: value", "grid: {clip: [1, null]}", ["where `clip` is null"]),
        (FLAGS, "", "candidates: {A: {n: 1}, B: {n: '1'}}", ["very same .*written alike"]),
        ("run {seed}", "", "grid: {lr: [1, 2]}", ["very same .*differ in `lr`. Pass that"]),
        ("run {seed} {config_file}", "", "grid: {lr: [1, 2]}", []),
        ("run {seed} {candidate}.yaml {inputs.w}", "", "candidates: {A: {}, B: {}}", []),
        ("run {flags}", "", "grid: {lr: [1, 2]}", ["the seed cannot reach the script"]),
        ("run --seed {seed} {flags}", "", "grid: {seed: [1]}", ["comes after `{seed}`"]),
        (FLAGS + " --lr=3", "", "grid: {lr: [1, 2]}", ["will not use the config's `lr`"]),
        (None, "", "grid:\n  save: ['no', true]\n  log: [Off]", ['line 7: .* false. Write "Off"']),
        (None, "", "base: {a: x}\ncandidates: {A: {a: {b: 1}}}", ["line 6: .* replaces `a: "]),
        (None, "", "candidates: {A: {a: 1}}\ngrid: {a: [2, 3]}", ["line 6: .* replaces `a: 1`"]),
        (None, "", "base: {a.b: 1}\ngrid: {a.b: [2]}", ["has `a.b` twice"]),
        (None, "", "grid: {a: [1]}\ninputs: hf://o/m@20240620", ["@20240620` is not pinned"]),
        (None, "", "grid: {a: [1]}\ninputs: hf://o/m@" + "a" * 40, []),
    ],
)
def test_warnings_name_what_may_not_arrive(tmp_path, train, task, keys, expected):
    found = warnings(study(tmp_path, keys, train, task))
    assert len(found) == len(expected), found
    assert all(map(re.search, expected, found)), found


def test_an_unquoted_no_is_found_in_a_candidates_own_file(tmp_path):
    (tmp_path / "arms").mkdir()
    (tmp_path / "arms/A.yaml").write_text("lr: 1\nsave: no")
    (found,) = warnings(study(tmp_path, "candidates: arms", None))
    assert found.startswith("A.yaml, line 2: YAML reads `no` as false.")


@pytest.mark.parametrize(
    ("option", "is_reported"),
    [
        ("action='store_true')", False),
        ("action='store_true', default=True)", True),
        ("action='store_false')", True),
        ("action='store_true'); parser.set_defaults(aug=True)", True),
    ],
)
def test_a_false_is_fine_where_the_scripts_default_is_seen_to_be_off(tmp_path, option, is_reported):
    code = Code(entry="", files={"t.py": f"parser.add_argument('--aug', {option}".encode()})
    file = study(tmp_path, "grid: {aug: [true, false]}", "python t.py {seed} {flags}")
    assert len(warnings(file, code)) == is_reported


def test_a_list_that_cannot_be_passed_is_refused_before_any_cell(tmp_path):
    file = study(tmp_path, "grid: {k: [[a], [-b]]}", FLAGS, "lists: spread")
    with pytest.raises(InputError, match=r"line 4: in `k=.*-b.*cannot pass `k`"):
        file.require_config_keys(file.candidates(CODE))


def test_only_a_full_hash_or_hashed_files_are_pinned(tmp_path):
    (tmp_path / "w").touch()
    found = inputs.find(["w", "hf://o/a@" + "1" * 40, "hf://o/b@" + "1" * 39], tmp_path, None)
    assert [given.is_pinned for given in found] == [True, True, False]


@pytest.mark.parametrize(
    ("key", "parse", "is_said"),
    [
        ("min_sample_leaf", "parse_known_args", True),
        ("min_samples_leaf", "parse_known_args", False),
        ("min_samples", "parse_known_args", False),  # argparse takes a prefix
        ("min_sample_leaf", "parse_args", False),  # which stops by itself
    ],
)
def test_a_misspelt_option_that_the_script_would_pass_over_is_named(tmp_path, key, parse, is_said):
    file = study(tmp_path, f"grid: {{{key}: [1, 2]}}", "python t.py --seed {seed} {flags}")
    script = f"p.add_argument('--min_samples_leaf')\np.{parse}()"
    said = warnings(file, Code(entry="t.py", files={"t.py": script.encode()}))
    assert [text.endswith("Did you mean `min_samples_leaf`?") for text in said] == [True] * is_said
