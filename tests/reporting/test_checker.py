"""The one file that checks a release, what a release asks for, and `reproduce`."""

import json
import os
import shutil
import sys
import tarfile
import zipfile

import pytest
import yaml

import oneread
from oneread import InputError, OnereadError, Refused, VerificationError
from oneread.platform import digests
from oneread.reporting.release import questions
from oneread.runtime.environment.fresh_environment import pins_of
from oneread.steps.release.reproducing import judge
from oneread.steps.verifying import verify_release
from tests.support.custodian import DECLARED
from tests.support.lab import ROOT, Lab, bare_python, cli, python_3_9
from tests.support.releases import assert_both_refuse, rewrite, run_checker

OTHER = "0" * 64


@pytest.fixture(scope="module")
def second_read(tmp_path_factory, empty_workspace):
    """The release of a study whose target another had opened."""
    folder = tmp_path_factory.mktemp("checked")
    workspace = shutil.copytree(empty_workspace, folder / "workspace")
    first = Lab(folder / "first", workspace, seeds=1, candidates={"A": {"loss": 1}})
    first.study.run(evaluate=True, workers=1)
    lab = Lab(folder / "second", workspace, seeds=1, target=str(first.folder / "target"))
    lab.edit(**DECLARED).study.run(workers=1)
    lab.study.evaluate("again")
    lab.study.release(folder / "release")
    return folder / "release"


def test_the_file_needs_only_python_3_9_and_says_what_it_leaves(second_read):
    done = run_checker(second_read, python_3_9())
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Opening 2 of a target was for this study, on the authors' own word" in done.stdout
    assert "Left to `oneread verify`: the authors' signature" in done.stdout
    assert cli(second_read, "checker").stdout == (second_read / "check_release.py").read_text()
    failed = run_checker(second_read / "model")
    assert (failed.returncode, failed.stdout[:7]) == (4, "FAILED:")


