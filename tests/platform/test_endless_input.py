"""Input that has no end, or is far too large, gets a refusal and no hang or traceback."""

import os

import pytest

from oneread import InputError
from oneread.platform import fileset, snapshot
from oneread.platform.disk import write_files
from oneread.platform.study_file import StudyFile
from oneread.reporting.release import check_release

STUDY = "name: s\ntask: task.py\nsource: a\ntarget: b\n"


def candidates(folder, keys):
    (folder / "study.yaml").write_text(STUDY + keys)
    return StudyFile.read(folder).candidates(snapshot.Code(entry="task.py", files={}))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (r'base: {a: "\ud800"}', "line 5: .*no character"),
        (r'base: {"\udfff": 1}', "line 5: .*no character"),
        (r'base: {a: "\UFFFFFFFF"}', "no character"),
        ("grid:\n" + "".join(f"  k{n}: [1, 2]\n" for n in range(101)), "line 5: .*101 keys"),
        ("grid:\n" + "".join(f"  k{n}: [1, 2]\n" for n in range(100)), "trillions of cells"),
        ("grid:\n  ? " + ".".join("a" * 3000) + "\n  : [1]", "line 5: .*32 levels"),
        ("candidates: " + "a" * 5000, "holds no NAME.yaml"),
    ],
    ids=range(7),
)
def test_an_impossible_study_file_is_refused(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        candidates(tmp_path, keys)


def test_a_character_that_json_wrote_as_two_escapes_is_one(tmp_path):
    assert candidates(tmp_path, r'candidates: {A: {a: "\ud83d\ude00"}}') == {"A": {"a": "😀"}}


def test_a_pipe_is_no_study_file_and_no_candidate(tmp_path):
    (tmp_path / "arms").mkdir()
    os.mkfifo(tmp_path / "arms/A.yaml")
    with pytest.raises(InputError, match="a pipe"):
        candidates(tmp_path, "candidates: arms")
    with pytest.raises(InputError, match="no study file"):
        StudyFile.read(tmp_path / "arms/A.yaml")


@pytest.fixture
def odd_data(tmp_path):
    write_files(tmp_path, dict.fromkeys(["loop/a.csv", "piped/a.csv", "gone/a.csv", "0/a"], b""))
    os.mkfifo(tmp_path / "piped/p")
    (tmp_path / "gone/b.csv").symlink_to("nowhere")
    for name in ("x", "y"):
        (tmp_path / "loop" / name).symlink_to(".")
        for level in range(1, 13):  # no circle, and 4,096 ways to the last folder
            (tmp_path / str(level)).mkdir(exist_ok=True)
            (tmp_path / str(level) / name).symlink_to(f"../{level - 1}")
    return tmp_path


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("~no-such-user/data", "no such home folder"),
        ("a\0b", "holds a NUL"),
        ("a" * 5000, "No source file matches"),
        ("/dev/zero", "a device"),
        ("piped", "a pipe"),
        ("gone", "a link to nowhere"),
        ("loop", "in a circle"),
        ("loop/**/*.csv", "in a circle"),
        ("12", "leads to the folder"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_data_without_an_end_is_refused(odd_data, pattern, message):
    with pytest.raises(InputError, match=message):
        fileset.find([pattern], odd_data, "source").inventory()


def test_a_target_that_will_be_refused_is_still_listed_so_that_it_can_be_hidden(odd_data):
    assert fileset.find(["loop"], odd_data, "target").names == ["a.csv", "x", "y"]


def test_two_links_to_one_folder_are_no_circle(odd_data):
    assert list(fileset.find(["1"], odd_data, "source").inventory().files) == ["x/a", "y/a"]


@pytest.mark.parametrize(
    "name",
    [
        "SHA256SUMS",
        "manifests/release.json",
        "manifests/ledger.jsonl",
        "tables/t.csv",
        "release.sig",
    ],
)
def test_an_oversized_file_or_a_pipe_in_a_release_is_not_read(tmp_path, name):
    write_files(tmp_path, {"SHA256SUMS": b"", name: b""})
    os.truncate(tmp_path / name, 3 * 10**9)  # sparse, so it takes no space
    (problem,) = check_release.examine(tmp_path).problems
    assert f"{name} is larger" in problem or f"{name} has 3,000,000,000 bytes" in problem
    (tmp_path / name).unlink()
    os.mkfifo(tmp_path / name)
    (problem,) = check_release.examine(tmp_path).problems
    assert f"{name} is a pipe" in problem
