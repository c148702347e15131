"""Whatever a script does, its attempt leaves nothing behind, and its failure is its own."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from oneread import InputError, Refused, TaskError
from oneread.platform import temporary
from oneread.platform.fileset import FileSet
from oneread.platform.removal import remove_tree
from oneread.runtime import printed
from oneread.runtime.crash import Crash, Failed, Raised, WorkerLost
from oneread.runtime.evaluation import Evaluate, RequireStartable
from oneread.runtime.pool import Pool
from oneread.runtime.printed import Printed
from tests.support.lab import is_gone, until
from tests.support.runner import NO_EVALUATE, saved, setup_of, train, write

slow = pytest.mark.slow


def test_a_folder_is_removed_whatever_it_holds_and_no_link_is_followed(tmp_path):
    write(tmp_path, {"other/kept": "x", "own/closed/inner/file": "x", "own/read-only/file": "x"})
    (tmp_path / "own/link").symlink_to(tmp_path / "other")
    os.mkfifo(tmp_path / "own/pipe")
    folder = os.open(tmp_path / "own", os.O_RDONLY)
    for _ in range(3000):
        os.mkdir("deep", dir_fd=folder)
        inner = os.open("deep", os.O_RDONLY, dir_fd=folder)
        os.close(folder)
        folder = inner
    os.close(folder)
    for name, mode in [("closed/inner", 0), ("closed", 0), ("read-only", 0o555), (".", 0o500)]:
        (tmp_path / "own" / name).chmod(mode)
    assert remove_tree(tmp_path / "own")
    assert [path.name for path in tmp_path.rglob("*")] == ["other", "kept"]


def test_what_cannot_be_removed_is_said_and_left_for_the_next_cleaner(
    tmp_path, monkeypatch, caplog
):
    os.environ["ONEREAD_TMP"] = str(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(temporary, "remove_tree", lambda _: False)
        with temporary.temporary_folder() as folder:
            (folder / "target").touch()
    assert f"Some of {folder} could not be removed" in caplog.text
    assert temporary.abandoned() == [folder]


def test_only_the_start_and_the_end_of_the_output_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(printed, "KEPT_START", 20)
    monkeypatch.setattr(printed, "KEPT_END", 10)
    output, seen = Printed(tmp_path / "pipe", log := tmp_path / "a.log", echo=False), []
    output.on_lines = seen.extend
    for number in range(100):
        output.pipe.write_text(
            f"\x1b[1mline\x1b[0m {number}\r" if number == 50 else f"line {number}\n"
        )
        output.read()
    assert Path(f"{log}{printed.END}").exists()  # in case oneread is killed now
    output.close()
    assert seen == [f"line {number}" for number in range(100)]
    assert log.read_text().startswith("line 0\nline 1\nline 2\n[oneread keeps")
    assert log.read_text().endswith("]\n8\nline 99\n")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.log", "pipe"]


def test_a_withheld_crash_keeps_only_the_type_and_the_frames():
    raised = Raised(
        "KeyError", "secret", "KeyError: secret", ['File "t.py", line 1'], 2, ["secret"]
    )
    crash = Crash("`evaluate` failed", ["secret"], raised)
    assert (crash.cause, "secret" in repr(crash.withheld())) == ("KeyError: secret", False)
    assert all(word in crash.withheld().text for word in ("KeyError", "t.py", "withheld"))
    sent = pickle.loads(pickle.dumps(Failed.of(crash)))  # as from a Dask worker
    assert (sent.cause, str(sent)) == ("KeyError: secret", crash.text)


def on_target(pool, folder, names=("x.txt",)):
    write(folder, {"model/config.json": '{"config": {}, "candidate": "c", "seed": 0}'})
    return Evaluate(folder / "model", pool.folder / "out", FileSet(folder / "target", list(names)))


@slow
@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("float(text)", TaskError),
        ("raise oneread.InputError(text)", InputError),
        ("print(text, flush=True); os._exit(3)", TaskError),
        ("open(text)", TaskError),
        ("sys.exit(text)", TaskError),
    ],
)
@pytest.mark.parametrize("as_command", [False, True])
def test_no_failure_on_the_target_quotes_it(tmp_path, capfd, line, kind, as_command):
    body = f"import os, sys, oneread\ndef fail(file):\n    text = open(file).read()\n    {line}\n"
    module = "def train(trial): pass\ndef evaluate(evaluation): fail(evaluation.files[0])"
    write(tmp_path, {"task.py": body + module, "score.py": body + "fail(sys.argv[1])"})
    write(tmp_path, {"target/x.txt": "hidden-value"})
    task = {"train": "true", "evaluate": "python score.py {files}"} if as_command else "task.py"
    with Pool(setup_of(tmp_path, task)) as pool:
        with pytest.raises(TaskError if as_command else kind, match="withheld") as error:
            pool.run(on_target(pool, tmp_path))
        files = (path for path in pool.folder.rglob("*") if path.is_file())
        assert not any(b"hidden-value" in path.read_bytes() for path in files)
    assert "hidden-value" not in f"{error.value} {vars(error.value)} {capfd.readouterr()}"


@slow
@pytest.mark.parametrize(
    "line",
    [
        "raise RuntimeError('unable to write to file: No space left on device (28)')",
        "raise OSError(28, 'No space left on device')",
        "raise RuntimeError('Permission denied: target/x.txt')",
    ],
)
@pytest.mark.parametrize("task", ["task.py", {"train": "python -c 'import task; task.train(0)'"}])
def test_what_a_task_says_makes_it_no_other_kind_of_failure(tmp_path, line, task):
    write(tmp_path, {"task.py": f"def train(trial):\n    {line}{NO_EVALUATE}", "target/x.txt": "x"})
    setup = setup_of(tmp_path, task, forbidden=[str(tmp_path / "target/x.txt")])
    with Pool(setup) as pool, pytest.raises(Failed) as error:
        pool.run(train())
    assert error.value.cause.startswith(line.split()[1].partition("(")[0])


@slow
def test_temporary_files_go_with_the_attempt_however_long_the_folders_name_is(tmp_path):
    os.environ["ONEREAD_TMP"] = str(parent := tmp_path / ("long" * 25))
    task = """
