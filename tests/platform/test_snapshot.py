"""Which of a project's files are its code."""

import os
import subprocess

import pytest

from oneread import InputError
from oneread.platform import project_files, snapshot
from oneread.platform.disk import write_files
from oneread.steps import snapshots
from tests.support.lab import program


def test_what_trackers_and_runs_wrote_is_not_code(tmp_path):
    code = [
        *("task.py", "runs/launch.py", "outputs/heads/linear.py", "models/2024-01-01/net.py"),
        *("loggers/__init__.py", "loggers/wandb/sweep.py", "lib/wandb/__init__.py"),
    ]
    written = [
        *("wandb/x.py", "wandb/run-20240101_1-a/files/code/task.py", "sub/mlruns/0/a/task.py"),
        *("outputs/2024-01-01/12-00-00/task.py", "logs/version_3/task.py", "runs/7/task.py"),
        *("runs/mine/events.out.tfevents.1", "runs/mine/task.py"),
    ]
    home = tmp_path / "wandb"  # the project's own name says nothing
    write_files(home, dict.fromkeys(code + written, b""))
    assert set(snapshot.take("task.py", [], home).files) == set(code)
    assert "wandb/x.py" in snapshot.take("task.py", ["wandb/*.py"], home).files


def test_a_study_that_declared_a_trackers_file_sees_no_edit(lab, monkeypatch):
    write_files(lab.folder, {"wandb/old/task.py": b""})
    with monkeypatch.context() as as_released:
        as_released.setattr(snapshot, "is_run_folder", lambda *_: False)
        lab.edit(seeds=1, candidates={"A": {"loss": 1}}).study.search(workers=1)
    write_files(lab.folder, {"wandb/new/task.py": b""})
    with lab.study.session() as session:
        assert snapshots.present(session).listing == lab.state.declaration.code
    assert "wandb/old/task.py" in lab.state.declaration.code


def test_a_submodules_files_are_taken_as_any_tracked_file(tmp_path):
    write_files(tmp_path, dict.fromkeys(["a.txt", "lib/b.txt", "lib/b.csv", "lib/in/c.txt"], b""))
    git = [program("git"), "-c", "user.name=T", "-c", "user.email=t@example.invalid"]
    for folder in ("lib/in", "lib", "."):
        for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "all"]):
            subprocess.run([*git, *command], cwd=tmp_path / folder, check=True, capture_output=True)
    (tmp_path / "lib/untracked.txt").touch()
    found = [path.relative_to(tmp_path).as_posix() for path in project_files.find(tmp_path, False)]
    assert found == ["a.txt", "lib/b.txt", "lib/in/c.txt"]


def test_a_dangling_link_or_a_pipe_is_left_out_unless_it_is_asked_for(tmp_path):
    (tmp_path / "task.py").touch()
    (tmp_path / "util.py").symlink_to("moved.py")
    os.mkfifo(tmp_path / "pipe.py")
    assert list(snapshot.take("task.py", [], tmp_path).files) == ["task.py"]
    for pattern, cause in [
        ("util*", r"util\.py: it is a link to moved\.py"),
        ("pipe.py", "a pipe"),
    ]:
        with pytest.raises(InputError, match=cause):
            snapshot.take("task.py", [pattern], tmp_path)
