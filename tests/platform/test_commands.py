"""A command's placeholders, and the other keys of a task that runs as it is."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oneread import InputError
from oneread.platform import commands, inputs, project_files, snapshot
from oneread.platform.disk import write_files
from oneread.platform.inventory import Inventory
from oneread.platform.settings import Resources
from oneread.platform.study_file import StudyFile
from oneread.runtime.environment import devices
from tests.support.lab import program

STUDY = "name: s\nsource: a\ntarget: b\ntask:\n  train: run {seed}\n  evaluate: score {root}\n"


def settings(tmp_path, text):
    (tmp_path / "study.yaml").write_text(text)
    return StudyFile.read(tmp_path).settings


@given(st.text(st.characters(exclude_characters="\0")))
def test_a_value_stays_one_argument_whatever_it_holds(text):
    words = ["run", "{config.a.b}", "--name={candidate}", "{flags}"]
    values = {"config": {"a": {"b": text}}, "candidate": text}
    assert commands.fill(words, values) == ["run", text, f"--name={text}", f"--a.b={text}"]


def test_flags_and_overrides_spell_the_config():
    config = {"lr": 3e-5, "on": True, "off": False, "none": None, "net": {"sizes": [1, "a b"]}}
    assert commands.fill(["{flags}"], {"config": config}) == [
        *("--lr=3e-05", "--on", '--net.sizes=[1, "a b"]')
    ]
    config |= {"act": "relu", "tag": "it's 1,2", "number": "10", "word": "null", "end": "a\\"}
    assert commands.fill(["{overrides}"], {"config": config}) == [
        *("lr=3e-05", "on=true", "off=false", "none=null", "net.sizes=[1,'a b']", "act=relu"),
        *(r"tag='it\'s 1,2'", "number='10'", "word='null'", r"end='a\\'"),
    ]


def test_braces_that_are_no_placeholder_stay_text():
    words = ["${paths.root}", '{"a": 1}', "{{epoch}}-{seed}", "{files}"]
    assert commands.fill(words, {"seed": 3, "files": ["x y", "z"]}) == [
        *("${paths.root}", '{"a": 1}', "{epoch}-3", "x y", "z")
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (STUDY.replace("{seed}", "{sead}"), "line 4: .*Did you mean `seed`"),
        (STUDY.replace("{seed}", "{model}"), "no placeholder of `train`"),
        (STUDY.replace("{seed}", "--in={files}"), "`{files}` by itself"),
        (STUDY.replace("{seed}", "| tee log"), "line 5: .*no shell runs"),
        (STUDY.replace("{seed}", "'open"), "cannot be split"),
        (STUDY.replace("{root}", "data/"), "never see the target"),
        (STUDY.replace("evaluate", "evalute"), "line 6: .*Did you mean `evaluate`"),
        (STUDY + "  metrics: {loss: 'loss \\S+'}", "one group"),
        (STUDY + "  metrics: {loss: 'loss ('}", "broken pattern"),
        (STUDY + "  metrics: {loss: '(a{99999999999999999999})'}", "broken pattern"),
        (STUDY + "  metrics: {loss: {pattern: '(.)', take: best}}", "last, min or max"),
        (STUDY + "  metrics: {loss: {pattern: '(.)', tak: min}}", "Did you mean `take`"),
        (STUDY + "  metrics: {loss: {take: min}}", "needs a pattern for `loss`"),
        (STUDY + "  booleans: python", "line 7: .*'bare', 'value' or 'negated'"),
        (STUDY + "  keep: ../model.pt", "inside the working folder"),
        (STUDY + "  place: {/data: '{root}'}", "relative paths"),
        (STUDY + "timeout: soon", "such as 90s"),
        (STUDY + "resources: {gpu: 1}", "Did you mean `gpus`"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_a_bad_task_is_explained(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        settings(tmp_path, text)


@pytest.mark.parametrize(
    ("written", "seconds"),
    [("90", 90), ("45m", 2700), ("1d 12h", 129_600), ("1.5 hours", 5400), ("12:00:30", 43_230)],
)
def test_a_timeout_is_read_as_people_write_it(tmp_path, written, seconds):
    assert settings(tmp_path, f"{STUDY}timeout: {written}").timeout == seconds


def test_a_quoted_count_is_a_count(tmp_path):
    read = settings(tmp_path, STUDY + "seeds: '2'\ntop: '3'\ngate_seeds: '0'")
    assert (read.seeds.discovery, read.seeds.max, read.top, read.gate_seeds) == (2, 2, 3, 0)


def test_an_input_is_hashed_with_its_names_or_pinned_to_a_commit(tmp_path):
    write_files(tmp_path, {"w/a.bin": b"1", "moved/w/a.bin": b"1", "renamed/w/b.bin": b"1"})
    here, hub = inputs.find(["w", "hf://org/model@" + "a" * 40], tmp_path, None)
    assert (here.name, here.for_task, hub.name, hub.for_task) == (
        *("w", tmp_path / "w", "org/model", "a" * 40),
    )
    assert inputs.find(["moved/w"], tmp_path, None)[0].pin == here.pin
    assert inputs.find(["renamed/w"], tmp_path, None)[0].pin != here.pin
    for unpinned in ("hf://org/model", "hf://org/model@main"):
        with pytest.raises(InputError, match="not pinned"):
            inputs.find([unpinned], tmp_path, None)


def test_splits_may_share_their_metadata_and_nothing_else():
    def marks(**files):
        named = {name.replace("_json", ".json"): digest for name, digest in files.items()}
        return Inventory(files=named, sizes=dict.fromkeys(named, 1)).marks

    assert not marks(dataset_info_json="i", README="r", a="1") & marks(
        dataset_info_json="i", README="r", a="2"
    )
    assert marks(rows_json="1", a="2") & marks(rows_json="1", a="3")
    assert marks(info_json="1") & marks(info_json="1")  # there it is all the data that there is


def test_a_new_study_takes_small_tracked_files_and_no_data(tmp_path):
    code = [".project-root", "configs/data/mnist.yaml", "vocab.txt"]
    others = [".env", ".gitignore", "README.md", "all.csv", "data/rows.txt", "s.lock.json"]
    write_files(tmp_path, dict.fromkeys(code + others, b""))
    write_files(tmp_path, {"big.txt": bytes(300_000), "arms.yaml": b"name: c\narms: {}"})
    for command in (["init", "-q"], ["add", "-f", "."]):
        subprocess.run([program("git"), *command], cwd=tmp_path, check=True)
    write_files(tmp_path, {"untracked.txt": b"", "run.sh": b""})
    for for_commands, expected in [(False, code), (True, [*code, "run.sh"])]:
        found = project_files.find(tmp_path, for_commands)
        assert {path.relative_to(tmp_path).as_posix() for path in found} == set(expected)


def test_resources_decide_the_workers_and_what_each_sees(monkeypatch):
    monkeypatch.setattr(devices, "_cores", lambda: 16)
    monkeypatch.setattr(devices, "_gpus", lambda: 5)

    def slots(device=None, **resources):
        return devices.assign(None, device, Resources(**resources), own_torch=False)

    assert slots(gpus=2) == ["cuda:0,cuda:1", "cuda:2,cuda:3"]
    assert slots(cpus=16) == ["cuda:0"]
    assert slots(cpus=8, gpus=0) == slots("cpu", cpus=8, gpus=2) == ["cpu", "cpu"]
    with pytest.raises(InputError, match="6 GPUs a cell, and 5 can be used"):
        slots(gpus=6)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7")
    assert devices.for_task("cuda:2,cuda:3", narrow=True) == ("cuda:0", "6,7")
    assert devices.for_task("cuda:2", narrow=False) == ("cuda:2", None)
    assert devices.for_task("cpu", narrow=True) == ("cpu", "")


RELEASED_FILE = """{
  "train": [
    "run",
    "{seed}"
  ],
  "evaluate": [
    "score",
    "{root}"
  ],
  "metrics": {
    "loss": "é (.+)"
  },
  "keep": [],
  "place": {}
}"""


@pytest.mark.parametrize(
    "keys",
    [
        "metrics: {loss: 'é (.+)'}",
        "metrics: {loss: {pattern: 'é (.+)'}}",
        "metrics: {loss: {pattern: 'é (.+)', take: last}}\n  booleans: bare\n  lists: json",
    ],
)
def test_the_defaults_of_new_keys_leave_the_stored_commands_as_released(tmp_path, keys):
    code = snapshot.take(settings(tmp_path, f"{STUDY}  {keys}").task, [], tmp_path)
    assert code.files[snapshot.COMMANDS] == RELEASED_FILE.encode()


def test_new_keys_come_back_from_the_stored_commands(tmp_path):
    keys = (
        "metrics: {a: 'a(.)', b: {pattern: 'b(.)', take: min}}\n  booleans: value\n  lists: comma"
    )
    code = snapshot.take(settings(tmp_path, f"{STUDY}  {keys}").task, [], tmp_path)
    stored = commands.Commands.model_validate_json(code.files[snapshot.COMMANDS])
    assert [(p.pattern, p.take) for p in stored.patterns.values()] == [
        *(("a(.)", "last"), ("b(.)", "min"))
    ]
    assert stored.fill(["{flags}"], {"config": {"a": False, "b": [1, 2]}}) == [
        *("--a=False", "--b=1,2")
    ]
