"""Whatever a script's habits, and wherever oneread is killed, nothing is left or lost."""

import multiprocessing
import os
import random
import signal

import psutil
import pytest

from oneread.platform import digests
from oneread.platform.temporary import WORKER
from oneread.runtime import lingering
from tests.support.lab import is_gone, until
from tests.support.runner import write

# Each runs in a folder of the attempt. "$data" is what the call was given: at the end, the target.
HABITS = {
    "read-only": 'mkdir -p ro/in; cp "$data"/* ro/in; chmod -R a-w ro; chmod a-w .',
    "closed": 'mkdir -p shut/in; cp "$data"/* shut/in; chmod 0 shut/in shut',
    "deep": 'd=$(printf "d/%.0s" $(seq 1200)); mkdir -p "$d"; cp "$data"/* "$d"',
    "links": 'ln -s "$data" link; ln -s loop loop; ln -s nowhere broken',
    "pipe": "mkfifo pipe",
    "daemon": 'setsid -f sh -c \'echo $$ >> "$NOTES/pids"; trap "" TERM HUP; sleep 600\'',
    "flood": "yes flood | head -c 12000000",
    "signals": "trap '' INT TERM USR1; kill -USR1 0 2>/dev/null; kill -STOP $PPID",
}
SCRIPT = """
call=$1 data=$2 out=$3
[ -e "$data/x.txt" ] && call=target
echo $$ >> "$NOTES/pids"
{habits}
if [ $call = {pause_in} ] && [ ! -e "$NOTES/paused" ]; then
  touch "$NOTES/paused"
  while :; do echo late >> "$out/weights"; sleep 0.01; done
fi
[ $call = train ] && echo "weights" >> "$out/weights"
echo "loss $(cat "$data"/* | wc -l)"
"""


def draw(seed):
    chosen = random.Random(seed)
    places = ['"$out/habits"', '"$TMPDIR/habits"', "habits", '"$4/habits"']
    lines = []
    for name in chosen.sample(sorted(HABITS), 5):
        place = f"{chosen.choice(places)}/{name}-$$"
        # What is in `out` is stored, by its author's choice. So there, other files are copied.
        habit = f'data="$NOTES/plain"; {HABITS[name]}' if "$out" in place else HABITS[name]
        lines.append(
            HABITS[name] if name == "signals" else f"(mkdir -p {place}; cd {place}; {habit})"
        )
    pause_in = ("train", "evaluate", "target")[seed % 3]
    also_killed = chosen.sample(["supervisor", "janitor"], seed // 3)
    return SCRIPT.format(habits="\n".join(lines), pause_in=pause_in), also_killed


def role_of(process):
    return "supervisor" if WORKER in process.environ() else "janitor"


@pytest.mark.parametrize("seed", range(9))
def test_no_process_and_no_plain_target_is_left_and_the_result_is_the_undisturbed_one(
    lab, tmp_path, monkeypatch, seed
):
    script, also_killed = draw(seed)
    (lab.folder / "run.sh").write_text(script)
    task = {
        name: f"sh run.sh {name} {{root}} {{out}} {{scratch}}" for name in ("train", "evaluate")
    }
    lab.edit(task=task | {"metrics": {"loss": r"loss (\d+)"}}, score={"weights": {"loss": 1}})
    study = lab.edit(candidates={"A": {}}, seeds=1).study
    notes = write(tmp_path / "notes", {"plain/file": "no secret"})
    monkeypatch.setattr(lingering, "_GRACE_SECONDS", 0.05)
    os.environ.update(NOTES=str(notes), ONEREAD_TMP=str(temporary := tmp_path / "temporary"))

    first = multiprocessing.get_context("fork").Process(target=study.run, args=[True, 1])
    first.start()
    until(lambda: (notes / "paused").exists() or not first.is_alive())
    assert first.is_alive()
    helpers = psutil.Process(first.pid).children()
    os.kill(first.pid, signal.SIGSTOP)  # so that it cannot answer the deaths of its helpers
    for helper in [helper for helper in helpers if role_of(helper) in also_killed]:
        helper.kill()
    first.kill()
    first.join()
    started = [*(notes / "pids").read_text().split(), *(helper.pid for helper in helpers)]
    if "janitor" not in also_killed:
        until(lambda: all(map(is_gone, started)) and not list(temporary.iterdir()))

    status = study.run(evaluate=True, workers=1)
    assert (status.target, status.openings, status.post_selection) == ({"loss": 9}, 1, False)
    assert lab.state.lock.version.files["model/weights"] == digests.of_bytes("weights\n")
    assert all(map(is_gone, [*started, *(notes / "pids").read_text().split()]))
    assert [*temporary.iterdir(), *lab.folder.glob(".oneread/local/cells/*")] == []
    secret = (lab.folder / "target/x.txt").read_bytes()
    kept = [path for path in tmp_path.rglob("*") if path.is_file() and not path.is_symlink()]
    assert [path for path in kept if secret in path.read_bytes()] == [lab.folder / "target/x.txt"]
    study.verify()
