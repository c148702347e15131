"""A script sees the same settings, and gives the same metrics and bytes, by hand and in oneread.

Many drawn values go through the real parsers in this process, and must come back as they were.
Then each script in `scripts/` runs once in a search, and once from a command line typed out here.
"""

import ast
import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from absl import flags
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import example, given, settings
from hypothesis import strategies as st

from oneread import InputError
from oneread.platform import digests, disk
from oneread.platform.commands import Commands, config_file_text

SCRIPTS = Path(__file__).with_name("scripts")
ARGPARSE = runpy.run_path(str(SCRIPTS / "with_argparse.py"))["parser"]
define_for_absl = runpy.run_path(str(SCRIPTS / "with_absl.py"))["define"]

LOOKALIKES = ["None", "null", "True", "no", "1e-05", "10", "-1", "inf", "[1]", "a,b", "a\\", "😀"]
texts = (
    st.sampled_from(LOOKALIKES)
    | st.text("ab1 -,='\"\\[]{}:.é", max_size=6)
    | st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=6)
)
numbers = st.sampled_from([1e-5, -1e-5, 1e22, -1e22]) | st.floats(allow_nan=False)
scalars = st.none() | st.booleans() | st.integers() | numbers | texts
values = scalars | st.lists(scalars | st.lists(scalars, max_size=2), max_size=3)
paths = texts.map("/data/{}".format)
many = settings(max_examples=100)


def arguments(train, config, root="/data", **keys):
    task = Commands(train=train, evaluate="score {root}", **keys)
    return task.fill(task.train, {"config": config, "root": root})[1:]


def assert_same(seen, meant):
    """As JSON, which tells 1 from 1.0 and from true."""
    assert json.dumps(seen, sort_keys=True) == json.dumps(meant, sort_keys=True)


COMMON = {
    "lr": numbers,
    "note": texts.filter(lambda text: text != "--"),  # which argparse drops, by hand too
    "augment": st.booleans(),
    "tags": st.lists(texts, max_size=3),
}


@many
@given(st.fixed_dictionaries(COMMON | {"bounds": st.lists(numbers, max_size=3)}))
def test_argparse_sees_the_drawn_settings(config):
    try:
        argv = arguments("run {flags}", config, booleans="negated", lists="spread")
    except InputError:
        assert any(tag.startswith("-") for tag in config["tags"]) or -1e999 in config["bounds"]
        return
    seen = vars(ARGPARSE.parse_args(argv))
    assert_same({key: seen[key] for key in config}, config)


@many
@given(st.fixed_dictionaries(COMMON))
def test_absl_sees_the_drawn_settings(config):
    try:
        argv = arguments("run {flags}", config, booleans="value", lists="comma")
    except InputError:
        assert any(re.search(r'^$|^\s|\s$|[,"\r\n]', tag) for tag in config["tags"])
        return
    parser = define_for_absl(flags.FlagValues())
    parser(["run", *argv])
    assert_same(parser.flag_values_dict(), config)


@many
@given(values, paths)
@example([], "/données [1]/a=b, c's")
def test_hydra_sees_the_drawn_settings_and_paths(value, root):
    command = """run data={root} "both=[{root}/a,'{root}']" {overrides}"""
    parsed = OverridesParser.create().parse_overrides(arguments(command, {"a": {"b": value}}, root))
    seen = {override.key_or_group: override.value() for override in parsed}
    assert_same(seen, {"data": root, "both": [f"{root}/a", root], "a.b": value})


@many
@given(values, paths)
def test_a_script_that_reads_pythons_literals_sees_the_drawn_settings(value, root):
    seen = {}
    for word in arguments("run data={root} {overrides}", {"a": value}, root, booleans="value"):
        key, _, text = word.partition("=")
        try:
            seen[key] = ast.literal_eval(text)
        except (ValueError, SyntaxError):
            seen[key] = text
    assert_same(seen, {"data": root, "a": value})


@many
@given(st.dictionaries(texts, values | st.dictionaries(texts, scalars, max_size=2), max_size=3))
def test_json_and_yaml_both_read_the_drawn_config_file(config):
    saved = config_file_text(config).encode()
    assert_same(json.loads(saved), config)
    assert_same(yaml.safe_load(saved), config)


