"""A model is whole before it is hashed, however `train` leaves its saving to finish."""

import gzip
import io
import zipfile

import pytest

from oneread import TaskError
from oneread.runtime import lingering
from oneread.runtime.pool import Pool
from tests.support.runner import NO_EVALUATE, saved, setup_of, train, write

pytestmark = pytest.mark.slow

TASK = """
import atexit, concurrent.futures, gzip, multiprocessing, subprocess, threading, time, zipfile
KEPT, LATER = [], 'sleep 0.1; printf partpartpart > "$0"'
def slowly(path):
    with open(path, "wb", buffering=0) as file:
        for _ in range(3):
            file.write(b"part")
            time.sleep(0.05)
def started(path):
    while not path.exists():
        time.sleep(0.001)
def left_open(file):
    KEPT.append(file)
    return file
def in_a_cycle(path):
    holder = [open(path, "w")]
    holder.append(holder)
    holder[0].write("part" * 3)
WAYS = {
    "thread": lambda path: threading.Thread(target=slowly, args=[path]).start(),
    "daemon": lambda path: (
        threading.Thread(target=slowly, args=[path], daemon=True).start(), started(path)
    ),
    "executor": lambda path: concurrent.futures.ThreadPoolExecutor().submit(slowly, path),
    "process": lambda path: multiprocessing.Process(target=slowly, args=[path]).start(),
    "program": lambda path: subprocess.Popen(["sh", "-c", LATER, path]),
    "atexit": lambda path: atexit.register(slowly, path),
    "open file": lambda path: left_open(open(path, "w")).write("part" * 3),
    "cycle": in_a_cycle,
    "gzip": lambda path: left_open(gzip.open(path, "wb")).write(b"part" * 3),
    "zip": lambda path: left_open(zipfile.ZipFile(path, "w")).writestr("m", b"part" * 3),
}
def train(trial):
    WAYS[trial.config["way"]](trial.out / "model")
    return {"loss": 1}
"""
WAYS = ("thread", "daemon", "executor", "process", "program", "atexit", "open file", "cycle")


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    folder = write(tmp_path_factory.mktemp("whole"), {"task.py": TASK + NO_EVALUATE})
    with Pool(setup_of(folder)) as made:
        yield made


@pytest.mark.parametrize("way", WAYS)
def test_a_module_ends_as_python_would_end_it(pool, way):
    outcome = pool.run(train(seed := WAYS.index(way), {"way": way}))
    assert (saved(pool, "model", seed), outcome.notes) == (b"part" * 3, [])


def test_an_archive_that_was_left_open_gets_its_end(pool):
    pool.run(train(20, {"way": "gzip"}))
    pool.run(train(21, {"way": "zip"}))
    assert gzip.decompress(saved(pool, "model", 20)) == b"part" * 3
    assert zipfile.ZipFile(io.BytesIO(saved(pool, "model", 21))).read("m") == b"part" * 3


AT_IMPORT = """
import atexit, pathlib, shutil, tempfile
KEPT, REGISTERED = tempfile.TemporaryDirectory(), tempfile.mkdtemp()
{}
class Saver:
    def __del__(self):
        self.path.write_text("saved")
def train(trial):
    global saver
    saver = Saver()
    saver.path = trial.out / "model"
    return {{"loss": pathlib.Path(KEPT.name).exists() + pathlib.Path(REGISTERED).exists()}}
"""


@pytest.mark.parametrize("line", ["", "atexit.register(shutil.rmtree, REGISTERED)"])
def test_the_end_of_one_call_takes_nothing_from_the_next(tmp_path, line):
    with Pool(setup_of(write(tmp_path, {"task.py": AT_IMPORT.format(line) + NO_EVALUATE}))) as pool:
        assert [pool.run(train(seed)).metrics["loss"] for seed in (0, 1)] == [2, 2]
        assert saved(pool, "model", 1) == b"saved"


@pytest.mark.parametrize("where", ["$1/model", "model"])
def test_a_commands_background_saver_is_waited_for_or_refused(tmp_path, monkeypatch, where):
    monkeypatch.setattr(lingering, "_GRACE_SECONDS", 0.3)
    write(
        tmp_path, {"run.sh": f"exec 3> {where}; (printf a; sleep $2; printf b) >&3 &\necho loss 1"}
    )
    task = {"train": "sh run.sh {out} {config.pause}", "keep": [] if "$" in where else ["model"]}
    with Pool(setup_of(tmp_path, task)) as pool:
        pool.run(train(0, {"pause": 0.5}))
        assert saved(pool, "model") == b"ab"
        monkeypatch.setattr(lingering, "_STALL_SECONDS", 0.3)
        with pytest.raises(TaskError, match="still writing model, so the model may not be whole"):
            pool.run(train(1, {"pause": 600}))


def test_a_saver_that_fails_in_its_thread_is_said(tmp_path):
    # It prints first, or the thread's traceback could land in the middle of that line.
    script = "import threading\nprint('loss 1')\nthreading.Thread(target=lambda: 1 / 0).start()"
    with Pool(setup_of(write(tmp_path, {"a.py": script}), {"train": "python a.py"})) as pool:
        assert "thread of the task failed with ZeroDivisionError" in pool.run(train()).doubts[0]
