"""Finding, hashing and snapshotting files."""

import os
import subprocess

import pytest

from oneread import InputError
from oneread.platform import digests, disk, fileset, snapshot
from oneread.platform.disk import write_files
from oneread.platform.temporary import temporary_folder


def test_digests_are_those_of_sha256sum(tmp_path):
    write_files(tmp_path, {"a b.txt": b"1", "sub/é.bin": b"2", "back\\slash": b"3"})
    listing = disk.folder_digests(tmp_path)
    script = 'sha256sum "$@" | LC_ALL=C sort | sha256sum'
    printed = subprocess.check_output(["sh", "-c", script, "-", *listing], cwd=tmp_path, text=True)
    assert digests.of_listing(listing) == printed[:64]
    assert digests.of_listing({"any name": listing["a b.txt"]}) == digests.of_bytes("1")


def test_paths_folders_globs_and_variables_keep_relative_names(tmp_path):
    folder = tmp_path / "odd [1]"
    write_files(
        folder, dict.fromkeys(["d/cat/1.png", "d/dog/2.png", "d/.DS_Store", "d/dog/~$2.png"], b"")
    )
    os.environ["DATA"] = str(folder / "d")
    for patterns in (
        ["d"],
        ["d/*/*.png"],
        ["${DATA}/**/*.png"],
        ["d/cat", "d\\dog\\2.png", "d/cat/1.png"],
    ):
        found = fileset.find(patterns, folder, "source")
        assert (found.root, found.names) == (folder / "d", ["cat/1.png", "dog/2.png"])


@pytest.mark.parametrize(
    ("pattern", "message"),
    [("typo/*.csv", "No source file matches"), ("${UNSET_X}/a", "UNSET_X}, which is not set")],
)
def test_every_pattern_must_match(tmp_path, pattern, message):
    (tmp_path / "a.csv").touch()
    with pytest.raises(InputError, match=message):
        fileset.find(["a.csv", pattern], tmp_path, "source")


def test_cached_digests_are_reused_until_a_file_changes_even_with_its_mtime_kept(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(fileset, "_SETTLED_NS", -(10**9))
    (file := tmp_path / "a").write_text("one")
    files, cache = fileset.find(["a"], tmp_path, "source"), tmp_path / "cache"
    first, was = files.inventory(cache), file.stat()
    with monkeypatch.context() as patch:
        patch.delattr(disk, "file_digest")
        assert files.inventory(cache) == first
    while file.stat().st_ctime_ns == was.st_ctime_ns:
        file.write_text("two")
        os.utime(file, ns=(was.st_atime_ns, was.st_mtime_ns))
    assert files.inventory(cache).files == {"a": digests.of_bytes("two")}


def test_a_snapshot_takes_the_python_beside_and_below_the_task(tmp_path):
    names = ["task.py", "lib/net.py", "notes.txt", ".hidden/x.py", "env/pyvenv.cfg", "env/lib/y.py"]
    write_files(tmp_path, dict.fromkeys(names, b""))
    assert list(snapshot.take("task.py", [], tmp_path).files) == ["lib/net.py", "task.py"]
    assert list(snapshot.take("task.py", ["*.txt"], tmp_path).files) == ["notes.txt", "task.py"]
    assert list(snapshot.take("lib.net", [], tmp_path).files) == ["lib/net.py"]
    for task in ("absent.py", "absent"):
        with pytest.raises(InputError, match="absent"):
            snapshot.take(task, [], tmp_path)


def test_temporary_folders_of_dead_processes_are_swept_and_live_ones_are_not(tmp_path):
    os.environ["ONEREAD_TMP"] = str(tmp_path)
    write_files(tmp_path, {"oneread-tmp-dead/.claimed": b"", "oneread-tmp-dead/target": b"x"})
    with temporary_folder() as first, temporary_folder() as second:
        assert set(tmp_path.iterdir()) == {first, second}