NOTE = "it's 1,2 é😀"
BY_HAND_YAML = f'lr: 0.00001\nnote: "{NOTE}"\naugment: false\nnet:\n  sizes: [64, 32]\n'
CASES = {
    "argparse": (
        "--data {root} --seed {seed} --out {out} {flags}",
        {"booleans": "negated", "lists": "spread"},
        {"base": {"note": NOTE, "augment": False, "bounds": [-1e-5, 2], "tags": ["a b", "c"]}},
        f"""--data source --seed 0 --out by-hand --lr 0.00001 --note "{NOTE}" --no-augment
            --bounds -0.00001 2 --tags 'a b' c""",
    ),
    "absl": (
        "{root} {seed} {out} {flags}",
        {"booleans": "value", "lists": "comma"},
        {"base": {"note": NOTE, "augment": False, "tags": [64, 32]}},
        f'source 0 by-hand --lr 0.00001 --note "{NOTE}" --noaugment --tags 64,32',
    ),
    "hydra": (
        "data={root} seed={seed} out={out} {overrides}",
        {},
        {
            "base": {"note": NOTE, "clip": None, "tags": ["10", True]},
            "grid": {"opt.lr": [1e-5], "opt": ["adam"]},
        },
        f"""data=source seed=0 out=by-hand opt=adam opt.lr=0.00001 "note=\\"{NOTE}\\"" clip=null
            'tags=["10",true]'""",
    ),
    "config_file": (
        "{config_file} {root} {seed} {out}",
        {},
        {"base": {"note": NOTE, "augment": False, "net": {"sizes": [64, 32]}}},
        "../by-hand.yaml source 0 by-hand",
    ),
}


def start_by_hand(lab, script, typed, **environment):
    """In a copy of the project, so that it leaves nothing for the study to find."""
    folder = shutil.copytree(SCRIPTS, lab.folder.with_name("copy"))
    shutil.copytree(lab.folder / "source", folder / "source")
    (folder / "by-hand").mkdir()
    command = [sys.executable, script, *shlex.split(typed)]
    environment = os.environ | environment
    process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE)
    return process, folder / "by-hand"


def search(lab, train, task, study):
    """The one cell's metrics, and the digests of what it saved."""
    (lab.folder / "task.py").unlink()
    shutil.copytree(SCRIPTS, lab.folder, dirs_exist_ok=True)
    scoring = ["sh", "-c", """echo '{"rows": 0}' > "$0\"""", "{metrics}", "{root}"]
    task = {"train": f"python {train}", "evaluate": scoring, **task}
    lab.edit(task=task, python=sys.executable, candidates={"A": {}}, seeds=1, **study)
    lab.edit(score={"weights": {"loss": 1}}).study.search(workers=1)
    (cell,) = lab.state.accepted()
    return cell.metrics, digests.below(cell.files, "model")


@pytest.mark.parametrize("name", CASES)
def test_a_script_does_in_a_search_what_it_does_by_hand(lab, name):
    placeholders, task, study, typed = CASES[name]
    lab.folder.with_name("by-hand.yaml").write_text(BY_HAND_YAML, "utf-8")
    process, saved = start_by_hand(lab, f"with_{name}.py", typed)
    with process:
        metrics, files = search(
            lab,
            f"with_{name}.py {placeholders}",
            task | {"metrics": {"loss": r"loss (\S+)"}},
            {"grid": {"lr": [1e-5]}} | study,
        )
        printed = process.communicate()[0]
    assert process.returncode == 0
    assert files == disk.folder_digests(saved)  # settings.json is one of them
    assert metrics == {"loss": float(printed.split()[-1])}
    seen = json.loads((saved / "settings.json").read_text())
    assert (seen["note"], seen.get("opt", seen)["lr"]) == (NOTE, 1e-5)


def test_a_script_that_logs_to_mlflow_has_the_metrics_that_mlflow_gives_it(lab, tmp_path):
    from mlflow import MlflowClient

    os.environ["MLFLOW_ALLOW_FILE_STORE"] = "true"
    store = (tmp_path / "by-hand-runs").as_uri()
    process, saved = start_by_hand(lab, "with_mlflow.py", "0.5 by-hand", MLFLOW_TRACKING_URI=store)
    with process:
        train = "with_mlflow.py {config.alpha} {out}"
        metrics, files = search(lab, train, {}, {"base": {"alpha": 0.5}})
        process.communicate()
    assert process.returncode == 0
    (by_hand,) = MlflowClient(store).search_runs(["0"])
    (run,) = lab.mlflow_runs()
    assert files == disk.folder_digests(saved)
    assert by_hand.data.params["solver"] == "auto"  # which only autologging logs
    assert by_hand.data.params.items() <= run.data.params.items()
    assert {"training_score", "loss", "late"} <= by_hand.data.metrics.keys()
    assert metrics == by_hand.data.metrics
    curve = lab.study.history().query("metric == 'loss'")
    *logged, result = zip(curve["step"], curve["value"], strict=True)
    assert (logged, result) == ([(0, 0.9), (1, 0.5), (2, 0.25)], (3, 0.25))