@pytest.mark.parametrize("name", ["format-0001", "format-0002"])
def test_the_file_checks_earlier_releases(name, tmp_path):
    with tarfile.open(ROOT / f"tests/fixtures/{name}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    assert run_checker(tmp_path / "release").returncode == 0


def first_of(mapping):
    return next(iter(mapping.values()))


FORGERIES = {
    "calls itself opening 1": ("opened", lambda body: body.update(number=1)),
    "not labelled post-selection": ("evaluated", lambda body: body.update(post_selection=False)),
    "not locked before": ("opened", lambda body: first_of(body["versions"]).update(code=OTHER)),
    "no opening was waiting": ("evaluated", lambda body: body.update(opening=1)),
    "no accepted run has": ("locked", lambda body: body["version"].update(run_id="0" * 32)),
    "the locked code": ("locked", lambda body: body["version"]["digests"].update(code=OTHER)),
    "units.csv changed": ("evaluated", lambda body: body["files"].update({"units.csv": OTHER})),
}


@pytest.mark.parametrize("problem", FORGERIES)
def test_a_mended_chain_does_not_hide_an_impossible_record(problem, second_read, tmp_path):
    rewrite(folder := shutil.copytree(second_read, tmp_path / "copy"), *FORGERIES[problem])
    assert_both_refuse(folder, problem)


def test_a_false_figure_in_a_mended_chain_is_left_to_verify(second_read, tmp_path):
    folder = shutil.copytree(second_read, tmp_path / "copy")
    rewrite(folder, "evaluated", lambda body: body["metrics"].update(error=0.5))
    assert "that the rounds, the winner and the tables" in run_checker(folder).stdout
    with pytest.raises(VerificationError, match=r"tables/target\.csv"):
        verify_release(folder, None)


def test_a_release_asks_and_tells_only_what_applies(evaluated):
    asked = evaluated.cli("release", code=3).stderr
    assert yaml.safe_load(asked.rpartition("\n\n")[2]) == {"licences": {"code": "", "model": ""}}
    evaluated.edit(licences={"code": "MIT", "model": "MIT"}, identity={"dataset": "words"})
    told = evaluated.cli("release", "--out", "out", "--attest", "no-sota-claim").stdout
    folder = evaluated.folder / "out"
    manifest = json.loads((folder / "manifests/release.json").read_text())
    assert set(manifest["attestations"]) == {
        *("licences", "install", "no-target-selection", "no-sota-claim")
    }
    assert "licences are declared for code and model" in told
    for name in ("README.md", "report.md", "manifests/identities.csv"):
        told += (folder / name).read_text()
    assert "| dataset | words |" in told
    for word in ("gradient", "episode", "planner", "optimizer", "not declared", "anonym"):
        assert word not in told
    verify_release(folder, None)


def test_the_whole_contract_is_asked_for_once_as_yaml_to_paste(lab):
    lab.edit(contract=True)
    lab.edit(seeds=1, base={"model": "ridge"}, licences={"code": "MIT"}, identity={"split": "a: b"})
    lab.study.run(evaluate=True, workers=1)
    with pytest.raises(Refused) as refusal:
        lab.study.release(folder := lab.folder / "out")
    asked = yaml.safe_load(str(refusal.value).rpartition("\n\n")[2])
    assert asked == {
        "identity": {"split": "a: b", "dataset": "", "objective": ""},
        "licences": {"code": "MIT", "model": "", "source": "", "target": ""},
    }
    with pytest.raises(Refused, match="declare dataset, objective under"):
        lab.edit(**asked).study.release(folder)
    lab.edit(**{key: {k: v or "CC0" for k, v in block.items()} for key, block in asked.items()})
    gate = lab.study.release(folder).gates[5]
    assert (gate.gate, gate.note[:21]) == ("clean environment", "nothing was installed")
    row = lab.study.identities().iloc[0]
    assert (row["architecture"], row["planner"], row["episodes"]) == ("model: ridge", "n/a", "n/a")


def test_only_code_that_trains_a_network_is_asked_how():
    assert "optimizer" not in questions.identity_fields([b"from sklearn import svm  # no torch"])
    assert "optimizer" in questions.identity_fields([b"", b"def train():\n    import torch.nn"])


def wheel(folder, name, version, source):
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}.py": source,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{file},,\n" for file in [*files, f"{info}/RECORD"])
    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(path := folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        for file, text in files.items():
            archive.writestr(file, text)
    return path


TRAIN = """import os, sys, slope
loss = slope.OF * len(open("source/a.txt").read() + open("extra/w.txt").read())
open(sys.argv[1] + "/model.txt", "w").write(f"{loss} {os.environ.get('NOISE')}")
print("loss", loss * float(os.environ.get("NOISE", 1)))
"""


def test_reproduce_installs_the_lock_and_gives_the_identical_checkpoint(lab, tmp_path):
    python, wheels = bare_python(tmp_path / "own"), tmp_path / "wheels"
    with zipfile.ZipFile(wheel(wheels, "slope", "1.0", "OF = 3")) as archive:
        archive.extractall(next(python.parents[1].glob("lib/*/site-packages")))
    wheel(wheels, "slope", "2.0", "OF = 4")
    os.environ.update(PIP_NO_INDEX="1", PIP_FIND_LINKS=str(wheels), PIP_CONFIG_FILE=os.devnull)
    (lab.folder / "train.py").write_text(TRAIN)
    (lab.folder / "extra").mkdir()
    (lab.folder / "extra/w.txt").write_text("weights")
    task = {"train": "python train.py {out}", "metrics": {"loss": r"loss (\S+)"}}
    task["evaluate"] = "python -c 'import slope; print(\"loss\", slope.OF)' {root}"
    lab.edit(task=task, python=str(python), inputs="extra", seeds=1, candidates={"A": {}})
    lab.edit(**DECLARED, score={"weights": {"loss": 1}}).study.run(evaluate=True, workers=1)
    manifest = lab.study.release(release := tmp_path / "release", install=True)
    assert "1 package installed from the lock" in manifest.gates[5].detail
    assert manifest.installed and not manifest.gates[5].note

    source = shutil.move(lab.folder / "source", tmp_path / "my data")
    extra = shutil.move(lab.folder / "extra", tmp_path / "extra")
    shutil.rmtree(lab.folder)
    shutil.rmtree(tmp_path / "own")
    with pytest.raises(InputError, match=r"not the study's source.*2 files.*1 file"):
        oneread.reproduce(release, source / "a.txt")
    with pytest.raises(InputError, match="extra is missing"):
        oneread.reproduce(release, source)
    with pytest.raises(OnereadError, match="No module named 'slope'"):
        oneread.reproduce(release, source, inputs=extra, without="Slope", quiet=True)
    done = cli(tmp_path, "reproduce", release, "--source", source, "--input", extra, "--json")
    found = json.loads(done.stdout)
    assert (found["verdict"], found["differences"]) == ("identical", [])
    assert found["reproduced_checkpoint"] == manifest.digests["checkpoint"]


@pytest.mark.parametrize(
    ("then", "now", "scores", "verdict"),
    [
        ("a", "a", {"loss": (1, 9)}, "identical"),
        ("a", "b", {"loss": (1, 1.009)}, "close"),
        ("a", "b", {"loss": (1, 1.009), "auc": (1, 1.02)}, "neither"),
        ("a", "b", {"loss": (1, float("nan"))}, "neither"),
        ("a", "b", {}, "neither"),
        (digests.NOTHING, digests.NOTHING, {"loss": (1, 1)}, "close"),
    ],
)
def test_a_reproduction_is_identical_close_or_neither(then, now, scores, verdict):
    one, other = ({"checkpoint": digest, "normalizer": "n"} for digest in (then, now))
    assert judge(one, other, scores, 0.01)[0] == verdict
    assert judge(one, one | {"normalizer": "m"}, scores, 0.01)[0] != "identical"


def test_only_names_and_versions_reach_pip_and_oneread_is_never_fetched():
    lock = f"# Python {sys.version}\nOneRead==0.1.0\ntorch==2.13.0+cpu\nMy_Lab==1\n"
    assert pins_of(lock, ["my-lab"]) == (["torch==2.13.0+cpu"], ["My_Lab==1"])
    for line in ("--index-url x", "a @ file:///x", "-e .", "a==1 --hash=x", "./a==1"):
        with pytest.raises(InputError, match="not NAME==VERSION"):
            pins_of(line)
