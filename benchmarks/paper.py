"""5 methods on 20 data sets: what a member costs beyond its cells, and how busy two workers are."""

import yaml

from benchmarks.cells import cell_seconds
from benchmarks.measuring import oneread, write_study

METHODS, DATASETS, CANDIDATES, SEEDS = 5, 20, 2, 2
MEMBERS = METHODS * DATASETS
TRAIN = """
import time
time.sleep(trial.config["seconds"])
(trial.out / "model").write_text(str(trial.seed))
return {"m0": trial.config["c"] + trial.seed}
"""


def write_paper(folder, seconds):
    write_study(folder, TRAIN, CANDIDATES, SEEDS, base={"seconds": seconds})
    paper = yaml.safe_load((folder / "study.yaml").read_text())
    del paper["source"], paper["target"]
    paper["headline"] = {"files": "higher"}
    paper["methods"] = {f"m{n}": {"base": {"method": n}} for n in range(METHODS)}
    paper["datasets"] = {}
    for name in (f"d{n}" for n in range(DATASETS)):
        paper["datasets"][name] = {side: f"{name}.{side}.txt" for side in ("source", "target")}
        for file in paper["datasets"][name].values():
            (folder / file).write_text(file)
    (folder / "study.yaml").write_text(yaml.safe_dump(paper))
    return folder


def main(folder):
    one = write_study(folder / "one", TRAIN, MEMBERS * CANDIDATES, SEEDS, base={"seconds": 0})
    cells = oneread(one, "run", "--workers", 2).seconds
    paper = write_paper(folder / "paper", 0)
    run, read = (oneread(paper, *verb).seconds for verb in (["run", "--workers", 2], ["evaluate"]))
    status = oneread(paper, "status").seconds
    # Each seed's model is rehearsed and read, and each of those calls has a process of its own.
    calls = 2 * SEEDS * cell_seconds(one, "task.py", "namespace", {"c": 0, "seconds": 0})
    to_lock, to_read = (run - cells) / MEMBERS, read / MEMBERS - calls
    print(
        f"run: {run:.1f} s, against {cells:.1f} s for one study with as many cells\n"
        f"evaluate: {read:.1f} s, of which the task's calls take {calls * MEMBERS:.1f} s\n"
        f"a member adds {to_lock:.2f} s to the lock and {to_read:.2f} s to the read, "
        f"{to_lock + to_read:.2f} s in all\n"
        f"status: {status:.1f} s",
        flush=True,
    )
    seconds = 0.5
    search = oneread(write_paper(folder / "busy", seconds), "search", "--workers", 2).seconds
    busy = MEMBERS * CANDIDATES * SEEDS * seconds / (2 * search)
    print(f"with cells of {seconds} s, two workers are in `train` {busy:.0%} of the time")