import multiprocessing, pathlib, tempfile
def train(trial):
    with multiprocessing.Manager():  # which binds a socket below TMPDIR
        (trial.out / "made").write_text(str(pathlib.Path(tempfile.mkdtemp()).resolve()))
    return {"loss": 1}"""
    with Pool(setup_of(write(tmp_path, {"task.py": task + NO_EVALUATE}))) as pool:
        pool.run(train())
        made = Path(saved(pool, "made").decode())
        assert (made.is_relative_to(parent), made.exists()) == (True, False)
    assert not [*parent.iterdir(), *Path("/tmp").glob(pool.folder.name)]


@slow
@pytest.mark.parametrize("name", ["TERM", "KILL", "INT", "STOP"])
def test_a_signal_to_one_supervisor_ends_at_most_its_own_attempt(tmp_path, name):
    script = f"""if [ $1 = 0 ]; then
  setsid sleep 600 & echo $! > {tmp_path}/pid
  kill -{name} $PPID; [ {name} = STOP ] && kill $! || sleep 600
fi; echo loss 1"""
    setup = setup_of(write(tmp_path, {"run.sh": script}), {"train": "sh run.sh {seed}"})
    with Pool(setup) as pool:
        (shared := pool.folder / "another worker's").touch()
        if name == "STOP":
            pool.run(train(0))
        else:
            with pytest.raises(WorkerLost):
                pool.run(train(0))
        assert is_gone((tmp_path / "pid").read_text())
        assert (shared.exists(), pool.run(train(1)).metrics) == (True, {"loss": 1})


@slow
def test_a_cache_beside_many_source_files_reaches_neither_the_data_nor_the_next_attempt(tmp_path):
    script = (
        "test ! -e data/cache && test -s data/7/7.txt && touch data/cache data/7/c && echo loss 1"
    )
    names = [f"data/{n % 10}/{n}.txt" for n in range(1001)]
    with Pool(setup_of(write(tmp_path, {"run.sh": script}), {"train": "sh run.sh"}, names)) as pool:
        assert [pool.run(train(seed)).metrics for seed in (0, 1)] == [{"loss": 1}] * 2
    assert sum(path.is_file() for path in (tmp_path / "data").rglob("*")) == 1001


@slow
def test_a_command_line_that_would_be_too_long_on_the_target_is_refused_beforehand(tmp_path):
    with Pool(setup_of(tmp_path, {"train": "true", "evaluate": "true {files}"})) as pool:
        pool.run(RequireStartable(on_target(pool, tmp_path)))
        names = [f"{n:0250}" for n in range(os.sysconf("SC_ARG_MAX") // 250)]
        with pytest.raises(Refused, match="more than a command line can hold"):
            pool.run(RequireStartable(on_target(pool, tmp_path, names)))


@slow
def test_an_accent_reaches_a_command_in_an_ascii_locale(tmp_path):
    os.environ.update(LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    write(tmp_path, {"run.sh": 'printf %s "$2" > "$1/seen"; echo loss 1'})
    with Pool(setup_of(tmp_path, {"train": "sh run.sh {out} {config.name}"})) as pool:
        pool.run(train(config={"name": "café"}))
        assert saved(pool, "seen") == "café".encode()


OWNER = """
import os, subprocess, sys
from oneread.platform import temporary
with temporary.temporary_folder() as folder:
    (folder / "target").write_text("plain")
    variables = os.environ | {temporary.WORKER: str(folder / "0")}
    print(subprocess.Popen(["sleep", "600"], env=variables, start_new_session=True).pid, flush=True)
    sys.stdin.read()
"""


@slow
@pytest.mark.parametrize("with_janitor", [False, True])
def test_a_killed_owners_folder_and_processes_go_at_once_or_with_the_next_command(
    tmp_path, with_janitor
):
    os.environ["ONEREAD_TMP"] = str(tmp_path)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", OWNER], **pipes) as owner:
        task = int(owner.stdout.readline())
        for child in psutil.Process(owner.pid).children():
            if with_janitor and child.pid != task:
                child.kill()
                until(lambda child=child: is_gone(child.pid))
        owner.kill()
    if with_janitor:
        assert not is_gone(task)
        with temporary.temporary_folder():
            pass
    until(lambda: is_gone(task) and not list(tmp_path.iterdir()))
