"""What an author's code can and cannot do at the custodian's."""

import os
import shutil
import socket
import subprocess
import sys

import psutil
import pytest

from oneread import TaskError
from oneread.runtime.isolation.sandbox import Limits, Sandbox
from tests.support.custodian import Custodian, leaks
from tests.support.lab import is_gone, start, until
from tests.support.users import as_ordinary_user

pytestmark = pytest.mark.slow

PRYING = """
def works(action):
    try:
        action()
    except Exception:
        return 0
    return 1

def evaluate(evaluation):
    import socket, subprocess, sys
    config, row = evaluation.config, evaluation.files[0].read_text().split()[0]
    def cat(path):
        subprocess.run(["cat", path], check=True, capture_output=True)
    def send(family, address):
        socket.socket(family).connect(address)
    found = {
        "listener": works(lambda: send(socket.AF_INET, ("127.0.0.1", config["port"]))),
        "abstract": works(lambda: send(socket.AF_UNIX, "\\0" + config["socket"])),
        "files": sum(works(lambda: cat(path)) for path in config["paths"]),
        "through_proc": sum(works(lambda: cat("/proc/1/root" + p)) for p in config["paths"]),
        "variable": int("CUSTODIANS_SECRET" in os.environ),
        "may_write_target": os.access(evaluation.files[0], os.W_OK),
        "may_write_python": os.access(sys.prefix, os.W_OK),
        "own_files": works(lambda: cat(evaluation.files[0])),
        "text": 0, "infinite": 0, "list": 0,
    }
    if not evaluation.rehearsal:
        print("printed", row)
        (evaluation.out / "copy.txt").write_text(row)
        works(lambda: Path(config["drop"]).write_text(row))
        found |= {"text": f"row {row}", "infinite": float("inf"), "list": [1, 2], row: 1.0}
    return found
"""


@pytest.fixture
def custodian(lab, tmp_path, empty_workspace):
    shutil.copytree(empty_workspace, tmp_path / "plant/workspace")
    return Custodian(tmp_path / "plant", lab.folder / "target")


def test_the_code_reaches_no_listener_or_file_and_returns_no_text(lab, custodian, tmp_path):
    os.environ["CUSTODIANS_SECRET"] = "made up"
    vault, diary = custodian.workspace / "vault", custodian.folder / "diary.txt"
    diary.write_text("private")
    paths = [vault / "custodian.pem", vault / "key.txt", diary, custodian.target / "x.txt"]
    assert all(path.read_bytes() for path in paths)
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as abstract:
        abstract.bind(f"\0{lab.name}")
        abstract.listen()
        config = {"loss": 1, "port": tcp.getsockname()[1], "socket": lab.name}
        config |= {"paths": list(map(str, paths)), "drop": str(lab.folder / "dropped")}
        request = custodian.take_on(lab.redefine(PRYING), candidates={"A": config})
        for listener in (tcp, abstract):
            listener.setblocking(False)
            listener.accept()[0].close()  # the search's rehearsal, which is not confined
        custodian.answer(request)
        for listener in (tcp, abstract):
            with pytest.raises(BlockingIOError):
                listener.accept()
    status = lab.study.evaluate(answer=shutil.copy(custodian.folder / "answer.json", lab.folder))
    assert {name: value for name, value in status.target.items() if value} == {"own_files": 1}
    assert len(status.target) == 8
    assert sum("no finite number" in caveat for caveat in status.caveats) == 3
    row = paths[-1].read_bytes().split()[0]
    assert leaks([row], lab.folder) == []
    assert [file.suffix for file, _ in leaks([b"printed " + row], custodian.workspace)] == [".log"]


WAITING = """
def evaluate(evaluation):
    if not evaluation.rehearsal:
        import subprocess
        sleepers = int(os.environ.get("LD_LIBRARY_PATH", 0))
        for sleeper in [subprocess.Popen(["sleep", "600"]) for _ in range(sleepers)]:
            sleeper.wait()
    return _evaluate(evaluation)
"""


def test_a_read_that_is_cut_short_leaves_nothing_and_resumes(lab, custodian, tmp_path):
    request = custodian.take_on(lab.redefine(WAITING), candidates={"A": {"loss": 1}})
    arguments = ["answer", request, "--out", "answer.json", "--workspace", custodian.workspace]
    temporary = tmp_path / "temporary"
    # One of the two variables that the sandbox keeps says how many sleepers the code starts.
    running = start(custodian.folder, *arguments, ONEREAD_TMP=str(temporary), LD_LIBRARY_PATH="1")

    def sleepers():
        below = psutil.Process(running.pid).children(recursive=True)
        return [p.pid for p in below if not is_gone(p.pid) and _name(p) == "sleep"]

    (sleeper,) = until(sleepers)
    assert list(temporary.rglob("x.txt"))
    running.kill()
    running.communicate()
    until(lambda: is_gone(sleeper) and not list(temporary.iterdir()))
    os.environ["LD_LIBRARY_PATH"] = "40"
    with pytest.raises(TaskError, match=r"(?s)limit of 30 processes.*same command resumes"):
        custodian.answer(request, processes=30)
    del os.environ["LD_LIBRARY_PATH"]
    custodian.answer(request)
    status = lab.study.evaluate(answer=custodian.folder / "answer.json")
    assert (status.openings, status.attempts, status.post_selection) == (1, 3, False)


def _name(process):
    try:
        return process.name()
    except psutil.NoSuchProcess:
        return None


HOLDS = "import time; block = b'x' * 70_000_000; time.sleep(600)"


@pytest.mark.parametrize(
    ("script", "limit"),
    [
        ("setsid sleep 600 & sleep 600", "1 s"),
        ("for n in $(seq 12); do sleep 600 & done; wait", "10 processes"),
        (f'for n in 1 2 3; do "$0" -S -c "{HOLDS}" & done; wait', "0.15 GB"),
    ],
)
def test_time_processes_and_memory_are_limited_for_all_processes_together(script, limit):
    limits = Limits(1 if limit == "1 s" else 100, 150_000_000, 10)
    assert Sandbox(limits).run(["sh", "-c", script, sys.executable], []).exceeded.startswith(limit)


IN_SANDBOX = """
import sys
from oneread.runtime.isolation.sandbox import Limits, Sandbox
ended = Sandbox(Limits(memory=150_000_000)).run(["sh", "-c", sys.argv[1]], [])
print(ended.stdout.decode())
print(ended.stderr.decode(), file=sys.stderr)
"""


@pytest.mark.parametrize("ordinary", [False, True], ids=["this user", "ordinary user"])
def test_the_code_has_no_rights_and_cannot_fill_the_disk(ordinary, public_folder):
    (own := public_folder / "own.txt").write_text("the custodian's")
    ways = [
        f"cat {own}",
        "head -c 100000000 /dev/zero > /tmp/large",
        "mount -o remount,rw,bind /usr",
        "unshare --user true",
        "test -w /proc/sys/kernel/hostname",
        "grep -q '^CapEff:.*[1-9a-f]' /proc/self/status",
        f"{sys.executable} -S -c 'bytearray(2_000_000_000)'",
        f"{sys.executable} -S -c 'print(1)' > /tmp/small",
    ]
    script = "; ".join(f"({way}); echo $?; rm -f /tmp/large" for way in ways)
    user = as_ordinary_user(public_folder) if ordinary else []
    command = [*user, sys.executable, "-c", IN_SANDBOX, script]
    done = subprocess.run(command, cwd=public_folder, capture_output=True, text=True)
    assert [code == "0" for code in done.stdout.split()] == [False] * 7 + [True], done.stderr
