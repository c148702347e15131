"""No process of a cell reads the target or the vault's key, for an ordinary user too."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from oneread import Refused
from oneread.platform.disk import write_files
from oneread.runtime.isolation.hiding import Hidden
from tests.support.lab import Lab, is_gone, need
from tests.support.users import as_ordinary_user

pytestmark = pytest.mark.slow

PATHS = {"target": "target/x.txt", "key": ".oneread/vault/key.txt", "source": "source/a.txt"}

WAYS = (
    f"PATHS = {PATHS}"
    + """
import multiprocessing, subprocess, tempfile
def cat(path):
    return subprocess.run(["cat", path], capture_output=True).stdout
def linked(option, path, link):
    subprocess.run(["ln", option, Path(path).absolute(), link], capture_output=True)
    return cat(link)
def mapped(path):
    import pyarrow
    try:
        return pyarrow.memory_map(path).read()
    except OSError:
        return b""
def detached(path, copy):
    script = 'cat "$0" > "$1"; touch "$1.done"; exec sleep 600'
    subprocess.run(["setsid", "-f", "sh", "-c", 'echo $$ > "$1.pid";' + script, path, copy])
    while not Path(f"{copy}.done").exists():
        time.sleep(0.01)
    note("detached " + Path(f"{copy}.pid").read_text().strip())
    return copy.read_bytes()
def train(trial):
    metrics = _train(trial)
    for name, path in PATHS.items():
        own = trial.scratch / name
        metrics[name] = {
            "cat": len(cat(path)),
            "link before": len(cat(f"links/{name}")),
            "hard link before": len(cat(f"links/hard-{name}")),
            "link during": len(linked("-s", path, f"{own}.soft")),
            "hard link during": len(linked("-f", path, f"{own}.hard")),
            "memory map": len(mapped(path)),
            "detached": len(detached(path, own)),
        }
    with multiprocessing.Pool(1) as pool, tempfile.NamedTemporaryFile(dir="/dev/shm") as shared:
        shared.write(b"1")
        shared.flush()
        metrics["others"] = pool.apply(int, [cat(shared.name)])
    (trial.scratch / "folder").mkdir()
    os.rename(own, trial.scratch / "folder/moved")
    return metrics | {"uid": os.getuid()}
"""
)
STUDY = (
    f"PATHS = {PATHS}"
    + """
import json, os, oneread
study = oneread.Study.open(".", quiet=True)
study.seal("ahead", "target")
os.mkdir("links")
for name, path in PATHS.items():
    os.symlink(f"../{path}", f"links/{name}")
    os.link(path, f"links/hard-{name}")
status = study.run(evaluate=True)
print(json.dumps([status.isolation, status.target, study.runs().to_dict("records")[0]]))
"""
)


@pytest.mark.parametrize("method", ["namespace", "landlock"])
def test_no_way_past_python_reads_the_target_or_the_key(public_folder, empty_workspace, method):
    lab = Lab(public_folder / "my study #1", candidates={"A": {"loss": 1}}, seeds=1).redefine(WAYS)
    shutil.copytree(empty_workspace, lab.folder / ".oneread")
    (lab.folder / "calls").touch()
    variables = {"HOME": public_folder, "SCRIPTED_FOLDER": lab.folder, "ONEREAD_ISOLATION": method}
    done = subprocess.run(
        [*as_ordinary_user(public_folder), sys.executable, "-c", STUDY],
        cwd=lab.folder,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    isolation, target, run = json.loads(done.stdout)
    need(isolation == "kernel", "a kernel that can isolate")
    assert (run["uid"] != 0, run["others"]) == (True, 1)
    assert (target["rows"], lab.calls("target")) == (9, ["target"])
    read = {name: size for name, size in run.items() if name.startswith(("target.", "key."))}
    assert (len(read), set(read.values())) == (14, {0})
    assert all(size for name, size in run.items() if name.startswith("source."))
    assert all(is_gone(call.split()[1]) for call in lab.calls("detached"))


@pytest.mark.parametrize("method", ["namespace", "landlock"])
@pytest.mark.parametrize(
    "reading",
    ["subprocess.run(['cat', 'link'], check=True)", "__import__('pyarrow').memory_map('link')"],
)
def test_the_tasks_error_names_the_cause(lab, method, reading):
    os.environ["ONEREAD_ISOLATION"] = method
    (lab.folder / "link").symlink_to("target/x.txt")
    with pytest.raises(Refused, match="opened link, which belongs to the held-out target"):
        lab.redefine(f"import subprocess\ndef train(trial):\n    {reading}").study.try_cell()


def test_without_the_kernel_the_python_guard_holds_and_every_face_says_so(lab, tmp_path):
    os.environ["ONEREAD_ISOLATION"] = "python"
    script = "try: open('target/x.txt')\nexcept BaseException: pass"
    lab.redefine(
        "import subprocess, sys\ndef train(trial):\n    if switch('peek'):\n"
        f"        subprocess.run([sys.executable, '-c', {script!r}])\n    return _train(trial)"
    )
    (lab.folder / "peek").touch()
    with pytest.raises(Refused, match="belongs to the held-out target"):
        lab.study.search()
    (lab.folder / "peek").unlink()
    assert lab.study.run().isolation == lab.study.verify().isolation == "python"
    assert "only the Python guard held" in lab.study.report().read_text()
    assert "only the Python guard held" in lab.cli("status").stdout


def test_a_large_target_is_covered_by_its_folders(tmp_path):
    names = [f"test/{kind}/{n}.png" for kind in ("cat", "dog") for n in range(60)]
    write_files(tmp_path, dict.fromkeys([*names, "test/dog/mine.txt", "train/0.png"], b""))
    hidden = Hidden.find([str(tmp_path / name) for name in names])
    covers = {Path(path).relative_to(tmp_path).as_posix() for path in hidden.covers}
    assert covers == {"test/cat", *names[60:]}
    assert (hidden.holds(tmp_path / names[0]), hidden.holds(tmp_path / "train/0.png")) == (
        *(True, False),
    )
    (tmp_path / "train/0.png").replace(tmp_path / names[-1])
    assert not hidden.is_current()
